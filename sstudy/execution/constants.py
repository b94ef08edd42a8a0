"""Notices a replication that changes an array or a list which the next one will use."""

from collections.abc import Iterator, Mapping
from time import perf_counter
from typing import Any

import numpy as np

from sstudy.definition.origins import Origins, package_of
from sstudy.definition.reach import Reach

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
    def __init__(self, values: Mapping[str, Any]) -> None:
        self._data = {name: [*data_in(value)] for name, value in values.items()}
        self._digests = self._digest()
        self._next_look = 0.0

    def changed(self) -> list[str]:
        """Name what has changed. Large data are checked at first, and then only now and again."""
        if (began := perf_counter()) < self._next_look:
            return []
        changed = [name for name, digest in self._digest().items() if digest != self._digests[name]]
        self._next_look = began + (perf_counter() - began) / _SHARE_OF_TIME
        return changed

    def _digest(self) -> dict[str, str]:
        origins = Origins()
        return {name: Reach(data, name, origins, None).digest for name, data in self._data.items()}
