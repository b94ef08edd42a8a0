"""Results that were made elsewhere, from a tidy frame."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from sstudy.columns import DETAIL_COLUMNS, SUMMARY_COLUMNS
from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.messages import listing, unknown
from sstudy.study_data import StudyData


def from_frame(
    frame: pd.DataFrame,
    *,
    factors: levels.Factors,
    replication: str | None,
    paired: levels.Factors,
    replications: int | None,
    name: str,
) -> StudyData:
    names = levels.as_names(factors)
    if replication is None and "replication" in frame.columns:
        replication = "replication"
    _check_columns(frame, names, replication)
    pairing = names if paired is None and replication else levels.as_names(paired)
    levels.require_factors(pairing, names)
    if pairing and replication is None:
        raise StudyError("`paired` needs `replication`, the column that says which rows are pairs.")

    frame = frame.reset_index(drop=True)
    configuration = levels.group(frame, names)
    finished = pd.DataFrame(
        {
            "configuration": configuration,
            "replication": _numbers(frame, configuration, replication),
            "elapsed_seconds": frame.get("elapsed_seconds", np.nan),
            "ran_on": frame.get("ran_on", ""),
        }
    ).sort_values(["configuration", "replication"])
    _refuse_repeats(frame, finished, [*names, replication or ""])

    outputs = [c for c in frame.columns if c not in (*names, replication, *DETAIL_COLUMNS)]
    data = StudyData(
        name=name,
        configurations=frame[names].take(levels.first_rows(configuration)).reset_index(drop=True),
        n_planned=np.bincount(configuration),
        finished=finished.reset_index(drop=True),
        outputs=frame[outputs].take(finished.index).reset_index(drop=True),
        failures=_no_rows("failure_kind", "failure_message", "traceback"),
        warnings=_no_rows("warning", "n_warnings"),
        paired=tuple(pairing),
    )
    if replications is None:
        return data
    if replications < data.n_planned.max():
        raise StudyError(
            f"`replications` is {replications:,}, but one configuration has "
            f"{data.n_planned.max():,} rows. Is a column missing from `factors`?"
        )
    return replace(data, n_planned=np.full_like(data.n_planned, replications))


def _check_columns(frame: pd.DataFrame, factors: list[str], replication: str | None) -> None:
    if frame.empty:
        raise StudyError("The frame is empty; it needs a row per replication.")
    if repeated := list(frame.columns[frame.columns.duplicated()]):
        raise StudyError(f"Column names must differ; {listing(repeated)} is repeated.")
    named = factors if replication is None else [*factors, replication]
    for column in named:
        if column not in frame.columns:
            raise unknown("column", column, frame.columns)
        if named.count(column) > 1:
            raise StudyError(f"Column {column!r} is named twice in `factors` and `replication`.")
    reserved = [f for f in factors if f in SUMMARY_COLUMNS or f in DETAIL_COLUMNS]
    if replication != "replication" and "replication" in frame.columns:
        reserved.append("replication")
    if reserved:
        raise StudyError(f"Results use the name {listing(reserved)}; rename that column.")


def _numbers(frame: pd.DataFrame, configuration: np.ndarray, replication: str | None) -> np.ndarray:
    if replication is None:
        return frame.groupby(configuration).cumcount().to_numpy()
    column = frame[replication]
    if column.isna().any():
        raise StudyError(
            f"Every row needs a replication; {replication!r} is missing in "
            f"{column.isna().sum():,} rows, first in row {column.isna().argmax()}."
        )
    if pd.api.types.is_integer_dtype(column):
        return column.to_numpy(dtype=np.int64)
    return pd.factorize(column, sort=True)[0]


def _refuse_repeats(frame: pd.DataFrame, finished: pd.DataFrame, identity: list[str]) -> None:
    repeats = finished.index[finished.duplicated(["configuration", "replication"])]
    if len(repeats):
        raise StudyError(
            f"More than one row has {levels.describe(frame.take(repeats[:1]), identity)[0]}. "
            "List in `factors` every column that tells configurations apart."
        )


def _no_rows(*columns: str) -> pd.DataFrame:
    numbers = np.empty(0, dtype=np.int64)
    return pd.DataFrame(
        {"configuration": numbers, "replication": numbers}
        | {column: np.empty(0, dtype=object) for column in columns}
    )
