import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline

import sstudy_methods as sm
from sstudy_methods.independence.learners import EstimatorLearner, LinearLearner
from sstudy_methods.independence.predictive import _paired_t, _rank_risk
from sstudy_methods.independence.problem import Problem
from sstudy_methods.independence.splits import folds
from sstudy_studies.generators import independence as generators


@pytest.fixture
def rng():
    return np.random.default_rng(12)


class Spy(RegressorMixin, BaseEstimator):
    """Predicts zero, and logs what it is fitted on."""

    def __init__(self, log):
        self.log = log

    def __sklearn_clone__(self):
        return self

    def fit(self, X, y):
        self.log.append(X)
        return self

    def predict(self, X):
        return np.zeros(len(X))


def test_the_linear_learner_is_least_squares(rng):
    z = rng.normal(size=(90, 3))
    problem = Problem.of(rng.normal(size=(90, 2)), rng.normal(size=(90, 2)), z[:, [0, 1, 2, 0]])
    splits, copies = folds(90, 1 / 3, rng), rng.normal(size=(4, 90, 2))
    fast = LinearLearner(problem, splits)
    slow = EstimatorLearner(LinearRegression(), problem, splits, rng)
    refitted = np.concatenate([slow.fit(copy)(copy) for copy in copies[:, None]])
    np.testing.assert_allclose(fast.fit(copies)(copies), refitted, atol=1e-9)
    np.testing.assert_allclose(
        fast.fit(copies[:1])(copies), slow.fit(copies[:1])(copies), atol=1e-9
    )


@pytest.mark.parametrize(
    ("resample", "refit", "test"),
    list(
        itertools.product(
            ["conditional", "marginal", "knockoff"], [True, False], ["permutation", "t"]
        )
    ),
)
def test_every_combination_agrees_with_a_loop_of_fits(resample, refit, test, rng):
    sample = generators.distribution_3(120, 0.2, rng)
    options = {"resample": resample, "refit": refit, "test": test, "n_permutations": 9, "rng": 1}
    fast = sm.coinp(*sample, learner="linear", **options)
    slow = sm.coinp(*sample, learner=LinearRegression(), standardise=False, **options)
    assert fast.statistic == pytest.approx(slow.statistic, rel=1e-8)
    assert fast.pvalue == pytest.approx(slow.pvalue, rel=1e-8)


def test_the_pvalue_is_the_rank_of_the_risk(rng):
    result = sm.coinp(*generators.distribution_3(200, 0.1, rng), n_permutations=49, rng=0)
    assert result.pvalue == (1 + np.sum(result.null_distribution <= result.statistic)) / 50


def test_the_t_test_is_scipys_paired_one(rng):
    losses = rng.exponential(size=(5, 30))
    result = _paired_t(iter([losses[:2], losses[2:]]), floor=False)
    expected = stats.ttest_rel(losses[1:].mean(axis=0), losses[0], alternative="greater")
    assert (result.statistic, result.pvalue) == pytest.approx(tuple(expected))


def test_the_sequential_stop_is_exact_over_every_ordering():
    pvalues = np.array(
        [
            _rank_risk(iter(np.split(np.array(order, float)[:, None], [2, 5])), 2).pvalue
            for order in itertools.permutations(range(6))
        ]
    )
    for level in np.unique(pvalues):
        assert np.mean(pvalues <= level) == pytest.approx(level)


def test_the_sequential_stop_saves_refits_and_keeps_small_pvalues(rng):
    log = []
    result = sm.coinp(*generators.proxy(60, 0, rng), learner=Spy(log), stop_after=5, rng=0)
    assert (result.pvalue, len(result.null_distribution), len(log)) == (1, 5, 2 * (1 + 5))
    sample = generators.proxy(300, 1, rng)
    whole, stopping = sm.coinp(*sample, rng=0), sm.coinp(*sample, stop_after=5, rng=0)
    assert stopping.pvalue == whole.pvalue == 0.01
    np.testing.assert_allclose(stopping.null_distribution, whole.null_distribution)


def test_the_default_learner_sees_what_a_linear_one_cannot(rng):
    first, second, z, noise = rng.normal(size=(4, 600))
    for x, effect in [
        (first, first * z),
        (first, np.cos(2 * first)),
        (np.column_stack([first, second]), first * second),
    ]:
        y = effect + z + noise
        assert sm.coinp(x, y, z, rng=0).pvalue == 0.01
        assert max(sm.cpi(x, y, z, rng=0).pvalue, sm.pcm(x, y, z, rng=0).pvalue) < 0.001


@pytest.mark.parametrize("learner", ["forest", "network"])
def test_named_learners_find_an_interaction(learner, rng):
    sample = generators.distribution_6(300, 3, rng)
    result = sm.coinp(*sample, learner=learner, n_permutations=4, rng=0)
    assert result.statistic < result.null_distribution.min()
    assert sm.cpi(*sample, learner=learner, rng=0).pvalue < 0.001


@pytest.mark.cuda
def test_networks_are_refitted_on_a_gpu(rng):
    sample = generators.distribution_6(500, 1, rng)
    assert sm.coinp(*sample, learner="network", device="cuda", rng=0).pvalue == 0.01


def test_a_users_regressor_is_seeded_and_left_unfitted(rng):
    learner = make_pipeline(RandomForestRegressor(2))
    sample = generators.proxy(60, 0, rng)
    first, second = (sm.cpi(*sample, learner=learner, rng=0) for _ in range(2))
    assert first.statistic == second.statistic
    assert learner[0].random_state is None and not hasattr(learner[0], "estimators_")


def test_a_regressor_can_have_the_columns_in_their_own_units(rng):
    x, z = rng.normal(size=(2, 200))
    counts = rng.poisson(np.exp(x + z / 2))
    assert sm.cpi(x, counts, z, learner=PoissonRegressor(), standardise=False, rng=0).pvalue < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "Forest"}, "learner must be one of"),
        ({"learner": LogisticRegression()}, "scikit-learn regressor"),
        ({"learner": LinearRegression}, "scikit-learn regressor"),
        ({"resample": "bootstrap"}, "resample must be one of"),
        ({"test": "z"}, "test must be one of"),
        ({"n_permutations": 0}, "n_permutations"),
        ({"holdout": 50}, "holdout must be a share"),
        ({"holdout": 0.01, "cross_fit": False}, "leaves 1 of 100 rows"),
        ({"holdout": 0.8}, "at most 0.5"),
        ({"cross_fit": True, "refit": False}, "cross_fit needs"),
        ({"stop_after": 5, "test": "t"}, "stop_after needs"),
    ],
)
def test_bad_options_are_refused(options, message, rng):
    with pytest.raises(ValueError, match=message):
        sm.coinp(*generators.proxy(100, 0, rng), **options)


@pytest.mark.parametrize(
    ("name", "n_fits", "n_draws"),
    [("coinp", 100, 99), ("acoinp", 1, 99), ("scpi", 2, 0), ("ascpi", 1, 0), ("cpi", 1, 0)],
)
def test_published_variants_fit_as_the_thesis_does(name, n_fits, n_draws, rng):
    log = []
    x, y, z = generators.distribution_3(100, 0, rng)
    result = sm.get(f"published.{name}")(x + 50, y, z, learner=Spy(log), rng=0)
    assert len(log) == n_fits
    assert n_draws == (0 if result.null_distribution is None else len(result.null_distribution))
    assert log[0].shape == (90, 2) and log[0][:, 0].min() > 40
    # x is shuffled within the training rows, and z stays in place.
    np.testing.assert_array_equal(np.sort(log[-1][:, 0]), np.sort(log[0][:, 0]))
    np.testing.assert_array_equal(log[-1][:, 1], log[0][:, 1])


def test_published_coinp_is_fooled_by_a_proxy_and_ours_is_not(rng):
    def count(test):
        samples = (generators.proxy(1000, 0, rng) for _ in range(40))
        results = (test(*one, learner="linear", n_permutations=19, rng=rng) for one in samples)
        return sum(result.pvalue <= 0.05 for result in results)

    assert count(sm.coinp) <= stats.binom.isf(1e-6, 40, 0.05) < count(sm.published.coinp)


def test_published_coinp_is_exact_when_x_is_independent_of_everything(rng):
    results = (
        sm.published.coinp(*rng.normal(size=(3, 60)), n_permutations=4, rng=rng) for _ in range(800)
    )
    _, counts = np.unique([result.pvalue for result in results], return_counts=True)
    assert len(counts) == 5 and stats.chisquare(counts).pvalue > 1e-6
