"""The text of the user's code, for a later reader. Data files are never among it."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType

from sstudy.definition.design import Design
from sstudy.definition.steps import innermost
from sstudy.fingerprint.code import BUNDLED, Code
from sstudy.fingerprint.named_files import NamedFiles
from sstudy.fingerprint.origins import is_installed, locate, package_of
from sstudy.fingerprint.syntax import source_of

MOST_BYTES = 10 * 2**20
_PROGRAM = re.compile(r".*\.(py|pyx|r|jl|stan|jags|bug|m|do|sas|c|cc|cpp|h|f|f90|rs|sh|sql)", re.I)


class SourceFiles:
    """`texts` are named by their place beside the study's file, as an import would find them."""

    def __init__(self, design: Design, code: Code) -> None:
        self._design = design
        self._code = code
        self._fingerprinter = code.fingerprinter
        home = code.fingerprinter.home_file
        self.folder = os.path.dirname(os.path.abspath(home)) if home else os.getcwd()
        self.texts: dict[str, str] = {}
        self.paths: list[str] = []
        self.entry = ""
        """The file that defines the study, if one does."""
        room = MOST_BYTES
        for name, path in dict([*self._modules(), *self._programs(), *self._cells()]).items():
            with suppress(OSError, SyntaxError, UnicodeError):
                size = os.path.getsize(path) if os.path.isfile(path) else 0
                if size <= room:
                    self.texts[name], room = source_of(path), room - size
                    self.paths += [path] * bool(size)

    def _modules(self) -> Iterator[tuple[str, str]]:
        fingerprinter = self._fingerprinter
        own = set(fingerprinter.origins.own_packages)
        scripts = [fingerprinter.namespace, vars(sys.modules["__main__"])]
        for members in scripts:
            path = members.get("__file__")
            if path and self._defines_study(members) and not is_installed(Path(path)):
                self.entry = self.entry or _place(members.get("__name__", ""), path)
                yield self.entry, path
        loaded = {
            name: vars(module).get("__file__")
            for name, module in list(sys.modules.items())
            if type(module) is type(sys)
        }
        unloaded = {name: getattr(locate(name), "origin", None) for name in fingerprinter.sources}
        for name, path in (unloaded | loaded).items():
            package = package_of(name)
            if isinstance(path, str) and path.endswith(".py") and name != "__main__":
                is_beside = path == os.path.join(self.folder, _place(name, path))
                is_own = is_beside or package in own
                if is_own and package not in (*BUNDLED, "sstudy") and not is_installed(Path(path)):
                    yield _place(name, path), path
        if (home := fingerprinter.home_file) and not fingerprinter.home.startswith(BUNDLED):
            yield _place(fingerprinter.home, home), home

    def _defines_study(self, members: dict[str, object]) -> bool:
        studies = (one for one in list(members.values()) if type(one).__module__ == "sstudy.api")
        return any(getattr(one, "name", None) == self._design.name for one in studies)

    def _programs(self) -> Iterator[tuple[str, str]]:
        named = NamedFiles(self._design, self._code, self.folder).files
        for path in map(os.path.abspath, [*map(str, self._fingerprinter.files), *named]):
            if _PROGRAM.fullmatch(path):
                name = os.path.relpath(path, self.folder)
                yield os.path.basename(path) if name.startswith("..") else name, path

    def _cells(self) -> Iterator[tuple[str, str]]:
        values = (name.value for name in self._fingerprinter.reached.values())
        functions = (innermost(value) for value in values if callable(value))
        files = [one.__code__.co_filename for one in functions if isinstance(one, FunctionType)]
        cells = [file for file in dict.fromkeys(files) if not os.path.isfile(file)]
        for number, cell in enumerate(filter(source_of, cells), 1):
            yield f"cell_{number}.py", cell


def _place(module: str, path: str) -> str:
    n_parts = module.count(".") + 1 + path.endswith("__init__.py")
    return "/".join(Path(path).parts[-n_parts:])
