"""Gives a column from elsewhere the types that a stored study's has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sstudy.store.values import Frame, Named, tightened

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_FLAG_WORDS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}
_NO_VALUE = ("", "na", "nan", "none", "null", "<na>")


def as_output(column: pd.Series) -> pd.Series:
    """Return a NumPy dtype where one fits. A flag with gaps holds True, False and None."""
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return as_output(pd.Series(np.asarray(column), column.index))
    if column.dtype != object and not pd.api.types.is_string_dtype(column):
        if column.dtype.kind in "iuf" or (column.dtype.kind == "b" and not column.hasnans):
            plain = float if column.hasnans else column.dtype.numpy_dtype
            return pd.Series(
                column.to_numpy(plain, na_value=np.nan if column.hasnans else 0), column.index
            )
        column = column.astype(object)
    kind = pd.api.types.infer_dtype(column)
    if kind == "boolean":
        return column.where(column.notna(), None) if column.hasnans else column.astype(bool)
    if kind in _NUMBERS:
        has_none = column.dtype == object and any(value is None for value in column.tolist())
        return column if has_none and kind != "decimal" else pd.to_numeric(column)
    if kind == "mixed":
        stored = map(_as_stored, column.tolist())
        return pd.Series(np.fromiter(stored, object, len(column)), column.index, object)
    return column


def _as_stored(value: Any) -> Any:
    if isinstance(value, pd.Series):
        return Named(tuple(value.index), _cells(value), False)
    if isinstance(value, Mapping):
        return Named(tuple(value), tightened([*map(_as_stored, value.values())]), True)
    if isinstance(value, pd.DataFrame):
        columns = [_cells(column) for _, column in value.items()]
        return Frame(tuple(value.index), tuple(value.index.names), tuple(value.columns), columns)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return [*map(_as_stored, value)]
    return value


def _cells(column: pd.Series) -> Any:
    array = column.to_numpy()
    return array if array.dtype.kind in "biuf" else [*map(_as_stored, column.tolist())]


def with_words_as_flags(column: pd.Series) -> pd.Series:
    """R writes TRUE, FALSE and NA, and a spreadsheet may hold yes and no."""
    if pd.api.types.infer_dtype(column) != "string":
        return column
    codes, distinct = pd.factorize(column)
    words = [text.strip().lower() for text in distinct]
    if not {*words} - {*_NO_VALUE} or not {*words} <= {*_FLAG_WORDS, *_NO_VALUE}:
        return column
    flags = np.array([*map(_FLAG_WORDS.get, words), None], object)
    return as_output(pd.Series(flags[codes], column.index))


def holds_zeros_and_ones(column: pd.Series) -> bool:
    if column.dtype.kind not in "iuf" or (column.min(), column.max()) != (0, 1):
        return False
    return column.dropna().isin([0, 1]).all()


def as_factor(column: pd.Series) -> pd.Series:
    """Take one row for each configuration. In float32, the level 0.1 would be 0.100000001."""
    column = as_output(column)
    is_short = column.dtype.kind == "f" and column.dtype.itemsize < 8
    return column.astype(str).astype(float) if is_short else column
