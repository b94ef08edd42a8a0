"""Checks users' arrays and DataFrames, and turns them into numbers free of units."""

import itertools
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from numbers import Integral, Number
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse, special, stats

# Text with more distinct values than this, most of them seen once, is no factor.
_MOST_SINGLETON_LEVELS = 20


@dataclass(frozen=True)
class Encoding:
    """How the columns of a table become numbers, so that later tables are treated alike.

    Numeric, boolean and time columns become one column each. A categorical or text column
    becomes one indicator for each level seen by `fit`; a new level sets none of them.
    """

    columns: tuple[Hashable, ...]
    levels: tuple[pd.Index | None, ...]
    named: bool

    @classmethod
    def fit(cls, data: Any, name: str) -> Self:
        frame = _as_frame(data, name)
        levels = tuple(_levels(column, _where(name, frame, key)) for key, column in frame.items())
        return cls(tuple(frame.columns), levels, isinstance(data, pd.DataFrame))

    @property
    def is_numeric(self) -> bool:
        return all(levels is None for levels in self.levels)

    @property
    def sources(self) -> np.ndarray:
        """For each encoded column, the position of the column that it came from."""
        widths = [1 if levels is None else len(levels) for levels in self.levels]
        return np.repeat(np.arange(len(widths)), widths)

    def transform(self, data: Any, name: str) -> np.ndarray:
        """Return `data` as a new, finite float64 matrix. DataFrames are matched by name."""
        frame = _as_frame(data, name)
        if self.named and isinstance(data, pd.DataFrame):
            frame = _reorder(frame, self.columns, name)
        if frame.shape[1] != len(self.columns):
            raise ValueError(f"{name} must have {len(self.columns)} columns; got {frame.shape[1]}.")
        if self.is_numeric and all(dtype.kind in "biuf" for dtype in set(frame.dtypes)):
            return np.array(frame.to_numpy(dtype=float), order="C")
        blocks = [
            _encode_column(column, levels, _where(name, frame, key))
            for (key, column), levels in zip(frame.items(), self.levels, strict=True)
        ]
        return np.column_stack(blocks).astype(float, order="C")


@dataclass(frozen=True)
class Standardiser:
    """Shifts and scales columns to mean 0 and variance 1. Constant columns become 0."""

    mean: np.ndarray
    scale: np.ndarray
    varies: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        low, high = values.min(axis=0), values.max(axis=0)
        size = np.maximum(np.abs(low), np.abs(high))
        # A spread of a few rounding errors is a constant, and must not be blown up to 1.
        varies = high - low > 8 * np.finfo(float).eps * size
        # Dividing first keeps the squares of very large or very small units finite.
        size = np.where(size > 0, size, 1.0)
        shrunk = values / size
        scale = np.where(varies, shrunk.std(axis=0) * size, 1.0)
        return cls(shrunk.mean(axis=0) * size, scale, varies)

    def transform(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / self.scale * self.varies

    def inverse_transform(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale * self.varies + self.mean


def standardise(values: np.ndarray) -> np.ndarray:
    """Return a vector or the columns of a matrix with mean 0 and variance 1, or all 0."""
    return Standardiser.fit(values).transform(values)


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the normal quantile of each value's rank in its column. Ties share a score."""
    scores = np.empty(values.shape)
    # `rankdata` takes several times its input's memory.
    for start in range(0, values.shape[1], 256):
        ranks = stats.rankdata(values[:, start : start + 256], axis=0)
        scores[:, start : start + 256] = special.ndtri((ranks - 0.5) / len(values))
    return scores


def as_matrix(data: Any, name: str) -> np.ndarray:
    """Return an array, list, Series or DataFrame as a finite float64 matrix; see `Encoding`."""
    return Encoding.fit(data, name).transform(data, name)


def as_vector(data: Any, name: str) -> np.ndarray:
    """Return one numeric column as a finite float64 vector."""
    encoding = Encoding.fit(data, name)
    if len(encoding.columns) != 1:
        raise ValueError(f"{name} must be one column; got {len(encoding.columns)}.")
    if not encoding.is_numeric:
        raise ValueError(f"{name} must be numeric; got text or categories.")
    return encoding.transform(data, name)[:, 0]


def as_samples(x: Any, y: Any, *, min_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two samples of the same variables as matrices with the same encoded columns."""
    first, second = _as_frame(x, "x"), _as_frame(y, "y")
    require_rows(min_rows, x=first)
    require_rows(min_rows, y=second)
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"x and y must have the same columns; x has {first.shape[1]} and y has "
            f"{second.shape[1]}. Rows are observations."
        )
    if isinstance(x, pd.DataFrame) and isinstance(y, pd.DataFrame):
        second = _reorder(second, tuple(first.columns), "y")
    second = second.set_axis(first.columns, axis=1)
    levels = []
    for (key, left), (_, right) in zip(first.items(), second.items(), strict=True):
        in_x, in_y = _levels(left, _where("x", first, key)), _levels(right, _where("y", first, key))
        if (in_x is None) != (in_y is None):
            raise ValueError(f"Column {key!r} is numeric in one of x and y, and not in the other.")
        levels.append(None if in_x is None or in_y is None else _sorted_levels([*in_x, *in_y]))
    encoding = Encoding(tuple(first.columns), tuple(levels), named=False)
    return encoding.transform(first, "x"), encoding.transform(second, "y")


def require_rows(minimum: int, **arguments: Collection[Any]) -> None:
    """Raise unless the arguments have the same number of rows, and at least `minimum`."""
    lengths = {name: len(values) for name, values in arguments.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"The arguments must have the same number of rows; {found}.")
    if (length := min(lengths.values())) < minimum:
        raise ValueError(f"{', '.join(lengths)} must have at least {minimum} rows; got {length}.")


def require_aligned(**arguments: Any) -> None:
    """Rows are paired by position, so refuse pandas objects with the same rows in another order."""
    indexes = {k: v.index for k, v in arguments.items() if isinstance(v, pd.Series | pd.DataFrame)}
    for (name, index), (other_name, other) in itertools.combinations(indexes.items(), 2):
        if not index.equals(other) and len(index) == len(other) and index.isin(other).all():
            raise ValueError(
                f"{name} and {other_name} have the same index in different orders. Pass "
                f"{other_name}.loc[{name}.index] to pair rows by label, or use "
                ".reset_index(drop=True) on both to pair them by position."
            )


def require_count(name: str, value: Any, minimum: int = 1) -> None:
    """Raise unless the option `value` is a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise unless the option `value` is one of `choices`."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def _as_frame(data: Any, name: str) -> pd.DataFrame:
    if sparse.issparse(data):
        raise TypeError(f"{name} is sparse, which is not supported. Pass {name}.toarray().")
    if not isinstance(data, pd.DataFrame | pd.Series | pd.Categorical | np.ma.MaskedArray):
        array = np.asarray(data)
        # Left alone, NumPy turns the numbers in a list that also holds text into text.
        data = np.asarray(data, dtype=object) if array.dtype.kind in "US" else array
    if data.ndim not in (1, 2):
        raise ValueError(
            f"{name} must be a vector or a table with a row per observation; "
            f"got {data.ndim} dimensions."
        )
    frame = pd.DataFrame(data, copy=False)
    if len(frame) == 0:
        raise ValueError(f"{name} has no rows.")
    _require_complete(frame, name)
    return frame


def _require_complete(frame: pd.DataFrame, name: str) -> None:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        bad = ~np.isfinite(frame.to_numpy(dtype=float))
    else:
        bad = (frame.isna() | frame.isin([np.inf, -np.inf])).to_numpy(dtype=bool)
    if bad.any():
        position = int(bad.any(axis=0).argmax())
        rows = np.flatnonzero(bad[:, position])
        raise ValueError(
            f"{_where(name, frame, frame.columns[position])} has NaN, missing or infinite values "
            f"in {rows.size} of {len(frame)} rows, first at position {rows[0]}. "
            "Drop or impute them."
        )


def _where(name: str, frame: pd.DataFrame, key: Hashable) -> str:
    return name if frame.shape[1] == 1 and key == 0 else f"Column {key!r} of {name}"


def _reorder(frame: pd.DataFrame, columns: tuple[Hashable, ...], name: str) -> pd.DataFrame:
    if tuple(frame.columns) == columns:
        return frame
    if set(frame.columns) != set(columns):
        raise ValueError(f"{name} must have the columns {list(columns)}; got {list(frame)}.")
    return frame[list(columns)]


def _levels(column: pd.Series, where: str) -> pd.Index | None:
    """Return the levels of a factor, or None for a numeric column."""
    if types.is_complex_dtype(column):
        raise ValueError(f"{where} is complex. Pass its real and imaginary parts as columns.")
    if column.dtype.kind in "biufmM":
        return None
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _sorted_levels(column.unique())
    counts = column.value_counts()
    if all(isinstance(value, Number | np.bool_) for value in counts.index):
        return None
    if (counts == 1).sum() > max(_MOST_SINGLETON_LEVELS, len(counts) / 2):
        raise ValueError(
            f"{where} holds text with {len(counts)} distinct values, such as "
            f"{counts.index[-1]!r}. Convert numbers and dates, drop identifiers, "
            "or mark a true factor with .astype('category')."
        )
    return _sorted_levels(counts.index)


def _sorted_levels(values: Collection[Hashable]) -> pd.Index:
    return pd.Index(sorted(set(values), key=str), dtype=object, tupleize_cols=False)


def _encode_column(column: pd.Series, levels: pd.Index | None, where: str) -> np.ndarray:
    if levels is not None:
        codes = levels.get_indexer(column.astype(object))
        _require_one_type([*levels, *column[codes < 0].unique()], where)
        return codes[:, None] == np.arange(len(levels))
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        return column.to_numpy(dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where} must be numeric: {error}.") from None


def _require_one_type(levels: Collection[Hashable], where: str) -> None:
    spellings: dict[str, Hashable] = {}
    for level in levels:
        if (twin := spellings.setdefault(str(level), level)) != level:
            raise ValueError(
                f"{where} has the level {level!r} where there is also {twin!r}. "
                "Give the levels one type, with .astype(str)."
            )
