"""Gives each consumer of a step a copy of its value that no other consumer can reach."""

import copy
import copyreg
import functools
import io
import pickle
import sys
import tempfile
import weakref
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from sstudy.definition.seeds import global_generators
from sstudy.execution.payload.arrays import Arrays, mapped, write_chunk

_KEPT = (type, BuiltinFunctionType, CodeType, ModuleType, np.ufunc)
_IMMUTABLE = frozenset({type(None), bool, int, float, str, bytes})
_PLAIN = _IMMUTABLE | {tuple, dict}
_SHORTEST_FLAT = 100
_SMALLEST_MAPPED = 2**20


class Frozen:
    """Raises whatever pickling does, if the value cannot be copied.

    With `is_lasting`, large arrays go to a file, and a copy costs only the pages that it changes.
    """

    def __init__(self, value: Any, *, is_lasting: bool) -> None:
        try:
            self._freeze(value, _Cloner, is_lasting)
        except Exception:
            # A class that holds a lock or a pointer knows how to do without it.
            self._freeze(value, _Pickler, is_lasting)

    def _freeze(self, value: Any, kind: "type[_Pickler]", is_lasting: bool) -> None:
        self._kept: list[Any] = []
        buffers: list[pickle.PickleBuffer] = []
        arrays = Arrays(smallest=_SMALLEST_MAPPED)
        self._file = None
        file = io.BytesIO()
        pickler = kind(file, 5, buffer_callback=arrays.take if is_lasting else buffers.append)
        pickler.kept, pickler.places = self._kept, {}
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


class _Kept(NamedTuple):
    value: Any


class _Pickler(pickle.Pickler):
    """Code, and what cannot change, stay as they are. A tensor stays on its device."""

    kept: list[Any]
    places: dict[int, tuple[int, Any]]

    def persistent_id(self, value: Any) -> int | None:
        if type(value) in _PLAIN:
            return None
        if id(value) not in self.places:
            if type(value) in (list, np.ndarray):
                if not _is_flat(value):
                    return None
                self.kept.append(copy.copy(value))
            elif _is_tensor(value):
                self.kept.append(value if value.grad_fn is None else value.detach())
            elif _is_fixed(value):
                self.kept.append(value if type(value) is _Kept else _Kept(value))
            else:
                return None
            self.places[id(value)] = len(self.kept) - 1, value
        return self.places[id(value)][0]

    def reducer_override(self, value: Any) -> Any:
        """A function that was made by another may hold a generator, or data."""
        if type(value) is CellType:
            contents = [value.cell_contents] if value != CellType() else []
            return CellType, (), contents, None, None, _fill_cell
        if type(value) is FunctionType:
            state = value.__defaults__, value.__kwdefaults__, vars(value)
            return (
                _new_function,
                (_Kept(value), value.__closure__),
                state,
                None,
                None,
                _fill_function,
            )
        return NotImplemented


class _Cloner(_Pickler):
    """Copies an object's attributes themselves, and not what it would save to a file.

    A model that saves its formula as text would look up that formula's helpers in the wrong place.
    """

    def reducer_override(self, value: Any) -> Any:
        if type(value) is weakref.ref:
            return weakref.ref, (value(),)
        kind: Any = type(value)
        if _is_only_attributes(kind):
            return object.__new__, (kind,), vars(value), None, None, _fill_attributes
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    kept: list[Any]
    copies: dict[int, Any]

    def persistent_load(self, at: int) -> Any:
        value = self.kept[at]
        if type(value) is _Kept:
            return value.value
        if _is_tensor(value):
            return copy.deepcopy(value, self.copies)
        if id(value) not in self.copies:
            self.copies[id(value)] = copy.copy(value)
        return self.copies[id(value)]


def _is_fixed(value: Any) -> bool:
    if type(value) is FunctionType:
        return "<locals>" not in value.__qualname__
    of_jax = getattr(sys.modules.get("jax"), "Array", ())
    return isinstance(value, (*_KEPT, _Kept, of_jax)) or any(
        value is g for g in global_generators()
    )


def _is_flat(values: Any) -> bool:
    """Strings need not be pickled one by one, since nobody can change them."""
    if type(values) is np.ndarray:
        values = values.ravel() if values.dtype == object else ()
    return len(values) >= _SHORTEST_FLAT and set(map(type, values)) <= _IMMUTABLE


@functools.lru_cache(maxsize=1000)
def _is_only_attributes(kind: Any) -> bool:
    """Say whether a class has its own way to be saved, though its `__dict__` holds all of it."""
    bases = [vars(base) for base in kind.__mro__[:-1]]
    others = {"__del__", "__new__", "__reduce__", "__reduce_ex__"}
    return (
        any({"__getstate__", "__setstate__"} & members.keys() for members in bases)
        and not any(others & members.keys() or members.get("__slots__") for members in bases)
        and any("__dict__" in members for members in bases)
        and kind not in copyreg.dispatch_table
    )


def _fill_attributes(value: Any, attributes: dict[str, Any]) -> None:
    object.__getattribute__(value, "__dict__").update(attributes)


def _fill_cell(cell: CellType, contents: list[Any]) -> None:
    if contents:
        [cell.cell_contents] = contents


def _new_function(like: FunctionType, cells: tuple[CellType, ...] | None) -> FunctionType:
    function = FunctionType(like.__code__, like.__globals__, closure=cells)
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(function, name, getattr(like, name))
    return function


def _fill_function(function: FunctionType, state: tuple[Any, Any, Any]) -> None:
    function.__defaults__, function.__kwdefaults__, function.__dict__ = state


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))
