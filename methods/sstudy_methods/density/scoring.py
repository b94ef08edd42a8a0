"""Scores that a density cannot game: on a grid that it has never seen, and without ties."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from sstudy_methods.density.base import DensityEstimator
from sstudy_methods.density.transforms.warps import as_limits
from sstudy_methods.inputs import as_vector, require_aligned, require_count, require_rows
from sstudy_methods.randomness import RngLike, as_generator

LEAST_POINTS = 10_000
MOST_CHANGE = 1e-3
MOST_AREA_ERROR = 0.01
_MOST_DOUBLINGS = 4
_CHUNK = 2**22
_RESPONSES_PER_CALL = 256


@dataclass(frozen=True, kw_only=True)
class DensityScore:
    """How well densities foretold new responses.

    Attributes
    ----------
    scores
        For each row, 2 f(y|x) less the integral of f squared.
    crps
        The mean continuous ranked probability score, which ties cannot inflate. Lower is better.
    n_points, change
        The size of the grid, and the relative change in the score from a grid of half that size.
    """

    scores: np.ndarray
    crps: float
    n_points: int
    change: float

    @property
    def score(self) -> float:
        """The mean of `scores`: a constant less the integrated squared error. Higher is better."""
        return float(self.scores.mean())

    @property
    def se(self) -> float:
        """The standard error of `score` from the draw of the test rows."""
        n_rows = len(self.scores)
        return float(self.scores.std(ddof=1) / math.sqrt(n_rows)) if n_rows > 1 else math.nan


def score_density(
    model: Any, X: Any, y: Any, *, limits: Any = None, n_points: int = LEAST_POINTS
) -> DensityScore:
    """Score anything that has ``pdf(X, grid)``, or a `Pipeline` that ends in such a model.

    Nothing but `pdf` is trusted. It is integrated on `n_points` even points between `limits`
    (by default the range of `y`) and on sparser ones far beyond. That grid is doubled, again and
    again if need be, until the score changes by under 0.1%.

    Raises
    ------
    ValueError
        If the densities are negative, not finite, off an area of 1 by over 1% on average, or
        too narrow for sixteen times the points.
    """
    if X is None or isinstance(model, DensityEstimator):
        raise ValueError(
            "score_density scores conditional densities, so it needs X and a model with "
            "pdf(X, grid). For the density of one variable, use model.score(y) or model.crps(y)."
        )
    values = as_vector(y, "y")
    require_rows(1, X=X, y=values)
    require_aligned(X=X, y=y)
    require_count("n_points", n_points, LEAST_POINTS)
    low, high = as_limits((values.min(), values.max()) if limits is None else limits, "limits")
    while isinstance(model, Pipeline):
        model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
    heights = _at_responses(model, X, values)
    for doublings in range(1, _MOST_DOUBLINGS + 1):
        grid = _grid(low, high, n_points, 2**doublings)
        coarse, squares, areas, crps = _integrals(model, X, values, grid)
        scores = 2 * heights - squares
        change = abs(np.mean(coarse - squares)) / max(abs(scores.mean()), np.finfo(float).tiny)
        if change < MOST_CHANGE:
            break
    else:
        raise ValueError(
            f"The score changed by {change:.2%} between {len(grid) // 2:,} and {len(grid):,} "
            "points: the densities have spikes. Use `spread_ties`, or raise n_points."
        )
    if np.abs(areas - 1).mean() > MOST_AREA_ERROR:
        raise ValueError(
            f"Densities must have area 1; on {len(grid):,} points these have {areas.min():.3g} to "
            f"{areas.max():.3g}. Normalise them in the units of y, or raise n_points."
        )
    return DensityScore(scores=scores, crps=float(crps.mean()), n_points=len(grid), change=change)


def spread_ties(y: Any, *, width: float | None = None, rng: RngLike = None) -> np.ndarray:
    """Return `y` with its tied values spread evenly, so that it has a density.

    A heap, one value in at least ten rows and 0.5% of all, is spread over `width`: by default
    1% of the range, or the usual gap between values if that is wider. Any other tie is spread over
    the distance to the nearest other value, up to `width`. Spread once, before splitting, so that
    all methods see the same y.
    """
    values = as_vector(y, "y")
    if width is not None and not 0 < width < math.inf:
        raise ValueError(f"width must be positive; got {width!r}.")
    ordered = np.sort(values)
    # Values that differ by rounding error alone, such as sums in another order, are tied too.
    is_new = np.diff(ordered, prepend=-np.inf) > 1e-12 * np.ptp(values)
    distinct = ordered[is_new]
    if len(distinct) < 2:
        raise ValueError(f"y must vary to have a density; every value is {values[0]:g}.")
    group = distinct.searchsorted(values, "right") - 1
    counts, gaps = np.bincount(group), np.diff(distinct, prepend=-np.inf, append=np.inf)
    widest = width or max(np.ptp(values) / 100, np.median(gaps[1:-1]))
    widths = np.minimum(gaps[1:], gaps[:-1]).clip(max=widest) * (counts > 1)
    widths[counts >= max(10, len(values) / 200)] = widest
    # A seed may be the one that made the data, and the offsets must not repeat a feature.
    generator = rng if isinstance(rng, np.random.Generator) else as_generator(rng).spawn(1)[0]
    return values + widths[group] * generator.uniform(-0.5, 0.5, len(values))


def _grid(low: float, high: float, n_points: int, density: int) -> np.ndarray:
    """Return a grid, every second point of which is the grid of half the `density`."""
    n_tail = n_points // 20
    # Beyond the limits, steps grow from the inner one until they reach 100 times the range.
    rate = math.log(100 * n_points / n_tail * 10) / n_tail
    tail = np.expm1(rate * np.arange(1, n_tail * density + 1) / density) / (rate * n_points)
    unit = np.concatenate([-tail[::-1], np.linspace(0, 1, n_points * density + 1), 1 + tail])
    return low + (high - low) * unit


def _pdf(model: Any, X: Any, rows: slice, grid: np.ndarray) -> np.ndarray:
    chosen = _safe_indexing(X, rows)
    density = np.asarray(model.pdf(chosen, grid), dtype=float)
    if density.shape != (len(chosen), len(grid)):
        raise ValueError(
            f"pdf(X, grid) must return (rows, points), here {len(chosen), len(grid)}; "
            f"got {density.shape}."
        )
    if not 0 <= density.min() <= density.max() < math.inf:
        raise ValueError(
            f"Densities must be finite and non-negative; got {density.min()} to {density.max()}."
        )
    return density


def _at_responses(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    heights = np.empty_like(y)
    for start in range(0, len(y), _RESPONSES_PER_CALL):
        rows = slice(start, start + _RESPONSES_PER_CALL)
        grid, column = np.unique(y[rows], return_inverse=True)
        heights[rows] = _pdf(model, X, rows, grid)[np.arange(len(column)), column]
    return heights


def _integrals(model: Any, X: Any, y: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Return, for each row, the integral of f squared on half the grid and on all, area, CRPS."""
    weights, coarse_weights = _weights(grid), _weights(grid[::2])
    integrals = np.empty((4, len(y)))
    n_rows = max(1, _CHUNK // len(grid))
    for start in range(0, len(y), n_rows):
        for row, density in enumerate(_pdf(model, X, slice(start, start + n_rows), grid), start):
            masses = density * weights
            below = masses.cumsum() - masses / 2
            area = masses.sum()
            # The CRPS is twice the mean pinball loss of the quantiles.
            crps = 2 * (masses * (y[row] - grid)) @ (below / (area or 1) - (grid > y[row]))
            integrals[:, row] = density[::2] ** 2 @ coarse_weights, density @ masses, area, crps
    return integrals


def _weights(grid: np.ndarray) -> np.ndarray:
    return np.convolve(np.diff(grid), [0.5, 0.5])
