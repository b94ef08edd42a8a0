"""Tests of the covariance between residuals from regressions on z."""

from typing import Any

import numpy as np
from scipy import special

from sstudy_methods.devices import DeviceLike
from sstudy_methods.independence.adjustment import adjust_for, adjust_linearly
from sstudy_methods.independence.learners import (
    EstimatorLearner,
    LearnerLike,
    LinearLearner,
    resolve_learner,
    seeded,
)
from sstudy_methods.independence.problem import NO_EVIDENCE, Problem
from sstudy_methods.independence.projection import NEGLIGIBLE, Projection
from sstudy_methods.independence.series import SeriesLearner
from sstudy_methods.independence.splits import Split, folds, single_split
from sstudy_methods.inputs import require_count
from sstudy_methods.randomness import RngLike, as_generator
from sstudy_methods.result import TestResult

_FOLD_SHARE = 0.2


def gcm(
    x: Any,
    y: Any,
    z: Any,
    *,
    learner: LearnerLike = "series",
    rng: RngLike = None,
    device: DeviceLike = None,
) -> TestResult:
    """Test whether the residuals of x and y on z are correlated.

    This is the generalised covariance measure (Shah and Peters, 2020). It has the most power
    against an effect that is monotone in x, and none where the residuals are uncorrelated, as
    with y = xz or y = x^2. For blocks, all the covariances are tested at once.

    **Assumption.** Rows are independent, and the product of the errors of the two regressions on
    z is small against 1 / sqrt(rows). With the default learner, that holds if the mean of x or of
    y given z is a sum of curves and jumps, each in one or two columns, which the rows suffice to
    estimate.

    Parameters
    ----------
    x, y, z, learner
        As for `coinp`. A forest, network or regressor is cross-fitted in five folds.

    Returns
    -------
    TestResult
        The statistic is chi-squared, with a degree of freedom for each pair of columns.
    """
    generator = as_generator(rng)
    estimator = resolve_learner(learner, generator, device)
    problem = Problem.of(x, y, z)
    if problem.is_trivial:
        return NO_EVIDENCE
    both = np.hstack([problem.x, problem.y])
    residuals, leverage = _regress(estimator, problem.z, both, generator)
    of_x, of_y = np.hsplit(residuals, [problem.x.shape[1]])
    total, covariance = product_moments(of_x, of_y, leverage, floor=problem.has_rare_events)
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > NEGLIGIBLE**1.5 * variances[-1]
    if not kept.any():
        return NO_EVIDENCE
    statistic = np.sum((total @ axes[:, kept]) ** 2 / variances[kept])
    return TestResult(statistic=statistic, pvalue=special.chdtrc(kept.sum(), statistic))


def pcm(
    x: Any,
    y: Any,
    z: Any,
    *,
    learner: LearnerLike = "series",
    n_splits: int = 6,
    rng: RngLike = None,
    device: DeviceLike = None,
) -> TestResult:
    """Learn x's effect on y from half the rows, and test its covariance with y on the others.

    This is the projected covariance measure (Lundborg, Kim, Shah and Samworth, 2024). Unlike `gcm`
    it detects any effect on y's mean that the learner can fit. Rows where y is noisier get less
    weight.

    **Assumption.** That of `gcm`, for y and the learned effect: rows are independent, and with the
    default learner, y's mean given z is a sum of curves and jumps, each in one or two columns.

    Parameters
    ----------
    x, y, z, learner
        As for `gcm`.
    n_splits
        The statistic is averaged over this many random halvings. That steadies the p-value,
        and makes it conservative.

    Returns
    -------
    TestResult
        The statistic is referred to the standard normal; large values reject.
    """
    require_count("n_splits", n_splits)
    generator = as_generator(rng)
    estimator = resolve_learner(learner, generator, device)
    problem = Problem.of(x, y, z)
    if problem.is_trivial:
        return NO_EVIDENCE
    adjustment = adjust_for(problem.z, np.hstack([problem.x, problem.y]))
    weights = _precisions(adjustment, problem.y)
    statistics = []
    for _ in range(n_splits):
        if estimator == "series":
            effect, residuals, leverage = _series_effect(problem, adjustment, weights, generator)
        else:
            effect, residuals, leverage = _learned_effect(problem, estimator, weights, generator)
        products = np.sum(effect * residuals, axis=1)
        variance = np.sum(products**2 / (1 - leverage))
        if problem.has_rare_events:
            independent = np.vdot(effect.T @ effect, residuals.T @ residuals) / np.sum(1 - leverage)
            variance = max(variance, independent)
        statistics.append(products.sum() / np.sqrt(variance) if variance else 0.0)
    if not any(statistics):
        return NO_EVIDENCE
    statistic = float(np.mean(statistics))
    return TestResult(statistic=statistic, pvalue=special.ndtr(-statistic))


def product_moments(
    first: np.ndarray, second: np.ndarray, leverage: np.ndarray, *, floor: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of each product of two residual columns, and its null covariance.

    With `floor`, that is in no direction less than for independent residuals.
    """
    products = (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)
    # Fitting shrinks a product's variance by (1 - leverage)^2, but their sum's only by one factor.
    covariance = (products.T / (1 - leverage)) @ products
    if floor:
        independent = np.kron(first.T @ first, second.T @ second) / np.sum(1 - leverage)
        shortfalls, axes = np.linalg.eigh(independent - covariance)
        covariance += (axes * shortfalls.clip(min=0)) @ axes.T
    return products.sum(axis=0), covariance


def _regress(
    estimator: Any, z: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the targets' residuals on z, and each row's leverage in its own fit."""
    if estimator in ("series", "linear") or not z.size:
        projection = adjust_for(z, targets) if estimator == "series" else adjust_linearly(z)
        return projection.residuals(targets), projection.leverage
    residuals = targets.copy()
    for split in folds(len(z), _FOLD_SHARE, rng):
        for residual, target in zip(residuals.T, targets.T, strict=True):
            fitted = seeded(estimator, rng).fit(z[split.training], target[split.training])
            residual[split.holdout] -= fitted.predict(z[split.holdout]).ravel()
    return residuals, np.zeros(len(z))


def _precisions(adjustment: Projection, y: np.ndarray) -> np.ndarray:
    """Return weights inverse to y's variance given z, capped at four times the typical one."""
    sizes = np.abs(adjustment.residuals(y)) + NEGLIGIBLE
    return np.maximum(adjustment.signal(sizes), sizes.mean(axis=0) / 2) ** -2


def _series_effect(
    problem: Problem, adjustment: Projection, weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the residuals on z of the learned effect and of y, and the rows' leverage."""
    split = single_split(problem.n_rows, 0.5, rng, adjustment.rank)
    x, residuals = problem.x[None], adjustment.residuals(problem.y)
    # With the effect zero on training rows, all rows can serve the regressions on z: the learner
    # used only what those regressions leave out.
    effect = np.zeros_like(residuals)
    errors = SeriesLearner(problem, adjustment, [split]).fit(x)(x)[0]
    effect[split.holdout] = residuals[split.holdout] - errors
    return adjustment.residuals(effect * weights), residuals, adjustment.leverage


def _learned_effect(
    problem: Problem, estimator: Any, weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    split = single_split(problem.n_rows, 0.5, rng)
    everywhere = [Split(split.training, np.arange(problem.n_rows))]
    model = (
        LinearLearner(problem, everywhere)
        if estimator == "linear"
        else EstimatorLearner(estimator, problem, everywhere, rng)
    )
    predictions = problem.y - model.fit(problem.x[None])(problem.x[None])[0]
    effect = _regress(estimator, problem.z, predictions, rng)[0] * weights
    both = np.hstack([effect, problem.y])[split.holdout]
    residuals, leverage = _regress(estimator, problem.z[split.holdout], both, rng)
    first, second = np.hsplit(residuals, 2)
    return first, second, leverage
