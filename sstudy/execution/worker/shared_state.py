"""Notices that a replication changed something that later ones could read.

A change is no fault: it may fill a cache or a scratch buffer. It tells the checks where to look.
"""

import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from time import perf_counter
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from xxhash import xxh3_128

from sstudy.definition.seeds import global_generators, is_generator, refuse_outside_generator
from sstudy.errors import StudyError
from sstudy.execution.worker.study import LoadedStudy
from sstudy.fingerprint.origins import Origins
from sstudy.fingerprint.settings import changed_settings
from sstudy.fingerprint.uses import is_dunder
from sstudy.fingerprint.values import closure_of

# Looking may take this many seconds, and this share of a worker's time besides.
_FREE_SECONDS, _SHARE = 0.2, 0.01


class SharedState:
    def __init__(self, study: LoadedStudy) -> None:
        self._origins = Origins(study.setup.own_packages)
        self._readers = dict(_shared_values(study)) if study.setup.is_checked else {}
        self._before = {name: self._hash(read()) for name, read in self._readers.items()}
        self._settings = changed_settings()
        self._unseen_modules = set(study.setup.sources)
        self._grown: set[str] = set()
        self._began, self._spent = 0.0, 0.0

    def changes(self, *, look: bool) -> dict[str, bool]:
        """Return what has newly changed: True if it was overwritten, False if it has grown."""
        self._refuse_imported_generators()
        began = perf_counter()
        self._began = self._began or began
        if not look or self._spent > _FREE_SECONDS + _SHARE * (began - self._began):
            return {}
        changes = dict(self._changed_values())
        for key, _ in changed_settings().items() ^ self._settings.items():
            changes["'s ".join(key)] = True
        self._settings = changed_settings()
        self._spent += perf_counter() - began
        return changes

    def digests(self) -> dict[str, bytes]:
        return {name: self._hash(read()).digest for name, read in self._readers.items()}

    def _changed_values(self) -> Iterator[tuple[str, bool]]:
        for name, read in list(self._readers.items()):
            before, now = self._before[name], self._hash(read())
            if now.digest == before.digest:
                continue
            if now.is_on_disk:
                raise StudyError(
                    f"A replication changed {name}, a memory map that all workers share, so "
                    'results would depend on the others. Open it with mode "r" or "c".'
                )
            if now.size <= before.size:
                del self._readers[name]
                yield name, True
            elif name not in self._grown:
                self._grown.add(name)
                yield name, False

    def _hash(self, value: Any) -> "_Hash":
        hashed = _Hash()
        # What cannot be pickled is left to the checks of behaviour.
        with suppress(Exception):
            _Hasher(hashed, self._origins).dump(value)
        return hashed

    def _refuse_imported_generators(self) -> None:
        for module in self._unseen_modules & sys.modules.keys():
            self._unseen_modules.remove(module)
            for name, value in vars(sys.modules[module]).items():
                if is_generator(value):
                    refuse_outside_generator(value, f"{module}.{name}")


def _shared_values(study: LoadedStudy) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yield a way to read each, since a replication may also give a global a new value."""
    calls, setup = study
    for name, (module, attribute) in setup.shared_names.items():
        yield name, partial(study.namespace_of(module).get, attribute)
    for name, at in setup.shared_levels.items():
        yield name, partial(calls.levels.__getitem__, at)
    for name in calls.functions:
        yield f"step {name}", partial(calls.functions.get, name)
    function = calls.function
    if isinstance(function, FunctionType):
        for name in closure_of(function):
            yield f"variable {name}", lambda name=name: closure_of(function).get(name)  # type: ignore[misc]
        yield "the study's function", lambda: (function.__defaults__, function.__kwdefaults__)
    else:
        yield "the study's function", lambda: function


class _Hash:
    """A file that keeps only the digest and the size of what is written to it."""

    def __init__(self) -> None:
        self._state = xxh3_128()
        self.size = 0
        self.is_on_disk = False

    def write(self, data: Any) -> None:
        self._state.update(data)
        self.size += memoryview(data).nbytes

    @property
    def digest(self) -> bytes:
        return self._state.digest()


class _Hasher(pickle.Pickler):
    """Pickles into a hash. Arrays are read where they lie, and code stands for its state."""

    def __init__(self, hashed: _Hash, origins: Origins) -> None:
        super().__init__(hashed, 5, buffer_callback=lambda buffer: hashed.write(buffer.raw()))
        self._hashed = hashed
        self._origins = origins

    def reducer_override(self, value: Any) -> Any:
        if value is _Hash:
            return NotImplemented
        state = self._state_of(value)
        return NotImplemented if state is NotImplemented else (_Hash, (), (state,))

    def _state_of(self, value: Any) -> Any:
        tensor: Any = getattr(sys.modules.get("torch"), "Tensor", ())
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return self._array(value)
        if isinstance(value, FunctionType):
            is_own = self._origins.is_own(value.__module__)
            return (closure_of(value), value.__defaults__, vars(value)) if is_own else id(value)
        if isinstance(value, type):
            members = vars(value).items() if self._origins.is_own(value.__module__) else ()
            return [(name, item) for name, item in members if _is_class_data(name, item)]
        if isinstance(value, ModuleType) or any(value is one for one in global_generators()):
            return None
        if isinstance(value, tensor):
            with suppress(TypeError):
                return value.detach().cpu().numpy()
        if "__wrapped__" in getattr(value, "__dict__", ()):
            return value.__wrapped__
        return NotImplemented

    def _array(self, array: np.ndarray) -> Any:
        self._hashed.is_on_disk |= getattr(array, "mode", "") in ("r+", "w+")
        whole = array
        while not whole.flags.forc and isinstance(whole.base, np.ndarray):
            whole = whole.base
        if array.flags.writeable:
            self._hashed.write(np.ravel(np.asarray(whole), order="K").view(np.uint8).data)
        return array.shape


def _is_class_data(name: str, member: Any) -> bool:
    is_library_state = is_dunder(name) or name == "_abc_impl" or name.endswith("_")
    return not is_library_state and (
        isinstance(member, FunctionType) or not hasattr(member, "__get__")
    )
