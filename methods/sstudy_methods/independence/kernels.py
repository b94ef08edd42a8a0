"""Kernel tests, which see any kind of dependence but need z to have few columns."""

from typing import Any

import numpy as np
from scipy import linalg, special
from scipy.spatial import distance

from sstudy_methods.independence.covariance import product_moments
from sstudy_methods.independence.problem import NO_EVIDENCE, Problem
from sstudy_methods.independence.projection import NEGLIGIBLE, Projection, squared_lengths
from sstudy_methods.inputs import normal_scores, require_count, standardise
from sstudy_methods.randomness import RngLike, as_generator
from sstudy_methods.result import TestResult

KCI_MOST_ROWS = 5000
_KCI_RIDGE = 1e-3
_KCI_LEAST_SHARE = 1e-6
_KERNEL_TOLERANCE = 1e-10
_RCOT_RIDGE = 1e-10
_BANDWIDTH_ROWS = 500
# A standardised normal column has 1.35.
_LEAST_QUARTILE_RANGE = 0.5


def kci(
    x: Any, y: Any, z: Any, *, correct_leverage: bool = True, rng: RngLike = None
) -> TestResult:
    """Test conditional independence with Gaussian kernels, for up to 5000 rows.

    This is KCI (Zhang, Peters, Janzing and Schölkopf, 2011) with its authors' bandwidths and gamma
    approximation. Memory grows with the square of the rows; for more, use
    `rcot`. The test draws nothing, and takes `rng` only to be called like the others.

    **Assumption.** Rows are independent, and z has so few columns (about five or fewer) and so
    smooth an effect that a kernel ridge regression at a fixed bandwidth removes it.

    Parameters
    ----------
    correct_leverage
        Whether the null distribution allows for the regression's pull on each residual. Without
        it the p-value is causal-learn's, which is too small with few rows and several columns.
    """
    problem = Problem.of(x, y, z)
    n_rows = problem.n_rows
    if n_rows > KCI_MOST_ROWS:
        raise ValueError(
            f"kci takes at most {KCI_MOST_ROWS} rows, since its memory grows with their square; "
            f"got {n_rows}. Use sm.rcot, which approximates it, or a random subset."
        )
    if problem.is_trivial or _is_fixed_by_z(problem):
        return NO_EVIDENCE
    width = 1.2 if n_rows < 200 else 0.7 if n_rows < 1200 else 0.4
    # The published widths are for columns scaled by their sample standard deviation.
    bandwidth = width * np.sqrt(max(problem.z.shape[1], 1) * n_rows / (n_rows - 1))
    z = _with_tails_drawn_in(problem.z)
    given = _kernel_features(z / bandwidth)
    sizes, axes = np.linalg.eigh(given.T @ given)
    directions = given @ axes / np.sqrt(sizes.clip(min=_KERNEL_TOLERANCE))
    kept = _KCI_RIDGE / (sizes + _KCI_RIDGE)
    # The diagonals of the second and fourth powers of the matrix that makes residuals.
    second, fourth = (1 - 1 / n_rows - directions**2 @ (1 - kept**power) for power in (2, 4))

    def residual_kernel(values: np.ndarray) -> np.ndarray:
        features = _kernel_features(values / bandwidth)
        left = features - directions * (1 - kept) @ (directions.T @ features)
        # Where z determines the values, what is left is only the ridge's bias.
        left *= np.vdot(left, left) > _KCI_LEAST_SHARE * second.mean() * np.vdot(features, features)
        return left @ left.T

    product, of_y = residual_kernel(np.hstack([problem.x, z / 2])), residual_kernel(problem.y)
    least_mean = least_variance = 0.0
    if problem.has_rare_events:
        least_mean = np.trace(product) * np.trace(of_y) / n_rows
        least_variance = 2 * np.vdot(product, product) * np.vdot(of_y, of_y) / n_rows**2
    product *= of_y
    if not product.any():
        return NO_EVIDENCE
    statistic = product.sum()
    if correct_leverage:
        corrections = np.sqrt(np.maximum(fourth / second**2, 1))
        product *= corrections
        product *= corrections[:, None]
    mean = max(np.trace(product), least_mean)
    variance = max(2 * np.vdot(product, product), least_variance)
    pvalue = special.gammaincc(mean**2 / variance, max(statistic, 0) * mean / variance)
    return TestResult(statistic=statistic, pvalue=pvalue)


def rcot(
    x: Any,
    y: Any,
    z: Any,
    *,
    n_features: int = 5,
    n_z_features: int = 100,
    rng: RngLike = None,
) -> TestResult:
    """Approximate `kci` with random Fourier features, in time linear in the rows.

    This is RCoT (Strobl, Zhang and Visweswaran, 2019), with the Hall-Buckley-Eagleson null. Unlike
    the original it allows for the regression's leverage, which matters with few rows.

    **Assumption.** Rows are independent, and z has so few columns (about five or fewer) and so
    smooth an effect that its random features span that effect on x or on y.

    Parameters
    ----------
    n_features
        The number of random features of x, and of y.
    n_z_features
        The number for z. At most one for every four rows is used.
    """
    require_count("n_features", n_features)
    require_count("n_z_features", n_z_features)
    generator = as_generator(rng)
    problem = Problem.of(x, y, z)
    if problem.is_trivial or _is_fixed_by_z(problem):
        return NO_EVIDENCE
    given = _fourier_features(problem.z, min(n_z_features, problem.n_rows // 4), generator)
    variances, axes = np.linalg.eigh(given.T @ given / problem.n_rows)
    projection = Projection.on(given @ axes[:, variances > _RCOT_RIDGE])
    first, second = (
        projection.residuals(_fourier_features(values, n_features, generator))
        for values in (problem.x, problem.y)
    )
    total, covariance = product_moments(
        first, second, projection.leverage, floor=problem.has_rare_events
    )
    if not covariance.any():
        return NO_EVIDENCE
    statistic = total @ total / problem.n_rows
    weights = np.linalg.eigvalsh(covariance / problem.n_rows)
    return TestResult(statistic=statistic, pvalue=weighted_chi2_tail(statistic, weights))


def weighted_chi2_tail(value: float, weights: np.ndarray) -> float:
    """Return P(sum of weights times squared normals > value), matching three cumulants."""
    mean, variance, third = np.sum(weights), 2 * np.sum(weights**2), 8 * np.sum(weights**3)
    freedom = 8 * variance**3 / third**2
    shifted = freedom + (value - mean) * np.sqrt(2 * freedom / variance)
    return float(special.chdtrc(freedom, max(shifted, 0)))


def _is_fixed_by_z(problem: Problem) -> bool:
    """Whether x or y is a linear function of z. A kernel's bias would be all that is left of it."""
    projection = Projection.on(problem.z)
    left = (np.mean(projection.residuals(values) ** 2) for values in (problem.x, problem.y))
    return projection.freedom > 0 and min(left) < NEGLIGIBLE**2


def _with_tails_drawn_in(z: np.ndarray) -> np.ndarray:
    """Put ranks in place of a column whose outliers would squeeze its bulk into one bandwidth."""
    if not z.size:
        return z
    low, high = np.quantile(z, [0.25, 0.75], axis=0)
    return np.where(high - low < _LEAST_QUARTILE_RANGE, standardise(normal_scores(z)), z)


def _kernel_features(values: np.ndarray) -> np.ndarray:
    """Return centred features whose inner products are the centred Gaussian kernel's.

    In few dimensions the kernel matrix has low rank, and a pivoted Cholesky stops early.
    """
    kernel = values @ values.T
    halves = squared_lengths(values.T) / 2
    kernel -= halves
    kernel -= halves[:, None]
    np.exp(kernel, out=kernel)
    factor, pivots, rank, _ = linalg.lapack.dpstrf(
        kernel.T, tol=_KERNEL_TOLERANCE, lower=1, overwrite_a=1
    )
    features = np.tril(factor[:, :rank])[np.argsort(pivots)]
    return features - features.mean(axis=0)


def _fourier_features(values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    if not values.size:
        return values
    # Rows may come sorted, so the first ones need not show the spread.
    rows = rng.choice(len(values), min(len(values), _BANDWIDTH_ROWS), replace=False)
    distances = distance.pdist(values[rows])
    distances = distances[distances > NEGLIGIBLE]
    bandwidth = np.median(distances) if distances.size else 1.0
    frequencies = rng.normal(size=(values.shape[1], count)) / bandwidth
    return standardise(np.cos(values @ frequencies + rng.uniform(0, 2 * np.pi, count)))
