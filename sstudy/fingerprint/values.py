"""The digest of one value, and the user's other names that it reaches."""

import argparse
import copyreg
import dataclasses
import enum
import functools
import inspect
import itertools
import logging
import os
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from sstudy.definition.dependencies import ATTRIBUTE, Dependencies
from sstudy.definition.seeds import is_generator, refuse_outside_generator
from sstudy.fingerprint.arrays import array_digest
from sstudy.fingerprint.origins import Origins, package_of
from sstudy.fingerprint.recipes import recipe_of
from sstudy.fingerprint.syntax import code_digest, digest_of, source_of, wrapping_of
from sstudy.fingerprint.uses import Name, Rules, Uses, is_dunder

_PLAIN = frozenset({type(None), bool, int, float, complex, bytes, range, type(...)})
_INCIDENTAL_STATE = frozenset({"__doc__", "_sklearn_version"})
_GENERATED_MEMBERS = frozenset({"_make", "_replace", "_asdict", "__new__"})
_MOST_TEXTS = 10_000


class ValueDigest:
    """Digests `value`, noting in `uses` the module-level names and modules that its code uses.

    Those are left out of the digest, so that a change can be reported under its own name.
    """

    def __init__(
        self,
        value: Any,
        description: str,
        rules: Rules,
        file: str | None,
        *,
        is_level: bool = False,
    ) -> None:
        self.uses = Uses(rules)
        self._description = description
        self._rules = rules
        self._origins = rules.origins
        self._file = file
        self._is_level = is_level
        self._seen: dict[int, tuple[Any, str]] = {}
        self._inside_fitted_model = False
        self.digest = digest_of(self._visit(value))

    def _visit(self, value: Any) -> object:
        if type(value) in _PLAIN:
            return value
        if type(value) is str or isinstance(value, PurePath):
            if len(self.uses.held_texts) < _MOST_TEXTS:
                self.uses.held_texts.add(str(value))
                self.uses.held_paths.update([str(value)] if type(value) is not str else [])
            return self._portable(str(value))
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, "cycle")
            self._seen[id(value)] = (value, digest_of(self._contents(value)))
        return self._seen[id(value)][1]

    def _portable(self, text: str) -> str:
        """Cut the module's folder from a path that was built from `__file__`."""
        if self._file and text.startswith(os.sep):
            folder = os.path.dirname(os.path.abspath(self._file))
            if text.startswith(folder) and "__file__" in source_of(self._file):
                return text.removeprefix(folder)
        return text

    def _contents(self, value: Any) -> object:
        if type(value) in (list, tuple):
            return type(value).__name__, [self._visit(item) for item in value]
        if type(value) in (set, frozenset):
            self.uses.has_sets |= len(value) > 1 and any(type(item) is not int for item in value)
            return "set", sorted(ascii(self._visit(item)) for item in value)
        if type(value) is dict:
            return "dict", [(self._visit(key), self._visit(item)) for key, item in value.items()]
        if isinstance(value, ModuleType):
            return self._module(value)
        if is_generator(value):
            if not self._inside_fitted_model:
                refuse_outside_generator(value, self._description)
            return "generator"
        if type(value).__module__ in ("builtins", "itertools") and isinstance(value, Iterator):
            self.uses.iterator = type(value).__name__
        if type(value) is Dependencies:
            self.uses.dependencies += value.items
            return "dependencies"
        if isinstance(value, logging.Logger):
            return "logger"
        if (
            callable(value)
            and type(marked := _own_attributes(value).get(ATTRIBUTE)) is Dependencies
        ):
            self._visit(marked)
        if _is_importable(value):
            if not self._origins.is_own(value.__module__):
                self.uses.packages.add(package_of(value.__module__))
                return _public_home(value), value.__qualname__
            file = getattr(sys.modules[value.__module__], "__file__", None)
            self.uses.definitions.append(Name(value.__module__, value.__qualname__, value, file))
        if not self._rules.are_first_release:
            if recipe := recipe_of(value):
                return recipe[0].__name__, self._visit(recipe[1])
            if type(value) is argparse.Namespace and not self._is_level:
                self.uses.command_lines.append(value)
                return "command line"
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, MethodType | BuiltinMethodType):
            code = getattr(value, "__func__", None)
            method = self._visit(code) if isinstance(code, FunctionType) else value.__name__
            return self._visit(value.__self__), method
        return self._array(value) or self._instance(value)

    def _module(self, module: ModuleType) -> object:
        if not self._origins.is_own(module.__name__):
            self.uses.packages.add(package_of(module.__name__))
            return module.__name__
        self.uses.note_members(set(), [module], whole=True)
        return "own module", module.__name__

    def _function(self, function: FunctionType) -> object:
        module = function.__globals__.get("__name__", "__main__")
        state = (closure_of(function), function.__defaults__, function.__kwdefaults__)
        if not self._origins.is_own(module):
            # A library's decorator, perhaps around the user's function.
            return package_of(module), function.__code__.co_name, self._visit(state)
        outer_file, self._file = self._file, function.__globals__.get("__file__")
        contents = self._visit(state), self._visit(vars(function))
        self._file = outer_file
        self.uses.note_function(function)
        return code_digest(function.__code__), contents

    def _class(self, cls: type) -> object:
        if not self._origins.is_own(cls.__module__):
            return package_of(cls.__module__), cls.__qualname__
        members = [
            (name, self._visit(member))
            for name, member in sorted(vars(cls).items())
            if self._is_written_by_user(name, member) and not self._is_generated(cls, name)
        ]
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        defaults = [(field.name, field.default, field.default_factory) for field in fields]
        if not self._rules.are_first_release and not fields:
            defaults = _constructor_defaults(cls)
        return cls.__name__, self._visit(cls.__bases__), members, self._visit(defaults)

    def _is_generated(self, cls: type, name: str) -> bool:
        """A named tuple's own members differ between Python versions."""
        is_named_tuple = issubclass(cls, tuple) and "_fields" in vars(cls)
        generated = {*_GENERATED_MEMBERS, *vars(cls)["_fields"]} if is_named_tuple else set()
        return name in generated and not self._rules.are_first_release

    def _is_written_by_user(self, name: str, member: object) -> bool:
        """Leave out what dataclass, Enum and the like add, which varies with the Python version."""
        if name.startswith("__annotate") and not self._rules.are_first_release:
            return False
        code = getattr(getattr(member, "__func__", member), "__code__", None)
        if code:
            scope = getattr(getattr(member, "__func__", member), "__globals__", {})
            is_generated = code.co_filename == "<string>" and "__create_fn__" in code.co_qualname
            if not is_dunder(name):
                return not name.endswith("_") or self._origins.is_own(scope.get("__name__"))
            wrapped = getattr(member, "__wrapped__", None)
            if isinstance(wrapped, FunctionType):
                return self._is_written_by_user(name, wrapped)
            return not is_generated and self._origins.is_own(scope.get("__name__"))
        return not (name.startswith("_") and name.endswith("_")) and name != "_abc_impl"

    def _array(self, value: Any) -> object:
        package = package_of(type(value).__module__)
        if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            if value.dtype.hasobject:
                return value.shape, self._visit(value.tolist())
            return str(value.dtype), value.shape, array_digest(np.asanyarray(value))
        if package == "torch" and hasattr(value, "detach"):
            return str(value.dtype), self._visit(value.detach().cpu().double().numpy())
        if package == "pandas" and hasattr(value, "columns"):
            return [(self._visit(name), self._visit(column)) for name, column in value.items()]
        if package == "pandas" and hasattr(value, "to_numpy") and hasattr(value, "dtype"):
            categories = getattr(value.dtype, "categories", None)
            return self._visit((value.to_numpy(), getattr(value, "index", None), categories))
        return None

    def _instance(self, value: Any) -> object:
        cls = self._visit(type(value))
        if isinstance(value, enum.Enum):
            return cls, value.name, self._visit(value.value)
        if isinstance(value, property):
            return self._visit((value.fget, value.fset))
        if isinstance(value, functools.cached_property):
            return self._visit(value.func)
        if isinstance(value, staticmethod | classmethod):
            return self._visit(value.__func__)
        attributes = getattr(value, "__dict__", {})
        is_library = not self._origins.is_own(type(value).__module__)
        if is_library and "__wrapped__" in attributes and type(value) is not functools.partial:
            # A cache, a vectoriser or a compiler: its options count, its stored work does not.
            options = {k: v for k, v in attributes.items() if k[0] != "_" and type(v) is str}
            return cls, options, self._visit(value.__wrapped__), *self._wrapping(value)
        outer = self._inside_fitted_model
        self._inside_fitted_model |= "n_features_in_" in attributes
        state = [self._visit(piece) for piece in _pickled_state(value)]
        self._inside_fitted_model = outer
        self.uses.has_connection |= not state and _is_connection(value)
        return cls, state

    def _wrapping(self, wrapper: Any) -> list[object]:
        function = inspect.unwrap(wrapper)
        is_own = isinstance(function, FunctionType) and self._origins.is_own(function.__module__)
        if self._rules.are_first_release or not is_own:
            return []
        namespace = function.__globals__
        holders = {name for name, value in namespace.items() if value is wrapper}
        digest, used = wrapping_of(function.__code__, holders - {function.__name__})
        self.uses.note_globals(namespace, (name for name in used if is_plain(namespace.get(name))))
        return [digest]


def closure_of(function: FunctionType) -> dict[str, Any]:
    """Return the variables of enclosing functions that `function` uses, if they are set yet."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:
            continue
    return variables


def find_by_name(module: str, qualified_name: str) -> Any:
    owner = sys.modules.get(module)
    for name in qualified_name.split("."):
        owner = getattr(owner, name, None)
    return owner


def _is_importable(value: Any) -> bool:
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    return isinstance(module, str) and isinstance(name, str) and find_by_name(module, name) is value


def _public_home(value: Any) -> str:
    """Return the outermost package that offers `value`: numpy.ma's median is not numpy's."""
    packages = itertools.accumulate(value.__module__.split("."), "{}.{}".format)
    return next(home for home in packages if find_by_name(home, value.__qualname__) is value)


def library_name_of(name: str, value: Any, origins: Origins) -> str | None:
    """Find the likes of `from mpmath import mp`: a copy would not be what the library consults."""
    package = package_of(type(value).__module__)
    is_library = package != "builtins" and not origins.is_own(package)
    return f"{package}:{name}" if is_library and find_by_name(package, name) is value else None


def is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(is_plain, value.values() if type(value) is dict else value))
    return value is None or isinstance(value, int | float | str | np.ndarray | np.number)


def _constructor_defaults(cls: type) -> list[Any]:
    """Libraries such as pydantic take the defaults out of a class, and show them here."""
    if issubclass(cls, tuple):
        return list(getattr(cls.__new__, "__defaults__", None) or ())
    if not issubclass(cls, enum.Enum):
        with suppress(AttributeError):
            parameters = cls.__signature__.parameters.values()  # type: ignore[attr-defined]
            return [(parameter.name, parameter.default) for parameter in parameters]
    return []


def _own_attributes(value: Any) -> Mapping[str, Any]:
    return getattr(value, "__dict__", None) or {}


def _is_connection(value: Any) -> bool:
    with suppress(Exception):
        return stat.S_ISSOCK(os.fstat(value.fileno()).st_mode)
    return False


def _pickled_state(value: Any) -> Iterator[Any]:
    reduce = copyreg.dispatch_table.get(type(value))
    try:
        recipe = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:
        # A lock or a connection: it has no state that decides results.
        return
    for piece in [recipe] if isinstance(recipe, str) else recipe[1:]:
        if type(piece) is dict:
            kept = (item for item in piece.items() if item[0] not in _INCIDENTAL_STATE)
            yield dict(sorted(kept, key=lambda item: str(item[0])))
        else:
            yield list(piece) if isinstance(piece, Iterator) else piece
