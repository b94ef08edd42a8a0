"""Power at the cut-off that gives each test the same size in the simulation."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from sstudy.errors import SstudyWarning
from sstudy.results.measures import outputs
from sstudy.results.measures.pairs import Counterparts, Reference
from sstudy.results.measures.pooling import Units, groups_of
from sstudy.results.measures.usable_rows import (
    UsableRows,
    divide,
    rate_error,
    warn_if_incomplete,
    with_interval,
)
from sstudy.results.messages import require_probability, warn
from sstudy.study_data import StudyData

_FEWEST_NULL_REJECTIONS = 10


def size_adjusted_power(
    data: StudyData, output: str, null: Reference, alpha: float, confidence: float
) -> pd.DataFrame:
    """Estimate a point of the ROC curve, with the delta-method error of Hsieh and Turnbull (1996).

    The error of the cut-off, which the null replications set, often exceeds the binomial one.
    """
    require_probability("alpha", alpha)
    # Each configuration has its own cut-off, also where their powers are averaged.
    apart = replace(data, pooled=())
    sample = UsableRows(apart, outputs.pvalues(data, output))
    nulls = Counterparts(apart, null)
    ordered = sample.sort(sample.values)
    n_null = nulls.pick(sample.n)
    _warn_of_few(n_null, alpha)

    def power_at(size: np.ndarray) -> np.ndarray:
        return sample.mean(_rejections(sample, ordered, nulls, size)[0])

    size = np.full(len(n_null), alpha)
    rejected, cutoff = _rejections(sample, ordered, nulls, size)
    power = sample.mean(rejected)
    step = np.minimum(2 * np.sqrt(divide(alpha * (1 - alpha), n_null)), min(alpha, 1 - alpha))
    slope = (power_at(size + step) - power_at(size - step)) / (2 * step)

    centred = sample.centred(rejected)
    variance = divide(sample.total(centred**2), sample.n**2)
    own, partner = nulls.partners(sample.usable)
    shared = np.bincount(sample.owner[own], centred[own] * centred[partner], len(n_null))
    total = (
        variance + slope**2 * nulls.pick(variance) - 2 * slope * divide(shared, sample.n * n_null)
    )
    mcse = np.sqrt(total.clip(0))
    if data.pooled:
        power, mcse = _averaged(data, sample, nulls, centred, power, slope)
        sample, nulls = UsableRows(data, outputs.pvalues(data, output)), Counterparts(data, null)
        cutoff = np.full(len(power), np.nan)
    mcse = np.maximum(mcse, rate_error(np.zeros(len(power)), sample.n_independent))

    summary = sample.frame(**with_interval(power, mcse, confidence), critical_pvalue=cutoff)
    summary[["ci_low", "ci_high"]] = summary[["ci_low", "ci_high"]].clip(0, 1)
    summary = summary.assign(**nulls.both_counts(sample))[nulls.is_compared]
    warn_if_incomplete(summary, f"The size-adjusted power of {output!r}")
    return summary.reset_index(drop=True)


def _averaged(
    data: StudyData,
    sample: UsableRows,
    nulls: Counterparts,
    centred: np.ndarray,
    power: np.ndarray,
    slope: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The error of an average adds up the terms of its own rows and of their nulls' rows."""
    groups, is_known = groups_of(data), np.isfinite(power)
    weight = divide(is_known, np.bincount(groups, is_known)[groups])
    known = np.flatnonzero(is_known)
    sizes = sample.n[nulls.of[known]]
    of_null = known.repeat(sizes)
    shifts = sample.start[nulls.of[known]] - (np.cumsum(sizes) - sizes)
    own = np.flatnonzero(is_known[sample.owner])
    rows = np.concatenate([own, shifts.repeat(sizes) + np.arange(sizes.sum())])
    owner = np.concatenate([sample.owner[own], of_null])
    terms = (centred / sample.n[sample.owner])[rows] * weight[owner]
    terms[len(own) :] *= -slope[of_null]
    replication = data.finished["replication"].to_numpy()[sample.usable][rows]
    mean = np.bincount(groups, np.nan_to_num(power) * weight)
    return mean, Units(data, owner, replication).error(terms) + 0 * mean


def _rejections(
    sample: UsableRows, ordered: np.ndarray, nulls: Counterparts, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each replication's chance of rejection at exactly this size, and the cut-offs.

    A p-value equal to the cut-off counts as the fraction of a rejection that fills the size.
    """
    allowed = np.nan_to_num(size) * sample.n
    cutoff = nulls.pick(sample.at_rank(ordered, np.floor(allowed)))
    below = sample.values < cutoff[sample.owner]
    tied = sample.values == cutoff[sample.owner]
    fraction = nulls.pick(divide(allowed - sample.total(below), sample.total(tied)))
    return below + tied * fraction[sample.owner], cutoff


def _warn_of_few(n_null: np.ndarray, alpha: float) -> None:
    few = n_null[(n_null > 0) & (n_null * alpha < _FEWEST_NULL_REJECTIONS)]
    if len(few):
        needed = np.ceil(_FEWEST_NULL_REJECTIONS / alpha)
        warn(
            f"A cut-off for alpha = {alpha:g} needs {needed:,.0f} null replications or more; "
            f"with {few.min():,.0f}, the power and its error are rough.",
            SstudyWarning,
        )
