import numpy as np
import pytest
from scipy import optimize, stats

from sstudy_methods.independence.adjustment import adjust_for
from sstudy_methods.independence.knockoffs import knockoff_sampler, largest_gaps
from sstudy_methods.independence.problem import Problem
from sstudy_methods.independence.resampling import conditional_sampler, marginal_sampler
from sstudy_studies.generators import independence as generators


@pytest.fixture
def rng():
    return np.random.default_rng(13)


def conditional_copies(sample, rng):
    problem = Problem.of(*sample)
    adjustment = adjust_for(problem.z, problem.x)
    sampler = conditional_sampler(problem.x, adjustment, [np.arange(problem.n_rows)], rng)
    return problem.blocks[0].in_own_units(sampler(200, rng))


def test_marginal_shuffles_are_uniform_within_parts_and_keep_rows_whole(rng):
    x = np.column_stack([np.arange(5.0), -np.arange(5.0)])
    copies = marginal_sampler(x, [np.array([4, 0, 2]), np.array([1, 3])])(6000, rng)
    np.testing.assert_array_equal(copies[..., 0], -copies[..., 1])
    orders, counts = np.unique(copies[..., 0], axis=0, return_counts=True)
    assert len(orders) == 12 and np.all(orders % 2 == np.arange(5) % 2)
    assert stats.chisquare(counts).pvalue > 1e-6


def test_conditional_copies_keep_the_mean_and_spread_given_z(rng):
    x, _, z = sample = generators.heteroscedastic(3000, 0, rng)
    noise = conditional_copies(sample, rng)[..., 0] - z[:, 0]
    scale = 0.5 + np.abs(z[:, 0])
    for rows in (scale < 0.8, scale > 1.8):
        assert (noise / scale)[:, rows].std() == pytest.approx(1, abs=0.15)
    # Strata of 10 to 19 rows keep about a tenth of the real noise.
    assert abs(np.corrcoef(noise[0], x - z[:, 0])[0, 1]) < 0.25


def test_copies_of_a_binary_x_are_binary_with_the_same_odds(rng):
    x, y, z = generators.binary(3000, 0, rng)
    order = np.argsort(x)
    copies = conditional_copies((x[order], y[order], z[order]), rng)[..., 0].round(9)
    assert set(np.unique(copies)) == {0, 1}
    for rows in (z[order, 0] < -0.5, z[order, 0] > 0.5):
        assert copies[:, rows].mean() == pytest.approx(x[order][rows].mean(), abs=0.01)
    assert np.mean(copies != x[order]) > 0.2


def test_copies_of_a_factor_have_one_level_a_row(rng):
    z = rng.normal(size=300)
    levels = np.array(list("abcd"))[np.digitize(z + rng.normal(size=300), [-1, 0, 1])]
    copies = conditional_copies((levels, z, z), rng).round(9)
    assert copies.shape[2] == 3 and set(np.unique(copies.sum(axis=2))) == {0, 1}


@pytest.mark.parametrize("correlation", [0, 0.4, -0.9, 0.999])
def test_gaps_of_two_features_have_their_closed_form(correlation):
    gaps = largest_gaps(np.array([[1, correlation], [correlation, 1]]))
    np.testing.assert_allclose(gaps, min(1, 2 * (1 - abs(correlation))), atol=1e-4)


def test_gaps_match_a_general_optimiser(rng):
    correlation = np.corrcoef(rng.normal(size=(5, 12)))

    def slack(gaps):
        return np.linalg.eigvalsh(2 * correlation - np.diag(gaps))

    slow = optimize.minimize(
        lambda gaps: -gaps.sum(),
        np.zeros(5),
        bounds=[(0, 1)] * 5,
        constraints={"type": "ineq", "fun": slack},
    )
    gaps = largest_gaps(correlation)
    assert slack(gaps).min() >= 0 and gaps.sum() == pytest.approx(-slow.fun, abs=1e-3)


def test_knockoffs_have_the_moments_of_x(rng):
    x, _, z = generators.distribution_3(500, 0, rng)
    x = 5 + 3 * x[:, None]
    copies = knockoff_sampler(x, z, [np.arange(500)])(400, rng)[..., 0]
    real = np.cov(x.T, z.T)
    found = np.mean([np.cov([copy, x[:, 0], z[:, 0]])[0] for copy in copies], axis=0)
    gap = 2 * (1 - np.corrcoef(x.T, z.T)[0, 1])
    np.testing.assert_allclose(found, [real[0, 0], (1 - gap) * real[0, 0], real[0, 1]], rtol=0.01)
    assert copies.mean() == pytest.approx(x.mean(), abs=0.03)


def test_knockoffs_survive_collinear_and_constant_columns(rng):
    x, z = rng.normal(size=(2, 50, 1))
    copies = knockoff_sampler(x, np.hstack([z, 2 * z, 0 * z]), [np.arange(50)])(1, rng)
    assert np.isfinite(copies).all() and np.std(copies[0] - x) > 0.5
