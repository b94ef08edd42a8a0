"""What an estimator predicts: one distribution for each of a batch of rows."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from sstudy_methods.density.transforms.warps import Warp

# The share of a tabulated density that is spread evenly, so that no value is impossible.
FLOOR = 1e-4


class Distributions(ABC):
    """Each method takes (rows, points), or (1, points) for all rows, and returns (rows, points)."""

    @abstractmethod
    def logpdf(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def cdf(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def quantile(self, levels: np.ndarray) -> np.ndarray: ...

    def pdf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.logpdf(y))


@dataclass(frozen=True)
class Normal(Distributions):
    mean: np.ndarray
    sd: float

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return -0.5 * ((y - self.mean) / self.sd) ** 2 - math.log(self.sd * math.sqrt(math.tau))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return special.ndtr((y - self.mean) / self.sd)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        return self.mean + self.sd * special.ndtri(levels)


class Tabulated(Distributions):
    """Densities whose image under `warp` joins `heights` at even nodes by straight lines.

    The density is that polygon and nothing else, so the trapezoid rule gives its area exactly,
    and nothing can hide between two nodes. `heights` are non-negative, in any unit.
    """

    def __init__(self, heights: np.ndarray, warp: Warp) -> None:
        self.heights = heights * ((1 - FLOOR) / area(heights)) + FLOOR
        self.warp = warp
        self._n_cells = heights.shape[1] - 1
        self._rows = np.arange(len(heights))[:, None]

    def pdf(self, y: np.ndarray) -> np.ndarray:
        position, log_slope = self.warp.forward(y)
        return self.at(position) * np.exp(log_slope)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        position, log_slope = self.warp.forward(y)
        return np.log(self.at(position)) + log_slope

    def cdf(self, y: np.ndarray) -> np.ndarray:
        cell, part = self._locate(self.warp.forward(y)[0])
        left, rise = self._pick(self.heights, cell), self._pick(self._rises, cell)
        inside = part * (left + part * rise / 2) / self._n_cells
        return np.minimum(self._pick(self._areas, cell) + inside, 1)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        # With each row moved up by its number, one search serves them all.
        found = (
            (self._areas + 2 * self._rows).ravel().searchsorted(levels + 2 * self._rows, "right")
        )
        cell = found - 1 - self._rows * self._n_cells
        left, rise = self._pick(self.heights, cell), self._pick(self._rises, cell)
        rest = np.maximum(levels - self._pick(self._areas, cell), 0) * self._n_cells
        part = 2 * rest / (left + np.sqrt(np.maximum(left**2 + 2 * rise * rest, 0)))
        position = np.minimum((cell + part) / self._n_cells, 1)
        return self.warp.inverse(np.where(levels == 1, 1, position))

    def at(self, position: np.ndarray) -> np.ndarray:
        """Return the polygon's height at positions in the unit interval."""
        cell, part = self._locate(position)
        return self._pick(self.heights, cell) + part * self._pick(self._rises, cell)

    @cached_property
    def _rises(self) -> np.ndarray:
        return np.diff(self.heights)

    @cached_property
    def _areas(self) -> np.ndarray:
        """The area to the left of each cell."""
        cells = (self.heights[:, :-1] + self._rises / 2) / self._n_cells
        return np.pad(cells[:, :-1].cumsum(axis=1), ((0, 0), (1, 0)))

    def _locate(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scaled = np.clip(position, 0, 1) * self._n_cells
        cell = np.minimum(scaled.astype(np.intp), self._n_cells - 1)
        return cell, scaled - cell

    def _pick(self, table: np.ndarray, cell: np.ndarray) -> np.ndarray:
        if len(cell) == 1:
            return table.take(cell[0], axis=1)
        return table.take(cell + self._rows * table.shape[1])


def trapezoid_weights(n_nodes: int) -> np.ndarray:
    """Return the weights that integrate a polygon on even nodes over the unit interval."""
    weights = np.full(n_nodes, 1 / (n_nodes - 1))
    weights[[0, -1]] /= 2
    return weights


def area(heights: np.ndarray) -> np.ndarray:
    """Return the area under each polygon, as a column."""
    return heights @ trapezoid_weights(heights.shape[-1])[:, None]
