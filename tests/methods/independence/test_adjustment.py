import numpy as np
import pytest

from sstudy_methods.independence.adjustment import adjust_for
from sstudy_methods.independence.problem import Problem
from sstudy_methods.independence.projection import Projection
from sstudy_methods.independence.series import SeriesLearner
from sstudy_methods.independence.splits import folds, single_split
from sstudy_methods.inputs import standardise
from sstudy_studies.generators import independence as generators


@pytest.fixture
def rng():
    return np.random.default_rng(14)


def test_a_projection_is_least_squares_despite_collinear_columns(rng):
    columns, values = rng.normal(size=(40, 3))[:, [0, 1, 0, 2]], rng.normal(size=(40, 2))
    design = np.column_stack([np.ones(40), columns])
    hat = design @ np.linalg.pinv(design)
    projection = Projection.on(columns)
    assert projection.rank == 4
    np.testing.assert_allclose(projection.residuals(values), values - hat @ values, atol=1e-12)
    np.testing.assert_allclose(projection.leverage, np.diag(hat))


@pytest.mark.parametrize(
    ("n_columns", "mean"),
    [
        (1, lambda z: np.sin(5 * z[:, 0])),
        (3, lambda z: np.abs(z[:, 0]) + np.exp(z[:, 1] / 2)),
        (4, lambda z: z[:, 0] * z[:, 1] * z[:, 2]),
        (4, lambda z: np.sin(2 * z[:, 0]) * np.cos(2 * z[:, 1])),
        (10, lambda z: np.tanh(z.sum(axis=1))),
        (5, lambda z: 1.0 * (z[:, 0] > 0.3) + (z[:, 1] < -1)),
        (2, lambda z: np.sign(z[:, 0] * z[:, 1])),
        (50, lambda z: z[:, 7] * z[:, 31] + np.cos(z[:, 20])),
    ],
)
def test_the_adjustment_finds_curves_and_jumps(n_columns, mean, rng):
    z = rng.normal(size=(1500, n_columns))
    truth = standardise(mean(z))[:, None]
    projection = adjust_for(standardise(z), truth + 0.3 * rng.normal(size=truth.shape))
    assert projection.residuals(truth).var() < 0.03
    gram = projection.basis.T @ projection.basis
    np.testing.assert_allclose(gram, np.eye(projection.rank), atol=1e-9)


def test_the_adjustment_finds_most_of_an_even_function_of_an_index(rng):
    z = rng.normal(size=(1500, 10))
    truth = standardise(np.cos(z.sum(axis=1, keepdims=True) / 2))
    projection = adjust_for(standardise(z), truth + 0.3 * rng.normal(size=truth.shape))
    assert projection.residuals(truth).var() < 0.1


def test_binary_columns_interact(rng):
    z = rng.integers(2, size=(400, 12))
    truth = standardise(1.0 * (z[:, 3] == z[:, 9]))[:, None]
    projection = adjust_for(standardise(1.0 * z), truth + rng.normal(size=truth.shape))
    assert not projection.residuals(truth).any()


def test_noise_buys_few_terms(rng):
    z = standardise(rng.normal(size=(500, 60)))
    assert adjust_for(z, rng.normal(size=(500, 2))).rank <= 1 + 60 + 5


def test_the_series_learner_treats_each_copy_by_itself(rng):
    problem = Problem.of(*generators.distribution_6(150, 1, rng))
    learner = SeriesLearner(problem, adjust_for(problem.z, problem.y), folds(150, 0.5, rng))
    copies = np.stack([problem.x, *rng.normal(size=(2, 150, 1))])
    alone = np.concatenate([learner.fit(copy)(copy) for copy in copies[:, None]])
    np.testing.assert_allclose(learner.fit(copies)(copies), alone, atol=1e-10)


def test_a_single_splits_series_learns_nothing_from_the_holdout(rng):
    x, y, z = generators.distribution_6(150, 1, rng)
    problem, split = Problem.of(x, y, z), single_split(150, 0.5, rng)
    adjustment = adjust_for(problem.z, problem.x)

    def effect(y):
        changed = Problem.of(x, y, z)
        errors = SeriesLearner(changed, adjustment, [split]).fit(changed.x[None])(changed.x[None])
        return adjustment.residuals(changed.y)[split.holdout] - errors[0]

    shuffled = y.copy()
    shuffled[split.holdout] = rng.permutation(y[split.holdout])
    assert effect(y).std() > 0.1
    np.testing.assert_allclose(effect(shuffled), effect(y), atol=1e-10)
