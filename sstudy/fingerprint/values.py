"""The digest of one value, and the user's other names that it reaches."""

import copyreg
import dataclasses
import dis
import enum
import functools
import itertools
import logging
import os
import re
import sys
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import PurePath
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from sstudy.definition.seeds import is_generator, refuse_outside_generator
from sstudy.fingerprint.origins import Origins, imported_names, locate, package_of
from sstudy.fingerprint.syntax import code_digest, digest_of, nested_code, source_of

_PLAIN = frozenset({type(None), bool, int, float, complex, bytes, range, type(...)})
_INCIDENTAL_STATE = frozenset({"__doc__", "_sklearn_version"})
_DYNAMIC_ACCESS = frozenset({"getattr", "vars", "__dict__", "attrgetter", "getmembers"})
_ENVIRONMENT_ACCESS = frozenset({"environ", "getenv"})
_DYNAMIC_GLOBALS = frozenset({"globals", "eval", "exec"})


class Name(NamedTuple):
    """A module-level name, and what it holds."""

    module: str
    name: str
    value: Any
    file: str | None


class ValueDigest:
    """Digests `value`, noting the module-level names and the modules that its code uses.

    Those are left out of the digest, so that a change can be reported under its own name.
    """

    def __init__(self, value: Any, description: str, origins: Origins, file: str | None) -> None:
        self.names: list[Name] = []
        self.imports: set[str] = set()
        self.definitions: list[Name] = []
        """The user's functions and classes that another process would import by name."""
        self.variables: set[str] = set()
        """Texts that its code may look up in the environment."""
        self.models: list[Any] = []
        """The estimators and torch networks within it."""
        self.uses_partial_fit = False
        self._description = description
        self._origins = origins
        self._file = file
        self._seen: dict[int, tuple[Any, str]] = {}
        self._modules: list[ModuleType] = []
        self._inside_fitted_model = False
        self.digest = digest_of(self._visit(value))
        self._follow_modules(set(), self._modules)

    def _visit(self, value: Any) -> object:
        if type(value) in _PLAIN:
            return value
        if type(value) is str or isinstance(value, PurePath):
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
            return "set", sorted(ascii(self._visit(item)) for item in value)
        if type(value) is dict:
            return "dict", [(self._visit(key), self._visit(item)) for key, item in value.items()]
        if isinstance(value, ModuleType):
            return self._module(value)
        if is_generator(value):
            if not self._inside_fitted_model:
                refuse_outside_generator(value, self._description)
            return "generator"
        if isinstance(value, logging.Logger):
            return "logger"
        if _is_importable(value):
            if not self._origins.is_own(value.__module__):
                return _public_home(value), value.__qualname__
            file = getattr(sys.modules[value.__module__], "__file__", None)
            self.definitions.append(Name(value.__module__, value.__qualname__, value, file))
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
            return module.__name__
        self._modules.append(module)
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
        self._note_uses(function, module)
        return code_digest(function.__code__), contents

    def _note_uses(self, function: FunctionType, module: str) -> None:
        namespace = function.__globals__
        used: set[str] = set()
        for code in nested_code(function.__code__):
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            for at, step in enumerate(steps):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    used.add(step.argval)
                elif step.opname == "IMPORT_NAME":
                    level, members = steps[at - 2].argval, steps[at - 1].argval or ()
                    package = namespace.get("__package__")
                    self.imports.update(imported_names(step.argval, members, level, package))
            texts = [text for text in code.co_consts if isinstance(text, str)]
            if not {"import_module", "__import__"}.isdisjoint(code.co_names):
                self.imports.update(texts)
            if not _ENVIRONMENT_ACCESS.isdisjoint(code.co_names):
                constants = [namespace.get(name) for name in code.co_names]
                self.variables.update(text for text in texts + constants if type(text) is str)
            if not {"query", "eval"}.isdisjoint(code.co_names):
                # pandas reads @name from its caller's variables.
                used.update(re.findall(r"@(\w+)", " ".join(texts)))
        if used & _DYNAMIC_GLOBALS:
            used.update(name for name, value in namespace.items() if type(value) is FunctionType)
        modules = []
        for name in sorted(used & namespace.keys()):
            if not _is_dunder(name):
                self.names.append(Name(module, name, namespace[name], namespace.get("__file__")))
                if isinstance(namespace[name], ModuleType):
                    modules.append(namespace[name])
        attributes = {name for code in nested_code(function.__code__) for name in code.co_names}
        self.uses_partial_fit |= "partial_fit" in attributes
        self._follow_modules(attributes, modules, whole=bool(attributes & _DYNAMIC_ACCESS))

    def _follow_modules(
        self, attributes: set[str], modules: list[ModuleType], *, whole: bool = True
    ) -> None:
        """Note the members of the user's modules that code with these attribute names may use."""
        waiting, followed = list(modules), set()
        while waiting:
            module = waiting.pop()
            if module in followed or not self._origins.is_own(module.__name__):
                continue
            followed.add(module)
            file = vars(module).get("__file__")
            used = [name for name in sorted(attributes) if not _is_dunder(name)]
            members = {name: getattr(module, name) for name in used if hasattr(module, name)}
            if (whole or not members) and locate(module.__name__):
                self.imports.add(module.__name__)
            for name, member in members.items():
                if isinstance(member, ModuleType):
                    waiting.append(member)
                else:
                    self.names.append(Name(module.__name__, name, member, file))

    def _class(self, cls: type) -> object:
        if not self._origins.is_own(cls.__module__):
            return package_of(cls.__module__), cls.__qualname__
        members = [
            (name, self._visit(member))
            for name, member in sorted(vars(cls).items())
            if self._is_written_by_user(name, member)
        ]
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        defaults = [(field.name, field.default, field.default_factory) for field in fields]
        return cls.__name__, self._visit(cls.__bases__), members, self._visit(defaults)

    def _is_written_by_user(self, name: str, member: object) -> bool:
        """Leave out what dataclass, Enum and the like add, which varies with the Python version."""
        code = getattr(getattr(member, "__func__", member), "__code__", None)
        if code:
            scope = getattr(getattr(member, "__func__", member), "__globals__", {})
            is_generated = code.co_filename == "<string>" and "__create_fn__" in code.co_qualname
            if not _is_dunder(name):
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
            raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return str(value.dtype), value.shape, blake2b(raw.data).hexdigest()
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
            return cls, options, self._visit(value.__wrapped__)
        if attributes and _is_model(value):
            self.models.append(value)
        outer = self._inside_fitted_model
        self._inside_fitted_model |= "n_features_in_" in attributes
        state = [self._visit(piece) for piece in _pickled_state(value)]
        self._inside_fitted_model = outer
        return cls, state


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


def _is_model(value: Any) -> bool:
    network = getattr(sys.modules.get("torch.nn"), "Module", ())
    return isinstance(value, network) or hasattr(type(value), "get_params")


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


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
