"""Takes the user's modules to nodes that do not share the runner's disk. Only .py files travel."""

import sys
from collections.abc import Iterator
from pathlib import Path

from sstudy.errors import StudyError
from sstudy.fingerprint.origins import is_installed, locate, places_of
from sstudy.fingerprint.parts import Fingerprinter

MAX_SOURCE_BYTES = 100 * 2**20

Sources = dict[str, dict[str, bytes]]
"""For each folder on the runner's import path, the files under it."""


def gather_sources(fingerprinter: Fingerprinter) -> Sources:
    """Return the modules and packages beside the study, and the user's others that it reaches."""
    home = Path(fingerprinter.home_file).parent if fingerprinter.home_file else Path.cwd()
    beside = [*home.glob("*.py"), *(init.parent for init in home.glob("*/__init__.py"))]
    specs = [locate(package) for package in fingerprinter.origins.own_packages]
    reached = [place for spec in specs if spec for place in places_of(spec)]
    is_importable = any(Path(entry).resolve() == home.resolve() for entry in sys.path)
    sources: Sources = {}
    size = 0
    for place in dict.fromkeys([*(beside if is_importable else ()), *reached]):
        if is_installed(place) or place.name == "sstudy":
            continue
        files = sources.setdefault(str(place.parent.absolute()), {})
        for file in _python_files(place):
            files[str(file.relative_to(place.parent))] = content = file.read_bytes()
            size += len(content)
            if size > MAX_SOURCE_BYTES:
                raise StudyError(
                    f"The modules beside the study exceed {MAX_SOURCE_BYTES // 2**20} MiB at "
                    f"{file}. Give the study a folder of its own."
                )
    return sources


def install_sources(sources: Sources, scratch: Path) -> list[str]:
    """Return this node's import path for `sources`, writing them under `scratch` if need be."""
    search_path = []
    for number, (folder, files) in enumerate(sources.items()):
        # On a shared disk the originals are best, since their data files lie beside them.
        if not all(_holds(Path(folder, name), content) for name, content in files.items()):
            folder = str(scratch / str(number))
            for name, content in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
        search_path.append(folder)
    return search_path


def _python_files(place: Path) -> Iterator[Path]:
    found = place.rglob("*.py") if place.is_dir() else [place]
    return (file for file in found if file.suffix == ".py" and file.is_file())


def _holds(file: Path, content: bytes) -> bool:
    try:
        return file.read_bytes() == content
    except OSError:
        return False
