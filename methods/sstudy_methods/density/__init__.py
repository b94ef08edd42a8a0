"""Estimators of densities and of conditional densities, and their scores."""

from sstudy_methods.density.base import (
    ConditionalDensityEstimator,
    DensityEstimator,
    TiedResponseWarning,
)
from sstudy_methods.density.bayesian import BayesianFourierDensity
from sstudy_methods.density.cdfsnet.estimator import CDFSNet
from sstudy_methods.density.flexcode import FlexCode
from sstudy_methods.density.fourier import FourierDensity
from sstudy_methods.density.gaussian import GaussianLinear
from sstudy_methods.density.kde import KDE
from sstudy_methods.density.scoring import DensityScore, score_density, spread_ties
from sstudy_methods.registry import add_bundled

__all__ = [
    "KDE",
    "BayesianFourierDensity",
    "CDFSNet",
    "ConditionalDensityEstimator",
    "DensityEstimator",
    "DensityScore",
    "FlexCode",
    "FourierDensity",
    "GaussianLinear",
    "TiedResponseWarning",
    "score_density",
    "spread_ties",
]

for _estimator in (KDE, FourierDensity, BayesianFourierDensity):
    add_bundled(_estimator.__name__, _estimator, kind="density")
add_bundled("GaussianLinear", GaussianLinear, kind="conditional-density")
add_bundled("FlexCode", FlexCode, kind="conditional-density")
add_bundled("CDFSNet", CDFSNet, kind="conditional-density", extra="torch")
