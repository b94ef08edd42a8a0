"""How to build again what a decorator made of the user's code, where pickle cannot say."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

Recipe = tuple[Callable[..., Any], tuple[Any, ...]]

_CACHED_FUNCTION = type(functools.cache(len))
_DISPATCHER_CODE = functools.singledispatch(len).__code__  # type: ignore[attr-defined]


def recipe_of(value: Any) -> Recipe | None:
    """Return a function and its arguments, which leave out any work that `value` has stored."""
    if type(value) is _CACHED_FUNCTION:
        return _cached, (value.__wrapped__, value.cache_parameters())
    if type(value) is FunctionType and value.__code__ is _DISPATCHER_CODE:
        return _dispatcher, (dict(value.registry),)  # type: ignore[attr-defined]
    if type(value).__name__ == "JitClassType":
        return _compiled_class, (value.__base__, dict(value.class_type.struct))
    return None


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _dispatcher(registry: dict[type, Callable[..., Any]]) -> Any:
    dispatcher = functools.singledispatch(registry[object])
    for cls, function in registry.items():
        dispatcher.register(cls, function)
    return dispatcher


def _compiled_class(cls: type, fields: dict[str, Any]) -> Any:
    from numba.experimental import jitclass

    return jitclass(cls, fields)
