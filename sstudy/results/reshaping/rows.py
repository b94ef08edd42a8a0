"""New outputs, fewer rows, and averages over a factor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sstudy.columns import FRAME_COLUMNS, GENERATION
from sstudy.errors import SstudyWarning, StudyError
from sstudy.results import levels, tidy
from sstudy.results.column_types import as_output
from sstudy.results.measures.outputs import as_floats
from sstudy.results.messages import listing, warn
from sstudy.results.reshaping.user_frame import UserFrame
from sstudy.results.sources import InMemory


def assign(rows: InMemory, outputs: Mapping[str, Any]) -> InMemory:
    for name, given in outputs.items():
        data = rows.outline
        if name in data.configurations or name in FRAME_COLUMNS or name in data.finished:
            raise StudyError(f"{name!r} is a factor or a column of every result; use another name.")
        column = _new_column(UserFrame(rows), name, given) if len(data.finished) else []
        flags = tuple(flag for flag in data.flags if flag != name)
        data = replace(data, outputs=data.outputs.assign(**{name: column}), flags=flags)
        rows = rows.with_outline(data)
    return rows


def _new_column(user: UserFrame, name: str, given: Any) -> pd.Series:
    function = given if callable(given) else lambda _: given
    column = _one_per_row(user.call(function), user.frame, f"The new output {name!r}")
    gaps = [n for n, one in user.frame.items() if one.dtype == float and one.hasnans]
    if gaps and column.dtype.kind in "biu":
        # `pvalue < 0.05` is False where the p-value is NaN. With pandas' NA it is unknown.
        with suppress(Exception):
            unknown = function(user.frame.astype(dict.fromkeys(gaps, "Float64"))).isna()
            column = column.astype("boolean" if column.dtype == bool else float).mask(unknown)
    return as_output(column)


def _one_per_row(values: Any, frame: pd.DataFrame, what: str) -> pd.Series:
    if isinstance(values, pd.Series):
        if values.index.is_unique and values.index.isin(frame.index).all():
            return values.reindex(frame.index)
    elif values is None or np.isscalar(values):
        return pd.Series(values, frame.index)
    elif not isinstance(values, pd.DataFrame | Mapping) and len(values) == len(frame):
        return pd.Series(values if getattr(values, "ndim", 1) == 1 else list(values), frame.index)
    raise StudyError(
        f"{what} needs one value for each of the {len(frame):,} rows; got a "
        f"{type(values).__name__} of length {len(values):,} that does not match them."
    )


def where(rows: InMemory, condition: Callable[[pd.DataFrame], Any] | str) -> InMemory:
    if isinstance(condition, str):
        name = condition
        return where(rows, lambda frame: frame[name])
    if not callable(condition):
        raise StudyError(
            "`where` takes a function of the rows, as in `lambda d: d.converged`, or a flag's name."
        )
    if rows.outline.finished.empty:
        return rows
    user = UserFrame(rows)
    given = _one_per_row(user.call(condition), user.frame, "The condition").dropna()
    if not given.isin([True, False]).all():
        raise StudyError(
            "The condition must be True or False in each row; "
            f"it is {given[~given.isin([True, False])].tolist()[0]!r:.60} in one."
        )
    return _without(
        rows, ~given.astype(bool).reindex(user.frame.index, fill_value=False).to_numpy()
    )


def _without(rows: InMemory, is_left_out: np.ndarray) -> InMemory:
    data = rows.outline
    before = 0 if data.n_left_out is None else data.n_left_out
    n_left_out = before + tidy.count(data, data.finished[is_left_out])
    return rows.taken(replace(data, n_left_out=n_left_out), np.flatnonzero(~is_left_out))


def complete(rows: InMemory, factors: list[str]) -> InMemory:
    data = rows.outline
    grid = data.configurations
    _require_some(factors, grid.columns, "complete")
    if unpaired := [name for name in levels.varying(grid, factors) if name not in data.paired]:
        warn(
            f"The levels of {listing(unpaired)} are not paired, so replications with the same "
            "number do not share their data.",
            SstudyWarning,
        )
    # In a union of grids, one method's own settings do not set it apart from the others.
    is_unset = grid.isna().groupby(levels.group(grid, factors)).all().any()
    family = levels.group(grid, [f for f in grid if f not in factors and not is_unset[f]])
    owner = tidy.owners(data.finished)
    numbers, distinct = pd.factorize(data.finished["replication"])
    data_set = pd.factorize(family[owner] * len(distinct) + numbers)[0]

    outputs, is_blank = data.outputs.copy(deep=False), None
    for name in rows.numeric_outputs():
        is_nan = np.isnan(as_floats(outputs[name], name))
        is_blank = is_nan if is_blank is None else is_blank & is_nan
        # An output that a method never returns is not missing there.
        is_nan &= np.bincount(owner, ~is_nan, len(grid))[owner] > 0
        if is_nan.any():
            is_lost = np.bincount(data_set, is_nan)[data_set] > 0
            outputs[name] = outputs[name].mask(is_lost, None)
    is_finished = np.ones(len(owner)) if is_blank is None or rows.nested_outputs() else ~is_blank
    is_short = np.bincount(data_set, is_finished)[data_set] < np.bincount(family)[family[owner]]
    return _without(rows.with_outline(replace(data, outputs=outputs)), is_short)


def pool(rows: InMemory, factors: list[str]) -> InMemory:
    data = rows.outline
    _require_some(factors, data.factors, "pool")
    data = replace(data, pooled=(*data.pooled, *dict.fromkeys(factors)))
    grid = data.configurations
    applies = grid[list(data.pooled)].notna().any(axis=1).to_numpy()
    group, inner = levels.group(grid, data.factors)[applies], levels.group(grid, data.pooled)
    if len(set(pd.Series(inner[applies]).groupby(group).agg(frozenset))) > 1:
        warn(
            f"The configurations have different levels of {listing(data.pooled)}, so their "
            "averages are not over the same ones.",
            SstudyWarning,
        )
    if GENERATION in factors:
        warn("Pooling `code_generation` averages the results of different code.", SstudyWarning)
    return in_groups(rows.with_outline(data))


def in_groups(rows: InMemory) -> InMemory:
    """Put the configurations that are pooled together side by side."""
    data = rows.outline
    order = np.argsort(levels.group(data.configurations, data.factors), kind="stable")
    return rows.repeated(order)


def _require_some(factors: list[str], known: Any, method: str) -> None:
    if not factors:
        raise StudyError(f"`{method}` needs a factor; the choices are {listing(known)}.")
    levels.require_factors(factors, known)
