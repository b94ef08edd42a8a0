"""Differences from a reference method, with the error that pairing leaves."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sstudy.results.measures import outputs
from sstudy.results.measures.pairs import Counterparts, Reference
from sstudy.results.measures.usable_rows import (
    UsableRows,
    divide,
    rate_error,
    warn_if_incomplete,
    with_interval,
)
from sstudy.results.messages import require_probability
from sstudy.study_data import StudyData


def differences(
    data: StudyData, output: str, reference: Reference, alpha: float | None, confidence: float
) -> pd.DataFrame:
    if alpha is None:
        values = outputs.numbers(data, output)
    else:
        require_probability("alpha", alpha)
        pvalues = outputs.pvalues(data, output)
        values = np.where(np.isfinite(pvalues), pvalues <= alpha, np.nan)
    is_rate = alpha is not None or outputs.is_flag(data, output)
    counterparts = Counterparts(data, reference)
    compare = _paired if counterparts.are_paired else _independent
    summary = compare(data, values, counterparts, is_rate, confidence)
    summary = summary[counterparts.is_compared].reset_index(drop=True)
    warn_if_incomplete(summary, f"The difference in {output!r}")
    return summary


def _error(sample: UsableRows, values: np.ndarray, is_rate: bool) -> np.ndarray:
    mcse = sample.error(values)
    # Two tests that have always agreed so far may still differ.
    least = rate_error(np.zeros(len(mcse)), sample.n_independent)
    return np.where(is_rate & (mcse == 0), least, mcse)


def _paired(
    data: StudyData, values: np.ndarray, counterparts: Counterparts, is_rate: bool, level: float
) -> pd.DataFrame:
    own, partner = counterparts.partners()
    sample = UsableRows(counterparts.pairs(own), values[own], values[partner])
    gaps = sample.columns[0] - sample.columns[1]
    mcse = _error(sample, gaps, is_rate)
    return sample.frame(**with_interval(sample.mean(gaps), mcse, level, sample.error_df))


def _independent(
    data: StudyData, values: np.ndarray, counterparts: Counterparts, is_rate: bool, level: float
) -> pd.DataFrame:
    sample = UsableRows(data, values)
    mean, variance = sample.mean(sample.values), _error(sample, sample.values, is_rate) ** 2
    total = variance + counterparts.pick(variance)
    spread = divide(variance**2, sample.error_df)
    welch_df = np.where(total == 0, np.inf, divide(total**2, spread + counterparts.pick(spread)))
    columns = with_interval(mean - counterparts.pick(mean), np.sqrt(total), level, welch_df)
    return sample.frame(**columns).assign(**counterparts.both_counts(sample))
