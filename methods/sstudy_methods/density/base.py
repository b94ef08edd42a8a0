"""What every density estimator offers, given the distributions that it predicts."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sstudy_methods.density import plots
from sstudy_methods.density.distributions import Distributions
from sstudy_methods.inputs import (
    Encoding,
    Standardiser,
    as_vector,
    require_aligned,
    require_count,
    require_rows,
)
from sstudy_methods.randomness import RngLike, as_generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Rows for one call to a model, and numbers in an array that should stay in the processor's cache.
_MODEL_ROWS = 2048
_BLOCK = 2**15
_MOST_BLOCK_ROWS = 64
# No model has anything to say further out than this, in standard deviations of a feature.
_FARTHEST = 1e6
# Integrals are taken over each row's own quantiles, so they suit a density of any width.
_EDGES = (1 - np.cos(np.linspace(0, np.pi, 1001))) / 2
_LEVELS, _WEIGHTS = (_EDGES[None, 1:] + _EDGES[None, :-1]) / 2, np.diff(_EDGES)
_NO_FEATURES = np.empty((1, 0))
# A tail with fewer training rows than this is mostly guesswork, which could swamp a mean.
_TAIL_ROWS = 5
_MOST_TAIL_SHARE = 0.005

Reader = Callable[[Distributions, np.ndarray], np.ndarray]


class TiedResponseWarning(UserWarning):
    """Much of the response is one value, which no density describes."""


class _Estimator(BaseEstimator, ABC):
    _least_rows = 2

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_")

    def _parameters(self, features: np.ndarray) -> np.ndarray:
        """Return a row of numbers for each row of features, from which `_distributions` works."""
        return features

    @abstractmethod
    def _distributions(self, parameters: np.ndarray) -> Distributions: ...

    def _response(self, y: Any) -> np.ndarray:
        """Start a fit: forget the last one, and return the checked response."""
        self.__dict__.pop("n_samples_", None)
        values = as_vector(y, "y")
        require_rows(self._least_rows, y=values)
        if not Standardiser.fit(values).varies:
            raise ValueError(f"y must vary to have a density; every value is {values[0]:g}.")
        distinct, counts = np.unique(values, return_counts=True)
        if counts.max() >= max(10, len(values) / 20):
            warnings.warn(
                f"{counts.max() / len(values):.0%} of y is the one value "
                f"{distinct[counts.argmax()]:g}. A spike there can raise the score and the "
                "likelihood without limit: apply `spread_ties` first, or compare by `crps`.",
                TiedResponseWarning,
                stacklevel=3,
            )
        return values

    def _read(self, features: np.ndarray, reader: Reader | str, points: np.ndarray) -> np.ndarray:
        """Apply a function or method to each row's distribution and `points`, block by block."""
        check_is_fitted(self)
        result = np.empty((len(features), points.shape[1]))
        n_rows = int(np.clip(_BLOCK // max(points.shape[1], 1), 1, _MOST_BLOCK_ROWS))
        for start in range(0, len(features), _MODEL_ROWS):
            parameters = self._parameters(features[start : start + _MODEL_ROWS])
            for offset in range(0, len(parameters), n_rows):
                block = parameters[offset : offset + n_rows]
                rows = slice(start + offset, start + offset + len(block))
                laws, at = self._distributions(block), points[rows] if len(points) > 1 else points
                # Infinite arguments, and the quantiles at 0 and 1, have their limits as answers.
                with np.errstate(divide="ignore", over="ignore"):
                    result[rows] = (
                        getattr(laws, reader)(at) if isinstance(reader, str) else reader(laws, at)
                    )
        return result


class DensityEstimator(_Estimator):
    """An estimator of the density of one variable, in that variable's own units.

    A subclass implements `_fit` and `_distributions`.
    """

    @abstractmethod
    def _fit(self, y: np.ndarray) -> None: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.one_d_array = True
        return tags

    def fit(self, y: Any, ignored: None = None) -> Self:
        """Fit to a vector or one column. The second argument is for `Pipeline` to fill."""
        values = self._response(y)
        self._fit(values)
        self.n_samples_ = len(values)
        return self

    def pdf(self, y: Any) -> np.ndarray:
        """Return the density at `y`, in the shape of `y`."""
        return self._at("pdf", as_points(y, "y"))

    def logpdf(self, y: Any) -> np.ndarray:
        return self._at("logpdf", as_points(y, "y"))

    def cdf(self, y: Any) -> np.ndarray:
        return self._at("cdf", as_points(y, "y"))

    def quantile(self, levels: Any) -> np.ndarray:
        return self._at("quantile", _as_levels(levels))

    def interval(self, coverage: float = 0.9) -> np.ndarray:
        """Return the limits of the equal-tailed prediction interval."""
        return self.quantile(central_levels(coverage, "coverage"))

    def sample(self, n_samples: int = 1, random_state: RngLike = None) -> np.ndarray:
        require_count("n_samples", n_samples)
        return self.quantile(as_generator(random_state).random(n_samples))

    def score_samples(self, y: Any) -> np.ndarray:
        """Return the log-density of each observation."""
        return self.logpdf(as_vector(y, "y"))

    def score(self, y: Any, ignored: None = None) -> float:
        """Return the mean of 2 f(y) less the integral of f squared. Higher is better."""
        return float(self._at(_scores, as_vector(y, "y")).mean())

    def crps(self, y: Any) -> float:
        """Return the mean continuous ranked probability score. Lower is better."""
        return float(self._at(_ranked_scores, as_vector(y, "y")).mean())

    def plot_density(self, y: Any = None, *, ax: Axes | None = None) -> Axes:
        """Draw the density, over a histogram of the observations `y` if they are given."""
        grid = plots.grid_through(self.quantile(plots.LEVELS))
        sample = None if y is None else as_vector(y, "y")
        return plots.plot_density(grid, self.pdf(grid), sample, ax)

    def plot_pit(self, y: Any, *, bins: int = 20, ax: Axes | None = None) -> Axes:
        """Draw a histogram of `cdf` at new observations, which is flat if the density is right."""
        return plots.plot_pit(self.cdf(as_vector(y, "y")), bins, ax)

    def _at(self, reader: Reader | str, points: np.ndarray) -> np.ndarray:
        return self._read(_NO_FEATURES, reader, points.reshape(1, -1)).reshape(points.shape)[()]


class ConditionalDensityEstimator(_Estimator):
    """An estimator of the density of a response given features, in the response's own units.

    `X` is an array or a DataFrame, whose categorical and text columns become indicators.
    `pdf`, `logpdf`, `cdf` and `quantile` take a vector of points for all rows, or a matrix with
    points for each row, and return (rows, points); a single number gives (rows,).

    A subclass implements `_fit`, `_parameters` and `_distributions`, on standardised features.
    """

    @abstractmethod
    def _fit(self, features: np.ndarray, y: np.ndarray) -> None: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        values = self._response(y)
        require_aligned(X=X, y=y)
        self.encoding_ = Encoding.fit(X, "X")
        if not self.encoding_.columns:
            raise ValueError("X has no columns. For the density of y alone, use KDE.")
        encoded = self.encoding_.transform(X, "X")
        require_rows(self._least_rows, X=encoded, y=values)
        self.standardiser_ = self._standardiser(encoded)
        self._fit(self.standardiser_.transform(encoded), values)
        self.has_unsure_mean_ = self._has_unsure_mean(values)
        self.n_samples_, self.n_features_in_ = len(values), len(self.encoding_.columns)
        return self

    def pdf(self, X: Any, grid: Any) -> np.ndarray:
        return self._on_grid(X, "pdf", as_points(grid, "grid"))

    def logpdf(self, X: Any, grid: Any) -> np.ndarray:
        return self._on_grid(X, "logpdf", as_points(grid, "grid"))

    def cdf(self, X: Any, grid: Any) -> np.ndarray:
        return self._on_grid(X, "cdf", as_points(grid, "grid"))

    def quantile(self, X: Any, levels: Any) -> np.ndarray:
        return self._on_grid(X, "quantile", _as_levels(levels))

    def interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return the limits of equal-tailed prediction intervals, as (rows, 2)."""
        return self.quantile(X, central_levels(coverage, "coverage"))

    def predict(self, X: Any) -> np.ndarray:
        """Return an estimate of each row's mean, which is not exactly the mean of `pdf`.

        On a skewed response a little stray mass in a tail would swamp that. So the outer 0.5% of
        each tail (above 1000 training rows, the share of five rows) counts as if it lay at its
        inner end. `FlexCode` with "forest" or "knn" averages the responses of similar training
        rows instead. Warns if the tails of y are too long for the estimate to be trusted.
        """
        features = self._features(X)
        if self.has_unsure_mean_:
            warnings.warn(
                "y has outliers or a long tail, so these means may be far off. "
                "The medians, `quantile(X, 0.5)`, are robust to that.",
                stacklevel=2,
            )
        starts = range(0, len(features), _MODEL_ROWS)
        return np.concatenate([self._means(features[at : at + _MODEL_ROWS]) for at in starts])

    def sample(self, X: Any, n_samples: int = 1, random_state: RngLike = None) -> np.ndarray:
        """Return independent draws, as (rows, n_samples)."""
        require_count("n_samples", n_samples)
        features = self._features(X)
        levels = as_generator(random_state).random((len(features), n_samples))
        return self._read(features, "quantile", levels)

    def log_likelihood(self, X: Any, y: Any) -> np.ndarray:
        """Return the log-density of each row's own response."""
        return self._at_responses(X, "logpdf", y)

    def pit(self, X: Any, y: Any) -> np.ndarray:
        """Return `cdf` at each row's own response, which is uniform if the densities are right."""
        return self._at_responses(X, "cdf", y)

    def score(self, X: Any, y: Any) -> float:
        """Return the mean of 2 f(y|x) less the integral of f squared. Higher is better."""
        return float(self._at_responses(X, _scores, y).mean())

    def crps(self, X: Any, y: Any) -> float:
        """Return the mean continuous ranked probability score. Lower is better."""
        return float(self._at_responses(X, _ranked_scores, y).mean())

    def plot_density(self, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
        """Draw the densities of a few rows, and mark their responses `y` if they are given."""
        features = self._features(X)
        if len(features) > plots.MOST_CURVES:
            raise ValueError(
                f"A plot has room for {plots.MOST_CURVES} rows of X; got {len(features)}. "
                "Pass a few, such as X[:3]."
            )
        observed = None if y is None else as_vector(y, "y")
        if observed is not None:
            require_aligned(X=X, y=y)
            require_rows(1, X=features, y=observed)
        grid = plots.grid_through(self.quantile(X, plots.LEVELS))
        names = X.index if isinstance(X, pd.DataFrame | pd.Series) else range(len(features))
        return plots.plot_densities(grid, self.pdf(X, grid), list(names), observed, ax)

    def plot_pit(self, X: Any, y: Any, *, bins: int = 20, ax: Axes | None = None) -> Axes:
        """Draw a histogram of `pit`, with the band in which a calibrated model's bars all lie."""
        return plots.plot_pit(self.pit(X, y), bins, ax)

    def _standardiser(self, encoded: np.ndarray) -> Standardiser:
        return Standardiser.fit(encoded)

    def _means(self, features: np.ndarray) -> np.ndarray:
        levels = _LEVELS.clip(*_supported_levels(self.n_samples_))
        return self._read(features, "quantile", levels) @ _WEIGHTS

    def _has_unsure_mean(self, y: np.ndarray) -> bool:
        """Return whether the few most extreme responses move their mean by much of the bulk."""
        excess = y - y.clip(*np.quantile(y, _supported_levels(len(y))))
        return bool(np.abs(excess).mean() > np.ptp(np.quantile(y, [0.25, 0.75])) / 2)

    def _features(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with np.errstate(over="ignore"):
            features = self.standardiser_.transform(self.encoding_.transform(X, "X"))
        return features.clip(-_FARTHEST, _FARTHEST, out=features)

    def _on_grid(self, X: Any, reader: Reader | str, points: np.ndarray) -> np.ndarray:
        features = self._features(X)
        if points.ndim > 2 or (points.ndim == 2 and len(points) not in (1, len(features))):
            raise ValueError(
                f"Expected a vector of points, or a row of points for each of the {len(features)} "
                f"rows of X; got the shape {points.shape}."
            )
        result = self._read(features, reader, np.atleast_2d(points))
        return result if points.ndim else result[:, 0]

    def _at_responses(self, X: Any, reader: Reader | str, y: Any) -> np.ndarray:
        features, values = self._features(X), as_vector(y, "y")
        require_rows(1, X=features, y=values)
        require_aligned(X=X, y=y)
        return self._read(features, reader, values[:, None])[:, 0]


def central_levels(share: float, name: str) -> np.ndarray:
    """Return the levels of the two quantiles that enclose the middle `share`."""
    if not 0 < share < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.9; got {share!r}.")
    return np.array([1 - share, 1 + share]) / 2


def as_points(points: Any, name: str) -> np.ndarray:
    values = np.asarray(points, dtype=float)
    if n_missing := np.count_nonzero(np.isnan(values)):
        raise ValueError(f"{name} has NaN in {n_missing} of its {values.size} values.")
    return values


def _as_levels(levels: Any) -> np.ndarray:
    values = as_points(levels, "levels")
    if (outside := values[(values < 0) | (values > 1)]).size:
        raise ValueError(f"levels must lie in [0, 1]; got {outside[0]:g}.")
    return values


def _supported_levels(n_rows: int) -> tuple[float, float]:
    share = min(_TAIL_ROWS / n_rows, _MOST_TAIL_SHARE)
    return share, 1 - share


def _scores(laws: Distributions, y: np.ndarray) -> np.ndarray:
    # The integral of f squared is the mean of f(Y) when Y is drawn from f.
    return 2 * laws.pdf(y) - laws.pdf(laws.quantile(_LEVELS)) @ _WEIGHTS[:, None]


def _ranked_scores(laws: Distributions, y: np.ndarray) -> np.ndarray:
    """Twice the pinball loss, integrated over the levels."""
    quantiles = laws.quantile(_LEVELS)
    parts = []
    for start in range(0, y.shape[1], _MOST_BLOCK_ROWS):
        excess = y[:, start : start + _MOST_BLOCK_ROWS, None] - quantiles[:, None]
        parts.append(2 * (excess * (_LEVELS - (excess < 0))) @ _WEIGHTS)
    return np.hstack(parts)
