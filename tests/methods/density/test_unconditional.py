import numpy as np
import pytest
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

import sstudy_methods as sm
from sstudy_methods.density import series

UNIT = np.linspace(0, 1, 2001)


@pytest.mark.parametrize("basis", ["cosine", "fourier"])
def test_the_terms_are_orthonormal_and_their_means_are_right(basis):
    middles = (np.arange(1000) + 0.5) / 1000
    terms = np.column_stack([np.ones(1000), series.terms(basis, 7, middles)])
    np.testing.assert_allclose(terms.T @ terms / 1000, np.eye(8), atol=1e-10)
    np.testing.assert_allclose(series.terms(basis, 6, middles, first=3), terms[:, 4:7])
    np.testing.assert_allclose(series.mean_terms(basis, 7, middles[:99]), terms[:99, 1:].mean(0))


@pytest.mark.parametrize("n", [50, 5000])
def test_kde_matches_the_plain_sum_of_kernels(n):
    y, grid = np.random.default_rng(0).standard_t(3, n), np.linspace(-4, 4, 101)
    model = sm.KDE(0.2).fit(y)
    kernels = stats.norm(y[:, None], 0.2)
    np.testing.assert_allclose(model.pdf(grid), kernels.pdf(grid).mean(0), rtol=5e-3)
    np.testing.assert_allclose(model.cdf(grid), kernels.cdf(grid).mean(0), atol=1e-4)


def test_kde_bandwidth_is_near_the_best_and_ignores_an_outlier():
    y = np.random.default_rng(0).normal(size=2000)
    for sample in (y, np.append(y, 1e9)):
        ratio = sm.KDE(random_state=0).fit(sample).bandwidth_ / (1.06 * 2000**-0.2)
        assert 1 / 3 < ratio < 3


def test_fourier_density_is_the_series_lowered_and_cut_at_zero():
    y = np.random.default_rng(0).beta(30, 30, 300)
    model = sm.FourierDensity(4, basis="fourier", support=(0, 1)).fit(y)
    angles = 2 * np.pi * np.subtract.outer(UNIT, y)
    raw = 1 + 2 * (np.cos(angles) + np.cos(2 * angles)).mean(axis=1)
    density = model.pdf(UNIT)
    shift = np.median((raw - density)[density > 0.1])
    assert raw.min() < 0 < shift
    np.testing.assert_allclose(density, np.maximum(raw - shift, 0), atol=0.02)
    assert model.logpdf(1.01) == -np.inf


def test_fourier_cutoff_finds_the_last_true_term():
    rng = np.random.default_rng(0)
    y = rng.random(20_000)
    y = y[2 * rng.random(len(y)) < 1 + 0.5 * np.cos(7 * np.pi * y)]
    assert 7 <= sm.FourierDensity(support=(0, 1)).fit(y).n_terms_ <= 14


def metropolis(y, n_chains, n_steps, rng):
    """Sample the thesis' posterior with the cut-off summed out; return each chain's averages."""
    nodes = (np.arange(64) + 0.5) / 64
    table, sums = series.terms("fourier", 5, nodes), series.terms("fourier", 5, y).sum(axis=0)
    sds, masks = np.array([2, 2, 4, 4, 6]) ** -1.5, np.tril(np.ones((5, 5)))

    def evaluate(beta):
        cut = beta[:, None] * masks
        heights = np.exp(cut @ table.T)
        logs = cut @ sums - len(y) * np.log(heights.mean(axis=2))
        shares = special.softmax(logs, axis=1)
        density = np.einsum("ci,cin->cn", shares / heights.mean(axis=2), heights)
        target = special.logsumexp(logs, axis=1) - np.sum((beta / sds) ** 2, axis=1) / 2
        return np.column_stack([target, beta, shares, density])

    state, total = evaluate(np.zeros((n_chains, 5))), 0
    for step in range(-200, n_steps):
        proposal = evaluate(state[:, 1:6] + 0.08 * rng.normal(size=(n_chains, 5)))
        is_accepted = np.log(rng.random(n_chains)) < proposal[:, 0] - state[:, 0]
        state = np.where(is_accepted[:, None], proposal, state)
        total += state[:, 6:] * (step >= 0)
    return nodes, total / n_steps


def test_importance_sampling_matches_a_long_markov_chain():
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.beta(1.1, 3, 60), rng.beta(5, 1.1, 40)])
    nodes, chains = metropolis(y, 100, 2000, rng)
    model = sm.published.BayesianFourierDensity(support=(0, 1), n_draws=10_000, random_state=0)
    found = np.concatenate([model.fit(y).cutoff_probabilities_, model.pdf(nodes)])
    assert model.effective_sample_size_ > 10_000
    # Both sides' errors; no posterior standard deviation here is above 0.3.
    error = np.hypot(stats.sem(chains), 0.3 / np.sqrt(model.effective_sample_size_))
    assert np.abs((found - chains.mean(axis=0)) / error).max() < stats.norm.isf(1e-6 / 138)


def test_credible_bands_hold_the_mean_and_narrow_with_more_data():
    rng, grid, widths = np.random.default_rng(0), np.linspace(-1.5, 1.5, 7), []
    for n in (100, 10_000):
        model = sm.BayesianFourierDensity(random_state=0).fit(rng.normal(size=n))
        low, high = model.credible_band(grid, 0.99)
        assert (low < model.pdf(grid)).all() and (model.pdf(grid) < high).all()
        assert (np.abs(model.pdf(grid) - stats.norm.pdf(grid)) < high - low).all()
        widths.append(np.mean(high - low))
    assert widths[1] < widths[0] / 5


def test_too_few_effective_draws_are_reported():
    with pytest.warns(ConvergenceWarning, match="effective draws"):
        sm.BayesianFourierDensity(2, n_draws=20).fit(np.arange(30))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sm.KDE("scott"), "bandwidth"),
        (sm.KDE(-1), "bandwidth"),
        (sm.KDE(holdout=0.5), "holdout"),
        (sm.FourierDensity(10**9), "at most 2000"),
        (sm.FourierDensity(basis="haar"), "basis"),
        (sm.FourierDensity(support=(0, 1)), "within support"),
        (sm.FourierDensity(support=(0, np.inf)), "two finite numbers"),
        (sm.BayesianFourierDensity(prior_scale=0), "prior_scale"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(30))
