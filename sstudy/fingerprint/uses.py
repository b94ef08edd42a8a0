"""What some code uses from outside itself: globals, members of modules, imports and strings."""

import argparse
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from sstudy.fingerprint.names import DYNAMIC_ACCESS, names_in, names_in_expressions
from sstudy.fingerprint.origins import Origins, locate

_DYNAMIC_GLOBALS = frozenset({"globals", "eval", "exec"})
_ENVIRONMENT_ACCESS = frozenset({"environ", "getenv"})


@dataclass(frozen=True)
class Rules:
    origins: Origins
    are_first_release: bool = False
    """Give the digests of sstudy 1.0.0, to compare with a store that it wrote."""


class Name(NamedTuple):
    """A module-level name, or a `field` of it such as ".sigma", and what that holds."""

    module: str
    name: str
    value: Any
    file: str | None
    field: str = ""


class Uses:
    def __init__(self, rules: Rules) -> None:
        self.names: list[Name] = []
        self.possible_names: list[Name] = []
        """Those within a formula, where they may also be columns of the data."""
        self.patches: list[Name] = []
        """The user's replacements for members of libraries. They are among `names` too."""
        self.definitions: list[Name] = []
        """The user's functions and classes that another process would import by name."""
        self.imports: set[str] = set()
        self.packages: set[str] = set()
        self.attributes: set[str] = set()
        self.texts: set[str] = set()
        self.held_texts: set[str] = set()
        """Strings and paths that are values, where `texts` are written in the code."""
        self.held_paths: set[str] = set()
        self.variables: set[str] = set()
        """Texts that its code may look up in the environment."""
        self.command_lines: list[argparse.Namespace] = []
        self.dependencies: list[Any] = []
        """What `depends_on` has marked its functions with."""
        self.iterator = ""
        self.reads_any_attribute = False
        self.has_sets = False
        self.has_connection = False
        self._rules = rules

    def note_function(self, function: FunctionType) -> None:
        namespace, found = function.__globals__, names_in(function)
        self.imports |= found.imports
        self.attributes |= found.attributes
        self.texts |= found.texts
        self.reads_any_attribute |= any(
            name != "rng" and not isinstance(namespace.get(name), ModuleType)
            for name in found.inspected
        )
        self.has_sets |= found.builds_sets
        if not _ENVIRONMENT_ACCESS.isdisjoint(found.attributes):
            constants = [namespace.get(name) for name in found.attributes]
            self.variables |= found.texts | {text for text in constants if type(text) is str}
        whole = set()
        for name, fields in found.globals.items():
            known = {} if self._rules.are_first_release else fields_of(namespace.get(name))
            if fields <= known.keys():
                module, file = _module_and_file(namespace)
                self.names += [Name(module, name, known[at], file, at) for at in sorted(fields)]
            else:
                whole.add(name)
        if whole & _DYNAMIC_GLOBALS:
            whole.update(name for name, value in namespace.items() if type(value) is FunctionType)
        is_dynamic = bool(found.attributes & DYNAMIC_ACCESS)
        self.note_members(found.attributes, self.note_globals(namespace, whole), whole=is_dynamic)
        self.note_expressions(namespace, found.texts)

    def note_expressions(self, namespace: Mapping[str, Any], texts: Iterable[str]) -> None:
        """Libraries look up the names in a formula or a query among their caller's globals."""
        surely, maybe = names_in_expressions(texts)
        for dotted in sorted(surely | maybe):
            name, *attributes = dotted.split(".")
            if dotted in surely or isinstance(namespace.get(name), ModuleType):
                modules = self.note_globals(namespace, [name])
                self.note_members(set(attributes), modules if attributes else [], whole=False)
            elif name in namespace and not is_dunder(name):
                module, file = _module_and_file(namespace)
                self.possible_names.append(Name(module, name, namespace[name], file))

    def note_globals(self, namespace: Mapping[str, Any], names: Iterable[str]) -> list[ModuleType]:
        """Note those of `names` that are defined, and return the modules among them."""
        module, file = _module_and_file(namespace)
        defined = [name for name in sorted(names) if name in namespace and not is_dunder(name)]
        self.names += [Name(module, name, namespace[name], file) for name in defined]
        return [namespace[name] for name in defined if isinstance(namespace[name], ModuleType)]

    def note_members(self, attributes: set[str], modules: list[ModuleType], *, whole: bool) -> None:
        """Note the members of modules that code with these attribute names may use."""
        waiting, followed = list(modules), set()
        used = [name for name in sorted(attributes) if not is_dunder(name)]
        while waiting:
            module = waiting.pop()
            if module in followed:
                continue
            followed.add(module)
            if is_own := self._rules.origins.is_own(module.__name__):
                members = {name: getattr(module, name) for name in used if hasattr(module, name)}
                if (whole or not members) and locate(module.__name__):
                    self.imports.add(module.__name__)
            else:
                # getattr would import a library's lazy submodules, or warn of an old name.
                members = {name: vars(module)[name] for name in used if name in vars(module)}
            for name, member in members.items():
                found = Name(module.__name__, name, member, vars(module).get("__file__"))
                if isinstance(member, ModuleType):
                    waiting.append(member)
                elif is_own:
                    self.names.append(found)
                elif self._is_patch(module, name, member):
                    self.names.append(found)
                    self.patches.append(found)

    def _is_patch(self, module: ModuleType, name: str, member: Any) -> bool:
        if type(member) is functools.partial:
            return True
        if (
            type(member) is FunctionType
            and name != member.__name__
            and vars(module).get(member.__name__) is member
        ):
            return True
        home = member.__globals__.get("__name__") if type(member) is FunctionType else None
        return home is not None and self._rules.origins.is_loaded_own(home)


def fields_of(value: Any) -> dict[str, Any]:
    """Return the settings in a dict or an object, each of which counts only if it is read."""
    if type(value) is dict:
        return {f"[{key!r}]": item for key, item in value.items() if type(key) is str}
    is_record = type(value) in (SimpleNamespace, argparse.Namespace)
    is_record |= hasattr(type(value), "__dataclass_fields__")
    members = getattr(value, "__dict__", {}) if is_record else {}
    return {f".{name}": item for name, item in members.items()}


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _module_and_file(namespace: Mapping[str, Any]) -> tuple[str, str | None]:
    return namespace.get("__name__", "__main__"), namespace.get("__file__")
