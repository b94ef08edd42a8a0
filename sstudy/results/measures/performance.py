"""The performance measures of Morris, White and Crowther (2019), with their Monte Carlo errors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from sstudy.errors import StudyError
from sstudy.results.measures.estimator import Estimator
from sstudy.results.measures.pairs import Counterparts, Reference
from sstudy.results.measures.summaries import interleave
from sstudy.results.measures.usable_rows import (
    Columns,
    UsableRows,
    critical_value,
    divide,
    with_interval,
)
from sstudy.results.messages import unknown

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
}
_Measures = Iterator[tuple[str, Columns]]


def performance(
    estimator: Estimator,
    *,
    reference: Reference | None,
    null_value: float,
    measures: Sequence[str],
    confidence: float,
) -> pd.DataFrame:
    sample = estimator.sample
    found = dict(_of_estimates(estimator, confidence))
    if reference is not None:
        found["relative_precision"] = _relative_precision(estimator, reference, confidence)
    if estimator.se is not None:
        found |= _of_variances(sample, estimator.se**2, found["empirical_se"], confidence)
    if estimator.interval is not None:
        found |= _of_intervals(estimator, null_value, confidence)

    for measure in measures:
        if measure not in MEASURES:
            raise unknown("measure", measure, MEASURES)
        if measure not in found:
            raise StudyError(f"The measure {measure!r} needs {MEASURES[measure]}.")
    blank = dict.fromkeys(
        ["estimate", "mcse", "ci_low", "ci_high", "bound_low", "bound_high"], np.nan
    )
    return interleave([sample.frame(measure=m, **blank | found[m]) for m in measures or found])


def _of_estimates(estimator: Estimator, confidence: float) -> _Measures:
    sample, error = estimator.sample, estimator.error
    yield "mean", sample.estimate_mean(estimator.estimate, confidence)
    yield "median", _median(sample, estimator.estimate, confidence)
    yield "bias", sample.estimate_mean(error, confidence)
    yield "relative_bias", sample.estimate_mean(divide(error, estimator.truth), confidence)
    # The spread of the errors is that of the estimates, unless the truth is redrawn each time.
    spread = np.sqrt(sample.variance(error))
    yield "empirical_se", with_interval(spread, divide(spread, np.sqrt(2 * sample.df)), confidence)
    mse = sample.estimate_mean(error**2, confidence)
    yield "mse", mse
    yield "rmse", _root(mse, confidence)


def _of_variances(
    sample: UsableRows, variances: np.ndarray, empirical: Columns, confidence: float
) -> _Measures:
    mean_variance = sample.estimate_mean(variances, confidence)
    yield "mean_variance", mean_variance
    yield "median_variance", _median(sample, variances, confidence)
    model = _root(mean_variance, confidence)
    yield "model_se", model
    ratio = divide(model["estimate"], empirical["estimate"])
    mcse = divide(np.hypot(model["mcse"], ratio * empirical["mcse"]), empirical["estimate"])
    yield "relative_error", with_interval(100 * (ratio - 1), 100 * mcse, confidence)


def _of_intervals(estimator: Estimator, null_value: float, confidence: float) -> _Measures:
    sample = estimator.sample
    unbiased_target = estimator.truth + sample.mean(estimator.error)[sample.owner]
    for measure, hits in [
        ("coverage", estimator.covers(estimator.truth)),
        ("bias_eliminated_coverage", estimator.covers(unbiased_target)),
        ("power", ~estimator.covers(null_value)),
    ]:
        yield measure, sample.estimate_rate(hits, confidence)


def _root(mean_square: Columns, confidence: float) -> Columns:
    root = np.sqrt(mean_square["estimate"])
    mcse = np.where(mean_square["mcse"] == 0, 0, divide(mean_square["mcse"], 2 * root))
    return with_interval(root, mcse, confidence)


def _median(sample: UsableRows, values: np.ndarray, confidence: float) -> Columns:
    """The error comes from the order statistics that bound a 95% interval for the median."""
    ordered = sample.sort(values)
    median = (sample.at_rank(ordered, sample.df // 2) + sample.at_rank(ordered, sample.n // 2)) / 2
    rank = np.maximum(np.round((sample.df - critical_value(0.95) * np.sqrt(sample.n)) / 2), 0)
    width = sample.at_rank(ordered, sample.df - rank) - sample.at_rank(ordered, rank)
    mcse = divide(width * np.sqrt(sample.n) / 2, sample.df - 2 * rank)
    return with_interval(median, mcse, confidence)


def _relative_precision(estimator: Estimator, reference: Reference, confidence: float) -> Columns:
    sample, error = estimator.sample, estimator.error
    counterparts = Counterparts(sample.data, reference)
    variance = sample.variance(error)
    ratio = divide(counterparts.pick(variance), variance)

    own, partner = counterparts.partners(sample.usable)
    pairs = UsableRows(
        counterparts.pairs(np.flatnonzero(sample.usable)[own]), error[own], error[partner]
    )
    first, second = pairs.columns
    shared = divide(
        pairs.covariance(first, second) ** 2, pairs.variance(first) * pairs.variance(second)
    )
    # The variance of the log of the ratio; with no pair missing it is 4 (1 - rho^2) / (n - 1).
    other_df = counterparts.pick(sample.df)
    spread = divide(
        2 * (sample.df + other_df - 2 * pairs.df * np.nan_to_num(shared)), sample.df * other_df
    )
    mcse = ratio * np.where(counterparts.is_reference, 0, np.sqrt(spread.clip(0)))
    return with_interval(100 * (ratio - 1), 100 * mcse, confidence)
