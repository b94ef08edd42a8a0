"""Any function of a configuration's rows, with an error from resampling its replications."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sstudy.definition.design import whole_number
from sstudy.errors import SstudyWarning, StudyError
from sstudy.results.measures.summaries import interleave
from sstudy.results.measures.usable_rows import UsableRows, divide, with_interval
from sstudy.results.messages import require_probability, warn
from sstudy.results.reshaping.user_frame import UserFrame, with_needed_columns
from sstudy.results.sources import InMemory

Statistic = Callable[[Any], Any]
_ROWS_AT_ONCE = 1_000_000
# In a larger configuration, the arithmetic costs more than the calls to pandas.
_MOST_ROWS_TO_GROUP = 20_000


def statistic(
    source: InMemory, function: Statistic, resamples: int, confidence: float
) -> pd.DataFrame:
    if not callable(function):
        raise StudyError("`statistic` takes a function of the rows, as in `lambda d: d.x.mean()`.")
    whole_number(resamples, "resamples", least=20, most=100_000)
    require_probability("confidence", confidence)
    data, user = source.outline, UserFrame(source)
    sample = UsableRows(data, np.zeros(len(data.finished)))
    spans = {
        at: slice(sample.start[at], sample.start[at] + n) for at, n in enumerate(sample.n) if n
    }
    values = user.call(lambda d: {at: _numbers(function(d[span])) for at, span in spans.items()})
    names = list({name: None for found in values.values() for name in found}) or [None]
    estimate, mcse = np.full((2, len(sample.n), len(names)), np.nan)
    n_units, n_undefined = sample.n_independent, 0
    bootstrap = _Bootstrap(function, user.frame, names)
    for at, found in bootstrap.replicates(sample, spans, resamples):
        estimate[at] = [values[at].get(name, np.nan) for name in names]
        is_finite = np.isfinite(found)
        n_undefined += (~is_finite.all(axis=0) & np.isfinite(estimate[at])).any()
        centred = np.where(is_finite, found, 0)
        centred = (centred - divide(centred.sum(axis=0), is_finite.sum(axis=0))) * is_finite
        mcse[at] = np.sqrt(divide((centred**2).sum(axis=0), (is_finite.sum(axis=0) - 1).clip(0)))
    # The bootstrap's variance has n where an unbiased one has n - 1.
    mcse *= np.sqrt(divide(n_units, sample.error_df))[:, None]
    if n_undefined:
        warn(
            f"In {n_undefined:,} configurations the statistic is not finite in some resamples. "
            "Its error comes from the others, and may be too small.",
            SstudyWarning,
        )
    counted = UsableRows(data, np.where(_lacks_input(function, user.frame, sample), np.nan, 0))
    counted.warn_if_incomplete("The statistic")
    return interleave(
        [
            counted.frame(
                **({} if names == [None] else {"measure": name}),
                **with_interval(estimate[:, at], mcse[:, at], confidence, sample.error_df),
            )
            for at, name in enumerate(names)
        ]
    )


def _named(returned: Any) -> dict[Any, Any]:
    return dict(returned.items()) if isinstance(returned, Mapping | pd.Series) else {None: returned}


def _numbers(returned: Any) -> dict[Any, float]:
    numbers = {}
    for name, value in _named(returned).items():
        is_missing = value is None or value is pd.NA
        if not is_missing and (np.ndim(value) or np.asarray(value).dtype.kind not in "biuf"):
            raise StudyError(
                f"A statistic must be a number, or a dict of numbers; got {value!r:.80}."
            )
        numbers[name] = np.nan if is_missing else float(value)
    return numbers


class _Bootstrap:
    def __init__(self, function: Statistic, frame: pd.DataFrame, names: list[Any]) -> None:
        self._function = function
        self._frame = frame
        self._names = names
        self._can_group = True

    def replicates(
        self, sample: UsableRows, spans: dict[int, slice], resamples: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each configuration's values, a row for each resample."""
        waiting: dict[int, list[np.ndarray]] = {}
        n_rows, drawn = 0, {}
        for at, span in spans.items():
            unit, family = sample.units(span)
            if len(unit) > _MOST_ROWS_TO_GROUP or not self._can_group:
                rows = self._frame[span]
                yield (
                    at,
                    np.array([self._one(rows, some) for some in _draws(unit, family, resamples)]),
                )
                continue
            # Every configuration has the same seed, so that none depends on the others.
            if (key := (unit.tobytes(), family.tobytes())) not in drawn:
                drawn = {key: list(_draws(unit, family, resamples))}
            waiting[at] = [some + span.start for some in drawn[key]]
            n_rows += len(unit) * resamples
            if n_rows > _ROWS_AT_ONCE:
                yield from self._many(waiting)
                waiting, n_rows = {}, 0
        yield from self._many(waiting) if waiting else ()

    def _one(self, rows: pd.DataFrame, some: np.ndarray) -> list[float]:
        try:
            with np.errstate(all="ignore"):
                found = _numbers(self._function(rows.take(some).reset_index(drop=True)))
        except (ArithmeticError, np.linalg.LinAlgError):
            found = {}
        return [found.get(name, np.nan) for name in self._names]

    def _many(self, waiting: dict[int, list[np.ndarray]]) -> Iterator[tuple[int, np.ndarray]]:
        draws = [some for own in waiting.values() for some in own]
        values = self._grouped(draws) if self._can_group else None
        if values is None:
            self._can_group = False
            values = np.array([self._one(self._frame, some) for some in draws])
        return zip(waiting, np.split(values, len(waiting)), strict=True)

    def _grouped(self, draws: list[np.ndarray]) -> np.ndarray | None:
        """Sums, means and quantiles of columns work on a GroupBy too: all resamples in one call."""
        rows = np.concatenate(draws)
        codes = np.arange(len(draws)).repeat(list(map(len, draws)))
        groups = pd.Categorical.from_codes(codes, pd.RangeIndex(len(draws)), validate=False)
        columns = {name: partial(column.array.take, rows) for name, column in self._frame.items()}
        with suppress(Exception), np.errstate(all="ignore"):
            returned = with_needed_columns(
                lambda frame: self._function(frame.groupby(groups, observed=False)),
                pd.DataFrame(index=pd.RangeIndex(len(rows))),
                columns,
            )
            found = returned if isinstance(returned, Mapping) else {None: returned}
            values = np.column_stack([found[name].to_numpy(float) for name in self._names])
            checked = [0, len(draws) // 2, -1]
            slow = [self._one(self._frame, draws[at]) for at in checked]
            if len(values) == len(draws) and np.allclose(values[checked], slow, 1e-9, 0, True):
                return values
        return None


def _draws(unit: np.ndarray, family: np.ndarray, resamples: int) -> Iterator[np.ndarray]:
    """Yield the rows of each resample. A unit is drawn whole, from among those of its family."""
    rng, sizes, rows = np.random.default_rng(0), np.bincount(family), np.arange(len(unit))
    first, size = (np.cumsum(sizes) - sizes)[family], sizes[family]
    for _ in range(resamples):
        drawn = first + (rng.random(len(family)) * size).astype(np.int64)
        yield rows.repeat(np.bincount(drawn, minlength=len(family))[unit])


def _lacks_input(function: Statistic, frame: pd.DataFrame, sample: UsableRows) -> np.ndarray:
    """Mark the rows with a gap in a column that the function reads, since pandas skips those."""
    lacks = np.zeros(len(frame), bool)
    for name in frame.columns.difference(sample.data.configurations.columns):
        if (is_gap := frame[name].isna().to_numpy()).any():
            at = sample.owner[is_gap.argmax()]
            rows = frame[sample.start[at] : sample.start[at] + sample.n[at]]
            try:
                function(rows.drop(columns=name))
            except Exception:
                lacks |= is_gap
    return lacks
