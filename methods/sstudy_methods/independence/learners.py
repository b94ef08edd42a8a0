"""Regressions of y on x and z, refitted on many copies of x at once."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from sstudy_methods.devices import DeviceLike
from sstudy_methods.independence.problem import Problem
from sstudy_methods.independence.projection import NEGLIGIBLE
from sstudy_methods.independence.splits import Split
from sstudy_methods.randomness import draw_seed

LearnerLike: TypeAlias = Any
"""One of `NAMES`, or a scikit-learn regressor."""

NAMES = ("series", "linear", "forest", "network")


class Learner(Protocol):
    stacks: bool
    """Whether `fit` takes more than one copy."""

    def fit(self, x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Fit on the training rows of each copy of x, which is (copies, rows, columns).

        The result takes as many copies, or any number if one was fitted. It returns the errors
        in predicting y on the holdouts, one after another: (copies, held-out rows, y's columns).
        """


def resolve_learner(learner: LearnerLike, rng: np.random.Generator, device: DeviceLike) -> Any:
    """Return "series", "linear" or a scikit-learn regressor."""
    if isinstance(learner, str) and learner in ("series", "linear"):
        return learner
    from sklearn.base import clone, is_classifier
    from sklearn.ensemble import RandomForestRegressor

    from sstudy_methods.neural.regressor import NetworkRegressor

    if learner == "forest":
        # One seed for every refit, so that they differ by their data alone.
        return RandomForestRegressor(50, min_samples_leaf=5, random_state=draw_seed(rng))
    if learner == "network":
        learner = NetworkRegressor()
    is_estimator = all(hasattr(learner, name) for name in ("fit", "predict", "get_params"))
    if isinstance(learner, type) or not is_estimator or is_classifier(learner):
        raise ValueError(
            f"learner must be one of {', '.join(map(repr, NAMES))} or a scikit-learn regressor "
            f"such as Ridge(); got {learner!r}."
        )
    if isinstance(learner, NetworkRegressor):
        learner = seeded(learner, rng) if learner.shared_noise else clone(learner)
        learner.device = learner.device if device is None else device
    return learner


def seeded(estimator: Any, rng: np.random.Generator) -> Any:
    """Return an unfitted copy, with a seed from `rng` wherever it has none."""
    from sklearn.base import clone

    seeds = {
        name: draw_seed(rng)
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return clone(estimator).set_params(**seeds)


class LinearLearner:
    """Least squares. z is factorised once, and every copy of x then costs a matrix product."""

    stacks = True

    def __init__(self, problem: Problem, splits: Sequence[Split]) -> None:
        self._splits = [_LinearSplit(problem, split) for split in splits]

    def fit(self, x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        fits = [split.fit(x) for split in self._splits]
        return lambda scored: np.concatenate([errors(scored) for errors in fits], axis=1)


class _LinearSplit:
    def __init__(self, problem: Problem, split: Split) -> None:
        self._split = split
        design = np.column_stack([np.ones(problem.n_rows), problem.z])
        basis, sizes, axes = np.linalg.svd(design[split.training], full_matrices=False)
        kept = sizes > NEGLIGIBLE * sizes[0]
        self._basis = basis[:, kept]
        self._held_basis = design[split.holdout] @ (axes[kept].T / sizes[kept])
        y = problem.y[split.training]
        loadings = self._basis.T @ y
        self._residuals = y - self._basis @ loadings
        self._held_residuals = problem.y[split.holdout] - self._held_basis @ loadings
        # Where z fits y exactly, the test would be about rounding errors.
        is_exact = np.abs(self._residuals).max(axis=0) < NEGLIGIBLE
        self._residuals[:, is_exact] = 0

    def fit(self, x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        training = x.take(self._split.training, axis=1)
        loadings = self._basis.T @ training
        gram = training.mT @ training - loadings.mT @ loadings
        # The ridge is far below any information, and settles columns that z already holds.
        gram += NEGLIGIBLE**1.5 * len(self._basis) * np.eye(x.shape[2])
        slopes = np.linalg.solve(gram, training.mT @ self._residuals)

        def errors(scored: np.ndarray) -> np.ndarray:
            held = scored.take(self._split.holdout, axis=1) - self._held_basis @ loadings
            return self._held_residuals - np.einsum("knc,kcy->kny", held, slopes)

        return errors


class EstimatorLearner:
    """A scikit-learn regressor, fitted to each column of y. Networks are fitted as one stack."""

    def __init__(
        self,
        estimator: Any,
        problem: Problem,
        splits: Sequence[Split],
        rng: np.random.Generator,
        *,
        standardise: bool = True,
    ) -> None:
        self.stacks = hasattr(estimator, "fit_variants")
        self._estimator = estimator
        self._splits = splits
        self._rng = rng
        x, y, z = problem.blocks
        self._x_as_seen = np.asarray if standardise else x.in_own_units
        self._y = y.values if standardise else y.in_own_units(y.values)
        self._z = z.values if standardise else z.in_own_units(z.values)
        self._y_scale = 1 if standardise else y.scale

    def fit(self, x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        fits = [
            [self._fit(x, split.training, y) for y in self._y[split.training].T]
            for split in self._splits
        ]

        def errors(scored: np.ndarray) -> np.ndarray:
            by_split = []
            for split, fitted in zip(self._splits, fits, strict=True):
                held = self._inputs(scored, split.holdout)
                predictions = np.stack([predict(held) for predict in fitted], axis=2)
                by_split.append((self._y[split.holdout] - predictions) / self._y_scale)
            return np.concatenate(by_split, axis=1)

        return errors

    def _inputs(self, x: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        return [self._x_as_seen(x[:, rows]), self._z[rows]]

    def _fit(
        self, x: np.ndarray, rows: np.ndarray, y: np.ndarray
    ) -> Callable[[list[np.ndarray]], np.ndarray]:
        estimator, inputs = seeded(self._estimator, self._rng), self._inputs(x, rows)
        if self.stacks:
            networks = estimator.fit_variants(inputs, y)
            if len(x) > 1:
                return networks.predict
            return lambda held: np.concatenate(
                [networks.predict([copy, held[1]]) for copy in held[0]]
            )
        estimator.fit(_as_rows(*inputs), y)
        return lambda held: estimator.predict(_as_rows(*held)).reshape(len(held[0]), -1)


def _as_rows(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return every copy of x beside z, one below another."""
    return np.hstack([x.reshape(-1, x.shape[2]), np.tile(z, (len(x), 1))])
