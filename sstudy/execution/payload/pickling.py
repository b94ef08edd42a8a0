"""Pickles a study for its workers, with the corrections that cloudpickle needs for that."""

import functools
import io
import marshal
import sys
from pkgutil import resolve_name
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np

from sstudy.definition.seeds import global_generators
from sstudy.errors import StudyError
from sstudy.execution.payload.arrays import Arrays
from sstudy.fingerprint.origins import locate
from sstudy.fingerprint.parts import Fingerprinter
from sstudy.fingerprint.recipes import recipe_of
from sstudy.fingerprint.values import library_name_of


def pickle_study(value: object, fingerprinter: Fingerprinter, arrays: Arrays) -> bytes:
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
    pickler = _Pickler(file, 5, arrays.take)
    pickler.arrays = arrays
    pickler.patches = patches_of(fingerprinter)
    pickler.singletons = {
        id(used.value): name
        for used in fingerprinter.reached.values()
        if (name := library_name_of(used.name, used.value, fingerprinter.origins))
    }
    try:
        pickler.dump(value)
    except Exception as error:
        raise StudyError(
            f"The study cannot be sent to its workers: {error}. Make open files, connections "
            "and locks inside the function; move anything else to a module that the study imports."
        ) from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    arrays: Arrays
    patches: dict[tuple[str, str], Any]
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
        if (name := self.singletons.get(id(value))) is not None:
            return resolve_name, (name,)
        if self.patches and callable(value) and self._is_replaced(value):
            # A worker loads all this before it applies the patches.
            return resolve_name, (f"{value.__module__}:{value.__qualname__}",)
        if (recipe := recipe_of(value)) and _is_by_value(value):
            return recipe
        if type(value) is np.memmap:
            self.arrays.note_map(value)
            return np.asarray, (np.asarray(value),)
        # Before Python 3.12 it holds a lock.
        if type(value) is functools.cached_property:
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)

    def _is_replaced(self, value: Any) -> bool:
        name = getattr(value, "__module__", ""), getattr(value, "__qualname__", "")
        return self.patches.get(name, value) is not value


def patches_of(fingerprinter: Fingerprinter) -> dict[tuple[str, str], Any]:
    return {name[:2]: name.value for uses in fingerprinter.uses() for name in uses.patches}


def _is_by_value(function: Any) -> bool:
    modules = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    return function.__module__ in modules or "<locals>" in function.__qualname__


def _global_generator(position: int) -> Any:
    return global_generators()[position]
