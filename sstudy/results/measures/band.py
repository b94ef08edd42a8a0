"""A simultaneous band for the ECDF of uniform p-values.

The band has the same pointwise level at every point of a grid, so it is narrow in the tail where
tests are used (Säilynoja, Bürkner and Vehtari, 2022). Its overall level is computed, not simulated.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import signal, stats

Side = Literal["liberal", "conservative"]

GRID = np.concatenate([np.arange(1, 10) / 1000, np.arange(1, 100) / 100])
_TIE = 1e-9
# Below this, one minus the chance of staying inside is rounding error; Bonferroni takes over.
_SMALLEST = 1e-9


def _most_hits(n: int, chances: np.ndarray, pointwise: float) -> np.ndarray:
    """Return the largest counts whose upper tail, count included, exceeds `pointwise`."""
    return stats.binom.isf(min(pointwise * (1 + _TIE), 1), n, chances).astype(int)


def _limits(n: int, side: Side, pointwise: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid and its upper limits. Too few small p-values are too many large ones."""
    grid = GRID if side == "liberal" else 1 - GRID[::-1]
    return grid, _most_hits(n, grid, pointwise)


@lru_cache(maxsize=100_000)
def crossing_probability(n: int, side: Side, pointwise: float) -> float:
    """Return the chance that n uniform p-values have a pointwise tail this small on this side."""
    if pointwise < _SMALLEST:
        return len(GRID) * pointwise
    grid, most = _limits(n, side, pointwise)
    if most.min() < 0:
        return 1.0
    # Uniform points are a Poisson process given its total, and Poisson steps are convolutions.
    steps = n * np.diff(grid, prepend=0)
    jumps = stats.poisson.pmf(np.arange(_reach(steps.max(), +1)), steps[:, None])
    convolve = np.convolve if n < 20_000 else signal.fftconvolve
    inside, lowest = np.ones(1), 0
    for point, limit, jump in zip(grid, most, jumps, strict=True):
        floor = min(max(_reach(n * point, -1), lowest), limit)
        inside = convolve(inside, jump)[floor - lowest : limit - lowest + 1]
        lowest = floor
    rest = stats.poisson.pmf(n - lowest - np.arange(len(inside)), n * (1 - grid[-1]))
    return float(np.clip(1 - inside @ rest / stats.poisson.pmf(n, n), pointwise, 1))


def _reach(mean: float, direction: int) -> int:
    """Return a count that a Poisson variable passes with negligible chance."""
    return int(mean + direction * (10 * np.sqrt(mean) + 25))


@lru_cache(maxsize=1000)
def null_band(n: int, confidence: float) -> tuple[np.ndarray, np.ndarray]:
    """Return limits on `GRID`, each crossed with chance at most (1 - confidence) / 2."""
    risk = (1 - confidence) / 2

    def most(side: Side) -> np.ndarray:
        safe, unsafe = risk / len(GRID), risk
        for _ in range(16):
            middle = np.sqrt(safe * unsafe)
            if crossing_probability(n, side, middle) <= risk:
                safe = middle
            else:
                unsafe = middle
        return _limits(n, side, safe)[1]

    return 1 - most("conservative")[::-1] / n, most("liberal") / n
