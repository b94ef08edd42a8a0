"""The baseline: least squares with normal errors."""

import math

import numpy as np

from sstudy_methods.density.base import ConditionalDensityEstimator
from sstudy_methods.density.distributions import Normal
from sstudy_methods.inputs import Standardiser

# An exact fit still needs a density of some width, in standard deviations of the response.
_LEAST_SD = 1e-9


class GaussianLinear(ConditionalDensityEstimator):
    """A normal density of constant width around the least-squares line.

    The fitted line and width are taken as exact, so intervals are too narrow when there are few
    rows for each column: with 30 rows and 10 columns, 90% intervals cover about 82%.

    Attributes
    ----------
    sd_
        The residual standard deviation, in the units of y.
    """

    def _fit(self, features: np.ndarray, y: np.ndarray) -> None:
        line = LeastSquares(features, y)
        if line.freedom < 1:
            raise ValueError(
                f"Least squares needs more rows than coefficients; X has {len(y)} rows and "
                f"{features.shape[1]} columns once its categories are coded."
            )
        self.line_, self.sd_ = line, line.sd

    def _parameters(self, features: np.ndarray) -> np.ndarray:
        return self.line_.predict(features)

    def _distributions(self, parameters: np.ndarray) -> Normal:
        return Normal(parameters, self.sd_)


class LeastSquares:
    """A line through centred features, which may be collinear."""

    def __init__(self, features: np.ndarray, y: np.ndarray) -> None:
        self.units = Standardiser.fit(y)
        variances, axes = np.linalg.eigh(features.T @ features)
        kept = variances > 1e-12 * variances.max()
        self.whitening = axes[:, kept] / np.sqrt(variances[kept])
        self.slopes = self.whitening @ (self.whitening.T @ (features.T @ self.units.transform(y)))
        self.n_rows = len(y)
        self.freedom = len(y) - 1 - np.count_nonzero(kept)
        residuals = self.units.transform(y) - features @ self.slopes
        variance = residuals @ residuals / max(self.freedom, 1)
        self.sd = max(math.sqrt(variance), _LEAST_SD) * float(self.units.scale)

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.units.inverse_transform(features @ self.slopes[:, None])

    def left_out_log_likelihood(self, features: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the log-density of training rows, each around the line fitted without it."""
        leverage = 1 / self.n_rows + ((features @ self.whitening) ** 2).sum(axis=1)
        residuals = (y - self.predict(features)[:, 0]) / np.maximum(1 - leverage, 1e-6)
        return Normal(np.zeros(1), self.sd).logpdf(residuals)
