"""Second-order Gaussian knockoffs (Candès, Fan, Janson and Lv, 2018)."""

from collections.abc import Sequence

import numpy as np

from sstudy_methods.independence.resampling import Sampler
from sstudy_methods.inputs import Standardiser

_LEAST_EIGENVALUE = 1e-6


def knockoff_sampler(x: np.ndarray, z: np.ndarray, parts: Sequence[np.ndarray]) -> Sampler:
    """Draw knockoffs of (x, z) from the moments of each part alone, and keep those of x."""
    laws = [_knockoff_law(x[rows], z[rows]) for rows in parts]

    def draw(count: int, rng: np.random.Generator) -> np.ndarray:
        copies = rng.normal(size=(count, *x.shape))
        for rows, (mean, root) in zip(parts, laws, strict=True):
            copies[:, rows] = mean + copies[:, rows] @ root
        return copies

    return draw


def _knockoff_law(x: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's mean, and a square root of the covariance that the rows share."""
    features = np.column_stack([x, z])
    scaler = Standardiser.fit(features)
    scaled = scaler.transform(features)
    correlation = scaled.T @ scaled / len(scaled)
    np.fill_diagonal(correlation, 1)
    shrinkage = max(0.0, _LEAST_EIGENVALUE - np.linalg.eigvalsh(correlation)[0])
    correlation += shrinkage * (np.eye(len(correlation)) - correlation)
    tested = slice(x.shape[1])
    gaps = largest_gaps(correlation)[tested]
    pull = np.linalg.inv(correlation)[:, tested] * gaps
    variances, axes = np.linalg.eigh(2 * np.diag(gaps) - gaps[:, None] * pull[tested])
    scale = (scaler.scale * scaler.varies)[tested]
    return x - scaled @ pull * scale, (axes * np.sqrt(variances.clip(min=0))).T * scale


def largest_gaps(correlation: np.ndarray) -> np.ndarray:
    """Return the s in [0, 1] of largest sum for which 2 correlation - diag(s) is semidefinite.

    This follows the central path of a logarithmic barrier with damped Newton steps, which never
    leave the feasible set because the barrier is self-concordant.
    """
    gaps = np.full(len(correlation), min(np.linalg.eigvalsh(correlation)[0], 0.5))
    for weight in np.logspace(1, 5, 3):
        decrement = np.inf
        while decrement > 0.1:
            inverse = np.linalg.inv(2 * correlation - np.diag(gaps))
            gradient = weight - np.diag(inverse) + 1 / gaps - 1 / (1 - gaps)
            step = np.linalg.solve(inverse**2 + np.diag(gaps**-2 + (1 - gaps) ** -2), gradient)
            decrement = np.sqrt(max(gradient @ step, 0))
            gaps = gaps + step / (1 + decrement)
    return gaps
