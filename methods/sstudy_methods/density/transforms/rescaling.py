"""Scales on which a response is easier to model: plain, unskewed, or with its heaps ironed out."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from sstudy_methods.inputs import Standardiser

_MOST_KNOTS = 1000
_RAMP_STEPS = 16


@dataclass(frozen=True)
class Rescaling:
    """An increasing, piecewise-linear map of `knots` to `values`. Its end pieces never end.

    `optimism` is the log-likelihood that it gains on its own sample by chance alone.
    """

    knots: np.ndarray
    values: np.ndarray
    optimism: float = 0.0

    def forward(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rescaled values, and the logarithm of the map's slope at each."""
        rescaled, slope = _interpolate(y, self.knots, self.values)
        return rescaled, np.log(slope)

    def inverse(self, rescaled: np.ndarray) -> np.ndarray:
        return _interpolate(rescaled, self.values, self.knots)[0]


def linear(y: np.ndarray) -> Rescaling:
    """Standardise."""
    moments = Standardiser.fit(y)
    return Rescaling(moments.inverse_transform(np.array([-1.0, 1.0])), np.array([-1.0, 1.0]))


def unskewed(y: np.ndarray) -> Rescaling:
    """Take the inverse hyperbolic sine that makes `y` most nearly normal.

    Its centre and width make it a straight line, a logarithm, or a logarithm in each direction.
    """
    sample = _quantiles(y)
    distinct = np.unique(sample)
    if len(distinct) < 4:
        return linear(y)
    low, middle, high = np.quantile(distinct, [0.25, 0.5, 0.75])
    sample = (sample - middle) / (high - low)

    def misfit(parameters: np.ndarray) -> float:
        shifted = (sample - parameters[0]) / math.exp(parameters[1])
        log_slope = -parameters[1] - np.log(np.hypot(1, shifted)).mean()
        return math.log(np.arcsinh(shifted).std()) - log_slope

    # The least width keeps the centre from becoming a spike on a tied or extreme value.
    fits = [
        optimize.minimize(misfit, start, bounds=[(-10, 10), (-7, 3)])
        for start in [(0, 0), (sample[0], -3), (sample[-1], -3)]
    ]
    centre, log_width = min(fits, key=lambda fit: fit.fun).x
    centre, width = middle + centre * (high - low), math.exp(log_width) * (high - low)
    ends = np.arcsinh((np.array([y.min(), y.max()]) - centre) / width)
    values = np.linspace(ends[0], ends[1], _MOST_KNOTS)
    moments = Standardiser.fit(np.arcsinh((y - centre) / width))
    return Rescaling(centre + width * np.sinh(values), moments.transform(values), optimism=4)


def levelled(y: np.ndarray) -> Rescaling:
    """Take normal scores, with knots where the histogram of `y` changes significantly.

    The knots are those of the best partition under a penalty for each piece. No piece is under
    a thousandth of the range, so neither a tie nor a chance cluster becomes a spike.
    """
    knots = np.unique(_quantiles(y))
    # The lattice below needs a range that is wide beside the rounding error of the values.
    if len(knots) < 4 or np.ptp(y) < 1e-9 * np.abs(y).max():
        return linear(y)
    ordered = np.sort(y)
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2
    penalty, narrowest = 2 + math.log(len(knots)) / 2, np.ptp(y) / 1000
    best, previous = np.zeros(len(knots)), np.zeros(len(knots), dtype=int)
    for end in range(1, len(knots)):
        counts = ranks[end] - ranks[:end]
        fits = best[:end] + counts * (np.log(counts) - np.log(knots[end] - knots[:end])) - penalty
        fits[knots[end] - knots[:end] < narrowest] = -np.inf
        previous[end] = fits.argmax()
        best[end] = fits[previous[end]]
    chosen = [len(knots) - 1]
    while chosen[0]:
        chosen.insert(0, previous[chosen[0]])
    # A moving average turns each jump in the slope, and so in a density, into a short ramp.
    lattice = y.min() + narrowest / _RAMP_STEPS * np.arange(-_RAMP_STEPS, 1002 * _RAMP_STEPS)
    scores = _interpolate(lattice, knots[chosen], special.ndtri(ranks[chosen] / len(y)))[0]
    window = np.full(_RAMP_STEPS + 1, 1 / (_RAMP_STEPS + 1))
    return Rescaling(
        lattice[_RAMP_STEPS // 2 : -_RAMP_STEPS // 2],
        np.convolve(scores, window, "valid"),
        optimism=penalty * (len(chosen) - 2),
    )


def _quantiles(y: np.ndarray) -> np.ndarray:
    return np.sort(y)[np.linspace(0, len(y) - 1, min(len(y), _MOST_KNOTS)).astype(int)]


def _interpolate(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    piece = knots[1:-1].searchsorted(x)
    left, low = knots[piece], values[piece]
    slope = (values[piece + 1] - low) / (knots[piece + 1] - left)
    return low + (x - left) * slope, slope
