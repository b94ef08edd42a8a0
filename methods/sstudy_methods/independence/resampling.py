"""Copies of x that have lost their tie to y: by permutation, given z or not."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from sstudy_methods.independence.problem import is_binary
from sstudy_methods.independence.projection import NEGLIGIBLE, Projection
from sstudy_methods.inputs import standardise

Sampler: TypeAlias = Callable[[int, np.random.Generator], np.ndarray]
"""Draws a number of copies of x, as (copies, rows, columns)."""

_SMALLEST_STRATUM = 10


def marginal_sampler(x: np.ndarray, parts: Sequence[np.ndarray]) -> Sampler:
    """Shuffle the rows of x within each part."""
    return _shuffler(x, _part_of_each_row(parts))


def conditional_sampler(
    x: np.ndarray, adjustment: Projection, parts: Sequence[np.ndarray], rng: np.random.Generator
) -> Sampler:
    """Keep x's fit on z, and shuffle its residuals among rows where they should be alike.

    Alike means in predicted spread and skew. A binary column or a factor is shuffled itself,
    among rows with like predicted probabilities, so that copies take only its own values.
    """
    binary = is_binary(x)
    moved = np.where(binary, x, adjustment.residuals(x))
    residuals = moved[:, ~binary]
    shapes = standardise(np.column_stack([np.abs(residuals), np.sign(residuals)]))
    guide = np.column_stack([adjustment.fitted(x[:, binary]), adjustment.signal(shapes)])
    shuffle = _shuffler(moved, _strata(guide, _part_of_each_row(parts), rng))
    kept = x - moved
    return lambda count, rng: kept + shuffle(count, rng)


def _part_of_each_row(parts: Sequence[np.ndarray]) -> np.ndarray:
    labels = np.empty(sum(map(len, parts)), dtype=np.intp)
    for label, rows in enumerate(parts):
        labels[rows] = label
    return labels


def _strata(guide: np.ndarray, strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Halve each stratum along the guide that varies most in it, until all are small or even."""
    # Rows may come sorted by x or y, so their order must not break ties.
    tie_breaks = rng.permutation(len(guide))
    while True:
        sizes = np.bincount(strata)
        means = np.array([np.bincount(strata, column) for column in guide.T]) / sizes
        squares = np.array([np.bincount(strata, column**2) for column in guide.T]) / sizes
        variances = squares - means**2
        is_halved = (sizes >= 2 * _SMALLEST_STRATUM) & (variances.max(axis=0) > NEGLIGIBLE)
        if not is_halved.any():
            return strata
        # Rounding keeps equal rows tied, whatever the units that they came in.
        key = guide[np.arange(len(guide)), variances.argmax(axis=0)[strata]].round(7)
        ranks = np.empty_like(strata)
        ranks[np.lexsort((tie_breaks, key, strata))] = np.arange(len(strata))
        is_upper = is_halved[strata] & (ranks >= (np.cumsum(sizes) - sizes // 2)[strata])
        strata = np.where(is_upper, (len(sizes) - 1 + np.cumsum(is_halved))[strata], strata)


def _shuffler(values: np.ndarray, strata: np.ndarray) -> Sampler:
    """Return a sampler that permutes the rows uniformly within each stratum."""
    # One sort of integers does it: the stratum in the high bits, noise below, the row last.
    row_bits, stratum_shift = len(strata).bit_length(), 63 - int(strata.max()).bit_length()
    labels = (strata << stratum_shift) | np.arange(len(strata))
    places = np.argsort(np.argsort(labels))

    def draw(count: int, rng: np.random.Generator) -> np.ndarray:
        keys = rng.integers(-(2**63), 2**63, size=(count, len(strata)))
        keys &= (1 << stratum_shift) - (1 << row_bits)
        keys |= labels
        keys.sort(axis=1)
        keys &= (1 << row_bits) - 1
        return values.take(keys, axis=0).take(places, axis=1)

    return draw
