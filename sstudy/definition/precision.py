"""Rules that stop a configuration once an estimate is precise enough."""

import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sstudy.errors import StudyError

_Z_95 = 1.959963984540054


@dataclass
class Tally:
    """What a rule needs to know of the finite values so far."""

    n: int = 0
    n_hits: int = 0
    mean: float = 0
    squares: float = 0
    low: float = math.inf
    high: float = -math.inf


@dataclass(frozen=True, kw_only=True)
class Mean:
    """Stop when the Monte Carlo standard error of an output's mean is at most `mcse`."""

    mcse: float
    minimum: int = 100

    def __post_init__(self) -> None:
        _require_target(self)

    def add(self, tally: Tally, values: np.ndarray) -> None:
        if len(values):
            mean, n = float(values.mean()), tally.n + len(values)
            gap = mean - tally.mean
            tally.squares += float(np.square(values - mean).sum())
            tally.squares += gap * gap * tally.n * len(values) / n
            tally.mean, tally.n = tally.mean + gap * len(values) / n, n
            tally.low, tally.high = min(tally.low, values.min()), max(tally.high, values.max())

    def error(self, tally: Tally) -> float:
        # Equal values so far, as from a rare event, say nothing about the spread.
        varies = tally.low < tally.high
        return math.sqrt(tally.squares / (tally.n - 1) / tally.n) if varies else math.inf

    def is_met(self, tally: Tally) -> bool:
        return tally.n >= self.minimum and self.error(tally) <= self.mcse


@dataclass(frozen=True, kw_only=True)
class Rate:
    """Stop when the error of the share of p-values at or below `alpha` is at most `mcse`.

    The error is the half-width of Wilson's 95% interval over 1.96, which is never zero.
    """

    mcse: float
    alpha: float = 0.05
    minimum: int = 100

    def __post_init__(self) -> None:
        _require_target(self)
        if not isinstance(self.alpha, numbers.Real) or not 0 < float(self.alpha) < 1:
            raise StudyError(f"`alpha` must lie between 0 and 1; got {self.alpha!r}.")

    def add(self, tally: Tally, values: np.ndarray) -> None:
        tally.n += len(values)
        tally.n_hits += int(np.count_nonzero(without_float32_error(values) <= self.alpha))

    def error(self, tally: Tally) -> float:
        n, rejections = tally.n, tally.n_hits
        return math.sqrt(rejections * (n - rejections) / n + _Z_95**2 / 4) / (n + _Z_95**2)

    def is_met(self, tally: Tally) -> bool:
        return tally.n >= self.minimum and self.error(tally) <= self.mcse


Precision = Mapping[str, Rate | Mean]


def without_float32_error(pvalues: np.ndarray) -> np.ndarray:
    """In float32, 0.05 is 0.0500000007, which a test at 5% would not reject."""
    decimals = pvalues.round(6)
    return np.where(decimals.astype(np.float32) == pvalues, decimals, pvalues)


def checkpoints(precision: Precision) -> Iterator[int]:
    """Yield the replication counts at which a configuration may stop: a quarter more each time."""
    count = max(rule.minimum for rule in precision.values())
    while True:
        yield count
        count += math.ceil(count / 4)


def precision_to_json(precision: Precision) -> dict[str, Any]:
    return {name: [type(rule).__name__, asdict(rule)] for name, rule in precision.items()}


def precision_from_json(stored: Mapping[str, Any]) -> Precision:
    kinds: dict[str, type[Rate | Mean]] = {"Rate": Rate, "Mean": Mean}
    return {name: kinds[kind](**options) for name, (kind, options) in stored.items()}


def _require_target(rule: Rate | Mean) -> None:
    if not isinstance(rule.mcse, numbers.Real) or not 0 < float(rule.mcse) < math.inf:
        raise StudyError(f"`mcse` must be a positive number; got {rule.mcse!r}.")
    if not isinstance(rule.minimum, int) or rule.minimum < 2:
        raise StudyError(f"`minimum` must be a whole number of 2 or more; got {rule.minimum!r}.")
