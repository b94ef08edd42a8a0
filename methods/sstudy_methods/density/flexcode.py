"""FlexCode (Izbicki and Lee, 2017; thesis, section 6.2.1)."""

import dataclasses
import math
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from sstudy_methods.density import series
from sstudy_methods.density.base import ConditionalDensityEstimator
from sstudy_methods.density.distributions import Tabulated
from sstudy_methods.density.regressors import (
    Boosting,
    Forest,
    LocalAverage,
    Neighbours,
    RegressionTask,
    SeriesRegressor,
    TermByTerm,
)
from sstudy_methods.density.transforms.warps import has_long_tail, warp_around
from sstudy_methods.inputs import Standardiser, require_choice
from sstudy_methods.randomness import RngLike, as_generator

_REGRESSORS: dict[str, Any] = {"forest": Forest, "knn": Neighbours, "xgboost": Boosting}
_MOST_HELD_OUT = 5000


class FlexCode(ConditionalDensityEstimator):
    """A Fourier series in y whose coefficients are regressions of its terms on the features.

    Parameters
    ----------
    regressor
        "forest", "knn", "xgboost" or any scikit-learn regressor, which is cloned for each term.
        For other settings of the first three, pass a `Forest`, `Neighbours` or `Boosting` from
        `sstudy_methods.density.regressors`.
    max_terms
        The most terms after the constant. By default three times the root of the number of
        rows, up to 500; up to 100 for "xgboost" and 30 for a scikit-learn regressor.
    selection
        "shrink" scales the terms by the factors that suit the validation rows best.
        "subset" keeps those that lower the validation loss, and drops the others.
    holdout
        The share of rows that validate, up to 5000 rows.
    standardise
        Whether features are brought to variance 1, without which neighbours depend on units.
    basis, support
        As for `FourierDensity`.

    Attributes
    ----------
    factors_
        What each term's regression is multiplied by, up to the last term in use.
    """

    _least_rows = 10

    def __init__(
        self,
        regressor: Any = "forest",
        *,
        max_terms: int | None = None,
        basis: series.Basis = "cosine",
        selection: Literal["shrink", "subset"] = "shrink",
        holdout: float = 0.2,
        standardise: bool = True,
        support: tuple[float, float] | None = None,
        random_state: RngLike = None,
    ) -> None:
        self.regressor = regressor
        self.max_terms = max_terms
        self.basis = basis
        self.selection = selection
        self.holdout = holdout
        self.standardise = standardise
        self.support = support
        self.random_state = random_state

    def _standardiser(self, encoded: np.ndarray) -> Standardiser:
        fitted = Standardiser.fit(encoded)
        if self.standardise:
            return fitted
        return dataclasses.replace(fitted, scale=np.ones_like(fitted.scale))

    def _fit(self, features: np.ndarray, y: np.ndarray) -> None:
        self.regressor_ = self._series_regressor()
        default = min(math.ceil(3 * math.sqrt(len(y))), self.regressor_.most_terms)
        n_terms = default if self.max_terms is None else self.max_terms
        series.require_series(self.basis, "max_terms", n_terms)
        require_choice("selection", self.selection, ("shrink", "subset"))
        if not 0 < self.holdout <= 0.5:
            raise ValueError(f"holdout must lie in (0, 0.5]; got {self.holdout!r}.")
        rng = as_generator(self.random_state)
        order = rng.permutation(len(y))
        self.warp_ = warp_around(y, self.support)
        problem = RegressionTask(
            features=features[order],
            y=y[order],
            position=self.warp_.forward(y[order])[0],
            n_held=min(math.ceil(self.holdout * len(y)), _MOST_HELD_OUT),
            basis=self.basis,
            n_terms=n_terms,
            shrink=self.selection == "shrink",
        )
        self.factors_ = np.trim_zeros(problem.weigh(self.regressor_.fit(problem, rng))[0], "b")

    def _parameters(self, features: np.ndarray) -> np.ndarray:
        predicted = self.regressor_.predict(features)[:, : len(self.factors_)]
        # No density has a coefficient beyond the terms' own bound, but a linear regressor may.
        coefficients = predicted.clip(-math.sqrt(2), math.sqrt(2)) * self.factors_
        return series.repaired(coefficients, self.basis, series.count_nodes(len(self.factors_)))

    def _distributions(self, parameters: np.ndarray) -> Tabulated:
        return Tabulated(parameters, self.warp_)

    def _means(self, features: np.ndarray) -> np.ndarray:
        if isinstance(self.regressor_, LocalAverage):
            return self.regressor_.means(features)
        return super()._means(features)

    def _has_unsure_mean(self, y: np.ndarray) -> bool:
        # The ripples of a series leave more mass in a long tail than `predict` draws in.
        uses_series = not isinstance(self.regressor_, LocalAverage)
        return (uses_series and has_long_tail(y)) or super()._has_unsure_mean(y)

    def _series_regressor(self) -> SeriesRegressor:
        if isinstance(self.regressor, SeriesRegressor):
            return clone(self.regressor)
        if hasattr(self.regressor, "predict") and not isinstance(self.regressor, type):
            return TermByTerm(self.regressor)
        if not isinstance(self.regressor, str) or self.regressor not in _REGRESSORS:
            raise ValueError(
                f"regressor must be {', '.join(map(repr, _REGRESSORS))} or an instance of a "
                f"scikit-learn regressor; got {self.regressor!r}."
            )
        return _REGRESSORS[self.regressor]()
