"""Pickles a study for its workers, with the corrections that cloudpickle needs for that."""

import functools
import io
import marshal
import sys
from collections.abc import Callable, Iterator
from pkgutil import resolve_name
from types import CodeType
from typing import Any

import cloudpickle

from sstudy.definition.seeds import global_generators
from sstudy.errors import StudyError
from sstudy.fingerprint.origins import locate, package_of
from sstudy.fingerprint.parts import Fingerprinter
from sstudy.fingerprint.values import find_by_name

_CACHED_FUNCTION = type(functools.cache(len))


def pickle_study(value: object, fingerprinter: Fingerprinter) -> bytes:
    # A module that was loaded straight from a file cannot be imported by name either.
    by_value = [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in fingerprinter.origins.own_packages
        and (fingerprinter.travels_by_value(name) or not locate(name))
        and name == getattr(module, "__name__", None)
        and name not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.singletons = dict(_library_singletons(fingerprinter))
    try:
        pickler.dump(value)
    except StudyError:
        raise
    except Exception as error:
        raise StudyError(
            f"The study cannot be sent to its workers: {error}. Make open files, connections "
            "and locks inside the function; move anything else to a module that the study imports."
        ) from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def _library_singletons(fingerprinter: Fingerprinter) -> Iterator[tuple[int, str]]:
    """Find the likes of `from mpmath import mp`: a copy would not be what the library consults."""
    for used in fingerprinter.reached.values():
        package = package_of(type(used.value).__module__)
        is_library = package != "builtins" and not fingerprinter.origins.is_own(package)
        if is_library and find_by_name(package, used.name) is used.value:
            yield id(used.value), f"{package}:{used.name}"


class _Pickler(cloudpickle.Pickler):
    singletons: dict[int, str]

    def reducer_override(self, value: Any) -> Any:
        # SciPy's distributions hold NumPy's global generator. A copy of it would escape seeding,
        # and give every worker the same draws.
        for position, generator in enumerate(global_generators()):
            if value is generator:
                return _global_generator, (position,)
        # cloudpickle drops a function's file name, which tracebacks need.
        if type(value) is CodeType:
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools"):
            raise StudyError(
                f"The study uses an iterator ({type(value).__name__}) made outside its function. "
                "Every worker would go through it from the start. Make it a list or a factor, "
                "or draw from `rng`."
            )
        if (name := self.singletons.get(id(value))) is not None:
            return resolve_name, (name,)
        if type(value) is _CACHED_FUNCTION and _is_by_value(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        # Before Python 3.12 it holds a lock.
        if type(value) is functools.cached_property:
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def _is_by_value(function: Any) -> bool:
    modules = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    return function.__module__ in modules or "<locals>" in function.__qualname__


def _global_generator(position: int) -> Any:
    return global_generators()[position]


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)
