"""What decides a configuration's results: its code, constants, objects, seed and pairing."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from sstudy.definition.design import innermost
from sstudy.errors import StudyError
from sstudy.fingerprint.origins import Origins, imports_in, locate, package_of
from sstudy.fingerprint.syntax import digest_of, module_digest, parse, source_of
from sstudy.fingerprint.values import Name, ValueDigest, closure_of, find_by_name

Parts = dict[str, str]
"""A digest for each thing that a user could edit, under the name they know it by."""

Checks = dict[tuple[str, str], str]
"""The digests that (module, name) must have after a fresh import; name "" is the whole file."""


class Fingerprinter:
    """Collects the parts of one study's fingerprint."""

    def __init__(self, function: Callable[..., Any], depends_on: Iterable[Any] = ()) -> None:
        self._function = function
        self._data = [item for item in depends_on if not isinstance(item, ModuleType)]
        self.followed = [package_of(m.__name__) for m in depends_on if isinstance(m, ModuleType)]
        root = innermost(function)
        self.home: str = getattr(root, "__module__", None) or "__main__"
        self.home_file: str | None = getattr(root, "__globals__", {}).get("__file__")
        self.origins = Origins([self.home.partition(".")[0], *self.followed])
        self._digests: dict[tuple[str, str, int], tuple[Any, ValueDigest]] = {}
        self._modules: dict[str, tuple[str, list[str]] | None] = {}
        self._importable: dict[tuple[str, str], Name] = {}
        self.reached: dict[str, Name] = {}
        """Every value that has been fingerprinted, by its description."""
        self.files: dict[Path, str] = {}
        """The digest of each file in `depends_on`."""

    def shared_parts(self) -> Parts:
        """Return the parts of the function, of what it reaches and of `depends_on`."""
        roots = {"the study's function": self._function}
        if isinstance(self._function, FunctionType):
            # Only so that a change is reported under the variable's name too.
            roots |= {f"variable {name}": v for name, v in closure_of(self._function).items()}
        parts = self.parts_of(roots)
        for position, item in enumerate(self._data, 1):
            name = f" (file {item.name})" if isinstance(item, Path) else ""
            parts |= self.parts_of({f"dependency {position}{name}": self._with_files_read(item)})
        return parts

    def parts_of(self, roots: Mapping[str, Any]) -> Parts:
        digests: dict[str, set[str]] = {}
        waiting = [(text, Name("", text, value, self.home_file)) for text, value in roots.items()]
        imports: set[str] = set()
        while waiting:
            description, name = waiting.pop()
            found = self._digest(name, description)
            if found.digest in digests.setdefault(description, set()):
                continue
            digests[description].add(found.digest)
            self.reached[description] = name
            imports |= found.imports
            for used in [*found.names, *found.definitions]:
                if not isinstance(used.value, ModuleType):
                    self._importable[used.module, used.name] = used
            waiting += [(self._describe(used), used) for used in found.names]
        parts = {description: digest_of(sorted(found)) for description, found in digests.items()}
        return parts | self._imported_parts(imports)

    def value_digests(self) -> dict[str, ValueDigest]:
        """Return what each fingerprinted value holds and uses, by its description."""
        return {text: self._digest(name, text) for text, name in self.reached.items()}

    def checks(self) -> Checks:
        """Return what a worker must find in the modules that it imports for itself."""
        files = {(module, ""): read[0] for module, read in self._modules.items() if read}
        settings = [name for module, _ in files for name in _settings_in(module)]
        names = {
            (name.module, name.name): self._digest(name, self._describe(name)).digest
            for name in [*self._importable.values(), *settings]
            if self.is_imported(name)
        }
        return names | files

    def is_at_home(self, name: Name) -> bool:
        return name.module == self.home and not self.is_imported(name)

    def is_imported(self, name: Name) -> bool:
        """Say whether a worker gets this from its own import, and not from the runner."""
        return bool(name.module and not self.travels_by_value(name.module) and locate(name.module))

    def travels_by_value(self, module: str) -> bool:
        """Workers must not import the study's own file, which may run the study."""
        is_home = module == self.home and package_of(module) not in self.followed
        return is_home or module == "__main__"

    def _digest(self, name: Name, description: str) -> ValueDigest:
        key = (name.module, name.name, id(name.value))
        if key not in self._digests:
            self._digests[key] = (name.value, _digest_of_name(name, description, self.origins))
        return self._digests[key][1]

    def _with_files_read(self, value: Any) -> Any:
        """Replace each path, or text that names a file, by the digest of its contents."""
        if isinstance(value, Mapping):
            return {key: self._with_files_read(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._with_files_read(item) for item in value]
        if isinstance(value, Path) or (isinstance(value, str) and os.path.isfile(value)):
            self.files[Path(value)] = digest = _file_digest(Path(value))
            return digest
        return value

    def _describe(self, name: Name) -> str:
        kind = "helper" if callable(name.value) else "constant"
        if isinstance(name.value, ModuleType):
            kind = "import"
        return f"{kind} {'' if name.module == self.home else f'{name.module}.'}{name.name}"

    def _imported_parts(self, modules: Iterable[str]) -> Parts:
        """Digest whole files, for modules that are imported inside a function or passed around.

        They are read and not imported, which may be slow or need a GPU node.
        """
        parts: Parts = {}
        waiting = list(modules)
        while waiting:
            module = waiting.pop()
            if module not in self._modules:
                self._modules[module] = _read_module(module, self.origins)
            read = self._modules[module]
            if read and f"module {module}" not in parts:
                parts[f"module {module}"] = read[0]
                waiting += read[1]
        return parts


def fingerprint_of(parts: Parts) -> str:
    return digest_of(sorted(parts.items()))


def failed_checks(checks: Checks, own_packages: Iterable[str]) -> list[str]:
    """Import the checked modules, and name whatever differs from the runner's."""
    origins = Origins(own_packages)
    failed = []
    for (module, name), expected in checks.items():
        if name:
            file = getattr(import_module(module), "__file__", None)
            used = Name(module, name, find_by_name(module, name), file)
            found = _digest_of_name(used, f"{module}.{name}", origins).digest
        else:
            found = (_read_module(module, origins) or [""])[0]
        if found != expected:
            failed.append(f"{module}.{name}" if name else f"module {module}")
    return failed


def changed_files(digests: Mapping[Path, str]) -> list[str]:
    """Name the files that differ here. One that is absent cannot be read by mistake."""
    present = [file for file in digests if os.path.isfile(file)]
    return [str(file) for file in present if _file_digest(file) != digests[file]]


def _digest_of_name(name: Name, description: str, origins: Origins) -> ValueDigest:
    # The code that uses a module has already noted which of its members it needs.
    value = name.value.__name__ if name.module and type(name.value) is ModuleType else name.value
    try:
        return ValueDigest(value, description, origins, name.file)
    except RecursionError:
        raise StudyError(f"The study uses {description}, which is nested too deeply.") from None


def _read_module(module: str, origins: Origins) -> tuple[str, list[str]] | None:
    """Return the digest of one of the user's source files, and the modules that it imports."""
    spec = locate(module) if locate(package_of(module)) and origins.is_own(module) else None
    if not spec or not spec.origin or not spec.origin.endswith(".py"):
        return None
    source = source_of(spec.origin)
    package = module if spec.submodule_search_locations else module.rpartition(".")[0]
    return module_digest(source), list(imports_in(parse(source), package))


def _settings_in(module: str) -> Iterator[Name]:
    """Yield a loaded module's plain values, which a script may have set after importing it."""
    members = vars(sys.modules[module]) if module in sys.modules else {}
    for name, value in members.items():
        if not name.startswith("_") and _is_plain(value):
            yield Name(module, name, value, members.get("__file__"))


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.values() if type(value) is dict else value))
    return value is None or isinstance(value, int | float | str | np.ndarray | np.number)


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise StudyError(f"`depends_on` names a file that cannot be read: {error}") from None
