"""Which modules are the user's own, and where their source is, found without importing them."""

import ast
import json
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()


class Origins:
    """Tells the user's code from libraries. `followed` packages count as the user's anywhere."""

    def __init__(self, followed: Iterable[str] = ()) -> None:
        self._verdicts = dict.fromkeys(followed, True) | {"sstudy": False}

    def is_own(self, module: str | None) -> bool:
        package = package_of(module)
        if package not in self._verdicts:
            self._verdicts[package] = _lies_outside_libraries(package)
        return self._verdicts[package]

    def is_loaded_own(self, module: str) -> bool:
        """Libraries generate code under made-up module names, which `is_own` would accept."""
        return (module in sys.modules or self._verdicts.get(module, False)) and self.is_own(module)

    @property
    def own_packages(self) -> list[str]:
        """The top-level names that have been found to be the user's."""
        return sorted(package for package, is_own in self._verdicts.items() if is_own)


def package_of(module: str | None) -> str:
    return (module or "builtins").partition(".")[0]


def locate(module: str) -> ModuleSpec | None:
    parent, _, child = module.rpartition(".")
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    if not parent:
        return find_spec(module) if module.isidentifier() else None
    parent_spec = locate(parent)
    if not parent_spec or not parent_spec.submodule_search_locations:
        return None
    return PathFinder.find_spec(child, list(parent_spec.submodule_search_locations))


def places_of(spec: ModuleSpec) -> list[Path]:
    """Return a package's folders, or a module's file."""
    if spec.submodule_search_locations:
        return [Path(folder) for folder in spec.submodule_search_locations]
    return [Path(spec.origin)] if spec.origin and spec.has_location else []


def imported_names(name: str, members: Iterable[str], level: int, package: str | None) -> list[str]:
    """Return every module that an import statement may load; some of the names will be none."""
    if level and not package:
        return []
    module = resolve_name("." * level + name, package)
    return [module, *(f"{module}.{member}" for member in members)]


def imports_in(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            members = [alias.name for alias in node.names]
            yield from imported_names(node.module or "", members, node.level, package)


def built_here(package: str) -> list[str]:
    """Return the recorded hashes of a package's code, if pip built it from a folder or from git.

    Such a package is usually the user's own, and changes without a new version number.
    """
    spec = locate(package)
    for place in places_of(spec)[:1] if spec else ():
        lines = [line for record in _source_builds(place.parent) for line in record]
        starts = (f"{place.name}/", f"{place.name},")
        return sorted(line for line in lines if line.startswith(starts) and ".py," in line)
    return []


def _source_builds(folder: Path) -> Iterator[list[str]]:
    for origin in folder.glob("*.dist-info/direct_url.json"):
        is_ours = origin.parent.name.startswith("sstudy-")
        if not is_ours and {"dir_info", "vcs_info"} & json.loads(origin.read_bytes()).keys():
            yield origin.with_name("RECORD").read_text().splitlines()


def _lies_outside_libraries(package: str) -> bool:
    if package == "__main__":
        return True
    if spec := locate(package):
        return any(not is_installed(place) for place in places_of(spec))
    # Code made by exec, or loaded straight from a file.
    return package not in sys.stdlib_module_names


@cache
def is_installed(path: Path) -> bool:
    in_site = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    if in_site or path.resolve().is_relative_to(_STANDARD_LIBRARY):
        return True
    # As by `pip install --target`.
    records = (record.read_text().splitlines() for record in path.parent.glob("*.dist-info/RECORD"))
    starts = (f"{path.name}/", f"{path.name},")
    return any(line.startswith(starts) for lines in records for line in lines)
