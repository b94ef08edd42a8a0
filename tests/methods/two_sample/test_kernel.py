import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp

import sstudy_methods as sm

M, N = 330, 240


@pytest.fixture(scope="module")
def pooled():
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.normal(size=(M, 3)), rng.normal(0.1, 1.2, size=(N, 3))])
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


def squared_mmd(pairs):
    kernel = squareform(pairs)
    within = kernel[:M, :M].sum() / (M * (M - 1)) + kernel[M:, M:].sum() / (N * (N - 1))
    return within - 2 * kernel[:M, M:].mean()


def test_energy_matches_its_definition(pooled):
    assert sm.energy(pooled[:M], pooled[M:]).statistic == pytest.approx(squared_mmd(-pdist(pooled)))


def test_mmd_matches_its_definition(pooled):
    distances = pdist(pooled)
    expected = squared_mmd(np.exp(-((distances / np.median(distances)) ** 2) / 2))
    assert sm.mmd(pooled[:M], pooled[M:]).statistic == pytest.approx(expected)


def test_mmd_fuse_matches_its_definition(pooled):
    scores = []
    for metric, profile in [("cityblock", lambda d: 2**0.5 * d), ("euclidean", lambda d: d**2 / 2)]:
        distances = pdist(pooled, metric)
        low, high = np.quantile(distances, [0.05, 0.95])
        for bandwidth in np.linspace(low / 2, 2 * high, 10):
            pairs = np.exp(-profile(distances / bandwidth))
            normaliser = np.sqrt(2 * np.sum(pairs**2) / (N * (N - 1)))
            scores.append(N * (N - 1) * squared_mmd(pairs) / normaliser)
    expected = logsumexp(scores, b=1 / 20)
    assert sm.mmd_fuse(pooled[:M], pooled[M:], n_permutations=9).statistic == pytest.approx(
        expected
    )


def test_too_many_rows_are_refused_at_once():
    with pytest.raises(ValueError, match=r"at most 20,000 rows.*vaecompare"):
        sm.mmd(np.zeros(15_000), np.zeros(15_000))
