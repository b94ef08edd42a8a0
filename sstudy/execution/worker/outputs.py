"""Checks what a study's function returned, and copies it into values that a store holds."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from sstudy.columns import FRAME_COLUMNS
from sstudy.errors import OutputError
from sstudy.store.values import Column, Frame, Named, as_list, kinds_of, tightened

MAX_RESULT_BYTES = 64 * 2**20
MAX_BLOCK_BYTES = 256 * 2**20
_MAX_DEPTH = 32
_STORABLE = (
    "a number, a bool, a string, bytes, None, a list, a dict, an array, a Series or a DataFrame"
)
_DOUBLES = (float, np.float64)
_LABELS = frozenset({type(None), bool, int, float, str})


class Encoder:
    """Raises OutputError for what cannot be stored. `n_bytes` counts all that it has taken."""

    def __init__(self, taken: Collection[str], with_precision: Collection[str] = ()) -> None:
        self.n_bytes = 0
        self._taken = taken
        self._with_precision = with_precision
        self._good_names: set[str] | None = None

    def row(self, returned: Any) -> dict[str, Any]:
        outputs = returned if type(returned) is dict else as_dict(returned)
        if outputs.keys() != self._good_names:
            self._check_names(outputs)
        row, walk = {}, None
        for name, value in outputs.items():
            if type(value) in _DOUBLES:
                row[name] = float(value)
            else:
                walk = walk or _Walk(MAX_RESULT_BYTES, "replication")
                walk.name = name
                row[str(name)] = walk.value(value, depth=0)
                if name in self._with_precision:
                    _require_numbers(name, [row[name]])
        self.n_bytes += 8 * len(row) + (walk.size if walk else 0)
        return row

    def block(self, returned: Any, size: int) -> dict[str, Column]:
        is_table = hasattr(returned, "columns")
        outputs = dict(_in_pandas(returned).items()) if is_table else as_dict(returned)
        self._check_names(outputs)
        columns, walk = {}, _Walk(MAX_BLOCK_BYTES, "block")
        for name, value in outputs.items():
            walk.name = name
            columns[str(name)] = walk.column(value, size)
            if name in self._with_precision:
                _require_numbers(name, columns[name])
        self.n_bytes += walk.size
        return columns

    def _check_names(self, outputs: Mapping[Any, Any]) -> None:
        for name in outputs:
            if not isinstance(name, str) or not _is_text(name):
                raise OutputError(f"An output's name must be a string; got {name!r:.80}.")
            if name in self._taken or name in FRAME_COLUMNS:
                is_factor = name in self._taken and not name.endswith("_seconds")
                what = "a factor" if is_factor else "a column of every result"
                raise OutputError(f"The output {name!r} is named like {what}. Rename it.")
        for name in self._with_precision:
            if name not in outputs:
                raise OutputError(f"`precision` names {name!r}; the outputs are {list(outputs)}.")
        self._good_names = set(outputs)


class _Walk:
    """Copies outputs, and stops as soon as they are too large."""

    def __init__(self, most_bytes: int, unit: str) -> None:
        self.name = ""
        self.size = 0
        self._most_bytes = most_bytes
        self._unit = unit

    def value(self, value: Any, depth: int) -> Any:
        if isinstance(value, np.generic) and _is_storable(value.dtype):
            value = value.item()
        if value is None or type(value) is bool:
            return value
        if isinstance(value, float):
            return float(value)
        if isinstance(value, int):
            if not -(2**63) <= value < 2**64:
                raise self._refusal("an integer beyond 64 bits; return it as a float or a string")
            return int(value)
        if isinstance(value, str):
            self._grow(len(value))
            if not _is_text(value):
                raise self._refusal("a string that is not valid Unicode; return it as bytes")
            return str.__str__(value)
        if isinstance(value, bytes | bytearray):
            self._grow(len(value))
            return bytes(value)
        if depth > _MAX_DEPTH:
            raise self._refusal(f"nested more than {_MAX_DEPTH} deep")
        if isinstance(value, list | tuple | range):
            self._grow(8 * len(value))
            return [self.value(item, depth + 1) for item in value]
        if isinstance(value, Mapping):
            return Named(self._labels(value), tightened(self.value([*value.values()], depth)), True)
        if hasattr(value, "columns"):
            return self._frame(_in_pandas(value), depth)
        if hasattr(value, "iloc"):
            values = self._series(value, depth)
            return (
                values
                if _is_numbered(value.index)
                else Named(self._labels(value.index), values, False)
            )
        array = self._array(value)
        return self.value(array.item(), depth) if array.ndim == 0 else array

    def column(self, value: Any, size: int) -> Column:
        """Return the values of `size` replications, which run along the first axis."""
        if isinstance(value, Mapping) or hasattr(value, "columns"):
            is_dict = isinstance(value, Mapping)
            value = value if is_dict else _in_pandas(value)
            names, parts = (
                self._labels(value if is_dict else value.columns),
                [one for _, one in value.items()],
            )
            columns = [self.column(part, size) for part in parts]
            if type(matrix := tightened(columns)) is np.ndarray:
                return Named(names, matrix.swapaxes(0, 1), is_dict)
            rows = zip(*map(as_list, columns), strict=True) if columns else [()] * size
            return [Named(names, tightened(list(row)), is_dict) for row in rows]
        column = self._series(value, 0) if hasattr(value, "iloc") else self.value(value, 0)
        if not isinstance(column, list | np.ndarray) or len(column) != size:
            shape = (
                f"has {len(column):,}" if isinstance(column, list | np.ndarray) else "is one value"
            )
            raise OutputError(
                f"With `block`, each output needs a value for each of the {size:,} replications, "
                f"along its first axis; {self.name!r} {shape}."
            )
        is_plain = isinstance(column, list) or column.ndim > 1 or column.dtype.kind in "bif"
        return column if is_plain else tightened(as_list(column))

    def _frame(self, frame: Any, depth: int) -> Frame:
        columns = [self._series(column, depth) for _, column in frame.items()]
        index, index_names, names = map(
            self._labels, (frame.index, frame.index.names, frame.columns)
        )
        return Frame(index, index_names, names, columns)

    def _series(self, series: Any, depth: int) -> Any:
        array = np.asarray(series)
        if array.dtype.hasobject:
            return tightened(self.value(series.to_numpy(object, na_value=None).tolist(), depth))
        return self._array(array)

    def _array(self, value: Any) -> np.ndarray:
        if isinstance(value, np.ma.MaskedArray):
            raise self._refusal("a masked array, whose mask would be lost; use .filled(np.nan)")
        if hasattr(value, "detach"):
            value = value.detach().cpu()
        if not hasattr(value, "__array__"):
            raise self._refusal(f"a {type(value).__name__}, but an output must be {_STORABLE}")
        array = np.asarray(value)
        if not _is_storable(array.dtype):
            raise self._refusal(f"of dtype {array.dtype}, but an output must be {_STORABLE}")
        self._grow(array.nbytes)
        # A copy, since the next replication may fill the same buffer.
        return np.array(array, array.dtype.newbyteorder("<"))

    def _labels(self, labels: Iterable[Any]) -> tuple[Any, ...]:
        """Dates, intervals and the like become text."""
        listed = labels.tolist() if hasattr(labels, "tolist") else list(labels)
        if set(map(type, listed)) == {str} and _is_text("".join(listed)):
            return tuple(listed)
        return tuple([self._label(label) for label in listed])

    def _label(self, label: Any) -> Any:
        if isinstance(label, tuple):
            return self._labels(label)
        plain = label.item() if isinstance(label, np.number | np.bool_) else label
        return self.value(plain if type(plain) in _LABELS else str(plain), 0)

    def _grow(self, size: int) -> None:
        self.size += size
        if self.size > self._most_bytes:
            advice = "Save it to a file, and return the file's name"
            raise OutputError(
                f"The output {self.name!r} brings the result to {self.size / 2**20:,.0f} MiB or "
                f"more; the limit for one {self._unit} is {self._most_bytes // 2**20} MiB. "
                f"{'Use a smaller `block`' if self._unit == 'block' else advice}."
            )

    def _refusal(self, what: str) -> OutputError:
        return OutputError(f"The output {self.name!r} cannot be stored: it is {what}.")


def as_dict(returned: Any) -> dict[Any, Any]:
    if isinstance(returned, Mapping):
        return dict(returned)
    if isinstance(returned, tuple) and hasattr(returned, "_asdict"):
        return returned._asdict()
    if dataclasses.is_dataclass(returned):
        return {field.name: getattr(returned, field.name) for field in dataclasses.fields(returned)}
    what = "None" if returned is None else f"a {type(returned).__name__}"
    raise OutputError(
        f"The function must return a dict of outputs, such as {{'pvalue': p}}; it returned {what}."
    )


def _in_pandas(table: Any) -> Any:
    return table if hasattr(table, "iloc") else table.to_pandas()


def _require_numbers(name: str, column: Column) -> None:
    if others := kinds_of(column) & {"str", "bytes", "Frame"}:
        raise OutputError(
            f"`precision` names {name!r}, which holds a {others.pop()}; it needs numbers, or an "
            "array, a Series or a dict of them."
        )


def _is_numbered(index: Any) -> bool:
    """pandas' default index names nothing."""
    return type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)


def _is_text(text: str) -> bool:
    return text.isascii() or text.encode(errors="ignore").decode() == text


def _is_storable(dtype: np.dtype) -> bool:
    return dtype.kind in "biuU" or (dtype.kind == "f" and dtype.itemsize <= 8)
