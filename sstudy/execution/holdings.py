"""Finds the objects that a study holds between replications, and the caches among them."""

import dis
import functools
import gc
import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from sstudy.definition.origins import Origins
from sstudy.definition.reach import closure_of
from sstudy.definition.syntax import nested_code

CACHED_FUNCTION = type(functools.cache(len))
MOST_ITEMS = 1000
_MOST_OBJECTS = 20_000
_COLLECTIONS = (dict, list, tuple, set, deque)
_PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})


class Held(NamedTuple):
    value: Any
    is_imported: bool
    """Whether it is an imported module's private business, and not a model."""


class _Uses(NamedTuple):
    names: list[str]
    rebinds: bool
    assigned_to: frozenset[str]
    """The names whose attributes the code sets."""


class Holdings:
    """Follows the user's code and objects, and models. Other libraries' insides are their own."""

    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._once_empty: dict[int, dict[Any, Any]] = {}

    def of(self, roots: Iterable[Any]) -> Iterator[Held]:
        """Yield what `roots` hold, nearest first."""
        waiting = deque(Held(root, False) for root in roots)
        seen: dict[int, Any] = {}
        while waiting and len(seen) < _MOST_OBJECTS:
            value, is_imported = waiting.popleft()
            if type(value) in _PLAIN or id(value) in seen:
                continue
            seen[id(value)] = value
            if isinstance(value, FunctionType):
                is_imported = _is_imported(value)
            elif _is_estimator(value) or _is_network(value):
                is_imported = False
            yield Held(value, is_imported)
            waiting.extend(Held(part, is_imported) for part in self._parts(value))
            waiting.extend(Held(part, True) for part in self._in_modules_of(value))

    def is_cache(self, value: Any) -> bool:
        """Say whether `value` is written to keep things from one replication for the next."""
        if type(value) is CACHED_FUNCTION:
            return True
        if not self._is_own_function(value):
            members = self._members(type(value))
            return any(isinstance(member, functools.cached_property) for member in members)
        uses = _uses(value.__code__)
        owners = [value.__globals__.get(name) for name in uses.assigned_to]
        named = [*_named_by(value), *self._in_modules_of(value)]
        for part in named:
            if isinstance(part, dict) and not part:
                self._once_empty[id(part)] = part
        return (
            uses.rebinds
            or "cls" in uses.assigned_to
            or any(isinstance(owner, type | FunctionType | ModuleType) for owner in owners)
            or any(id(part) in self._once_empty for part in named)
        )

    def _parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, _COLLECTIONS):
            return contents_of(value) if len(value) <= MOST_ITEMS else ()
        if self._is_own_function(value):
            return _named_by(value)
        if isinstance(value, FunctionType):
            # A library's decorator, perhaps around the user's function.
            return closure_of(value).values()
        if isinstance(value, MethodType):
            return value.__self__, value.__func__
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if type(value) is CACHED_FUNCTION:
            # Its function, and the arguments and results that it has stored.
            return gc.get_referents(value)[:MOST_ITEMS]
        if isinstance(value, type):
            return [part for part in self._members(value) if hasattr(part, "__get__")]
        if _is_network(value):
            return itertools.chain(value.parameters(), value.buffers())
        is_own = self._origins.is_own(type(value).__module__) or type(value) is SimpleNamespace
        if (is_own or _is_estimator(value)) and hasattr(value, "__dict__"):
            return vars(value), type(value)
        return ()

    def _in_modules_of(self, value: Any) -> Iterator[Any]:
        """Yield what a function may reach as `module.name`."""
        if not self._is_own_function(value):
            return
        modules = [part for part in _named_by(value) if isinstance(part, ModuleType)]
        for module in modules:
            if self._origins.is_own(module.__name__):
                for member in _used_from(vars(module), value.__code__):
                    if not isinstance(member, ModuleType):
                        yield member
                    elif member not in modules:
                        modules.append(member)

    def _members(self, cls: type) -> Iterator[Any]:
        for base in cls.__mro__:
            if self._origins.is_own(base.__module__):
                yield from vars(base).values()

    def _is_own_function(self, value: Any) -> bool:
        return isinstance(value, FunctionType) and self._origins.is_own(
            value.__globals__.get("__name__", "__main__")
        )


def contents_of(collection: Any) -> list[Any]:
    """Return a collection's items; for a dict, its keys and then its values."""
    return [*collection, *collection.values()] if isinstance(collection, dict) else [*collection]


def _named_by(function: FunctionType) -> list[Any]:
    return [
        *closure_of(function).values(),
        *(function.__defaults__ or ()),
        *(function.__kwdefaults__ or {}).values(),
        *_used_from(function.__globals__, function.__code__),
    ]


def _used_from(namespace: Mapping[str, Any], code: CodeType) -> list[Any]:
    return [namespace[name] for name in _uses(code).names if name in namespace]


@functools.cache
def _uses(code: CodeType) -> _Uses:
    steps = [step for part in nested_code(code) for step in dis.get_instructions(part)]
    return _Uses(
        names=[name for part in nested_code(code) for name in part.co_names if name[:2] != "__"],
        rebinds=any(
            step.opname == "STORE_GLOBAL"
            or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
            for step in steps
        ),
        assigned_to=frozenset(
            load.argval
            for load, store in itertools.pairwise(steps)
            if store.opname == "STORE_ATTR" and isinstance(load.argval, str)
        ),
    )


def _is_imported(function: FunctionType) -> bool:
    """A function that was sent by value has globals of its own."""
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    return getattr(module, "__dict__", None) is function.__globals__


def _is_estimator(value: Any) -> bool:
    return hasattr(type(value), "get_params")


def _is_network(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))
