"""The orthogonal series estimator (thesis, section 6.1.1)."""

import math

import numpy as np

from sstudy_methods.density import series
from sstudy_methods.density.base import DensityEstimator
from sstudy_methods.density.distributions import Tabulated
from sstudy_methods.density.transforms.warps import warp_around


class FourierDensity(DensityEstimator):
    """A Fourier series whose coefficients are sample means, with its negative parts repaired.

    Parameters
    ----------
    n_terms
        The cut-off: the number of terms after the constant. By default it is the one with the
        least estimated integrated squared error.
    basis
        "cosine", or "fourier" for sines and cosines, which join the density's two ends.
    support
        The limits of y, if known. Otherwise the series spans the padded range of the sample and
        has thin tails beyond; if outliers dwarf the bulk, it does so on a logarithmic scale.

    Attributes
    ----------
    n_terms_, coefficients_
        The cut-off in use, and the series on the unit interval before its repair.
    """

    def __init__(
        self,
        n_terms: int | None = None,
        *,
        basis: series.Basis = "cosine",
        support: tuple[float, float] | None = None,
    ) -> None:
        self.n_terms = n_terms
        self.basis = basis
        self.support = support

    def _fit(self, y: np.ndarray) -> None:
        most = min(math.ceil(3 * math.sqrt(len(y))), 500) if self.n_terms is None else self.n_terms
        series.require_series(self.basis, "n_terms", most)
        warp = warp_around(y, self.support)
        means = series.mean_terms(self.basis, most, warp.forward(y)[0])
        if self.n_terms is None:
            # A term lowers the squared error by its true square and adds its variance, near 1 / n.
            # Cross-validation's penalty of twice the variance is raised to three times, which
            # less often keeps a long run of terms that are all noise.
            gains = np.concatenate([[0], np.cumsum(means**2 - 3 / len(y))])
            means = means[: gains.argmax()]
        self.n_terms_, self.coefficients_ = len(means), means
        n_nodes = series.count_nodes(4 * len(means))
        self.density_ = Tabulated(series.repaired(means[None], self.basis, n_nodes), warp)

    def _distributions(self, parameters: np.ndarray) -> Tabulated:
        return self.density_
