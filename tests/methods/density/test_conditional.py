import warnings

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor

import sstudy_methods as sm
from sstudy_methods.density import series
from sstudy_methods.density.cdfsnet.network import Decoder, Head
from sstudy_methods.density.distributions import Tabulated
from sstudy_methods.density.regressors import Forest, Neighbours, RegressionTask
from sstudy_methods.density.transforms import rescaling
from sstudy_methods.density.transforms.warps import Logistic
from sstudy_methods.neural.training import Step


def two_modes(n, seed):
    """Return features, a response, and the score of its true density."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(n, 2))
    y = np.sin(3 * X[:, 0]) + rng.choice([-1, 1], n) + rng.normal(0, 0.25, n)
    return X, y, 1 / (4 * 0.25 * np.sqrt(np.pi))


def problem_of(n):
    X, y, _ = two_modes(n, 0)
    return RegressionTask(
        features=X, y=y, position=(y + 4) / 8, n_held=50, basis="cosine", n_terms=9, shrink=True
    )


def test_gaussian_linear_is_least_squares():
    X, y, _ = two_modes(50, 0)
    design = np.column_stack([np.ones(50), X])
    slopes, (squares,), *_ = np.linalg.lstsq(design, y)
    expected = stats.norm.logpdf(y, design @ slopes, np.sqrt(squares / 47))
    np.testing.assert_allclose(sm.GaussianLinear().fit(X, y).log_likelihood(X, y), expected)


def test_one_neighbour_search_matches_a_regression_for_each_term():
    problem, new = problem_of(300), two_modes(20, 1)[0]
    regressor = Neighbours([7])
    regressor.fit(problem, np.random.default_rng(0))
    terms = series.terms("cosine", 9, problem.position)
    expected = KNeighborsRegressor(7).fit(problem.features, terms).predict(new)
    np.testing.assert_allclose(regressor.predict(new), expected, atol=0.02)
    means = KNeighborsRegressor(7).fit(problem.features, problem.y).predict(new)
    np.testing.assert_allclose(regressor.means(new), means)


@pytest.mark.parametrize("parent_size", [1, 20, 10_000])
def test_the_pruned_forest_matches_a_walk_down_each_tree(parent_size, monkeypatch):
    monkeypatch.setattr("sstudy_methods.density.regressors._PARENT_SIZES", [parent_size])
    problem, new = problem_of(300), two_modes(10, 1)[0]
    forest = Forest(n_trees=3)
    forest.fit(problem, np.random.default_rng(0))

    def walk(tree, row):
        node = 0
        while tree.children_left[node] >= 0 and tree.n_node_samples[node] >= parent_size:
            goes_left = np.float32(row[tree.feature[node]]) <= tree.threshold[node]
            node = (tree.children_left if goes_left else tree.children_right)[node]
        return node

    terms, expected = np.column_stack([series.terms("cosine", 9, problem.position), problem.y]), 0
    for tree in forest.trees_:
        ends = np.array([walk(tree, row) for row in problem.features])
        expected += np.array([terms[ends == walk(tree, row)].mean(axis=0) for row in new]) / 3
    np.testing.assert_allclose(forest.predict(new), expected[:, :-1], atol=0.02)
    np.testing.assert_allclose(forest.means(new), expected[:, -1])


@pytest.mark.parametrize("regressor", ["forest", "knn", "xgboost", KNeighborsRegressor(40)])
def test_flexcode_comes_near_the_true_density(regressor):
    model = sm.FlexCode(regressor, random_state=0).fit(*two_modes(2000, 0)[:2])
    X, y, best = two_modes(1000, 1)
    assert model.score(X, y) > 0.75 * best


@pytest.mark.parametrize(("n", "steps"), [(1000, 200), (20_000, 300)])
def test_cdfsnet_comes_near_the_true_density_and_is_calibrated(n, steps, device):
    model = sm.CDFSNet(width=32, depth=2, max_steps=steps, random_state=0, device=device)
    X, y, best = two_modes(1000, 1)
    assert model.fit(*two_modes(n, 0)[:2]).score(X, y) > 0.85 * best
    low, high = model.interval(X, 0.8).T
    # Twice the binomial allowance, since the fit has an error of its own.
    allowance = 2 * (stats.binom.isf(1e-6, 1000, 0.8) / 1000 - 0.8)
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.8, abs=allowance)


def skewed(factor):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    return X, np.exp(factor * (X[:, 0] + rng.normal(size=1000)))


@pytest.mark.filterwarnings("ignore:y has outliers")
@pytest.mark.parametrize("model", [sm.FlexCode(), sm.FlexCode("knn"), sm.CDFSNet(max_steps=150)])
def test_stray_tail_mass_does_not_swamp_the_mean(model):
    x = np.linspace(-1.5, -0.5, 50)
    means = model.set_params(random_state=0).fit(*skewed(2)).predict(x[:, None])
    assert 0.5 < means.mean() / np.exp(2 * x + 2).mean() < 2


def test_means_that_cannot_be_trusted_come_with_a_warning():
    X, y = skewed(1)
    with warnings.catch_warnings(action="error"):
        sm.FlexCode(random_state=0).fit(X, y).predict(X)
    for model in (
        sm.FlexCode(random_state=0).fit(X, np.append(np.log(y[1:]), 99999)),
        sm.FlexCode(KNeighborsRegressor(40), max_terms=5, random_state=0).fit(X, y),
    ):
        with pytest.warns(UserWarning, match=r"quantile\(X, 0.5\)"):
            model.predict(X[:3])


def test_the_published_network_learns(device):
    model = sm.published.CDFSNet(n_terms=12, depth=1, width=64, max_steps=400, random_state=0)
    model.set_params(device=device).fit(*two_modes(2000, 0)[:2])
    X, y, _ = two_modes(1000, 1)
    assert model.score(X, y) > 1.2 * sm.GaussianLinear().fit(X, y).score(X, y)


def test_cdfsnet_keeps_least_squares_on_gaussian_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4))
    y = X.sum(axis=1) + rng.normal(size=500)
    model = sm.CDFSNet(max_steps=60, random_state=0).fit(X, y)
    assert model.is_gaussian_
    assert model.score(X, y) == sm.GaussianLinear().fit(X, y).score(X, y)


def test_cdfsnet_takes_more_columns_than_rows():
    X = np.random.default_rng(0).normal(size=(20, 50))
    model = sm.CDFSNet(max_steps=5, width=8, random_state=0).fit(X, X[:, 0])
    assert np.isfinite(model.log_likelihood(-X, X[:, 1])).all()
    with pytest.raises(ValueError, match="more rows than coefficients"):
        sm.GaussianLinear().fit(X, X[:, 0])


def test_the_training_loss_is_the_log_density_that_is_predicted():
    # Wild coefficients on few nodes: whatever lies between two nodes, training cannot exploit it.
    head = Head(
        basis="cosine",
        n_terms=20,
        n_nodes=9,
        link="exp",
        loss="likelihood",
        adaptive=True,
        bounded=False,
    )
    decoder, rng = Decoder(head, torch.device("cpu")), np.random.default_rng(0)
    outputs, y = rng.normal(size=(1, 50, 22)).astype("f"), rng.normal(size=(50, 1))
    batch = torch.zeros(1, 50, 0), torch.tensor(np.hstack([y, 0 * y])[None], dtype=torch.float32)
    losses = decoder.loss(lambda *_: torch.from_numpy(outputs), batch, Step(None, None))
    location, scale, heights = np.split(decoder.decode(outputs)[0], [1, 2], axis=1)
    identity = rescaling.linear(np.array([-1.0, 1.0]))
    expected = Tabulated(heights, Logistic(identity, location, scale)).logpdf(y)
    np.testing.assert_allclose(-losses[0], expected[:, 0], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("fit", [rescaling.unskewed, rescaling.levelled])
def test_rescalings_make_a_skewed_sample_nearly_normal_and_can_be_undone(fit):
    y = np.random.default_rng(0).lognormal(size=5000)
    scale = fit(y)
    assert abs(stats.skew(scale.forward(y)[0])) < 0.3
    points = np.linspace(-50, 200, 101)
    np.testing.assert_allclose(scale.inverse(scale.forward(points)[0]), points, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sm.FlexCode("rf"), "regressor must be 'forest'"),
        (sm.FlexCode(KNeighborsRegressor), "an instance"),
        (sm.FlexCode(max_terms=0), "max_terms"),
        (sm.FlexCode(holdout=1), "holdout"),
        (sm.CDFSNet(link="relu"), "link"),
        (sm.CDFSNet(loss="squared"), "adaptive=False"),
        (sm.CDFSNet(width=0), "width"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*two_modes(30, 0)[:2])


def test_levelling_follows_a_heap_but_makes_no_spike_of_it():
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.random(5000), rng.normal(0.5, 1e-7, 250)])
    slopes = np.exp(rescaling.levelled(y).forward(np.linspace(0.49, 0.51, 2001))[1])
    assert 5 < slopes.max() / slopes[0] < 60
    assert np.abs(np.diff(slopes)).max() < slopes.max() / 10
