"""Write a frame as CSV or Parquet without losing a digit, or the difference of NaN from None."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sstudy.results.escaping import csv_text
from sstudy.results.files import PathLike, replacing, suffix_of

_CHUNK_ROWS = 50_000


def export(frame: pd.DataFrame, path: PathLike) -> Path:
    writers = {".csv": _write_csv, ".parquet": _write_parquet}
    write = writers[suffix_of(path, writers)]
    with replacing(path) as scratch:
        write(frame, scratch)
    return Path(path)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if value is pd.NA else value


def _values(column: pd.Series) -> list[Any]:
    if column.dtype == object:
        return [_plain(value) for value in column.tolist()]
    if _is_numeric(column):
        return column.tolist()
    return column.to_numpy(dtype=object, na_value=None).tolist()


def _is_numeric(column: pd.Series) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"


def _json(value: object) -> str:
    return json.dumps(
        value,
        ensure_ascii=False,
        default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item),
    )


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write(",".join(csv_text(str(name)) for name in frame.columns) + "\n")
        for start in range(0, len(frame), _CHUNK_ROWS):
            fields = [_fields(column) for _, column in frame[start : start + _CHUNK_ROWS].items()]
            file.write("\n".join(map(",".join, zip(*fields, strict=True))) + "\n")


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
    return csv_text(_json(value) if isinstance(value, list | dict) else str(value))


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    fields, arrays = [], []
    for name, column in frame.items():
        array, metadata = _arrow(column)
        fields.append(pa.field(str(name), array.type, metadata=metadata))
        arrays.append(array)
    with path.open("wb") as file:
        pq.write_table(pa.table(arrays, schema=pa.schema(fields)), file)


def _arrow(column: pd.Series) -> tuple[pa.Array, dict[str, str] | None]:
    """Return a typed column if one type holds every value exactly, and JSON text otherwise."""
    if _is_numeric(column):
        return pa.array(column.to_numpy(), from_pandas=False), None
    if column.dtype != object:
        return pa.array(column), None
    values = _values(column)
    kinds = set(_kinds(values, depth=0))
    leaves = {(depth, kind) for depth, kind in kinds if kind != "list"}
    deepest = max((depth for depth, _ in kinds), default=0)
    if not leaves or leaves in ({(deepest, kind)} for kind in ("bool", "number", "str")):
        try:
            return pa.array(values, from_pandas=False), None
        except (OverflowError, pa.ArrowInvalid):
            pass  # Integers too long for 64 bits, or for the floats beside them.
    texts = [None if value is None else _json(value) for value in values]
    return pa.array(texts, pa.string()), {"encoding": "json"}


def _kinds(values: list[Any], depth: int) -> Iterator[tuple[int, str]]:
    for kind in set(map(type, values)) - {type(None)}:
        yield depth, "number" if kind in (int, float) else kind.__name__
    for value in values:
        if isinstance(value, list):
            yield from _kinds(value, depth + 1)
