"""The performance measures of Morris, White and Crowther (2019), with their Monte Carlo errors."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from sstudy.errors import StudyError
from sstudy.results.measures.estimator import Estimator
from sstudy.results.measures.pairs import Counterparts, Reference
from sstudy.results.measures.quantiles import quantile
from sstudy.results.measures.summaries import interleave
from sstudy.results.measures.usable_rows import (
    Columns,
    UsableRows,
    divide,
    with_interval,
)
from sstudy.results.messages import require_probability, unknown

# Each measure, with the arguments that it needs beside the estimate and the truth.
MEASURES = {
    "mean": "",
    "median": "",
    "bias": "",
    "relative_bias": "",
    "empirical_se": "",
    "mse": "",
    "rmse": "",
    "relative_precision": "`reference`",
    "mean_variance": "`se`",
    "median_variance": "`se`",
    "model_se": "`se`",
    "relative_error": "`se`",
    "coverage": "`se` or `ci`",
    "bias_eliminated_coverage": "`se` or `ci`",
    "power": "`se` or `ci`",
    "interval_width": "`se` or `ci`",
    "median_interval_width": "`se` or `ci`",
}
# Within this of 3, the usual formulas are at most a fifth off, and match other programs.
_HARMLESS_KURTOSIS = 0.75
_QUANTILE = re.compile(r"quantile_(.+)")
_Measures = dict[str, Callable[[], Columns]]


def performance(
    estimator: Estimator,
    *,
    reference: Reference | None,
    null_value: float,
    measures: Sequence[str],
    quantiles: Sequence[float],
    confidence: float,
) -> pd.DataFrame:
    sample = estimator.sample
    found = _of_estimates(estimator, confidence)
    if reference is not None:
        counterparts = Counterparts(sample.data, reference)
        found["relative_precision"] = partial(
            _relative_precision, estimator, counterparts, confidence
        )
    if estimator.se is not None:
        found |= _of_variances(estimator, estimator.se**2, confidence)
    if estimator.interval is not None:
        found |= _of_intervals(estimator, estimator.interval, null_value, confidence)

    wanted = [*(measures or found), *(f"quantile_{level:.12g}" for level in quantiles)]
    for measure in wanted:
        if level := _QUANTILE.fullmatch(measure):
            require_probability("quantile", share := pd.to_numeric(level[1], "coerce"))
            found[measure] = partial(quantile, sample, estimator.estimate, share, confidence)
        elif measure not in MEASURES:
            raise unknown("measure", measure, [*MEASURES, "quantile_0.9"])
        elif measure not in found:
            raise StudyError(f"The measure {measure!r} needs {MEASURES[measure]}.")
    blank = dict.fromkeys(
        ["estimate", "mcse", "ci_low", "ci_high", "bound_low", "bound_high"], np.nan
    )
    frames = []
    for measure in dict.fromkeys(wanted):
        columns = found[measure]()
        frames.append(sample.frame(measure=measure, **blank).assign(**columns))
    return interleave(frames)


def _of_estimates(estimator: Estimator, confidence: float) -> _Measures:
    sample, error = estimator.sample, estimator.error
    mse = cache(lambda: sample.estimate_mean(error**2, confidence))
    return {
        "mean": lambda: sample.estimate_mean(estimator.estimate, confidence),
        "median": lambda: quantile(sample, estimator.estimate, 0.5, confidence),
        "bias": lambda: sample.estimate_mean(error, confidence),
        "relative_bias": lambda: sample.estimate_mean(divide(error, estimator.truth), confidence),
        # The spread of the errors is that of the estimates, unless the truth is redrawn each time.
        "empirical_se": lambda: _empirical_se(_Spread(sample, error), confidence),
        "mse": mse,
        "rmse": lambda: _root(mse(), confidence),
    }


def _of_variances(estimator: Estimator, variances: np.ndarray, confidence: float) -> _Measures:
    sample = estimator.sample
    mean = cache(lambda: sample.estimate_mean(variances, confidence))

    def relative_error() -> Columns:
        spread, model = _Spread(sample, estimator.error), mean()["estimate"]
        ratio = np.sqrt(divide(model, spread.variance))
        if_normal = np.hypot(divide(mean()["mcse"], model), np.sqrt(divide(2, sample.df)))
        observed = sample.error(divide(variances, model[sample.owner]) - spread.shares)
        of_log = np.where(spread.is_normal, if_normal, observed) / 2
        return with_interval(100 * (ratio - 1), 100 * ratio * of_log, confidence)

    return {
        "mean_variance": mean,
        "median_variance": lambda: quantile(sample, variances, 0.5, confidence),
        "model_se": lambda: _root(mean(), confidence),
        "relative_error": relative_error,
    }


def _of_intervals(
    estimator: Estimator, limits: tuple[np.ndarray, np.ndarray], null_value: float, level: float
) -> _Measures:
    sample, width = estimator.sample, limits[1] - limits[0]
    unbiased_target = estimator.truth + sample.own_mean(estimator.error)

    def mean_width() -> Columns:
        is_bounded = sample.total(np.isinf(width)) == 0
        found = sample.estimate_mean(np.where(np.isinf(width), 0, width), level)
        columns = {name: np.where(is_bounded, column, np.nan) for name, column in found.items()}
        return columns | {"estimate": np.where(is_bounded, found["estimate"], np.inf)}

    return {
        "coverage": lambda: sample.estimate_rate(estimator.covers(estimator.truth), level),
        "bias_eliminated_coverage": lambda: sample.estimate_rate(
            estimator.covers(unbiased_target), level
        ),
        "power": lambda: sample.estimate_rate(~estimator.covers(null_value), level),
        "interval_width": mean_width,
        "median_interval_width": lambda: quantile(sample, width, 0.5, level),
    }


class _Spread:
    """A variance, and what its error needs.

    The formulas of Morris and others assume normal estimates, and are far too small for heavy
    tails. Where the kurtosis shows that, the error comes from the rows' `shares` in the variance.
    """

    def __init__(self, sample: UsableRows, values: np.ndarray) -> None:
        self.sample = sample
        self.variance = sample.variance(values)
        self.shares = divide(sample.deviations(values) ** 2, self.variance[sample.owner])
        kurtosis = divide(sample.total(self.shares**2), sample.n)
        is_far = np.abs(kurtosis - 3) > np.maximum(
            3 * np.sqrt(divide(24, sample.n)), _HARMLESS_KURTOSIS
        )
        self.is_normal = ~is_far & (not sample.is_pooled)

    def error_of_log(self) -> np.ndarray:
        if_normal = np.sqrt(divide(2, self.sample.df))
        return np.where(self.is_normal, if_normal, self.sample.error(self.shares))


def _empirical_se(spread: _Spread, confidence: float) -> Columns:
    se = np.sqrt(spread.variance)
    return with_interval(se, np.where(se == 0, 0, se * spread.error_of_log() / 2), confidence)


def _root(mean_square: Columns, confidence: float) -> Columns:
    root = np.sqrt(mean_square["estimate"])
    mcse = np.where(mean_square["mcse"] == 0, 0, divide(mean_square["mcse"], 2 * root))
    return with_interval(root, mcse, confidence)


def _relative_precision(
    estimator: Estimator, counterparts: Counterparts, confidence: float
) -> Columns:
    sample = estimator.sample
    if counterparts.are_paired:
        # A method that fails on the hard data sets would otherwise look the more precise.
        error = np.full(len(sample.usable), np.nan)
        error[sample.usable] = estimator.error
        rows, partners = counterparts.partners()
        pairs = UsableRows(counterparts.pairs(rows), error[rows], error[partners])
        own, other = (_Spread(pairs, column) for column in pairs.columns)
        ratio = divide(other.variance, own.variance)
        shared = divide(pairs.covariance(*pairs.columns) ** 2, own.variance * other.variance)
        if_normal = np.sqrt(divide(4 * (1 - shared).clip(0), pairs.df))
        observed = pairs.error(other.shares - own.shares)
        of_log = np.where(own.is_normal & other.is_normal, if_normal, observed)
        counts = {
            name: np.where(counterparts.of >= 0, count, sample.counts[name])
            for name, count in pairs.counts.items()
        }
    else:
        spread, counts = _Spread(sample, estimator.error), {}
        ratio = divide(counterparts.pick(spread.variance), spread.variance)
        of_log = np.hypot(spread.error_of_log(), counterparts.pick(spread.error_of_log()))
    mcse = ratio * np.where(counterparts.is_reference, 0, of_log)
    return with_interval(100 * (ratio - 1), 100 * mcse, confidence) | counts
