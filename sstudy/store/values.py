"""The values that outputs hold, alone and as columns, and their encoding as MessagePack.

A value is None, a bool, a number, a string, bytes, a list of values, an array, a Named or a Frame.
Decoding makes only those, and so executes nothing.
"""

from collections import Counter
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np

LARGEST_EXACT_INTEGER = 2**53
_FEWEST_AS_ARRAY = 12
_DTYPES = {float: np.float64, int: np.int64, bool: np.bool_}
_KINDS = {"f": "float", "i": "int", "u": "int", "b": "bool"}


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT
"""Stands in a column for a replication that did not return that output."""


@dataclass(slots=True)
class Named:
    """A Series or a dict. As a column, `values` has a row for each replication."""

    names: tuple[Any, ...]
    values: Any
    is_dict: bool


@dataclass(slots=True)
class Frame:
    """A DataFrame: the labels of its rows and of its columns, and each column's values."""

    index: tuple[Any, ...]
    index_names: tuple[Any, ...]
    names: tuple[Any, ...]
    columns: list[Any]


Column = list[Any] | np.ndarray | Named
"""One output of consecutive replications, which run along its first axis."""


def tightened(column: Column) -> Column:
    """Return a list as an array, or as one Named, if its values are all alike."""
    if not isinstance(column, list) or len(types := set(map(type, column))) != 1:
        return column
    first = column[0]
    if dtype := _DTYPES.get(types.pop()):
        try:
            return np.array(column, dtype)
        except OverflowError:
            return column
    if type(first) is np.ndarray:
        is_alike = all(one.shape == first.shape and one.dtype == first.dtype for one in column)
        return np.stack(column) if is_alike else column
    if type(first) is Named and type(first.values) is np.ndarray:
        is_alike = all(one.names == first.names and one.is_dict == first.is_dict for one in column)
        if is_alike and type(values := tightened([one.values for one in column])) is np.ndarray:
            return Named(first.names, values, first.is_dict)
    return column


def as_list(column: Column) -> list[Any]:
    if isinstance(column, Named):
        return [Named(column.names, row, column.is_dict) for row in column.values]
    if isinstance(column, np.ndarray):
        return column.tolist() if column.ndim == 1 else list(column)
    return column


def sliced(column: Column, start: int, stop: int) -> Column:
    if isinstance(column, Named):
        return Named(column.names, column.values[start:stop], column.is_dict)
    return column[start:stop]


def taken(column: Column, rows: np.ndarray) -> Column:
    if isinstance(column, Named):
        return Named(column.names, column.values[rows], column.is_dict)
    return column[rows] if isinstance(column, np.ndarray) else [column[at] for at in rows.tolist()]


def joined(columns: list[Column]) -> Column:
    arrays = [one.values if isinstance(one, Named) else one for one in columns]
    if len({_layout(one) for one in columns}) > 1 or isinstance(arrays[0], list):
        return [value for column in columns for value in as_list(column)]
    whole, first = arrays[0] if len(arrays) == 1 else np.concatenate(arrays), columns[0]
    return Named(first.names, whole, first.is_dict) if isinstance(first, Named) else whole


def _layout(column: Column) -> object:
    if isinstance(column, Named):
        return column.names, column.is_dict, _layout(column.values)
    return (column.dtype, column.shape[1:]) if isinstance(column, np.ndarray) else None


def kinds_of(column: Column) -> set[str]:
    """Name the types of a column's values. An integer that no float equals is also "large"."""
    if isinstance(column, Named):
        return {"Named"}
    if isinstance(column, list):
        kinds = {kind.__name__ for kind in set(map(type, column))}
        integers: Any = [value for value in column if type(value) is int] if "int" in kinds else []
    else:
        kinds = {_KINDS[column.dtype.kind] if column.ndim == 1 else "ndarray"}
        integers = [int(column.min()), int(column.max())] if "int" in kinds else []
    if integers and max(max(integers), -min(integers)) > LARGEST_EXACT_INTEGER:
        kinds |= {"large", "unsigned"} if max(integers) >= 2**63 else {"large"}
    return kinds


def as_matrix(column: Column) -> tuple[list[Any], np.ndarray]:
    """Return the names or positions of a column's elements, and their values as floats.

    NaN stands for an element that a row lacks, or that is no number.
    """
    column = tightened(column)
    values = column.values if isinstance(column, Named) else column
    if isinstance(values, np.ndarray) and values.dtype.kind in _KINDS:
        matrix = values.reshape(len(values), -1).astype(float, copy=False)
        is_named = isinstance(column, Named) and values.ndim == 2
        return list(column.names if is_named else range(matrix.shape[1])), matrix  # type: ignore[union-attr]
    rows = [_elements(value) for value in as_list(column)]
    names = list({name: None for row in rows for name in row})
    cells = [[row.get(name) for name in names] for row in rows]
    numbers = [[x if isinstance(x, int | float) else np.nan for x in row] for row in cells]
    return names, np.array(numbers, float).reshape(len(rows), len(names))


def _elements(value: Any) -> dict[Any, Any]:
    if isinstance(value, Named):
        return dict(zip(value.names, as_list(value.values), strict=True))
    if isinstance(value, np.ndarray | list):
        return dict(enumerate(value.ravel().tolist() if isinstance(value, np.ndarray) else value))
    return {0: value} if isinstance(value, int | float) else {}


def are_same(one: Any, other: Any) -> bool:
    """Compare two values, or two columns, exactly. NaN equals NaN, and 1 differs from 1.0."""
    one, other = tightened(one), tightened(other)
    if isinstance(one, Named) != isinstance(other, Named):
        # sstudy 1.0.0 stored a Series without its names.
        named, bare = (one, other) if isinstance(one, Named) else (other, one)
        return not named.is_dict and isinstance(bare, np.ndarray) and are_same(named.values, bare)
    if type(one) is not type(other):
        return False
    if isinstance(one, np.ndarray):
        if one.shape != other.shape or _KINDS.get(one.dtype.kind) != _KINDS.get(other.dtype.kind):
            return False
        return np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
    if isinstance(one, Named):
        return one.names == other.names and are_same(one.values, other.values)
    if isinstance(one, Frame):
        has_labels = (one.index, one.names) == (other.index, other.names)
        return has_labels and all(map(are_same, one.columns, other.columns))
    if isinstance(one, list):
        return len(one) == len(other) and all(map(are_same, one, other))
    return one == other or (one != one and other != other)


def as_plain(value: Any) -> Any:
    """Return a value as lists and dicts; a Frame as a list of its rows."""
    if isinstance(value, Named):
        return dict(zip(distinct_texts(value.names), as_plain(as_list(value.values)), strict=True))
    if isinstance(value, Frame):
        names = [str(name or "index") for name in value.index_names]
        labels = value.index if len(names) > 1 else [(label,) for label in value.index]
        rows = zip(labels, *(as_plain(as_list(one)) for one in value.columns), strict=True)
        header = distinct_texts((*names, *value.names))
        return [dict(zip(header, [*label, *cells], strict=True)) for label, *cells in rows]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    return None if value is ABSENT else value


def distinct_texts(labels: tuple[Any, ...]) -> list[str]:
    """Number the labels that repeat, as pandas does in a file's header: x, x.1, x.2."""
    texts, uses = list(map(str, labels)), Counter[str]()
    if len(taken := set(texts)) < len(texts):
        for at, text in enumerate(texts):
            while uses[text] and texts[at] in taken:
                texts[at] = f"{text}.{uses[text]}"
                uses[text] += 1
            uses[text] = uses[text] or 1
            taken.add(texts[at])
    return texts


def as_returned(value: Any) -> Any:
    """Return a value as the function gave it: with dicts, Series and DataFrames."""
    if type(value) is list:
        return [as_returned(item) for item in value]
    if type(value) is Named and value.is_dict:
        return dict(zip(value.names, as_returned(as_list(value.values)), strict=True))
    if type(value) not in (Named, Frame):
        return value
    import pandas as pd

    if type(value) is Named:
        return pd.Series(as_returned(value.values), _index(value.names), copy=True)
    index = _index(value.index).set_names(list(value.index_names)) if value.index else None
    table = pd.DataFrame(dict(enumerate(map(as_returned, value.columns))), index)
    return table.set_axis(_index(value.names), axis=1)


def _index(labels: tuple[Any, ...]) -> Any:
    return _cached_index(labels, tuple(map(type, labels))).copy()


@lru_cache(maxsize=256)
def _cached_index(labels: tuple[Any, ...], _: tuple[type, ...]) -> Any:
    import pandas as pd

    return pd.Index(list(labels))


def compact(column: Column) -> Column:
    """Return the form in which a column takes least room."""
    if isinstance(column, list):
        is_short = len(column) < _FEWEST_AS_ARRAY and type(column[0]) in _DTYPES
        return column if is_short else tightened(column)
    is_short = (
        isinstance(column, np.ndarray) and column.ndim == 1 and len(column) < _FEWEST_AS_ARRAY
    )
    return as_list(column) if is_short else column


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_as_map)


def unpack(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(data, object_hook=_from_map)


def _as_map(value: Any) -> dict[str, Any]:
    """A user's dict is a Named, so every map in the encoding is one of these."""
    if isinstance(value, np.ndarray):
        raw = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
        return {"dtype": raw.dtype.str, "shape": raw.shape, "data": raw.reshape(-1).view("u1").data}
    if isinstance(value, Named):
        return {"names": value.names, "values": value.values, "is_dict": value.is_dict}
    if isinstance(value, Frame):
        return {name: getattr(value, name) for name in Frame.__slots__}
    if value is ABSENT:
        return {}
    raise TypeError(f"{type(value).__name__} is no value of an output")


def _from_map(members: dict[str, Any]) -> Any:
    if "dtype" in members:
        return np.frombuffer(members["data"], members["dtype"]).reshape(members["shape"])
    if "values" in members:
        return Named(_labels(members["names"]), members["values"], members["is_dict"])
    if "columns" in members:
        index, index_names, names = (_labels(members[name]) for name in Frame.__slots__[:3])
        return Frame(index, index_names, names, members["columns"])
    return members or ABSENT


def _labels(labels: list[Any]) -> tuple[Any, ...]:
    return tuple([_labels(label) if type(label) is list else label for label in labels])
