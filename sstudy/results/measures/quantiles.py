"""Quantiles, with errors from the order statistics that bound a 95% interval (Woodruff, 1952)."""

from __future__ import annotations

import numpy as np

from sstudy.results.measures.usable_rows import (
    Columns,
    UsableRows,
    critical_value,
    divide,
    with_interval,
)


def quantile(sample: UsableRows, values: np.ndarray, share: float, confidence: float) -> Columns:
    # An unbounded interval has an infinite width.
    with np.errstate(invalid="ignore"):
        find = _of_mixture if sample.is_pooled else _of_sample
        return with_interval(*find(sample, values, share), confidence)


def _of_sample(
    sample: UsableRows, values: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray]:
    ordered, place = sample.sort(values), share * sample.df
    below, above = (sample.at_rank(ordered, rank) for rank in (np.floor(place), np.ceil(place)))
    estimate = np.where(below == above, below, below + (above - below) * (place % 1))
    spread = np.sqrt(share * (1 - share) * sample.n)
    reach = critical_value(0.95) * spread
    low = np.round(place - reach).clip(0)
    high = sample.df - np.round(sample.df - place - reach).clip(0)
    width = sample.at_rank(ordered, high) - sample.at_rank(ordered, low)
    return estimate, divide(width * spread, high - low)


def _of_mixture(
    sample: UsableRows, values: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((values, sample.owner))
    ordered, weights = values[order], sample.weights[order]
    # The weights of each group add up to one.
    reached, before = np.cumsum(weights) - weights / 2, np.cumsum(sample.n > 0) - 1

    def at(shares: np.ndarray | float) -> np.ndarray:
        place = (
            np.interp(before + np.nan_to_num(shares), reached, np.arange(len(values)))
            - sample.start
        )
        below, above = (sample.at_rank(ordered, rank) for rank in (np.floor(place), np.ceil(place)))
        return np.where(below == above, below, below + (above - below) * (place % 1))

    if not len(values):
        return np.full(len(sample.n), np.nan), np.full(len(sample.n), np.nan)
    estimate = at(share)
    spread = sample.error(values <= estimate[sample.owner])
    low, high = ((share + side * critical_value(0.95) * spread).clip(0, 1) for side in (-1, 1))
    return estimate, np.where(spread == 0, 0, divide((at(high) - at(low)) * spread, high - low))
