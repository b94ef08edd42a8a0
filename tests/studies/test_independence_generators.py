from functools import partial

import numpy as np
import pytest
from scipy import integrate, special, stats

from sstudy_studies.generators import independence as generators

N = 100_000
# A correct generator fails one check in ten million.
LIMIT = stats.norm.isf(0.5e-7)


def assert_mean(values, expected):
    assert abs(values.mean() - expected) <= LIMIT * stats.sem(values)


def assert_moments(values, mean, variance):
    assert_mean(values, mean)
    assert_mean((values - mean) ** 2, variance)


def draw(generator, b, n=N):
    return generator(n, b, np.random.default_rng(11))


def test_distribution_2_has_skew_normal_features_and_noise():
    x, y, z = draw(generators.distribution_2, 0.6)
    for feature in [x, *z.T]:
        assert_moments(feature, *stats.skewnorm.stats(2, scale=0.1))
    w1, w2, w3, w5 = z.T
    mu = 0.7056 * abs(w1) ** 1.3 + 0.1601 * np.cos(w2) + 0.3915 * np.log(abs(w1 * w3))
    mu += 0.6 * np.log(abs(x)) + 0.747 * abs(w5) ** 0.5
    assert_moments(y - 2 * mu, *stats.skewnorm.stats(4, loc=-0.3, scale=1.1))


def test_distribution_1_shows_only_the_third_feature():
    x, y, z = draw(generators.distribution_2, 0.6, n=20)
    np.testing.assert_equal(tuple(draw(generators.distribution_1, 0.6, n=20)), (x, y, z[:, 2:3]))


@pytest.mark.parametrize("b", [0, 0.6])
@pytest.mark.parametrize(
    ("generator", "x_moments", "xz_mean", "noise", "noise_moments"),
    [
        (generators.distribution_3, (0, 1), 0.9, lambda x, y, z, b: y - 3 * z - b * x, (0, 0.25)),
        (generators.distribution_4, (0, 13 / 12), 1,
         lambda x, y, z, b: y - 3 * z - b * x, (0.5, 0.05)),
        (generators.distribution_5, (0, 1), 0, lambda x, y, z, b: y - x**2 - b * x, (0, 1)),
        (generators.distribution_6, (0, 1), 0, lambda x, y, z, b: y - z**2 - b * x * z, (0, 1)),
        (generators.proxy, (1, 2.25), 0, lambda x, y, z, b: y - z**2 - b * x, (0, 1)),
        (generators.heteroscedastic, (0, 2.25 + np.sqrt(2 / np.pi)), 1,
         lambda x, y, z, b: (y - z - b * x) / (0.5 + abs(z)), (0, 1)),
        (generators.binary, (0.5, 0.25),
         integrate.quad(lambda z: z * special.expit(2 * z) * stats.norm.pdf(z), -9, 9)[0],
         lambda x, y, z, b: y - z - z**2 / 2 - b * x, (0, 1)),
    ],
)  # fmt: skip
def test_moments_with_one_covariate(generator, x_moments, xz_mean, noise, noise_moments, b):
    x, y, z = draw(generator, b)
    assert z.shape == (N, 1)
    z = z[:, 0]
    assert_moments(x, *x_moments)
    assert_mean(x * z, xz_mean)
    assert_moments(noise(x, y, z, b), *noise_moments)
    assert_mean((noise(x, y, z, b) - noise_moments[0]) * x, 0)


def test_heavy_tailed_parts_follow_student_t():
    x, y, z = draw(generators.heavy_tailed, 0.6)
    z = z[:, 0]
    for part in (z, x - z, y - z - 0.6 * x):
        assert stats.kstest(part, stats.t(3).cdf).pvalue > 1e-7


@pytest.mark.parametrize(
    ("generator", "confounder"),
    [
        (generators.threshold, lambda z: 2 * ((z[:, 0] > 0.5) & (z[:, 1] < 0))),
        (generators.maximum, lambda z: 2 * z.max(axis=1)),
    ],
)
def test_rough_confounders_leave_standard_normal_noise(generator, confounder):
    x, y, z = draw(generator, 0.5)
    assert_moments(x - confounder(z), 0, 1)
    assert_moments(y - 0.5 * x - confounder(z), 0, 1)


def test_interaction_confounds_without_a_main_effect():
    x, y, z = draw(generators.interaction, 0)
    assert_moments(x, 0, 2)
    assert_mean(x * y, 1)
    assert_mean(x * z[:, 0], 0)


@pytest.mark.parametrize("b", [0, 0.5])
def test_linear_links_give_the_stated_regression(b):
    x, y, z = draw(generators.post_nonlinear, b)
    assert_moments(z[:, 0], 0, 2)
    design = np.column_stack([x, z])
    coefficients, (rss,), *_ = np.linalg.lstsq(design, y)
    covariance = rss / N * np.linalg.inv(design.T @ design)
    assert abs(coefficients[0] - b) < LIMIT * np.sqrt(covariance[0, 0])
    assert abs(coefficients[1:].sum() - 1) < LIMIT * np.sqrt(covariance[1:, 1:].sum())
    if b:
        assert_moments(x, 0, 2)
    else:
        assert np.corrcoef(x, y)[0, 1] > 0.3


def test_nonlinear_links_are_drawn_from_all_three():
    generator = partial(generators.post_nonlinear, dimension=100, links="nonlinear")
    rng = np.random.default_rng(3)
    samples = [generator(500, 0, rng) for _ in range(60)]
    # Only exp(-t) is positive, and only tanh(t) is bounded by one.
    shapes = {(bool(y.min() > 0), bool(abs(y).max() <= 1)) for _, y, _ in samples}
    assert shapes == {(True, False), (False, True), (False, False)}
    assert_moments(samples[0].z.ravel(), 1, 1)


def test_unknown_links_are_refused():
    with pytest.raises(ValueError, match="links must be"):
        generators.post_nonlinear(10, 0, np.random.default_rng(0), links="cubic")
