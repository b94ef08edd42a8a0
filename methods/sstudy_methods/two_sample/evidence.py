"""How strongly a set of features tells two samples apart, for every split at once.

Evidence is minus the log of an approximate p-value. The approximations only put unlike
statistics on one scale: the test's own p-value comes from the permutations.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from sstudy_methods.two_sample.splits import standardised_differences

_GRAM_ROWS = 256
_RIDGE = 0.03


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """The evidence, by split, that the samples' mean features differ.

    Attributes
    ----------
    overall
        That of the sum of squared differences, for a change spread over the features.
    largest
        That of their harmonic mean p-value, for a change in a few features.
    """

    overall: np.ndarray
    largest: np.ndarray

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray], splits: np.ndarray, *, scale: bool = True) -> Self:
        """Compare features that come a block of columns at a time, so that none need be kept.

        With `scale`, every feature counts alike; without, by its variance.
        """
        squares, largest = np.zeros(len(splits)), np.full(len(splits), -np.inf)
        n_rows = min(_GRAM_ROWS, splits.shape[1])
        gram, variances = np.zeros((n_rows, n_rows)), []
        for block in blocks:
            features = _centred(block, scale)
            differences = standardised_differences(features, splits)
            squares += np.einsum("sf,sf->s", differences, differences)
            largest = np.logaddexp(largest, _log_sum_of_inverse_pvalues(differences))
            gram += features[:n_rows] @ features[:n_rows].T
            variances.append(np.einsum("if,if->f", features, features) / len(features))
        each = np.concatenate(variances, dtype=float)
        # This estimates the sum of the squared covariances, which includes the variances'.
        spread = max(float(np.mean(gram[np.triu_indices(n_rows, 1)] ** 2)), float(each @ each))
        return cls(
            overall=_chi_squared_evidence(squares, each.sum(), spread),
            largest=largest - np.log(len(each)),
        )

    @classmethod
    def whitened(cls, features: np.ndarray, splits: np.ndarray) -> Self:
        """Compare overlapping features: `overall` is from Hotelling's statistic with a ridge."""
        features = _centred(features, scale=True)
        differences = standardised_differences(features, splits)
        variances, axes = np.linalg.eigh((features.T @ features).astype(float) / len(features))
        damped = variances + _RIDGE * (variances[-1] or 1)
        shares = variances / damped
        squares = (differences @ axes) ** 2 @ (1 / damped)
        return cls(
            overall=_chi_squared_evidence(squares, shares.sum(), np.sum(shares**2)),
            largest=_log_sum_of_inverse_pvalues(differences) - np.log(len(variances)),
        )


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


def _centred(features: np.ndarray, scale: bool) -> np.ndarray:
    centred = features - features.mean(axis=0, dtype=float).astype(np.float32)
    deviations = np.sqrt(np.einsum("if,if->f", centred, centred) / len(centred))
    # A constant feature's rounding error must not be blown up into a signal.
    varies = deviations > 1e-5
    centred *= varies / (np.where(varies, deviations, 1) if scale else 1)
    return centred.astype(np.float32, copy=False)


def _log_sum_of_inverse_pvalues(differences: np.ndarray) -> np.ndarray:
    # exp(-z^2 / 2) / (1 + |z|) is within a quarter of the two-sided normal tail, and far cheaper.
    halves = differences**2 / 2
    top = halves.max(axis=1)
    terms = np.exp(np.maximum(halves - top[:, None], -60)) * (1 + np.abs(differences))
    return top + np.log(terms.sum(axis=1))


def _chi_squared_evidence(squares: np.ndarray, mean: float, spread: float) -> np.ndarray:
    """Refer sums of squares to the scaled chi-squared with this mean and variance 2 `spread`."""
    if mean == 0:
        return np.zeros(len(squares))
    # Wilson and Hilferty's cube root stays finite where the exact tail underflows.
    variance = 2 * spread / (9 * mean**2)
    return -special.log_ndtr((1 - variance - np.cbrt(squares / mean)) / np.sqrt(variance))
