"""The usable replications of every configuration, and statistics of all configurations at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from sstudy.columns import LEFT_OUT, own_column
from sstudy.errors import IncompleteWarning
from sstudy.results import levels
from sstudy.results.measures.pooling import Units, groups_of
from sstudy.results.messages import require_probability, warn
from sstudy.results.tidy import count, left_out, owners, side_by_side
from sstudy.study_data import StudyData

Columns = dict[str, np.ndarray]

_waiting_warnings: ContextVar[dict[str, list[pd.DataFrame]] | None] = ContextVar(
    "waiting", default=None
)


def divide(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """Divide, with NaN where the denominator is zero."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


def critical_value(confidence: float, df: np.ndarray | float = np.inf) -> np.ndarray:
    """Return the two-sided Student quantile; the normal one by default."""
    require_probability("confidence", confidence)
    distinct, positions = np.unique(np.asarray(df, dtype=float), return_inverse=True)
    tail = (1 + confidence) / 2
    return np.where(distinct == np.inf, special.ndtri(tail), special.stdtrit(distinct, tail))[
        positions
    ]


def with_interval(
    estimate: np.ndarray, mcse: np.ndarray, confidence: float, df: np.ndarray | float = np.inf
) -> Columns:
    margin = critical_value(confidence, df) * mcse
    return {
        "estimate": estimate,
        "mcse": mcse,
        "ci_low": estimate - margin,
        "ci_high": estimate + margin,
    }


def wilson(rate: np.ndarray, n: np.ndarray, confidence: float) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's (1927) limits, which have a width even at a rate of 0 or 1."""
    weight = divide(critical_value(confidence) ** 2, n)
    centre = (rate + weight / 2) / (1 + weight)
    margin = np.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return np.where(rate == 0, 0, centre - margin), np.where(rate == 1, 1, centre + margin)


def rate_error(rate: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Return the binomial standard error, or where that is zero, the one Wilson's limits imply."""
    low, high = wilson(rate, n, 0.95)
    usual = np.sqrt(divide(rate * (1 - rate), n))
    return np.where(usual == 0, (high - low) / (2 * critical_value(0.95)), usual)


def is_incomplete(summary: pd.DataFrame) -> np.ndarray:
    """Mark the rows of a summary that rest on fewer replications than were planned."""
    if "n_planned" not in summary:
        return np.zeros(len(summary), dtype=bool)
    return ((n_used(summary) < summary["n_planned"]) | (summary["n_failed"] > 0)).to_numpy()


def n_used(summary: pd.DataFrame) -> pd.Series:
    return summary["n_done"] - summary["n_nan"]


def replications_note(summary: pd.DataFrame, unit: str) -> str:
    low, high = n_used(summary).min(), n_used(summary).max()
    amount = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    return f"{amount} replication{'' if amount == '1' else 's'} per {unit}."


class Shortfall(NamedTuple):
    """Why replications are missing from a summary."""

    n_failed: int
    n_nan: int
    n_left_out: int
    n_not_run: int

    @classmethod
    def of(cls, summary: pd.DataFrame) -> Shortfall:
        column = own_column(summary.columns, LEFT_OUT)
        left_out = summary[column].fillna(0) if column else 0 * summary["n_done"]
        not_run = summary["n_planned"] - summary["n_done"] - summary["n_failed"] - left_out
        counts = summary["n_failed"], summary["n_nan"], left_out, not_run.clip(lower=0)
        return cls(*(int(count.sum()) for count in counts))

    def __str__(self) -> str:
        reasons = ("failed", "not finite", "left out", "not run")
        return ", ".join(f"{n:,} {reason}" for n, reason in zip(self, reasons, strict=True) if n)


class UsableRows:
    """The finished replications in which all the given columns are finite.

    Methods take an array with a value per usable replication, and return one per row of the
    summary: that is a configuration, or in pooled results the average of several.
    """

    def __init__(self, data: StudyData, *columns: np.ndarray) -> None:
        self.data = data
        self.is_pooled = bool(data.pooled)
        self.usable = np.logical_and.reduce([np.isfinite(column) for column in columns])
        self.columns = [column[self.usable] for column in columns]
        self.values = self.columns[0]
        self._groups = groups_of(data)
        self._configuration = owners(data.finished)[self.usable]
        self._n_each = np.bincount(self._configuration, minlength=len(data.configurations))
        self.owner = self._groups[self._configuration] if data.pooled else self._configuration
        self.n = self.added(self._n_each)
        self.df = np.maximum(self.n - 1, 0)
        self.start = np.cumsum(self.n) - self.n
        n_done = count(data, data.finished)
        self.counts_of_each: Columns = {
            "n_planned": data.n_planned,
            "n_done": n_done,
            "n_failed": count(data, data.failures),
            "n_nan": n_done - self._n_each,
        } | left_out(data)
        self.counts = {name: self.added(each) for name, each in self.counts_of_each.items()}

    def added(self, counts: np.ndarray) -> np.ndarray:
        """Add up a count of each configuration."""
        return np.bincount(self._groups, counts).astype(np.int64) if self.is_pooled else counts

    def _averaged(self, values: np.ndarray, among: np.ndarray) -> np.ndarray:
        if not self.is_pooled:
            return values
        return divide(np.bincount(self._groups, np.where(among, values, 0)), self.added(among))

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's share in a mean."""
        return divide(1, self._n_each * self.added(self._n_each > 0)[self._groups])[
            self._configuration
        ]

    @cached_property
    def _units(self) -> Units:
        replication = self.data.finished["replication"].to_numpy()[self.usable]
        return Units(self.data, self._configuration, replication)

    @property
    def n_independent(self) -> np.ndarray:
        return self._units.count if self.is_pooled else self.n

    @property
    def error_df(self) -> np.ndarray:
        return self._units.df if self.is_pooled else self.df

    def units(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Number the independent units of these rows, and give each unit's family, from zero."""
        if not self.is_pooled:
            return np.arange(rows.stop - rows.start), np.zeros(rows.stop - rows.start, np.int64)
        unit = self._units.of_row[rows]
        family = self._units.family[unit.min() : unit.max() + 1]
        return unit - unit.min(), family - family[0]

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, weights=values, minlength=len(self.n))

    def _mean_of_each(self, values: np.ndarray) -> np.ndarray:
        of, n = self._configuration, self._n_each
        rough = divide(np.bincount(of, values, len(n)), n)
        # The second pass removes the rounding of a running sum, so a constant has variance zero.
        return rough + divide(np.bincount(of, values - rough[of], len(n)), n)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self._averaged(self._mean_of_each(values), self._n_each > 0)

    def own_mean(self, values: np.ndarray) -> np.ndarray:
        """Return, for each row, the mean in its own configuration."""
        return self._mean_of_each(values)[self._configuration]

    def centred(self, values: np.ndarray) -> np.ndarray:
        means = self._mean_of_each(values)
        if self.is_pooled:
            # A lone row has no spread. Its distance from the others errs on the safe side.
            means = np.where(self._n_each == 1, self.mean(values)[self._groups], means)
        return values - means[self._configuration]

    def deviations(self, values: np.ndarray) -> np.ndarray:
        """Return the centred values, scaled so that the mean of their squares is unbiased."""
        n = self._n_each
        return self.centred(values) * np.sqrt(n / np.maximum(n - 1, 1))[self._configuration]

    def covariance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if self.is_pooled:
            products = self.weights * self.deviations(first) * self.deviations(second)
            return np.where(self.df > 0, self.total(products), np.nan)
        centred = self.centred(first)
        products = centred * (centred if second is first else self.centred(second))
        return divide(self.total(products), self.df)

    def variance(self, values: np.ndarray) -> np.ndarray:
        return self.covariance(values, values)

    def error(self, values: np.ndarray) -> np.ndarray:
        """Return the standard error of `mean(values)`."""
        if not self.is_pooled:
            return np.sqrt(divide(self.variance(values), self.n))
        errors = self._units.error(self.weights * self.deviations(values))
        return np.where(self.error_df > 0, errors, np.nan)

    def sort(self, values: np.ndarray) -> np.ndarray:
        if len(self.n) > len(values) / 50:
            return values[np.lexsort((values, self.owner))]
        return np.concatenate([np.sort(part) for part in np.split(values, self.start[1:])])

    def at_rank(self, ordered: np.ndarray, rank: np.ndarray) -> np.ndarray:
        """Pick each configuration's value of this rank, from 0, out of the result of `sort`."""
        positions = np.where(self.n > 0, self.start + np.clip(rank, 0, self.df), -1)
        return np.append(ordered, np.nan)[positions.astype(int)]

    def part(self, values: np.ndarray, configuration: int) -> np.ndarray:
        start = self.start[configuration]
        return values[start : start + self.n[configuration]]

    def estimate_mean(self, values: np.ndarray, confidence: float) -> Columns:
        return with_interval(self.mean(values), self.error(values), confidence, self.error_df)

    def estimate_rate(self, hits: np.ndarray, confidence: float) -> Columns:
        n_hits, counts = (
            np.bincount(self._configuration, hits, len(self._n_each)),
            self.counts_of_each,
        )
        rate, n = self._averaged(divide(n_hits, self._n_each), self._n_each > 0), self.n
        if self.is_pooled:
            # The number of independent replications that would have this error.
            effective = divide(rate * (1 - rate), self.error(hits) ** 2)
            n = np.where(np.isfinite(effective), effective, self.n_independent)
        low, high = wilson(rate, n, confidence)
        n_all = np.maximum(counts["n_planned"], counts["n_done"] + counts["n_failed"])
        return {
            "estimate": rate,
            "mcse": rate_error(rate, n),
            "ci_low": low,
            "ci_high": high,
            "bound_low": self._averaged(divide(n_hits, n_all), n_all > 0),
            "bound_high": self._averaged(divide(n_hits + n_all - self._n_each, n_all), n_all > 0),
        }

    def frame(self, **columns: object) -> pd.DataFrame:
        """Return the factors, these columns and the counts."""
        grid = self.data.configurations
        if self.is_pooled:
            grid = grid[self.data.factors].take(levels.first_rows(self._groups))
        return side_by_side(grid, pd.DataFrame(columns | self.counts))

    def warn_if_incomplete(self, what: str) -> None:
        warn_if_incomplete(self.frame(), what)


@contextmanager
def one_warning_for_all() -> Iterator[None]:
    """Warn of the parts of a summary together, at the end."""
    waiting: dict[str, list[pd.DataFrame]] = {}
    token = _waiting_warnings.set(waiting)
    try:
        yield
    finally:
        _waiting_warnings.reset(token)
    for what, parts in waiting.items():
        whole = pd.concat(parts)
        warn_if_incomplete(
            whole.take(levels.first_rows(levels.group(whole, levels.keys_of(whole)))), what
        )


def warn_if_incomplete(summary: pd.DataFrame, what: str) -> None:
    if (waiting := _waiting_warnings.get()) is not None:
        waiting.setdefault(what, []).append(summary)
        return
    affected = summary[is_incomplete(summary)]
    if len(affected):
        first = levels.describe(affected.head(1), levels.keys_of(summary))[0]
        warn(
            f"{what} leaves out some replications ({Shortfall.of(affected)}) in "
            f"{len(affected):,} of {len(summary):,} configurations"
            + (f", first at {first}" if first else "")
            + ". Estimates use the rest, and are biased if those differ.",
            IncompleteWarning,
        )
