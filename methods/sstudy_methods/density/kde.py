"""Kernel density estimation."""

import math
from typing import Any, Self

import numpy as np
from scipy import special
from scipy.optimize import elementwise
from sklearn.utils.validation import check_is_fitted

from sstudy_methods.density.base import DensityEstimator
from sstudy_methods.density.distributions import Distributions
from sstudy_methods.inputs import require_count
from sstudy_methods.randomness import RngLike, as_generator

# Large samples are moved to a lattice of 16 points a bandwidth, which changes the density by
# about 0.1%. A window of 288 kernels then reaches nine bandwidths each way.
_POINTS_PER_BANDWIDTH = 16
_WINDOW = 288
_MOST_HELD_OUT = 5000
_BLOCK = 2**15


class KDE(DensityEstimator):
    """Gaussian kernel density estimate, with the bandwidth that best foretells held-out rows.

    Parameters
    ----------
    bandwidth
        The kernel's standard deviation, or candidates for it. By default the candidates run from
        the typical gap between distinct values to their range, so units do not matter.
    holdout, n_splits
        The share of rows held out, and how many disjoint sets of that size take a turn.
    robust
        Whether a held-out row far from all others has a bounded say. If not, one outlier
        widens the bandwidth without limit.

    Attributes
    ----------
    bandwidth_
        The bandwidth in use.
    """

    def __init__(
        self,
        bandwidth: Any = None,
        *,
        holdout: float = 0.2,
        n_splits: int = 5,
        robust: bool = True,
        random_state: RngLike = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.holdout = holdout
        self.n_splits = n_splits
        self.robust = robust
        self.random_state = random_state

    def sample(self, n_samples: int = 1, random_state: RngLike = None) -> np.ndarray:
        require_count("n_samples", n_samples)
        check_is_fitted(self)
        return self.mixture_.draw(n_samples, as_generator(random_state))

    def _fit(self, y: np.ndarray) -> None:
        require_count("n_splits", self.n_splits)
        if not 0 < self.holdout < 1 or self.holdout * self.n_splits > 1 + 1e-9:
            raise ValueError(
                f"holdout must be positive, below 1 and at most 1 / n_splits; got {self.holdout}."
            )
        ordered = np.sort(y)
        candidates = self._candidates(ordered)
        best = self._log_likelihoods(ordered, candidates).argmax() if len(candidates) > 1 else 0
        self.bandwidth_ = float(candidates[best])
        self.mixture_ = KernelMixture.of(ordered, self.bandwidth_)

    def _distributions(self, parameters: np.ndarray) -> Distributions:
        return self.mixture_

    def _candidates(self, ordered: np.ndarray) -> np.ndarray:
        if self.bandwidth is None:
            gaps = np.diff(np.unique(ordered))
            # The lower limit keeps values that differ by rounding error alone from counting.
            least = np.median(gaps[gaps >= 1e-12 * gaps.max()]) / 2
            most = min(gaps.sum(), 4 * len(ordered) * least)
            return np.geomspace(least, most, 2 + round(4 * math.log2(most / least)))
        candidates = np.ravel(self.bandwidth)
        is_numeric = candidates.size and candidates.dtype.kind in "iuf"
        if not (is_numeric and 0 < candidates.min() <= candidates.max() < math.inf):
            raise ValueError(f"bandwidth must be None or positive numbers; got {self.bandwidth!r}.")
        return candidates

    def _log_likelihoods(self, ordered: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        n_rows = len(ordered)
        size = min(math.ceil(self.holdout * n_rows), _MOST_HELD_OUT, n_rows - 1)
        order = as_generator(self.random_state).permutation(n_rows)
        # No row counts as less likely than one of them spread over the whole range.
        floor = -math.log(n_rows) - math.log(np.ptp(ordered)) if self.robust else -math.inf
        totals = np.zeros(len(candidates))
        for start in range(0, min(self.n_splits * size, n_rows, _MOST_HELD_OUT), size):
            held = order[start : start + size]
            rest = np.delete(ordered, held)
            for index, bandwidth in enumerate(candidates):
                heights = KernelMixture.of(rest, bandwidth).logpdf(ordered[held])
                totals[index] += np.logaddexp(heights, floor).sum()
        return totals


class KernelMixture(Distributions):
    """Normal kernels of one width at increasing `centres`; each point sums the nearest only."""

    def __init__(self, centres: np.ndarray, weights: np.ndarray, bandwidth: float) -> None:
        self.centres, self.weights, self.bandwidth = centres, weights / weights.sum(), bandwidth

    @classmethod
    def of(cls, ordered: np.ndarray, bandwidth: float) -> Self:
        if len(ordered) <= _WINDOW:
            return cls(ordered, np.ones(len(ordered)), bandwidth)
        origin, step = ordered[len(ordered) // 2], bandwidth / _POINTS_PER_BANDWIDTH
        scaled = (ordered - origin) / step
        cells = np.floor(scaled)
        starts = np.flatnonzero(np.diff(cells, prepend=-np.inf))
        # Each value is shared between the two ends of its cell, which keeps its mean.
        upper = np.add.reduceat(scaled - cells, starts)
        lower = np.diff(starts, append=len(ordered)) - upper
        points, index = np.unique([cells[starts], cells[starts] + 1], return_inverse=True)
        weights = np.bincount(index.ravel(), np.concatenate([lower, upper]))
        return cls(origin + step * points[weights > 0], weights[weights > 0], bandwidth)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        def log_sum(z: np.ndarray, weights: np.ndarray, first: np.ndarray) -> np.ndarray:
            exponents = -0.5 * np.square(z, out=z).clip(max=1e300, out=z)
            largest = exponents.max(axis=1, keepdims=True)
            shares = np.exp((exponents - largest).clip(min=-700))
            return largest[:, 0] + np.log(np.einsum("ij,ij->i", shares, weights))

        return self._over_windows(y, log_sum) - math.log(self.bandwidth * math.sqrt(math.tau))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        before = np.concatenate([[0], self.weights.cumsum()])

        def share(z: np.ndarray, weights: np.ndarray, first: np.ndarray) -> np.ndarray:
            return before[first] + np.einsum("ij,ij->i", special.ndtr(z), weights)

        return np.minimum(self._over_windows(y, share), 1)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        # The root is sought in bandwidths, so that its tolerance has no units.
        nearest = self.centres[self.weights.cumsum()[:-1].searchsorted(levels)]
        offset = elementwise.find_root(
            lambda z, centre, level: self.cdf(centre + z * self.bandwidth) - level,
            (-40.0, 40.0),
            args=(nearest, levels.clip(1e-300, 1 - 1e-12)),
            tolerances={"xatol": 1e-9},
        ).x
        inner = nearest + np.nan_to_num(offset) * self.bandwidth
        return np.select([levels == 0, levels == 1], [-np.inf, np.inf], inner)

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(rng.choice(self.centres, size, p=self.weights), self.bandwidth)

    def _over_windows(self, y: np.ndarray, reduce: Any) -> np.ndarray:
        points, width = y.ravel(), min(_WINDOW, len(self.centres))
        firsts = (self.centres.searchsorted(points) - width // 2).clip(0, len(self.centres) - width)
        centres, weights = (
            np.lib.stride_tricks.sliding_window_view(array, width)
            for array in (self.centres, self.weights)
        )
        result = np.empty(len(points))
        for start in range(0, len(points), _BLOCK // width):
            block = slice(start, start + _BLOCK // width)
            z = (points[block, None] - centres[firsts[block]]) / self.bandwidth
            result[block] = reduce(z, weights[firsts[block]], firsts[block])
        return result.reshape(y.shape)
