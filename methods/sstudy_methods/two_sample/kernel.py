"""Permutation tests built on the distances between rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.special import logsumexp

from sstudy_methods.inputs import as_samples, standardise
from sstudy_methods.randomness import RngLike, as_generator
from sstudy_methods.result import TestResult
from sstudy_methods.two_sample.splits import TIE_TOLERANCE, draw_splits, pool

MAX_ROWS = 20_000
_BANDWIDTH_ROWS = 2000
_BLOCK_ROWS = 256

Kernel = Callable[[np.ndarray], np.ndarray]


def energy(x: Any, y: Any, *, n_permutations: int = 999, rng: RngLike = None) -> TestResult:
    """Energy-distance test (Szekely and Rizzo) that two samples share a distribution.

    Columns are standardised over both samples. The test is exact for independent rows. Its
    time is quadratic, so it takes at most 20,000 rows in all.
    """
    pooled, splits = _prepare(x, y, n_permutations, rng)
    (statistics,), _ = _squared_mmds(pooled, splits, "euclidean", [np.negative])
    return TestResult.from_resamples(statistics[0], statistics[1:], rtol=TIE_TOLERANCE)


def mmd(x: Any, y: Any, *, n_permutations: int = 999, rng: RngLike = None) -> TestResult:
    """Maximum mean discrepancy test (Gretton et al.) with one Gaussian kernel.

    The bandwidth is the median distance between rows. Scaling and limits are as in `energy`.
    """
    pooled, splits = _prepare(x, y, n_permutations, rng)
    kernel = partial(_gaussian, bandwidth=np.median(_positive_distances(pooled, "euclidean")))
    (statistics,), _ = _squared_mmds(pooled, splits, "euclidean", [kernel])
    return TestResult.from_resamples(statistics[0], statistics[1:], rtol=TIE_TOLERANCE)


def mmd_fuse(x: Any, y: Any, *, n_permutations: int = 999, rng: RngLike = None) -> TestResult:
    """MMD-FUSE (Biggs, Schrab and Gretton, 2023): a soft maximum over twenty kernels.

    As in the authors' defaults, Laplace and Gaussian kernels each get ten bandwidths, from
    half the 5% quantile of the distances to twice the 95% one. Scaling and limits are as in
    `energy`.
    """
    pooled, splits = _prepare(x, y, n_permutations, rng)
    smaller = min(np.count_nonzero(splits[0]), np.count_nonzero(~splits[0]))
    normalised = []
    for metric, kernel in (("cityblock", _laplace), ("euclidean", _gaussian)):
        low, high = np.quantile(_positive_distances(pooled, metric), [0.05, 0.95])
        kernels = [partial(kernel, bandwidth=b) for b in np.linspace(low / 2, 2 * high, 10)]
        mmds, norms = _squared_mmds(pooled, splits, metric, kernels)
        normalised.append(mmds / norms[:, None])
    scores = (smaller * (smaller - 1)) ** 1.5 * np.concatenate(normalised)
    statistics = logsumexp(scores, axis=0) - np.log(len(scores))
    return TestResult.from_resamples(statistics[0], statistics[1:], rtol=TIE_TOLERANCE)


def _prepare(x: Any, y: Any, n_permutations: int, rng: RngLike) -> tuple[np.ndarray, np.ndarray]:
    x, y = as_samples(x, y, min_rows=2)
    if len(x) + len(y) > MAX_ROWS:
        raise ValueError(
            f"x and y may have at most {MAX_ROWS:,} rows in all, since this test compares every "
            f"pair; got {len(x) + len(y):,}. Take a random subset, or use vaecompare or c2st."
        )
    rng = as_generator(rng)
    pooled, in_x = pool(x, y, rng)
    return standardise(pooled), draw_splits(in_x, n_permutations, rng)


def _gaussian(distances: np.ndarray, bandwidth: float) -> np.ndarray:
    return np.exp(-0.5 / bandwidth**2 * distances**2)


def _laplace(distances: np.ndarray, bandwidth: float) -> np.ndarray:
    return np.exp(-np.sqrt(2) / bandwidth * distances)


def _positive_distances(pooled: np.ndarray, metric: str) -> np.ndarray:
    distances = pdist(pooled[:_BANDWIDTH_ROWS], metric)
    return distances[distances > 0] if distances.any() else np.ones(1)


def _squared_mmds(
    pooled: np.ndarray, splits: np.ndarray, metric: str, kernels: Sequence[Kernel]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unbiased squared MMD by kernel and split, and each kernel matrix's norm."""
    in_x = splits.T.astype(float)
    within_x, x_to_all = np.zeros((2, len(kernels), len(splits)))
    total, squares = np.zeros((2, len(kernels)))
    for start in range(0, len(pooled), _BLOCK_ROWS):
        # The matrix is symmetric, so only what lies above its diagonal is formed.
        rows, later = slice(start, start + _BLOCK_ROWS), slice(start, None)
        distances = cdist(pooled[rows], pooled[later], metric)
        above_diagonal = ~np.tri(len(distances), dtype=bool)
        for k, kernel in enumerate(kernels):
            upper = kernel(distances)
            upper[:, : len(upper)] *= above_diagonal
            within_x[k] += 2 * np.einsum("is,is->s", in_x[rows], upper @ in_x[later])
            x_to_all[k] += upper.sum(axis=1) @ in_x[rows] + upper.sum(axis=0) @ in_x[later]
            total[k] += 2 * upper.sum()
            squares[k] += 2 * np.vdot(upper, upper)
    between = x_to_all - within_x
    within_y = total[:, None] - within_x - 2 * between
    m, n = np.count_nonzero(splits[0]), np.count_nonzero(~splits[0])
    mmds = within_x / (m * (m - 1)) + within_y / (n * (n - 1)) - 2 * between / (m * n)
    # Where the terms cancel exactly, rounding error must not rank the splits.
    mmds[np.abs(mmds) < 1e-12 * np.abs(total[:, None]) / (m + n) ** 2] = 0
    return mmds, np.sqrt(squares)
