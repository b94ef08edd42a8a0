"""Notices changes to shared data, which would pass from one replication to the next."""

import sys
from collections.abc import Iterable, Iterator, Mapping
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


def is_array(value: Any) -> bool:
    is_of_library = package_of(type(value).__module__) in ("pandas", "torch")
    return isinstance(value, np.ndarray) or (is_of_library and hasattr(value, "__array__"))


def data_in(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the arrays, frames and plain lists in `value`."""
    if is_array(value) or (type(value) is list and value and set(map(type, value)) <= _PLAIN):
        yield value
    elif type(value) in (list, tuple, dict) and depth < _MOST_DEPTH:
        for item in value.values() if type(value) is dict else value:
            yield from data_in(item, depth + 1)


class Constants:
    """`modules` are those that the fingerprint covers by their text, without importing them."""

    def __init__(self, values: Mapping[str, Any], modules: set[str]) -> None:
        self._watched: dict[int, tuple[str, Any, str]] = {}
        self._origins = Origins()
        self._unseen = modules
        self._next_look = 0.0
        for name, value in values.items():
            self.watch(name, data_in(value))

    def watch(self, name: str, data: Iterable[Any]) -> None:
        for value in data:
            self._watched[id(value)] = name, value, self._digest(name, value)

    def watches(self, value: Any) -> bool:
        return id(value) in self._watched

    def check(self) -> None:
        """Raise StudyError. Large data are checked at first, and then only now and again."""
        for module in self._unseen & sys.modules.keys():
            self._unseen.remove(module)
            for name, value in vars(sys.modules[module]).items():
                if is_generator(value):
                    refuse_outside_generator(value, f"{module}.{name}")
        if (began := perf_counter()) < self._next_look:
            return
        watched = self._watched.values()
        if changed := {name for name, data, was in watched if self._digest(name, data) != was}:
            raise StudyError(
                f"A replication changed {', '.join(sorted(changed))} in place, so that results "
                "would depend on what a worker ran before. Change a copy inside the function."
            )
        self._next_look = began + (perf_counter() - began) / _SHARE_OF_TIME

    def _digest(self, name: str, data: Any) -> str:
        return Reach(data, name, self._origins, None).digest
