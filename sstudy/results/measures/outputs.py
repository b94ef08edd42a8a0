"""Outputs as arrays of floats, with NaN for None."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from sstudy.definition.precision import without_float32_error
from sstudy.errors import StudyError
from sstudy.results.messages import unknown
from sstudy.store.values import Frame, Named
from sstudy.study_data import StudyData

_SCALARS = (int, float, np.integer, np.floating, np.bool_, type(None), type(pd.NA))
_ROUNDING = 1e-6
PVALUE_NAME = re.compile(r"p|(.*[\W_])?p[\W_]?val(ue)?s?([\W_].*|\d+)?", re.IGNORECASE)


def _column(data: StudyData, output: str) -> pd.Series:
    if output in data.outputs.columns:
        return data.outputs[output]
    if output in data.finished.columns and output.endswith("_seconds"):
        return data.finished[output]
    if data.finished.empty:
        # Nothing has run, so no name can be told from a misspelling.
        return pd.Series([], dtype=float)
    raise unknown("output", output, data.outputs.columns)


def holds_numbers(column: pd.Series) -> bool:
    if column.dtype.kind in "biuf":
        return True
    return all(issubclass(kind, _SCALARS) for kind in set(map(type, column.tolist())))


def is_flag(data: StudyData, output: str) -> bool:
    """Tell whether an output is True or False wherever it is given."""
    if output in data.flags:
        return True
    given = _column(data, output).dropna()
    return len(given) > 0 and pd.api.types.infer_dtype(given) == "boolean"


def as_floats(column: pd.Series, what: str) -> np.ndarray:
    if not holds_numbers(column):
        others = [value for value in column.tolist() if not isinstance(value, _SCALARS)]
        if isinstance(others[0], Named | Frame | np.ndarray | list):
            raise StudyError(
                f"{what} must hold single numbers to be summarised; it holds several in each "
                f'replication. Use results.unnest({column.name!r}, into="term") first.'
            )
        example = next((v for v in others if pd.isna(pd.to_numeric(str(v), "coerce"))), others[0])
        raise StudyError(
            f"{what} must hold single numbers to be summarised; it holds {example!r:.60}. "
            "Results.frame() has the values themselves."
        )
    return column.to_numpy(dtype=float, na_value=np.nan)


def numbers(data: StudyData, output: str) -> np.ndarray:
    return as_floats(_column(data, output), f"Output {output!r}")


def _outside_unit_interval(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (np.abs(values - 0.5) > 0.5 + _ROUNDING)


def could_be_pvalues(data: StudyData, output: str) -> bool:
    return not is_flag(data, output) and not _outside_unit_interval(numbers(data, output)).any()


def pvalues(data: StudyData, output: str) -> np.ndarray:
    column = _column(data, output)
    if is_flag(data, output) or (column.dtype.kind in "iu" and set(column.unique()) == {0, 1}):
        raise StudyError(
            f"Output {output!r} is True or False, not a p-value. "
            f"For the share of True, use summary({output!r}) or plot_mean({output!r}, ...)."
        )
    values = numbers(data, output)
    outside = _outside_unit_interval(values)
    if outside.any():
        raise StudyError(
            f"P-values must lie between 0 and 1; {np.count_nonzero(outside):,} values of "
            f"{output!r} do not, such as {values[outside][0]:g}."
        )
    return without_float32_error(values)
