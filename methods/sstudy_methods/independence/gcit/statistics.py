"""Measures of dependence between x and y, each computed for many versions of x at once.

A measure maps (versions, rows, columns) to (versions,), and is large under dependence.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
from scipy import special, stats

from sstudy_methods.independence.adjustment import adjust_for
from sstudy_methods.independence.projection import NEGLIGIBLE
from sstudy_methods.inputs import normal_scores, standardise

Measure: TypeAlias = Callable[[np.ndarray], np.ndarray]

_POWER_WEIGHTS = np.array([0.75, 0.25])
_LITTLE_NOISE = 0.1
_N_PROJECTIONS = 20


class ResidualDependence:
    """Correlates what z leaves unexplained in x with what it leaves unexplained in y.

    The statistic is a weighted mean of exp(t^2 / 2), on the log scale, over studentised
    covariances t. On one side are x and its square, less their means over `draws`. On the other
    are `response_residuals`.

    The bias of each covariance is the product of the two sides' errors, so it is small if either
    the generator or the regression is good. Studentising forgives draws of the wrong spread.
    """

    def __init__(
        self, draws: Iterable[np.ndarray], residuals: np.ndarray, weights: np.ndarray
    ) -> None:
        moments, n_draws = np.zeros(()), 0
        for powers in map(_powers, draws):
            moments = moments + np.stack([powers.sum(axis=0), (powers**2).sum(axis=0)])
            n_draws += len(powers)
        self._centre, second_moment = moments / n_draws
        self._residuals, self._squares = residuals, residuals**2
        self._drawn_variances = (second_moment - self._centre**2) @ self._squares
        n_columns = len(self._centre) // len(_POWER_WEIGHTS)
        self._weights = np.outer(np.repeat(_POWER_WEIGHTS, n_columns) / n_columns, weights)

    def __call__(self, versions: np.ndarray) -> np.ndarray:
        return self._measure(versions, 0.0)

    def cautiously(self, versions: np.ndarray) -> np.ndarray:
        """Measure the real x, with variances no smaller than the draws' on average.

        Where x and y are rare events that happen never to meet, x's own are far too small.
        This can only raise the p-value.
        """
        return self._measure(versions, self._drawn_variances)

    def _measure(self, versions: np.ndarray, least_variances: np.ndarray | float) -> np.ndarray:
        centred = _powers(versions) - self._centre
        variances = np.maximum(centred**2 @ self._squares, least_variances)
        # This is for features that do not vary, such as the square of a balanced binary x.
        variances += 1e-12 * len(self._residuals)
        squared_t = ((centred @ self._residuals) ** 2 / variances).reshape(len(versions), -1)
        return special.logsumexp(squared_t / 2, b=self._weights.ravel(), axis=1)


def largest_correlation(versions: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the largest absolute Pearson correlation of a column of x with one of y."""
    columns = standardise(versions.transpose(1, 0, 2).reshape(len(y), -1))
    return np.abs(columns.T @ standardise(y) / len(y)).reshape(len(versions), -1).max(axis=1)


def randomised_dependence(
    versions: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the coefficient of Lopez-Paz, Hennig and Schölkopf, with new projections for each."""
    first = _sine_basis(versions, len(versions), rng)
    second = _sine_basis(y[None], len(versions), rng)
    return np.linalg.svd(first.mT @ second, compute_uv=False)[:, 0]


def _sine_basis(values: np.ndarray, n_versions: int, rng: np.random.Generator) -> np.ndarray:
    """Return an orthonormal basis of centred random sines of the ranks, padded with zeros."""
    shares = stats.rankdata(values, axis=1) / values.shape[1]
    weights = rng.normal(size=(n_versions, values.shape[2] + 1, _N_PROJECTIONS))
    weights /= 6 * (values.shape[2] + 1)
    sines = np.sin(shares @ weights[:, 1:] + weights[:, :1])
    sines -= sines.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(sines.mT @ sines)
    # Such slow sines are all but collinear, and what is left of most is rounding error.
    kept = variances > 1e-12 * np.maximum(variances[:, -1:], 1e-6)
    return sines @ (axes * (kept / np.sqrt(np.where(kept, variances, 1)))[:, None])


def _powers(versions: np.ndarray) -> np.ndarray:
    """Return (versions, features, rows): the columns, then their squares."""
    return np.concatenate([versions.mT, versions.mT**2], axis=1)


def response_residuals(y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return functions of (y, z) whose mean given z is about 0, and a weight for each.

    They are y's residual, that of its ranks, its size, and its product with each column of z.
    """
    plain = adjust_for(z, y).residuals(y)
    # Where z fits y exactly, the test would be about rounding errors.
    plain[:, plain.std(axis=0) < NEGLIGIBLE] = 0
    # Ranking y tames its tails and undoes a monotone link, but bends the fit. Where z leaves
    # little noise, the bends would swamp it, so there the residual is ranked instead.
    scores = normal_scores(np.where(plain.var(axis=0) > _LITTLE_NOISE, y, plain))
    adjustment = adjust_for(z, scores)
    ranked = adjustment.residuals(scores)
    sizes = standardise(np.abs(ranked))
    covariates = normal_scores(z)
    products = np.hstack([column[:, None] * covariates for column in ranked.T])
    parts = [
        (0.3, plain),
        (0.3, ranked),
        (0.15, adjust_for(z, sizes).residuals(sizes)),
        (0.25, adjustment.residuals(products)),
    ]
    weights = [weight / part.shape[1] for weight, part in parts for _ in range(part.shape[1])]
    return np.hstack([part for _, part in parts]), np.array(weights)
