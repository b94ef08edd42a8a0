"""Rules that stop a configuration once an estimate is precise enough."""

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sstudy.errors import StudyError

_Z_95 = 1.959963984540054


@dataclass(frozen=True, kw_only=True)
class Mean:
    """Stop when the Monte Carlo standard error of an output's mean is at most `mcse`."""

    mcse: float
    minimum: int = 100

    def __post_init__(self) -> None:
        _require_target(self)

    def error(self, values: Sequence[float]) -> float:
        mean = math.fsum(values) / len(values)
        squares = math.fsum((value - mean) * (value - mean) for value in values)
        # Equal values so far, as from a rare event, say nothing about the spread.
        varies = min(values) < max(values)
        return math.sqrt(squares / (len(values) - 1) / len(values)) if varies else math.inf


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

    def error(self, values: Sequence[float]) -> float:
        pvalues = without_float32_error(np.array(values, dtype=float))
        n, rejections = len(values), int(np.count_nonzero(pvalues <= self.alpha))
        return math.sqrt(rejections * (n - rejections) / n + _Z_95**2 / 4) / (n + _Z_95**2)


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


def is_precise(precision: Precision, outputs: Mapping[str, Sequence[float]]) -> bool:
    """Judge the finite values of one configuration's replications up to a checkpoint."""
    return all(
        len(outputs[name]) >= rule.minimum and rule.error(outputs[name]) <= rule.mcse
        for name, rule in precision.items()
    )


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
