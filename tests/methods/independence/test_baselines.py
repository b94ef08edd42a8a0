import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.linear_model import LassoCV
from sklearn.neighbors import KNeighborsRegressor

import sstudy_methods as sm
from sstudy_methods.independence.kernels import weighted_chi2_tail
from sstudy_studies.generators import independence as generators


@pytest.fixture
def rng():
    return np.random.default_rng(15)


def test_linear_gcm_is_the_normalised_covariance_of_residuals(rng):
    x, y, z = generators.distribution_3(300, 0.1, rng)
    design = np.column_stack([np.ones(300), z])
    hat = design @ np.linalg.pinv(design)
    products = (x - hat @ x) * (y - hat @ y)
    t = products.sum() / np.sqrt(np.sum(products**2 / (1 - np.diag(hat))))
    result = sm.gcm(x, y, z, learner="linear")
    assert (result.statistic, result.pvalue) == pytest.approx((t**2, 2 * stats.norm.sf(abs(t))))


def test_gcm_of_a_block_ignores_how_it_is_coded(rng):
    x, y, z = rng.normal(size=(200, 2)), *rng.normal(size=(2, 200))
    recoded = x @ [[1, 1, 2], [1, -3, 0]]
    plain, other = (sm.gcm(block, y, z, learner="linear") for block in (x, recoded))
    assert other.pvalue == pytest.approx(plain.pvalue)
    assert plain.pvalue == pytest.approx(stats.chi2.sf(plain.statistic, 2))


@pytest.mark.parametrize("test", [sm.gcm, sm.pcm])
def test_a_regressor_is_cross_fitted(test, rng):
    # In its own rows, a nearest neighbour leaves no residual and would find nothing.
    sample = generators.distribution_3(500, 3, rng)
    assert test(*sample, learner=KNeighborsRegressor(1), rng=0).pvalue < 0.001
    null = generators.proxy(500, 0, rng)
    assert test(*null, learner=KNeighborsRegressor(10), rng=0).pvalue > 1e-6


def test_gcm_with_a_regularised_learner_takes_more_columns_than_rows(rng):
    z = rng.normal(size=(80, 100))
    x = z[:, 0] + rng.normal(size=80)
    lasso = LassoCV(alphas=[0.1, 0.3], cv=2)
    assert sm.gcm(x, 3 * x + z[:, 1], z, learner=lasso, rng=0).pvalue < 0.001


@pytest.mark.parametrize(("n", "width"), [(120, 1.2), (250, 0.7)])
@pytest.mark.parametrize("draw", [generators.proxy, generators.interaction])
def test_kci_matches_its_definition(n, width, draw, rng):
    sample = draw(n, 0.2, rng)
    x, y, z = (stats.zscore(values.reshape(n, -1), ddof=1) for values in sample)
    centring = np.eye(n) - 1 / n

    def kernel(values):
        squared = cdist(values, values, "sqeuclidean")
        return centring @ np.exp(-squared / (2 * width**2 * z.shape[1])) @ centring

    residual = 1e-3 * np.linalg.inv(kernel(z) + 1e-3 * np.eye(n))
    kx, ky = (residual @ kernel(values) @ residual for values in (np.hstack([x, z / 2]), y))
    weights = np.linalg.eigvalsh(kx * ky)
    mean, variance = weights.sum(), 2 * np.sum(weights**2)
    null = stats.gamma(mean**2 / variance, scale=variance / mean)
    result = sm.kci(*sample, correct_leverage=False)
    assert result.statistic == pytest.approx(np.trace(kx @ ky), rel=1e-5)
    assert result.pvalue == pytest.approx(null.sf(np.trace(kx @ ky)), rel=1e-4)
    assert sm.kci(*sample).pvalue > result.pvalue


def test_kci_holds_its_level_with_few_rows_and_several_columns(rng):
    samples = [generators.distribution_2(200, 0, rng) for _ in range(200)]
    # Without the leverage correction, about one in five is rejected.
    count = sum(sm.kci(*sample).pvalue <= 0.05 for sample in samples)
    assert count <= stats.binom.isf(1e-6, 200, 0.05)


def test_kci_refuses_more_rows_than_its_limit(rng):
    with pytest.raises(ValueError, match=r"at most 5000 rows.*sm.rcot"):
        sm.kci(*generators.proxy(5001, 0, rng))


@pytest.mark.parametrize("test", [sm.kci, sm.rcot])
def test_kernel_tests_see_an_effect_on_the_spread(test, rng):
    x, z, noise = rng.normal(size=(3, 400))
    assert test(x, z + np.exp(x) * noise, z, rng=0).pvalue < 0.001


def test_the_weighted_chi_squared_tail_is_near_a_simulated_one(rng):
    assert weighted_chi2_tail(9, np.full(3, 2.0)) == pytest.approx(stats.chi2.sf(4.5, 3))
    weights = np.array([1, 0.5, 0.2, 0.05])
    draws = rng.chisquare(1, size=(200_000, 4)) @ weights
    for level in (0.05, 0.01):
        tail = weighted_chi2_tail(np.quantile(draws, 1 - level), weights)
        assert tail == pytest.approx(level, rel=0.15)
