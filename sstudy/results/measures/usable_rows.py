"""The usable replications of every configuration, and statistics of all configurations at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from sstudy.errors import IncompleteWarning
from sstudy.results import levels
from sstudy.results.messages import require_probability, warn
from sstudy.results.tidy import count, owners, side_by_side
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
    n_not_run: int

    @classmethod
    def of(cls, summary: pd.DataFrame) -> Shortfall:
        not_run = (summary["n_planned"] - summary["n_done"] - summary["n_failed"]).clip(lower=0)
        return cls(int(summary["n_failed"].sum()), int(summary["n_nan"].sum()), int(not_run.sum()))

    def __str__(self) -> str:
        reasons = ("failed", "not finite", "not run")
        return ", ".join(f"{n:,} {reason}" for n, reason in zip(self, reasons, strict=True) if n)


class UsableRows:
    """The finished replications in which all the given columns are finite.

    Methods take an array with a value per usable replication, and return one per configuration.
    """

    def __init__(self, data: StudyData, *columns: np.ndarray) -> None:
        self.data = data
        self.usable = np.logical_and.reduce([np.isfinite(column) for column in columns])
        self.columns = [column[self.usable] for column in columns]
        self.values = self.columns[0]
        self.owner = owners(data.finished)[self.usable]
        self.n = np.bincount(self.owner, minlength=len(data.configurations))
        self.df = np.maximum(self.n - 1, 0)
        self.start = np.cumsum(self.n) - self.n
        n_done = count(data, data.finished)
        self.counts: Columns = {
            "n_planned": data.n_planned,
            "n_done": n_done,
            "n_failed": count(data, data.failures),
            "n_nan": n_done - self.n,
        }

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, weights=values, minlength=len(self.n))

    def mean(self, values: np.ndarray) -> np.ndarray:
        rough = divide(self.total(values), self.n)
        # The second pass removes the rounding of a running sum, so a constant has variance zero.
        return rough + divide(self.total(values - rough[self.owner]), self.n)

    def centred(self, values: np.ndarray) -> np.ndarray:
        return values - self.mean(values)[self.owner]

    def covariance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return divide(self.total(self.centred(first) * self.centred(second)), self.df)

    def variance(self, values: np.ndarray) -> np.ndarray:
        return divide(self.total(self.centred(values) ** 2), self.df)

    def sort(self, values: np.ndarray) -> np.ndarray:
        return values[np.lexsort((values, self.owner))]

    def at_rank(self, ordered: np.ndarray, rank: np.ndarray) -> np.ndarray:
        """Pick each configuration's value of this rank, from 0, out of the result of `sort`."""
        positions = np.where(self.n > 0, self.start + np.clip(rank, 0, self.df), -1)
        return np.append(ordered, np.nan)[positions.astype(int)]

    def part(self, values: np.ndarray, configuration: int) -> np.ndarray:
        start = self.start[configuration]
        return values[start : start + self.n[configuration]]

    def estimate_mean(self, values: np.ndarray, confidence: float) -> Columns:
        mcse = np.sqrt(divide(self.variance(values), self.n))
        return with_interval(self.mean(values), mcse, confidence, self.df)

    def estimate_rate(self, hits: np.ndarray, confidence: float) -> Columns:
        n_hits = self.total(hits)
        rate = divide(n_hits, self.n)
        low, high = wilson(rate, self.n, confidence)
        n_all = np.maximum(
            self.counts["n_planned"], self.counts["n_done"] + self.counts["n_failed"]
        )
        return {
            "estimate": rate,
            "mcse": rate_error(rate, self.n),
            "ci_low": low,
            "ci_high": high,
            "bound_low": divide(n_hits, n_all),
            "bound_high": divide(n_hits + n_all - self.n, n_all),
        }

    def frame(self, **columns: object) -> pd.DataFrame:
        """Return the factors, these columns and the counts."""
        return side_by_side(self.data.configurations, pd.DataFrame(columns | self.counts))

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
