"""What decides a configuration's results: its code, constants, objects, seed and pairing."""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from sstudy.definition.steps import innermost
from sstudy.errors import StudyError
from sstudy.fingerprint.names import names_in
from sstudy.fingerprint.origins import Origins, built_here, imports_in, locate, package_of
from sstudy.fingerprint.syntax import digest_of, module_digest, parse, source_of
from sstudy.fingerprint.uses import Name, Rules, Uses, fields_of
from sstudy.fingerprint.values import ValueDigest, closure_of, find_by_name, is_plain

Parts = dict[str, str]
"""A digest for each thing that a user could edit, under the name they know it by."""

Expected = dict[tuple[str, str, str], str]
"""The digests that (module, name, field) must have after a fresh import; name "" is the file."""


class Source(NamedTuple):
    text: str
    digest: str
    imports: list[str]


class Fingerprinter:
    """Collects the parts of one study's fingerprint."""

    def __init__(
        self,
        function: Callable[..., Any],
        steps: Mapping[str, Callable[..., Any]],
        depends_on: Iterable[Any] = (),
        *,
        first_release: bool = False,
    ) -> None:
        self._function = function
        self._steps = steps
        self._data = [item for item in depends_on if not isinstance(item, ModuleType)]
        self.followed = [package_of(m.__name__) for m in depends_on if isinstance(m, ModuleType)]
        root = innermost(function)
        self.home: str = getattr(root, "__module__", None) or "__main__"
        self.namespace: dict[str, Any] = getattr(root, "__globals__", {})
        self.home_file: str | None = self.namespace.get("__file__")
        self.origins = Origins([self.home.partition(".")[0], *self.followed])
        self.reached: dict[str, Name] = {}
        """Every value that has been fingerprinted, by its description."""
        self.files: dict[Path, str] = {}
        """The digest of each file in `depends_on`."""
        self.sources: dict[str, Source | None] = {}
        """The user's modules that count whole, as they were when they were read."""
        self._rules = Rules(self.origins, first_release)
        self._digests: dict[tuple[str, str, int], tuple[Any, ValueDigest]] = {}
        texts = (
            text
            for one in [root, *map(innermost, steps.values())]
            if isinstance(one, FunctionType)
            for text in names_in(one).texts
        )
        self.builds_formulas = any("~" in text for text in texts)
        """Then a string that is a helper's name may end up in one."""
        self._shared: list[Uses] = []
        self._built_here = functools.cache(built_here)

    def shared_parts(self) -> Parts:
        """Return the parts of the function, of what it reaches and of `depends_on`."""
        roots = {"the study's function": self._function}
        if isinstance(self._function, FunctionType):
            # Only so that a change is reported under the variable's name too.
            roots |= {f"variable {name}": v for name, v in closure_of(self._function).items()}
        parts = self._parts_of(roots | {f"step {name}": step for name, step in self._steps.items()})
        self._shared = self.uses()
        return parts | self.dependency_parts(self._data)

    def dependency_parts(self, items: Iterable[Any], owner: str = "") -> Parts:
        parts: Parts = {}
        for position, item in enumerate(items, 1):
            is_file = isinstance(item, Path) or (
                _names_file(item) and not self._rules.are_first_release
            )
            name = f"{owner}dependency {position}" + (
                f" (file {Path(item).name})" if is_file else ""
            )
            parts |= self._parts_of({name: self._with_files_read(item)}, is_level=True)
        return parts

    def is_function_name(self, text: str) -> bool:
        return self.builds_formulas and isinstance(self.namespace.get(text), FunctionType)

    def level_parts(self, description: str, value: Any) -> Parts:
        return self._parts_of({description: value}, is_level=True)

    def uses(self) -> list[Uses]:
        """Return what each fingerprinted value uses."""
        return [found.uses for _, found in self._digests.values()]

    def possible_names(self) -> dict[str, Name]:
        """Return the globals that a formula may mean, or may not, by their description."""
        names = {self.describe(name): name for uses in self.uses() for name in uses.possible_names}
        return {text: name for text, name in names.items() if text not in self.reached}

    def packages(self) -> set[str]:
        """Return the libraries that the user's code uses directly."""
        return _packages_in(self.uses())

    def expected(self) -> Expected:
        """Return what a worker must find in the modules that it imports for itself."""
        files = {(name, "", ""): read.digest for name, read in self.sources.items() if read}
        names = [name for module, _, _ in files for name in _settings_in(module)]
        names += [name for uses in self.uses() for name in [*uses.names, *uses.definitions]]
        return files | {
            (name.module, name.name, name.field): self._digest(name, self.describe(name)).digest
            for name in names
            if self.is_imported(name) and not isinstance(name.value, ModuleType)
        }

    def is_imported(self, name: Name) -> bool:
        """Say whether a worker gets this from its own import, and not from the runner."""
        return bool(name.module and not self.travels_by_value(name.module) and locate(name.module))

    def travels_by_value(self, module: str) -> bool:
        """Workers must not import the study's own file, which may run the study."""
        is_home = module == self.home and package_of(module) not in self.followed
        return is_home or module == "__main__"

    def _parts_of(self, roots: Mapping[str, Any], *, is_level: bool = False) -> Parts:
        digests: dict[str, set[str]] = {}
        waiting = [(text, Name("", text, value, self.home_file)) for text, value in roots.items()]
        used: list[Uses] = []
        marked: Parts = {}
        while waiting:
            description, name = waiting.pop()
            found = self._digest(name, description, is_level=is_level and description in roots)
            if found.digest not in digests.setdefault(description, set()):
                digests[description].add(found.digest)
                self.reached[description] = name
                used.append(found.uses)
                marked |= self.dependency_parts(found.uses.dependencies, f"{description}'s ")
                waiting += [(self.describe(name), name) for name in found.uses.names]
            if not waiting:
                options = self._options_read([*self._shared, *used])
                waiting = [option for option in options if option[0] not in digests]
        parts = {description: digest_of(sorted(found)) for description, found in digests.items()}
        for package in _packages_in(used):
            if not self.origins.is_own(package) and (code := self._built_here(package)):
                parts[f"package {package}"] = digest_of(code)
        return (
            parts | marked | self._imported_parts({name for uses in used for name in uses.imports})
        )

    def _options_read(self, used: list[Uses]) -> Iterator[tuple[str, Name]]:
        """Of a parsed command line, only the options that the code names can matter."""
        if command_lines := [line for uses in used for line in uses.command_lines]:
            named = set().union(*(uses.attributes for uses in used))
            texts = (text for uses in used for text in [*uses.texts, *uses.held_texts])
            named.update(re.findall(r"\w+", " ".join(texts)))
            for option, value in (item for line in command_lines for item in vars(line).items()):
                if option in named or any(uses.reads_any_attribute for uses in used):
                    yield f"option {option}", Name("", f"option {option}", value, self.home_file)

    def _digest(self, name: Name, description: str, *, is_level: bool = False) -> ValueDigest:
        key = (name.module, name.name, id(name.value))
        if key not in self._digests:
            found = digest_of_name(name, description, self._rules, is_level=is_level)
            if found.uses.iterator and not self.is_imported(name):
                raise StudyError(
                    f"The study uses an iterator ({found.uses.iterator}) made outside its "
                    "function. Every worker would go through it from the start. Make it a list "
                    "or a factor, or draw from `rng`."
                )
            # A formula may be a constant or a level, far from the code that uses it.
            held = found.uses.held_texts
            if isinstance(name.value, str | list | tuple):
                held = held | {f"{text}(" for text in held if self.is_function_name(text)}
            owner = sys.modules.get(name.module) if name.module != self.home else None
            for namespace in [self.namespace, *([vars(owner)] if owner else [])]:
                found.uses.note_expressions(namespace, held)
            self._digests[key] = (name.value, found)
        return self._digests[key][1]

    def _with_files_read(self, value: Any) -> Any:
        """Replace each path, or text that names a file, by the digest of its contents."""
        if isinstance(value, Mapping):
            return {key: self._with_files_read(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._with_files_read(item) for item in value]
        if isinstance(value, Path) or _names_file(value):
            if Path(value) not in self.files:
                self.files[Path(value)] = _file_digest(Path(value))
            return self.files[Path(value)]
        return value

    def describe(self, name: Name) -> str:
        kind = "helper" if callable(name.value) else "constant"
        if isinstance(name.value, ModuleType):
            kind = "import"
        module = "" if name.module == self.home else f"{name.module}."
        return f"{kind} {module}{name.name}{name.field}"

    def _imported_parts(self, modules: Iterable[str]) -> Parts:
        """Digest whole files, for modules that are imported inside a function or passed around.

        They are read and not imported, which may be slow or need a GPU node.
        """
        parts: Parts = {}
        waiting = list(modules)
        while waiting:
            module = waiting.pop()
            if module not in self.sources:
                self.sources[module] = _read_module(module, self.origins)
            read = self.sources[module]
            if read and f"module {module}" not in parts:
                parts[f"module {module}"] = read.digest
                waiting += read.imports
        return parts


def fingerprint_of(parts: Parts) -> str:
    return digest_of(sorted(parts.items()))


def differing_imports(expected: Expected, own_packages: Iterable[str]) -> list[str]:
    """Import the expected modules, and name whatever differs from the runner's."""
    rules = Rules(Origins(own_packages))
    differing = []
    for (module, name, field), digest in expected.items():
        if name:
            file = getattr(import_module(module), "__file__", None)
            value = find_by_name(module, name)
            used = Name(module, name, fields_of(value).get(field) if field else value, file)
            if digest_of_name(used, f"{module}.{name}", rules).digest != digest:
                differing.append(f"{module}.{name}{field}")
        elif not (read := _read_module(module, rules.origins)) or read.digest != digest:
            differing.append(f"module {module}")
    return differing


def changed_files(digests: Mapping[Path, str]) -> list[str]:
    """Name the files that differ here. One that is absent cannot be read by mistake."""
    present = [file for file in digests if os.path.isfile(file)]
    return [str(file) for file in present if _file_digest(file) != digests[file]]


def digest_of_name(
    name: Name, description: str, rules: Rules, *, is_level: bool = False
) -> ValueDigest:
    # The code that uses a module has already noted which of its members it needs.
    is_module = bool(name.module) and type(name.value) is ModuleType
    try:
        value = name.value.__name__ if is_module else name.value
        found = ValueDigest(value, description, rules, name.file, is_level=is_level)
    except RecursionError:
        raise StudyError(f"The study uses {description}, which is nested too deeply.") from None
    if is_module:
        found.uses.packages.add(package_of(value))
    return found


def _packages_in(used: list[Uses]) -> set[str]:
    names = {name for uses in used for name in [*uses.packages, *uses.imports]}
    return {package_of(name) for name in names if package_of(name).isidentifier()}


def _read_module(module: str, origins: Origins) -> Source | None:
    spec = locate(module) if locate(package_of(module)) and origins.is_own(module) else None
    if not spec or not spec.origin or not spec.origin.endswith(".py"):
        return None
    text = source_of(spec.origin)
    package = module if spec.submodule_search_locations else module.rpartition(".")[0]
    return Source(text, module_digest(text), list(imports_in(parse(text), package)))


def _settings_in(module: str) -> Iterator[Name]:
    """Yield a loaded module's plain values, which a script may have set after importing it."""
    members = vars(sys.modules[module]) if module in sys.modules else {}
    for name, value in members.items():
        if not name.startswith("_") and is_plain(value):
            yield Name(module, name, value, members.get("__file__"))


def _names_file(value: Any) -> bool:
    return isinstance(value, str) and os.path.isfile(value)


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise StudyError(f"`depends_on` names a file that cannot be read: {error}") from None
