"""Write a frame as CSV or Parquet without losing a digit, or the difference of NaN from None."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sstudy.results.escaping import csv_text
from sstudy.results.files import PathLike, replacing, suffix_of
from sstudy.results.tidy import frame, owners
from sstudy.store.values import Named, as_plain, distinct_texts, tightened
from sstudy.study_data import Source

_CHUNK_ROWS = 50_000
_MOST_SPARSE_FIELDS = 200
_JSON = {"encoding": "json"}


def export(source: Source, path: PathLike, details: bool) -> Path:
    writers = {".csv": _write_csv, ".parquet": _write_parquet}
    write = writers[suffix_of(path, writers)]
    with replacing(path) as scratch:
        write(source, details, scratch)
    return Path(path)


def _frames(source: Source, details: bool) -> Iterator[pd.DataFrame]:
    return (frame(data, details, as_stored=True) for data in source.portions(details=details))


def _values(column: pd.Series) -> list[Any]:
    if column.dtype == object:
        return [None if value is pd.NA else as_plain(value) for value in column.tolist()]
    if _is_numeric(column):
        return column.tolist()
    return column.to_numpy(dtype=object, na_value=None).tolist()


def _is_numeric(column: pd.Series) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"


def _json(value: object) -> str:
    return json.dumps(
        value,
        ensure_ascii=False,
        default=lambda item: item.tolist() if hasattr(item, "tolist") else _text(item),
    )


def _text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _write_csv(source: Source, details: bool, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for number, rows in enumerate(_frames(source, details)):
            if not number:
                file.write(",".join(csv_text(str(name)) for name in rows.columns) + "\n")
            step = _rows_per_chunk(rows)
            for start in range(0, len(rows), step):
                fields = [_fields(column) for _, column in rows[start : start + step].items()]
                file.write("\n".join(map(",".join, zip(*fields, strict=True))) + "\n")


def _rows_per_chunk(rows: pd.DataFrame) -> int:
    """An array takes several times as much room as a list and as text."""
    n_numbers = sum(getattr(value, "size", 1) for value in rows.head(1).to_numpy(object).ravel())
    return max(1, min(_CHUNK_ROWS, 20 * _CHUNK_ROWS // max(n_numbers, 1)))


def _fields(column: pd.Series) -> list[str]:
    if column.dtype == object:
        return [_field(value) for value in _values(column)]
    if column.dtype == np.float64:
        # The same digits as `repr`, ten times as fast.
        values = np.ascontiguousarray(column)
        fields = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()[1:-1].split(",")
        for row in np.flatnonzero(~np.isfinite(values)):
            fields[row] = str(values[row])
        return fields
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return np.array([_field(value) for value in _values(pd.Series(distinct))], object)[
        codes
    ].tolist()


def _field(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return repr(value)
    return csv_text(_json(value) if isinstance(value, list | dict) else _text(value))


def _write_parquet(source: Source, details: bool, path: Path) -> None:
    """A column is typed if one type holds all its values exactly, and JSON text otherwise."""
    grid, types = source.outline.configurations, _types_of_objects(source)
    levels: dict[Any, Any] = {name: _typed(column) for name, column in grid.items()}
    types |= {name: None if array is None else array.type for name, array in levels.items()}
    levels = {name: _arrow(grid[name], types[name]) for name in levels}
    with path.open("wb") as file, ExitStack() as stack:
        writer = None
        for data in source.portions(details=details):
            arrays = {name: array.take(owners(data.finished)) for name, array in levels.items()}
            rest = frame(replace(data, configurations=grid[[]]), details, as_stored=True)
            for name, column in rest.items():
                arrays[name] = _arrow(column, types[name]) if name in types else _typed(column)
            fields = [
                pa.field(
                    str(name), array.type, metadata=_JSON if types.get(name, 1) is None else None
                )
                for name, array in arrays.items()
            ]
            # Looking for repeats among random numbers takes most of the time.
            repeating = [str(name) for name in [*levels, "ran_on"]]
            writer = writer or stack.enter_context(
                pq.ParquetWriter(file, pa.schema(fields), use_dictionary=repeating)
            )
            writer.write_table(pa.table(list(arrays.values()), schema=writer.schema))


def _types_of_objects(source: Source) -> dict[Any, pa.DataType | None]:
    """Find a type that fits all the rows of each output that is no plain number or string."""
    names = [name for name, column in source.read(most=0).outputs.items() if column.dtype == object]
    found: dict[Any, set[pa.DataType | None]] = {name: set() for name in names}
    for data in source.portions(names) if names else ():
        for name in names:
            array = _typed(data.outputs[name])
            found[name].add(None if array is None else array.type)
    return {name: _common_type(types) for name, types in found.items()}


def _common_type(types: set[pa.DataType | None]) -> pa.DataType | None:
    with suppress(pa.ArrowException):
        if None not in types:
            schemas = [pa.schema([("x", one)]) for one in types]
            return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    return None


def _arrow(column: pd.Series, wanted: pa.DataType | None) -> pa.Array:
    if wanted is None:
        return pa.array([None if v is None else _json(v) for v in _values(column)], pa.string())
    array = _typed(column)
    is_right = array is not None and array.type == wanted
    return array if is_right else pa.array(_values(column), wanted, from_pandas=False)


def _typed(column: pd.Series) -> pa.Array | None:
    if _is_numeric(column):
        return pa.array(column.to_numpy(), from_pandas=False)
    if column.dtype != object:
        array = pa.array(column)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    alike = tightened(column.tolist())
    if isinstance(alike, np.ndarray) and alike.dtype.kind in "bif":
        return _nested(alike)
    if isinstance(alike, Named) and alike.names and alike.values.dtype.kind in "bif":
        fields = [_nested(values) for values in alike.values.swapaxes(0, 1)]
        return pa.StructArray.from_arrays(fields, distinct_texts(alike.names))
    values = _values(column)
    if all(len(kinds) == 1 for kinds in _kinds(values).values()):
        # It refuses integers that are too long for 64 bits, or for the floats beside them.
        with suppress(OverflowError, pa.ArrowException):
            array = pa.array(values, from_pandas=False)
            return None if "struct<>" in str(array.type) else array
    return None


def _nested(array: np.ndarray) -> pa.Array:
    nested = pa.array(
        array.ravel().astype({"b": "?", "i": "i8", "f": "f8"}[array.dtype.kind], copy=False)
    )
    for axis in reversed(range(1, array.ndim)):
        offsets = np.arange(math.prod(array.shape[:axis]) + 1) * array.shape[axis]
        nested = pa.ListArray.from_arrays(offsets.astype(np.int32), nested)
    return nested


def _kinds(values: list[Any], place: tuple[Any, ...] = ()) -> dict[tuple[Any, ...], set[str]]:
    """Return the types at each place within the values. Arrow would take True for a number."""
    types = set(map(type, values)) - {type(None)}
    kinds = {place: {"number" if kind in (int, float) else kind.__name__ for kind in types} or {""}}
    if list in types:
        kinds |= _kinds(
            [item for value in values if type(value) is list for item in value], (*place, 0)
        )
    records = [value for value in values if type(value) is dict] if dict in types else []
    names = {name for record in records for name in record}
    if len(names) > _MOST_SPARSE_FIELDS + max(map(len, records), default=0):
        # Labels such as event times differ in every row, and are no fields of a struct.
        return {place: set()}
    for name in names:
        kinds |= _kinds([record.get(name) for record in records], (*place, name))
    return kinds
