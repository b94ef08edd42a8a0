"""Bayesian density estimation with a sieve prior on a log-series (thesis, section 6.1.2)."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import linalg, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sstudy_methods.density import series
from sstudy_methods.density.base import DensityEstimator, as_points, central_levels
from sstudy_methods.density.distributions import Tabulated, trapezoid_weights
from sstudy_methods.density.transforms.warps import warp_around
from sstudy_methods.inputs import require_count
from sstudy_methods.randomness import RngLike, as_generator

_MOST_TERMS = 100
_LEAST_EFFECTIVE_DRAWS = 100
_MOST_NEWTON_STEPS = 200
# A cut-off this far below the best, by Laplace's approximation, holds under 1e-8 of the posterior.
_NEGLIGIBLE = 20.0
_BAND_POINTS = 1000


class BayesianFourierDensity(DensityEstimator):
    """The posterior mean of f(y) proportional to exp(a Fourier series of unknown length).

    This is the npcompare model of Inácio, Izbicki and Salasar (2018). Each cut-off's posterior is
    log-concave, so importance sampling around its mode takes the place of MCMC. A
    `ConvergenceWarning` says when that leaves fewer than 100 effective draws.

    Parameters
    ----------
    max_terms, penalty
        The cut-off I runs from 1 to `max_terms`, with a prior proportional to exp(-penalty I).
    smoothness
        A term of k half-periods has a normal prior with standard deviation
        ``prior_scale * k ** -(smoothness + 1/2)``.
    basis, support
        As for `FourierDensity`.
    n_draws
        Draws for each cut-off.

    Attributes
    ----------
    cutoff_probabilities_
        The posterior probability of each cut-off, from 1 to `max_terms`.
    effective_sample_size_
        How many independent posterior draws the weighted ones are worth.
    """

    def __init__(
        self,
        max_terms: int = 20,
        *,
        penalty: float = 0.0,
        smoothness: float = 1.0,
        prior_scale: float = 3.0,
        basis: series.Basis = "cosine",
        support: tuple[float, float] | None = None,
        n_draws: int = 1000,
        random_state: RngLike = None,
    ) -> None:
        self.max_terms = max_terms
        self.penalty = penalty
        self.smoothness = smoothness
        self.prior_scale = prior_scale
        self.basis = basis
        self.support = support
        self.n_draws = n_draws
        self.random_state = random_state

    def credible_band(self, y: Any, probability: float = 0.95) -> np.ndarray:
        """Return the lower and the upper limit of the density at each of `y`, point by point."""
        check_is_fitted(self)
        points, levels = as_points(y, "y"), central_levels(probability, "probability")
        table = series.terms_at_nodes(self.basis, self.max_terms, self.density_.heights.shape[1])
        draws = Tabulated(_heights(self.draws_ @ table), self.density_.warp)
        blocks = np.array_split(points.reshape(1, -1), points.size // _BAND_POINTS + 1, axis=1)
        band = np.hstack([np.quantile(draws.pdf(block), levels, axis=0) for block in blocks])
        return band.reshape(2, *points.shape)

    def _fit(self, y: np.ndarray) -> None:
        self._check_options()
        rng = as_generator(self.random_state)
        warp = warp_around(y, self.support)
        sums = len(y) * series.mean_terms(self.basis, self.max_terms, warp.forward(y)[0])
        table = series.terms_at_nodes(self.basis, self.max_terms, 513)
        half_periods = series.half_periods(self.basis, self.max_terms)
        sds = self.prior_scale * half_periods ** -(self.smoothness + 0.5)
        posteriors = [
            Posterior(sums[:cutoff], len(y), table[:cutoff], sds[:cutoff], -self.penalty * cutoff)
            for cutoff in range(1, self.max_terms + 1)
        ]
        best = max(posterior.log_evidence for posterior in posteriors)
        draws = np.zeros((self.max_terms, self.n_draws, self.max_terms))
        log_weights = np.full(draws.shape[:2], -np.inf)
        means = np.zeros((self.max_terms, table.shape[1]))
        for index, posterior in enumerate(posteriors):
            if posterior.log_evidence > best - _NEGLIGIBLE:
                sampled = posterior.sample(self.n_draws, rng)
                draws[index, :, : index + 1], log_weights[index], means[index] = sampled
        weights = special.softmax(log_weights)
        self.cutoff_probabilities_ = weights.sum(axis=1)
        self.effective_sample_size_ = float(1 / np.sum(weights**2))
        self.density_ = Tabulated(self.cutoff_probabilities_[None] @ means, warp)
        self.draws_ = rng.choice(draws.reshape(weights.size, -1), 4000, p=weights.ravel())
        if self.effective_sample_size_ < _LEAST_EFFECTIVE_DRAWS:
            warnings.warn(
                f"The posterior has only {self.effective_sample_size_:.0f} effective draws. "
                "Raise n_draws, or lower max_terms.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _distributions(self, parameters: np.ndarray) -> Tabulated:
        return self.density_

    def _check_options(self) -> None:
        series.require_series(self.basis, "max_terms", self.max_terms, _MOST_TERMS)
        require_count("n_draws", self.n_draws)
        for name in ("penalty", "smoothness"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be zero or positive; got {getattr(self, name)!r}.")
        if not 0 < self.prior_scale < math.inf:
            raise ValueError(f"prior_scale must be positive; got {self.prior_scale!r}.")


class Posterior:
    """The posterior of the coefficients for one cut-off, given the sums of the terms over y."""

    def __init__(
        self, sums: np.ndarray, n_rows: int, table: np.ndarray, sds: np.ndarray, log_prior: float
    ) -> None:
        self.sums, self.n_rows, self.table, self.sds = sums, n_rows, table, sds
        self.weights = trapezoid_weights(table.shape[1])
        self.constant = log_prior - np.log(sds).sum()
        self.mode, self.root = self._find_mode()
        self.log_volume = -np.log(np.diag(self.root)).sum()
        self.log_evidence = self.evaluate(self.mode[None])[0][0] + self.log_volume

    def evaluate(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's log of prior times likelihood, and its density at the nodes."""
        exponents = coefficients @ self.table
        heights = _heights(exponents)
        areas = heights @ self.weights
        log_likelihood = coefficients @ self.sums - self.n_rows * (exponents.max(1) + np.log(areas))
        log_prior = self.constant - np.sum((coefficients / self.sds) ** 2, axis=1) / 2
        return log_likelihood + log_prior, heights / areas[:, None]

    def sample(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return draws from a t law around the mode, their log-weights, and the mean density."""
        # Tails heavier than the posterior's keep the weights bounded.
        dimension = len(self.mode)
        freedom = 10 + 2 * dimension
        z = rng.normal(size=(size, dimension)) / np.sqrt(
            rng.chisquare(freedom, (size, 1)) / freedom
        )
        draws = self.mode + linalg.solve_triangular(self.root, z.T).T
        log_proposal = (
            special.gammaln((freedom + dimension) / 2)
            - special.gammaln(freedom / 2)
            - dimension / 2 * math.log(freedom / 2)
            - (freedom + dimension) / 2 * np.log1p(np.sum(z**2, axis=1) / freedom)
            - self.log_volume
        )
        log_target, densities = self.evaluate(draws)
        log_weights = log_target - log_proposal
        return draws, log_weights, special.softmax(log_weights) @ densities

    def _find_mode(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mode, and the upper Cholesky factor of the curvature there."""
        mode = np.zeros(len(self.sums))
        for _ in range(_MOST_NEWTON_STEPS):
            (height,), (density,) = self.evaluate(mode[None])
            means = self.table @ (density * self.weights)
            centred = self.table - means[:, None]
            covariance = (centred * (density * self.weights)) @ centred.T
            root = linalg.cholesky(self.n_rows * covariance + np.diag(self.sds**-2))
            gradient = self.sums - self.n_rows * means - mode / self.sds**2
            step = linalg.cho_solve((root, False), gradient)
            if step @ gradient < 1e-4:
                break
            while self.evaluate((mode + step)[None])[0][0] < height:
                step /= 2
            mode += step
        return mode, root


def _heights(exponents: np.ndarray) -> np.ndarray:
    return np.exp((exponents - exponents.max(axis=1, keepdims=True)).clip(min=-200))
