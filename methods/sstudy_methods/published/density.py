"""The density estimators of the thesis, as the authors' code ran them.

CDFSNet has the sines and cosines that the thesis describes, where that code has sines only, and
its densities are normalised again after their low parts are cut. Where the thesis has y in
[0, 1], pass ``support=(0, 1)``.
"""

from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from sstudy_methods import density
from sstudy_methods.density.regressors import Neighbours
from sstudy_methods.extras import require_extra
from sstudy_methods.registry import add_bundled

__all__ = ["KDE", "BayesianFourierDensity", "CDFSNet", "FlexCode"]

KDE = partial(
    density.KDE,
    bandwidth=tuple(np.logspace(-2, 3, 100).tolist()),
    holdout=0.15,
    n_splits=1,
    robust=False,
)
KDE.__doc__ = "Kernel estimate with a bandwidth from 0.01 to 1000, chosen on one split."

BayesianFourierDensity = partial(
    density.BayesianFourierDensity, max_terms=5, prior_scale=1.0, basis="fourier"
)
BayesianFourierDensity.__doc__ = "npcompare: a log-series of one to five sines and cosines."

CDFSNet = partial(
    density.CDFSNet,
    n_terms=100,
    basis="fourier",
    link="softplus",
    loss="squared",
    adaptive=False,
    recipe="thesis",
    depth=10,
    width=2500,
)
CDFSNet.__doc__ = "Ten layers of 2500 units, the softplus link and the integrated squared loss."


def FlexCode(regressor: Any = "forest", **options: Any) -> density.FlexCode:
    """FlexCode with 30 Fourier terms, a regression for each, and unscaled features."""
    settings: dict[str, Any] = {
        "max_terms": 29,
        "basis": "fourier",
        "selection": "subset",
        "holdout": 0.1,
        "standardise": False,
    }
    return density.FlexCode(_thesis_regressor(regressor), **settings | options)


def _thesis_regressor(regressor: Any) -> Any:
    match regressor:
        case "knn":
            return Neighbours((1, *range(5, 76, 10)))
        case "forest":
            return RandomForestRegressor(20)
        case "xgboost":
            require_extra("xgboost", "FlexCode with boosting")
            from xgboost import XGBRegressor

            return XGBRegressor(n_estimators=500, learning_rate=0.3, max_depth=6)
    return regressor


add_bundled("published.KDE", KDE, kind="density")
add_bundled("published.BayesianFourierDensity", BayesianFourierDensity, kind="density")
add_bundled("published.FlexCode", FlexCode, kind="conditional-density")
add_bundled("published.CDFSNet", CDFSNet, kind="conditional-density", device="cuda", extra="torch")
