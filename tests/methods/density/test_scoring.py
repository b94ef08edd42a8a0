from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sstudy_methods as sm

X = np.linspace(0, 1, 12)[:, None]
Y = X[:, 0] + np.random.default_rng(0).normal(0, 0.1, 12)


def normal(sd, area=1.0):
    return SimpleNamespace(pdf=lambda X, grid: area * stats.norm.pdf(grid, X, sd))


@pytest.mark.parametrize("sd", [0.1, 5])
def test_scores_match_the_normal_closed_forms(sd):
    found, z = sm.score_density(normal(sd), X, Y), (Y - X[:, 0]) / sd
    scores = (2 * stats.norm.pdf(z) - 1 / (2 * np.sqrt(np.pi))) / sd
    crps = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    np.testing.assert_allclose(found.scores, scores, rtol=1e-3)
    assert found.crps == pytest.approx(crps.mean(), rel=1e-3)
    assert found.se == pytest.approx(stats.sem(scores), rel=1e-3)
    assert found.n_points > 20_000 and found.change < 1e-3


def test_the_grid_is_refined_for_narrow_densities():
    rows = np.random.default_rng(0).random((5, 1))
    found = sm.score_density(normal(3e-5), rows, rows[:, 0], limits=(0, 1))
    assert found.n_points > 40_000
    assert found.score == pytest.approx((2 * stats.norm.pdf(0) - 0.5 / np.sqrt(np.pi)) / 3e-5, 1e-3)


def test_spikes_between_the_points_earn_no_score():
    with pytest.raises(ValueError, match=r"spikes|area 1"):
        sm.score_density(normal(1e-12), X, X[:, 0])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (normal(0.1, area=1.1), "area 1"),
        (normal(0.1, area=-1), "non-negative"),
        (normal(0.1, area=np.nan), "finite"),
        (SimpleNamespace(pdf=lambda X, grid: np.ones(len(X))), r"\(rows, points\)"),
    ],
)
def test_what_is_no_density_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        sm.score_density(model, X, Y)


@pytest.mark.parametrize("features", [None, X])
def test_the_density_of_one_variable_is_sent_to_its_own_score(features):
    with pytest.raises(ValueError, match=r"conditional densities.*model\.score\(y\)"):
        sm.score_density(sm.KDE(random_state=0).fit(Y), features, Y)


def test_a_coarse_grid_is_refused():
    with pytest.raises(ValueError, match="at least 10000"):
        sm.score_density(normal(1), X, Y, n_points=400)


def test_a_pipeline_scores_as_its_estimator_does():
    pipeline = make_pipeline(StandardScaler(), sm.FlexCode("knn", random_state=0)).fit(X, Y)
    assert sm.score_density(pipeline, X, Y).score == pytest.approx(pipeline.score(X, Y), rel=1e-3)


def test_ties_are_spread_and_other_values_stay():
    y = np.concatenate([np.full(500, 50.0), [20, 20], np.arange(101) + 0.25])
    spread = sm.spread_ties(y, rng=0)
    assert len(np.unique(spread)) == len(y)
    assert stats.kstest(spread[:500], stats.uniform(49.5, 1).cdf).pvalue > 1e-6
    assert np.abs(spread[500:502] - 20).max() <= 0.125
    np.testing.assert_array_equal(spread[502:], y[502:])


def test_whole_numbers_fill_their_own_cells():
    y = np.random.default_rng(0).integers(5, size=2000)
    spread = sm.spread_ties(y, rng=0)
    np.testing.assert_array_equal(spread.round(), y)
    assert stats.kstest(spread - y, stats.uniform(-0.5, 1).cdf).pvalue > 1e-6


def test_a_lonely_heap_stays_narrow_and_near_ties_count():
    y = np.concatenate([np.zeros(100), np.linspace(0.5, 1, 101), [0.1 + 0.2, 0.3]])
    spread = sm.spread_ties(y, rng=0)
    assert np.abs(spread - y).max() <= 0.005
    assert abs(spread[-1] - spread[-2]) > 1e-9


def test_offsets_do_not_repeat_a_feature_made_with_the_same_seed():
    feature = np.random.default_rng(0).random(1000)
    y = np.arange(1000) % 5
    assert stats.pearsonr(sm.spread_ties(y, rng=0) - y, feature).pvalue > 1e-6
