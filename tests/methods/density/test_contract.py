"""One contract, which every density estimator must keep."""

import pickle
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import integrate, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sstudy_methods as sm

FALSE_ALARM = 1e-6
ESTIMATORS = {
    "KDE": sm.KDE,
    "FourierDensity": sm.FourierDensity,
    "BayesianFourierDensity": partial(sm.BayesianFourierDensity, 8),
    "published.KDE": sm.published.KDE,
    "published.BayesianFourierDensity": sm.published.BayesianFourierDensity,
    "GaussianLinear": sm.GaussianLinear,
    "FlexCode": sm.FlexCode,
    "FlexCode-knn": partial(sm.FlexCode, "knn"),
    "FlexCode-xgboost": partial(sm.FlexCode, "xgboost", max_terms=10),
    "FlexCode-ridge": partial(sm.FlexCode, Ridge(), max_terms=10),
    "published.FlexCode": partial(sm.published.FlexCode, max_terms=4),
    "CDFSNet": partial(sm.CDFSNet, width=16, depth=1, max_steps=30),
    "CDFSNet-fixed": partial(sm.CDFSNet, 16, adaptive=False, width=16, depth=1, max_steps=20),
    "published.CDFSNet": partial(sm.published.CDFSNet, depth=1, width=16, max_steps=30),
}
CONDITIONAL = [
    name for name in ESTIMATORS if isinstance(ESTIMATORS[name](), sm.ConditionalDensityEstimator)
]
every = pytest.mark.parametrize("name", ESTIMATORS)
conditional = pytest.mark.parametrize("name", CONDITIONAL)


def draw(n, seed):
    """A response far from the unit interval, with two modes that no normal law could fit."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "colour": pd.Categorical(rng.choice(["red", "green", "blue"], n)),
            "flag": rng.random(n) < 0.5,
            "constant": 3.0,
        }
    )
    X["twice"] = 2 * X["size"]
    noise = rng.choice([-1.5, 1.5], n) + rng.normal(0, 0.4, n)
    return X, -500 + 40 * (X["size"] + 2 * (X["colour"] == "red") + noise).to_numpy()


X, Y = draw(400, 0)
X_NEW, Y_NEW = draw(200, 1)


def make(name):
    model = ESTIMATORS[name]()
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


def data(name, X, y):
    return (X, y) if name in CONDITIONAL else (y,)


@cache
def fitted(name):
    return make(name).fit(*data(name, X, Y))


def call(model, method, *arguments, X=X_NEW[:3], **options):
    """Return (rows, points) from either kind of estimator."""
    if isinstance(model, sm.ConditionalDensityEstimator):
        return getattr(model, method)(X, *arguments, **options)
    return getattr(model, method)(*arguments, **options)[None]


def fine_grid(model, X):
    low, high = call(model, "quantile", [1e-6, 1 - 1e-6], X=X).T
    return np.linspace(low.min(), high.max(), 20_001)


def test_every_registered_estimator_is_under_contract():
    kinds = ("density", "conditional-density")
    assert {method.name for kind in kinds for method in sm.available(kind)} <= set(ESTIMATORS)


@every
@pytest.mark.parametrize("distance", [0, 30, 1e300])
def test_densities_have_area_one_near_and_far_from_the_data(name, distance):
    model = fitted(name)
    row = X_NEW[:1].assign(size=distance, twice=-distance, colour="unseen")
    grid = fine_grid(model, row)
    density = call(model, "pdf", grid, X=row)
    assert np.isfinite(density).all() and density.min() >= 0
    areas = integrate.cumulative_trapezoid(density, grid, initial=0)
    np.testing.assert_allclose(areas[:, -1], 1, atol=1e-3)
    np.testing.assert_allclose(call(model, "cdf", grid[::200], X=row), areas[:, ::200], atol=1e-3)


@every
def test_log_density_is_finite_outside_the_training_range(name):
    points = Y.mean() + np.ptp(Y) * np.array([-3, -0.7, -0.3, 0, 0.3, 0.7, 3])
    logs = call(fitted(name), "logpdf", points)
    assert np.isfinite(logs).all()
    np.testing.assert_allclose(np.exp(logs), call(fitted(name), "pdf", points), atol=1e-300)


@every
def test_quantiles_invert_the_distribution_function(name):
    model, levels = fitted(name), np.array([0, 1e-4, 0.05, 0.5, 0.95, 1 - 1e-4, 1])
    quantiles = call(model, "quantile", levels)
    assert (np.diff(quantiles) > 0).all()
    np.testing.assert_allclose(np.vstack(call(model, "cdf", quantiles)) - levels, 0, atol=1e-7)
    np.testing.assert_allclose(call(model, "interval", 0.9), quantiles[:, [2, 4]])
    assert not call(model, "pdf", [-np.inf, np.inf]).any()


@every
def test_samples_follow_the_density(name):
    model = fitted(name)
    draws = call(model, "sample", 2000, random_state=0)
    assert stats.kstest(call(model, "cdf", draws).ravel(), "uniform").pvalue > FALSE_ALARM
    np.testing.assert_array_equal(draws, call(model, "sample", 2000, random_state=0))


@every
def test_score_and_crps_match_their_definitions(name):
    model, rows, y = fitted(name), X_NEW[:3], Y_NEW[:3]
    grid = np.union1d(fine_grid(model, rows), y)
    heights = np.broadcast_to(call(model, "pdf", y), (3, 3)).diagonal()
    score = np.mean(2 * heights - np.trapezoid(call(model, "pdf", grid) ** 2, grid))
    crps = np.trapezoid((call(model, "cdf", grid) - (grid >= y[:, None])) ** 2, grid).mean()
    assert model.score(*data(name, rows, y)) == pytest.approx(score, rel=1e-3, abs=2e-6)
    assert model.crps(*data(name, rows, y)) == pytest.approx(crps, rel=3e-3)


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name != "published.KDE"])
def test_results_do_not_depend_on_the_units_of_y(name):
    unit = 2.0**-70
    rescaled = make(name).fit(*data(name, X, Y * unit))
    expected = call(fitted(name), "pdf", Y_NEW)
    found = call(rescaled, "pdf", Y_NEW * unit) * unit
    np.testing.assert_allclose(found, expected, atol=0.01 * expected.max())


@every
def test_clones_and_pickles_give_the_same_densities(name):
    model = fitted(name)
    copies = [pickle.loads(pickle.dumps(model)), clone(model).fit(*data(name, X, Y))]
    for copy in copies:
        np.testing.assert_array_equal(call(copy, "pdf", Y_NEW), call(model, "pdf", Y_NEW))


@every
def test_works_in_a_pipeline_in_a_grid_search(name):
    pipeline = make_pipeline(FunctionTransformer(), make(name))
    search = GridSearchCV(pipeline, {"functiontransformer__validate": [False]}, cv=2, refit=False)
    search.set_params(error_score="raise").fit(*(data(name, X[:120], Y[:120])))
    by_hand = make(name).fit(*data(name, X[60:120], Y[60:120])).score(*data(name, X[:60], Y[:60]))
    assert search.cv_results_["split0_test_score"] == pytest.approx([by_hand])


@every
def test_plots_draw_the_density_and_the_pit(name):
    model, (left, right) = fitted(name), Figure().subplots(1, 2)
    assert model.plot_density(*data(name, X_NEW[:3], Y_NEW[:3]), ax=left) is left
    grid, drawn = left.lines[0].get_data()
    np.testing.assert_allclose(drawn, call(model, "pdf", grid)[0])
    model.plot_pit(*data(name, X_NEW, Y_NEW), bins=10, ax=right)
    assert right.patches[0].get_data().values.mean() == pytest.approx(1)


@every
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.where(np.arange(400) == 7, np.nan, Y), "y has NaN.*position 7"),
        (np.full(400, 2.5), "y must vary"),
        (np.where(Y > -500, "high", "low"), "y must be numeric"),
        (np.column_stack([Y, Y]), "y must be one column"),
        (Y[:1], "at least"),
    ],
)
def test_a_bad_response_is_refused(name, y, message):
    with pytest.raises(ValueError, match=message):
        make(name).fit(*data(name, X[: len(y)], y))


@every
def test_bad_questions_are_refused(name):
    for method in ("pdf", "sample"):
        with pytest.raises(NotFittedError):
            call(make(name), method, 1)
    for method, argument, message in [
        ("pdf", [0, np.nan], "NaN"),
        ("quantile", [0.5, 95], r"\[0, 1\]; got 95"),
        ("interval", 90, "coverage"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(fitted(name), method, argument)


@every
def test_a_discrete_response_gives_a_warning_and_a_proper_density(name):
    with pytest.warns(sm.TiedResponseWarning, match="spread_ties"):
        model = make(name).fit(*data(name, X[:100], (Y[:100] > -480).astype(int)))
    assert np.isfinite(call(model, "logpdf", [0, 0.5, 1])).all()
    assert call(model, "cdf", [-100, 100]).round(3).tolist()[0] == [0, 1]


@conditional
def test_rows_are_independent_of_their_company_and_of_the_order_of_columns(name):
    model, many = fitted(name), pd.concat([X_NEW] * 11)
    together = model.pdf(many, Y_NEW[:5])
    alone = model.pdf(many.iloc[-1:, ::-1], Y_NEW[:5])
    np.testing.assert_allclose(together[-1:], alone, atol=1e-5 * together.max())
    own = model.log_likelihood(X_NEW[:5], Y_NEW[:5])
    np.testing.assert_allclose(np.exp(own), together[:5].diagonal(), atol=1e-5 * together.max())


# These two average y itself, which is checked beside their regressors.
@pytest.mark.parametrize("name", sorted(set(CONDITIONAL) - {"FlexCode", "FlexCode-knn"}))
def test_predict_gives_the_mean(name):
    model = fitted(name)
    grid = fine_grid(model, X_NEW[:3])
    means = np.trapezoid(grid * model.pdf(X_NEW[:3], grid), grid)
    np.testing.assert_allclose(model.predict(X_NEW[:3]), means, atol=0.005 * Y.std())


@conditional
def test_rows_in_another_order_are_refused(name):
    model, y = fitted(name), pd.Series(Y)
    with pytest.raises(ValueError, match="same index in different orders"):
        make(name).fit(X, y[::-1])
    methods = [model.log_likelihood, model.pit, model.score, model.crps, model.plot_density]
    for method in [*methods, model.plot_pit, partial(sm.score_density, model)]:
        with pytest.raises(ValueError, match="same index in different orders"):
            method(X[:3], y[:3][::-1])


@conditional
def test_bad_features_are_refused(name):
    with pytest.raises(ValueError, match="Column 'size' of X has NaN"):
        make(name).fit(X.assign(size=np.nan), Y)
    with pytest.raises(ValueError, match="X has 400, y has 399"):
        make(name).fit(X, Y[1:])
    with pytest.raises(ValueError, match="must have the columns"):
        fitted(name).pdf(X.drop(columns="flag"), [0])
    with pytest.raises(ValueError, match="each of the 3 rows"):
        fitted(name).pdf(X[:3], np.zeros((2, 5)))


@pytest.mark.parametrize(
    "name", ["FourierDensity", "BayesianFourierDensity", "FlexCode", "CDFSNet"]
)
@pytest.mark.parametrize("law", [stats.cauchy, stats.lognorm(2.5)], ids=["cauchy", "lognormal"])
def test_a_long_tail_does_not_flatten_the_bulk(name, law):
    y = law.rvs(size=400, random_state=0)
    levels = np.linspace(0.1, 0.9, 9)
    found = call(make(name).fit(*data(name, X, y)), "cdf", law.ppf(levels), X=X_NEW).mean(axis=0)
    assert np.abs(found - levels).max() < stats.kstwo.isf(FALSE_ALARM, len(y))
