"""How a response is put to CDFSNet's networks, and how their outputs become distributions."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from scipy import special
from sklearn.linear_model import RidgeCV

from sstudy_methods.density.distributions import Tabulated, area
from sstudy_methods.density.transforms.rescaling import Rescaling
from sstudy_methods.density.transforms.warps import Logistic, Warp

_IDENTITY = Rescaling(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
_MOST_RIDGE_ROWS = 20_000
_POOLED_NODES = 257


class Frame(Protocol):
    """Arrays have the members of a stack on their first axis, then rows, then columns."""

    @property
    def optimism(self) -> float:
        """The log-likelihood that the frame gains on its own sample by chance alone."""

    def hints(self, features: np.ndarray) -> np.ndarray:
        """Return each member's further inputs."""

    def targets(self, features: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return each member's target, and the logarithm of its slope in y."""

    def pool(self, features: np.ndarray, decoded: np.ndarray) -> np.ndarray:
        """Return the parameters of the mixture of the members' densities, a row for each row."""

    def distributions(self, parameters: np.ndarray) -> Tabulated: ...


@dataclass(frozen=True)
class FixedFrame:
    """One interval for all rows, as in the thesis."""

    warp: Warp
    n_members: int
    optimism: float = 0.0

    def hints(self, features: np.ndarray) -> np.ndarray:
        return np.empty((self.n_members, len(features), 0))

    def targets(self, features: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.tile(np.column_stack(self.warp.forward(y)), (self.n_members, 1, 1))

    def pool(self, features: np.ndarray, decoded: np.ndarray) -> np.ndarray:
        return np.mean(decoded / area(decoded), axis=0)

    def distributions(self, parameters: np.ndarray) -> Tabulated:
        return Tabulated(parameters, self.warp)


@dataclass(frozen=True)
class AdaptiveFrame:
    """Each member models its ridge regression's standardised residuals, on a rescaled response."""

    rescaling: Rescaling
    slopes: np.ndarray
    intercepts: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(
        cls, rescaling: Rescaling, features: np.ndarray, y: np.ndarray, rows: list[np.ndarray]
    ) -> Self:
        rescaled = rescaling.forward(y)[0]
        slopes, intercepts, spreads = [], [], []
        for training in rows:
            used = training[:_MOST_RIDGE_ROWS]
            ridge = RidgeCV(np.logspace(-4, 6, 11)).fit(features[used], rescaled[used])
            slopes.append(ridge.coef_[:, None])
            intercepts.append([[ridge.intercept_]])
            # The leave-one-out error, which does not vanish when there are many columns.
            spreads.append([[max(np.sqrt(-ridge.best_score_), 1e-6)]])
        return cls(rescaling, np.array(slopes), np.array(intercepts), np.array(spreads))

    @property
    def optimism(self) -> float:
        return self.rescaling.optimism

    def hints(self, features: np.ndarray) -> np.ndarray:
        return np.arcsinh(self._lines(features))

    def targets(self, features: np.ndarray, y: np.ndarray) -> np.ndarray:
        rescaled, log_slope = self.rescaling.forward(y[:, None])
        residuals = (rescaled - self._lines(features)) / self.spreads
        return np.concatenate([residuals, log_slope - np.log(self.spreads)], axis=2)

    def pool(self, features: np.ndarray, decoded: np.ndarray) -> np.ndarray:
        locations = self._lines(features) + self.spreads * decoded[..., :1]
        scales, heights = self.spreads * decoded[..., 1:2], decoded[..., 2:]
        if len(decoded) == 1:
            return np.hstack([locations[0], scales[0], heights[0]])
        # The mixture is drawn again under one logistic law that has the members' total variance.
        location = locations.mean(axis=0)
        scale = np.sqrt(np.mean(scales**2, axis=0) + locations.var(axis=0) * 3 / np.pi**2)
        nodes = np.linspace(0, 1, _POOLED_NODES).clip(1e-3, 1 - 1e-3)
        points = location + scale * special.logit(nodes)
        mixture = sum(
            Tabulated(table, Logistic(_IDENTITY, centre, width)).pdf(points)
            for table, centre, width in zip(heights, locations, scales, strict=True)
        )
        return np.hstack([location, scale, mixture * scale / (nodes * (1 - nodes)) + 1e-12])

    def distributions(self, parameters: np.ndarray) -> Tabulated:
        warp = Logistic(self.rescaling, parameters[:, :1], parameters[:, 1:2])
        return Tabulated(parameters[:, 2:], warp)

    def _lines(self, features: np.ndarray) -> np.ndarray:
        return features @ self.slopes + self.intercepts
