"""Results that were made elsewhere, from a tidy frame."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from sstudy.columns import DETAIL_COLUMNS, SUMMARY_COLUMNS
from sstudy.definition.labels import missed_zero
from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.column_types import (
    as_factor,
    as_output,
    holds_zeros_and_ones,
    with_words_as_flags,
)
from sstudy.results.measures.outputs import PVALUE_NAME
from sstudy.results.messages import listing, unknown
from sstudy.study_data import StudyData


def from_frame(
    table: Any,
    *,
    factors: levels.Factors,
    replication: str | None,
    paired: levels.Factors,
    replications: int | None,
    name: str,
) -> StudyData:
    frame = _in_pandas(table, [*levels.as_names(factors), replication or "replication"])
    names = levels.as_names(factors)
    if replication is None and "replication" in frame.columns:
        replication = "replication"
    _check_columns(frame, names, replication)
    pairing = names if paired is None and replication else levels.as_names(paired)
    levels.require_factors(pairing, names)
    if pairing and replication is None:
        raise StudyError("`paired` needs `replication`, the column that says which rows are pairs.")

    frame = frame.reset_index(drop=True)
    configuration = _configurations(frame, names)
    finished = pd.DataFrame(
        {
            "configuration": configuration,
            "replication": _numbers(frame, configuration, replication),
            "elapsed_seconds": frame.get("elapsed_seconds", np.nan),
            "ran_on": frame.get("ran_on", ""),
        }
    ).sort_values(["configuration", "replication"])
    _refuse_repeats(frame, finished, [*names, replication or ""])

    others = [c for c in frame.columns if c not in (*names, replication, *DETAIL_COLUMNS)]
    columns = {column: with_words_as_flags(as_output(frame[column])) for column in others}
    outputs = pd.DataFrame(columns, frame.index, copy=False)
    firsts = frame[names].take(levels.first_rows(configuration)).reset_index(drop=True)
    grid = pd.DataFrame({factor: _levels(firsts[factor]) for factor in names}, firsts.index)
    data = StudyData(
        name=name,
        configurations=grid,
        n_planned=np.bincount(configuration),
        finished=finished.reset_index(drop=True),
        outputs=outputs.take(finished.index).reset_index(drop=True),
        failures=_no_rows("failure_kind", "failure_message", "traceback"),
        warnings=_no_rows("warning", "n_warnings"),
        paired=tuple(pairing),
        flags=tuple(
            output
            for output, column in columns.items()
            if holds_zeros_and_ones(column) and not PVALUE_NAME.fullmatch(str(output))
        ),
    )
    if replications is None:
        return replace(data, n_planned=_n_data_sets(data)) if pairing else data
    if replications < data.n_planned.max():
        raise StudyError(
            f"`replications` is {replications:,}, but one configuration has "
            f"{data.n_planned.max():,} rows. Is a column missing from `factors`?"
        )
    return replace(data, n_planned=np.full_like(data.n_planned, replications))


def _in_pandas(table: Any, named: list[str]) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        in_index = [name for name in table.index.names if name in named and name not in table]
        return table.reset_index(in_index) if in_index else table
    if not hasattr(table, "__arrow_c_stream__"):
        raise StudyError(
            "`from_frame` takes a pandas or polars DataFrame, or an Arrow table; got a "
            f"{type(table).__name__}."
        )
    arrow = pa.table(table)
    frame = pd.DataFrame(
        {at: _from_arrow(arrow.field(at), arrow[at]) for at in range(arrow.num_columns)}
    )
    return frame.set_axis(arrow.column_names, axis=1)


def _from_arrow(field: pa.Field, column: pa.ChunkedArray) -> pd.Series:
    if (field.metadata or {}).get(b"encoding") == b"json":
        values = (None if text is None else json.loads(text) for text in column.to_pylist())
        return pd.Series(np.fromiter(values, object), dtype=object)
    if pa.types.is_dictionary(field.type):
        # pandas takes neither unsigned codes nor string views.
        values = (
            pa.string() if pa.types.is_string_view(field.type.value_type) else field.type.value_type
        )
        column = column.cast(pa.dictionary(pa.int64(), values, field.type.ordered))
    return column.to_pandas()


def _configurations(frame: pd.DataFrame, factors: list[str]) -> np.ndarray:
    """Number them in the order of the factors' categories, or else as they come."""
    found = levels.group(frame, factors)
    firsts = frame.take(levels.first_rows(found))
    is_typed = [isinstance(firsts[name].dtype, pd.CategoricalDtype) for name in factors]
    if not any(is_typed):
        return found
    codes = [
        firsts[name].cat.codes.to_numpy() if typed else levels.encode(firsts[name])[0]
        for name, typed in zip(factors, is_typed, strict=True)
    ]
    return np.lexsort(codes[::-1]).argsort()[found]


def _levels(column: pd.Series) -> pd.Series:
    column = as_factor(column)
    zero = missed_zero(column.tolist()) if column.dtype.kind == "f" else None
    return column if zero is None else column.replace(zero, 0.0)


def _n_data_sets(data: StudyData) -> np.ndarray:
    """Count the replications of all the configurations with which each one shares any."""
    grid, owner = data.configurations, data.finished["configuration"].to_numpy()
    family = levels.group(grid, [factor for factor in grid if factor not in data.paired])
    numbers, distinct = pd.factorize(data.finished["replication"])
    data_set = len(grid) + pd.factorize(family[owner] * len(distinct) + numbers)[0]
    size = data_set.max() + 1
    links = sparse.coo_array((np.ones(len(owner), bool), (owner, data_set)), (size, size))
    component = sparse.csgraph.connected_components(links, directed=False)[1]
    return np.bincount(component[len(grid) :])[component[: len(grid)]]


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
    column = as_factor(frame[replication])
    if column.isna().any():
        raise StudyError(
            f"Every row needs a replication; {replication!r} is missing in "
            f"{column.isna().sum():,} rows, first in row {column.isna().argmax()}."
        )
    if column.dtype.kind in "iuf" and (column % 1 == 0).all():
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
