"""How strongly a set of features tells two samples apart, for every split at once.

Evidence is minus the log of an approximate p-value. The approximations only put unlike
statistics on one scale: the test's own p-value comes from the permutations.
"""

from collections.abc import Iterable

import numpy as np
from scipy import special

from sstudy_methods.two_sample.splits import standardised_differences

_GRAM_ROWS = 512


class Contrast:
    """The differences between the samples' mean features, for each split.

    With `scale`, every feature counts alike; without, by its variance.
    """

    def __init__(self, features: np.ndarray, splits: np.ndarray, *, scale: bool = True) -> None:
        self._features = features
        self._centre = features.mean(axis=0)
        deviations = features.std(axis=0)
        # A constant feature's rounding error must not be blown up into a signal.
        varies = deviations > 1e-9
        self._weights = varies / (np.where(varies, deviations, 1) if scale else 1)
        self._variances = (deviations * self._weights) ** 2
        self._differences = standardised_differences(features, splits) * self._weights

    def overall(self) -> np.ndarray:
        """Return the evidence of the sum of squares, for a change spread over the features."""
        rows = self._scaled(self._features[:_GRAM_ROWS])
        products = (rows @ rows.T)[np.triu_indices(len(rows), 1)]
        # This estimates the sum of the squared covariances, which includes the variances'.
        spread = max(np.mean(products**2), np.sum(self._variances**2))
        return _chi_squared_evidence(self._differences, self._variances.sum(), spread)

    def largest(self) -> np.ndarray:
        """Return the evidence of the harmonic mean p-value, for a change in a few features."""
        each = -special.log_ndtr(-np.abs(self._differences)) - np.log(2)
        return special.logsumexp(each, axis=1) - np.log(each.shape[1])

    def whitened(self, ridge: float = 0.03) -> np.ndarray:
        """Return the evidence of Hotelling's statistic, with `ridge` times the top variance."""
        rows = self._scaled(self._features)
        variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
        damped = variances + ridge * (variances[-1] or 1)
        shares = variances / damped
        differences = self._differences @ axes / np.sqrt(damped)
        return _chi_squared_evidence(differences, shares.sum(), np.sum(shares**2))

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self._centre) * self._weights


def fuse(weighted: Iterable[tuple[float, np.ndarray]]) -> np.ndarray:
    """Return the evidence of the weighted harmonic mean of p-values (Wilson, 2019), by split."""
    weights, parts = map(np.array, zip(*weighted, strict=True))
    # Rare values make the approximations too bold, and one such part would drown the others.
    # Each is tempered by its own upper quantile, to which all splits contribute alike.
    n_splits = parts.shape[1]
    rank = max(2, n_splits // 40)
    boldness = np.sort(parts, axis=1)[:, -rank] / np.log((n_splits + 1) / rank)
    tempered = parts / np.maximum(boldness, 1)[:, None]
    return special.logsumexp(tempered, b=weights[:, None] / weights.sum(), axis=0)


def _chi_squared_evidence(differences: np.ndarray, mean: float, spread: float) -> np.ndarray:
    """Refer sums of squares to the scaled chi-squared with this mean and variance 2 `spread`."""
    if mean == 0:
        return np.zeros(len(differences))
    freedom = mean**2 / spread
    ratio = np.sum(differences**2, axis=1) / mean
    # Wilson and Hilferty's cube root stays finite where the exact tail underflows.
    variance = 2 / (9 * freedom)
    return -special.log_ndtr((1 - variance - np.cbrt(ratio)) / np.sqrt(variance))
