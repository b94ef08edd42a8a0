"""Notices state that would pass from one replication to the next."""

import sys
from collections.abc import Iterator, Mapping
from time import perf_counter
from typing import Any

import numpy as np

from sstudy.definition.origins import Origins, package_of
from sstudy.definition.reach import Reach
from sstudy.definition.seeds import is_generator, refuse_outside_generator
from sstudy.errors import StudyError

_SHARE_OF_TIME = 0.005
_MOST_DEPTH = 4
_PLAIN = {bool, int, float, str}


def data_in(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the arrays, frames and plain lists in `value`.

    Other objects may change: a model is refitted, and a dict may be a cache.
    """
    is_library_array = package_of(type(value).__module__) in ("pandas", "torch")
    is_array = isinstance(value, np.ndarray) or (is_library_array and hasattr(value, "__array__"))
    if is_array or (type(value) is list and value and set(map(type, value)) <= _PLAIN):
        yield value
    elif type(value) in (list, tuple, dict) and depth < _MOST_DEPTH:
        for item in value.values() if type(value) is dict else value:
            yield from data_in(item, depth + 1)


class Constants:
    """`modules` are those that the fingerprint covers by their text, without importing them."""

    def __init__(self, values: Mapping[str, Any], modules: set[str]) -> None:
        self._data = {name: [*data_in(value)] for name, value in values.items()}
        self._digests = self._digest()
        self._unseen = modules
        self._next_look = 0.0

    def check(self) -> None:
        """Raise StudyError. Large data are checked at first, and then only now and again."""
        for module in self._unseen & sys.modules.keys():
            self._unseen.remove(module)
            for name, value in vars(sys.modules[module]).items():
                if is_generator(value):
                    refuse_outside_generator(value, f"{module}.{name}")
        if (began := perf_counter()) < self._next_look:
            return
        if changed := [name for name, now in self._digest().items() if now != self._digests[name]]:
            raise StudyError(
                f"A replication changed {', '.join(changed)} in place, so that results would "
                "depend on what a worker ran before. Change a copy inside the function instead."
            )
        self._next_look = began + (perf_counter() - began) / _SHARE_OF_TIME

    def _digest(self) -> dict[str, str]:
        origins = Origins()
        return {name: Reach(data, name, origins, None).digest for name, data in self._data.items()}
