"""Turn a summary of `Results` (factors, `estimate`, `mcse`, counts) into cells and checks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sstudy.columns import SUMMARY_COLUMNS
from sstudy.results.levels import keys_of
from sstudy_studies.experiment import Cell, Check


def cells(summary: pd.DataFrame, column: str, *, row: Sequence[str], **fields: Any) -> list[Cell]:
    """Return a cell of `column` for each row of `summary`, keyed by the factors in `row`."""
    return [
        Cell(
            row={key: record[key] for key in row},
            column=column,
            value=record["estimate"],
            mcse=record["mcse"],
            n=_n_finite(record),
            n_missing=max(record.get("n_planned", 0) - (_n_finite(record) or 0), 0),
            **fields,
        )
        for record in summary.to_dict("records")
    ]


def checks(
    summary: pd.DataFrame, what: str, *, low: float = -math.inf, high: float = math.inf
) -> list[Check]:
    """Return a check for each row of `summary`, that `what` lies between `low` and `high`."""
    varying = [name for name in _factors(summary) if summary[name].nunique(dropna=False) > 1]
    return [
        Check(
            ", ".join([what, *(f"{name}={record[name]}" for name in varying)]),
            record["estimate"],
            record["mcse"],
            low=low,
            high=high,
            n=_n_finite(record),
            # Only a rate has these bounds.
            is_rate=record.get("bound_low", 1) <= record["estimate"] <= record.get("bound_high", 0),
        )
        for record in summary.to_dict("records")
    ]


def gap(summary: pd.DataFrame, factor: str, level: Any, reference: Any) -> pd.DataFrame:
    """Return the summary of `level` minus `reference`, for levels with independent data sets.

    Where the two share their data sets, `Results` has a paired difference with a smaller error.
    """
    others = [name for name in _factors(summary) if name != factor]
    first, second = (summary[summary[factor] == chosen] for chosen in (level, reference))
    joined = first.merge(
        second, on=others or None, how="inner" if others else "cross", suffixes=("", "_reference")
    )
    return joined[others].assign(
        estimate=joined["estimate"] - joined["estimate_reference"],
        mcse=np.hypot(joined["mcse"], joined["mcse_reference"]),
        n_done=np.minimum(joined["n_done"], joined["n_done_reference"]),
    )


def _factors(summary: pd.DataFrame) -> list[str]:
    return [name for name in keys_of(summary) if name not in SUMMARY_COLUMNS]


def _n_finite(record: dict[Any, Any]) -> int | None:
    return record["n_done"] - record.get("n_nan", 0) if "n_done" in record else None
