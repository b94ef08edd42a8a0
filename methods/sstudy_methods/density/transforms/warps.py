"""Increasing maps from the response to the unit interval, on which series are defined."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import special

from sstudy_methods.density.transforms.rescaling import Rescaling, unskewed

# Beyond a padded range, the share of the unit interval that is left falls as distance ** -3.
_TAIL_POWER = 3
# With a range of more interquartile ranges than this, a series could not resolve the bulk.
_WIDEST_RANGE = 25


class Warp(Protocol):
    def forward(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the position of each value in [0, 1], and the logarithm of the map's slope."""

    def inverse(self, position: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Interval:
    """Maps `low` to `high` linearly. With a `margin`, that much of each end holds a whole tail."""

    low: float
    high: float
    margin: float = 0.0

    @property
    def _slope(self) -> float:
        return (1 - 2 * self.margin) / (self.high - self.low)

    def forward(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest = np.clip(y, self.low, self.high)
        position = self.margin + (nearest - self.low) * self._slope
        if not self.margin:
            return position, np.where(y == nearest, math.log(self._slope), -np.inf)
        decay = np.log1p(np.abs(y - nearest) * self._slope / (_TAIL_POWER * self.margin))
        position -= np.sign(y - nearest) * self.margin * np.expm1(-_TAIL_POWER * decay)
        return position, math.log(self._slope) - (_TAIL_POWER + 1) * decay

    def inverse(self, position: np.ndarray) -> np.ndarray:
        nearest = np.clip(position, self.margin, 1 - self.margin)
        y = self.low + (nearest - self.margin) / self._slope
        if not self.margin:
            return y
        left = np.minimum(np.minimum(position, 1 - position) / self.margin, 1)
        distance = _TAIL_POWER * self.margin * (left ** (-1 / _TAIL_POWER) - 1) / self._slope
        return y + np.sign(position - nearest) * distance


@dataclass(frozen=True)
class Logistic:
    """The distribution function of a logistic law for each row, on a rescaled response."""

    rescaling: Rescaling
    location: np.ndarray
    scale: np.ndarray

    def forward(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rescaled, log_slope = self.rescaling.forward(y)
        z = (rescaled - self.location) / self.scale
        size = np.abs(z)
        odds = np.exp(-size)
        position = 0.5 + np.copysign((1 - odds) / (2 + 2 * odds), z)
        return position, log_slope - np.log(self.scale) - size - 2 * np.log(1 + odds)

    def inverse(self, position: np.ndarray) -> np.ndarray:
        return self.rescaling.inverse(self.location + self.scale * special.logit(position))


@dataclass(frozen=True)
class RescaledInterval:
    rescaling: Rescaling
    interval: Interval

    def forward(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rescaled, inner_log_slope = self.rescaling.forward(y)
        position, log_slope = self.interval.forward(rescaled)
        return position, log_slope + inner_log_slope

    def inverse(self, position: np.ndarray) -> np.ndarray:
        return self.rescaling.inverse(self.interval.inverse(position))


def warp_around(y: np.ndarray, support: Any) -> Warp:
    """Map `support` if it is known, or else the padded range of `y`, with long tails drawn in."""
    if support is not None:
        low, high = as_limits(support, "support")
        if y.min() < low or y.max() > high:
            raise ValueError(f"y must lie within support={support}; got {y.min()} to {y.max()}.")
        return Interval(low, high)
    if has_long_tail(y):
        rescaling = unskewed(y)
        return RescaledInterval(rescaling, _padded(rescaling.forward(y)[0]))
    return _padded(y)


def has_long_tail(y: np.ndarray) -> bool:
    return bool(np.ptp(y) > _WIDEST_RANGE * np.ptp(np.quantile(np.unique(y), [0.25, 0.75])))


def _padded(y: np.ndarray) -> Interval:
    padding = np.ptp(y) / (2 * math.sqrt(len(y)))
    return Interval(y.min() - padding, y.max() + padding, margin=0.005)


def as_limits(limits: Any, name: str) -> tuple[float, float]:
    if np.shape(limits) != (2,) or not -math.inf < limits[0] < limits[1] < math.inf:
        raise ValueError(f"{name} must be two finite numbers (low, high); got {limits!r}.")
    return float(limits[0]), float(limits[1])
