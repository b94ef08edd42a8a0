"""Notices state that would pass from one replication to the next."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import cloudpickle
import numpy as np
from xxhash import xxh3_128

from sstudy.definition.seeds import is_generator, refuse_outside_generator
from sstudy.errors import StudyError
from sstudy.fingerprint.origins import Origins, package_of
from sstudy.fingerprint.values import ValueDigest

_MOST_DEPTH = 4
_PLAIN = {bool, int, float, str}


def data_in(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the arrays, frames and plain lists in `value` that can be changed.

    Other objects may change: a model is refitted, and a dict may be a cache.
    """
    if isinstance(value, np.ndarray):
        if value.flags.writeable:
            # Pickling would copy a memory map whole.
            yield np.asarray(value) if isinstance(value, np.memmap) else value
    elif _is_library_array(value) or _is_plain_list(value):
        yield value
    elif type(value) in (list, tuple, dict) and depth < _MOST_DEPTH:
        for item in value.values() if type(value) is dict else value:
            yield from data_in(item, depth + 1)


def learning_state(found: ValueDigest, uses_partial_fit: bool) -> Iterator[Any]:
    """Yield what a second fit would start from: networks' weights, and models that resume."""
    for model in found.models:
        if not hasattr(model, "get_params"):
            yield from (weights for weights in model.parameters() if weights.requires_grad)
        elif vars(model).get("warm_start") or (uses_partial_fit and hasattr(model, "partial_fit")):
            yield model


class Constants:
    """`modules` are those that the fingerprint covers by their text, without importing them."""

    def __init__(
        self,
        data: Mapping[str, Any],
        model_holders: Mapping[str, Any],
        uses_partial_fit: bool,
        modules: set[str],
    ) -> None:
        origins = Origins()
        in_place = "changed {} in place"
        watched = [
            (in_place.format(name), part) for name, value in data.items() for part in data_in(value)
        ]
        watched += [
            (f"trained a model that resumes from its last fit, in {name}", part)
            for name, value in model_holders.items()
            for part in learning_state(ValueDigest(value, name, origins, None), uses_partial_fit)
        ]
        by_identity = {id(part): (change, part) for change, part in watched}
        self._watched = [_Watched(*entry, origins) for entry in by_identity.values()]
        self._unseen = modules

    def check(self) -> None:
        """Raise StudyError, so that no result since the last check is stored."""
        for module in self._unseen & sys.modules.keys():
            self._unseen.remove(module)
            for name, value in vars(sys.modules[module]).items():
                if is_generator(value):
                    refuse_outside_generator(value, f"{module}.{name}")
        for watched in self._watched:
            if watched.has_changed():
                raise StudyError(
                    f"A replication {watched.change}, so that results would depend on what a "
                    "worker ran before. Use a copy (`copy.deepcopy`) inside the function instead."
                )


class _Watched:
    def __init__(self, change: str, value: Any, origins: Origins) -> None:
        self.change = change
        self._value, self._origins = value, origins
        self._digest, self._bytes = self._digest_now(), _hash_of_bytes(value)

    def has_changed(self) -> bool:
        """The bytes are quick to hash, but a library may rearrange them and keep the values."""
        before, self._bytes = self._bytes, _hash_of_bytes(self._value)
        return self._bytes != before and self._digest_now() != self._digest

    def _digest_now(self) -> str:
        return ValueDigest(self._value, self.change, self._origins, None).digest


def _hash_of_bytes(value: Any) -> bytes:
    hashed = xxh3_128()
    # With this callback, arrays are hashed where they lie.
    hashed.update(cloudpickle.dumps(value, 5, lambda buffer: hashed.update(buffer.raw())))
    return hashed.digest()


def _is_library_array(value: Any) -> bool:
    return package_of(type(value).__module__) in ("pandas", "torch") and hasattr(value, "__array__")


def _is_plain_list(value: Any) -> bool:
    return type(value) is list and bool(value) and set(map(type, value)) <= _PLAIN
