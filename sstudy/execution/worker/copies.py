"""Gives each consumer of a step a copy of its value that no other consumer can reach."""

import copy
import io
import pickle
import sys
import tempfile
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from sstudy.definition.seeds import global_generators
from sstudy.execution.payload.arrays import Arrays, mapped, write_chunk

_KEPT = (type, FunctionType, BuiltinFunctionType, ModuleType, np.ufunc)
_PLAIN = frozenset({type(None), bool, int, float, str, bytes, list, tuple, dict, np.ndarray})
_SMALLEST_MAPPED = 2**20


class Frozen:
    """Raises whatever pickling does, if the value cannot be copied.

    With `is_lasting`, large arrays go to a file, and a copy costs only the pages that it changes.
    """

    def __init__(self, value: Any, *, is_lasting: bool) -> None:
        self._kept: list[Any] = []
        buffers: list[pickle.PickleBuffer] = []
        arrays = Arrays(smallest=_SMALLEST_MAPPED)
        self._file = None
        file = io.BytesIO()
        pickler = _Pickler(file, 5, buffer_callback=arrays.take if is_lasting else buffers.append)
        pickler.kept = self._kept
        pickler.dump(value)
        self._pickle = file.getvalue()
        # The step may fill the same buffers again, for another configuration.
        self._contents = [np.frombuffer(buffer.raw(), np.uint8).copy() for buffer in buffers]
        self._segments = arrays.segments
        if self._segments:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            for offset, chunk in arrays.chunks(range(len(self._segments))):
                write_chunk(self._file, offset, chunk)

    def thawed(self) -> Any:
        buffers: Any = (content.copy() for content in self._contents)
        if self._file:
            buffers = mapped(self._segments, self._file.fileno())
        unpickler = _Unpickler(io.BytesIO(self._pickle), buffers=buffers)
        unpickler.kept, unpickler.copies = self._kept, {}
        return unpickler.load()


class _Pickler(pickle.Pickler):
    """Code, and what cannot change, stay as they are. A tensor stays on its device."""

    kept: list[Any]

    def persistent_id(self, value: Any) -> int | None:
        if type(value) in _PLAIN:
            return None
        is_fixed = isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))
        if isinstance(value, _KEPT) or is_fixed or any(value is one for one in global_generators()):
            self.kept.append(value)
        elif _is_tensor(value):
            self.kept.append(value if value.grad_fn is None else value.detach())
        else:
            return None
        return len(self.kept) - 1


class _Unpickler(pickle.Unpickler):
    kept: list[Any]
    copies: dict[int, Any]

    def persistent_load(self, at: int) -> Any:
        value = self.kept[at]
        return copy.deepcopy(value, self.copies) if _is_tensor(value) else value


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))
