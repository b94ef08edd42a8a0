import numpy as np
import pytest
from scipy import stats

import sstudy_methods as sm
from sstudy_methods.two_sample.evidence import Contrast, fuse
from sstudy_methods.two_sample.splits import draw_splits, standardised_differences
from sstudy_studies.generators import two_sample as generators


def shape_in_one_column(n, effect, rng):
    pair = generators.bimodal(n, effect, rng)
    return [np.column_stack([sample, rng.normal(size=(n, 19))]) for sample in pair]


def one_correlated_pair(n, effect, rng):
    pair = generators.correlation(n, effect, rng, dimension=2)
    return [np.column_stack([sample, rng.normal(size=(n, 38))]) for sample in pair]


@pytest.mark.parametrize(
    ("generator", "effect"),
    [
        (generators.bimodal, 0.9),
        (shape_in_one_column, 0.95),
        (one_correlated_pair, 0.5),
        (generators.scale, 0.12),
        (generators.sparse_shift, 0.4),
        (generators.surface, 0.1),
        (generators.blobs, 0.85),
    ],
)
def test_sees_each_kind_of_difference(generator, effect):
    x, y = generator(1000, effect, np.random.default_rng(0))
    assert sm.vaecompare(x, y, n_permutations=99, rng=0).pvalue == 0.01


def test_one_wild_value_hides_nothing():
    x, y = generators.shift(300, 0.7, np.random.default_rng(0), dimension=1)
    x[0] = 1e30
    assert sm.vaecompare(x, y, n_permutations=99, rng=0).pvalue == 0.01


def test_refuses_a_bernoulli_autoencoder():
    with pytest.raises(ValueError, match="vae must be a Gaussian VAE"):
        sm.vaecompare(np.arange(9), np.arange(9), vae=sm.VAE("bernoulli"))


@pytest.fixture
def features_and_splits():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2500, 12)).astype(np.float32)
    return features, draw_splits(np.arange(2500) < 900, 999, rng)


def test_differences_are_those_of_the_means_over_their_standard_error(features_and_splits):
    features, splits = features_and_splits
    gaps = [features[split].mean(axis=0) - features[~split].mean(axis=0) for split in splits[:5]]
    error = np.sqrt((1 / 900 + 1 / 1600) * 2500 / 2499)
    found = standardised_differences(features - features.mean(axis=0), splits[:5])
    np.testing.assert_allclose(found, np.array(gaps) / error, atol=1e-4)


def test_evidence_is_about_minus_the_log_of_a_pvalue(features_and_splits):
    features, splits = features_and_splits
    plain, whitened = Contrast.of([features], splits), Contrast.whitened(features, splits)
    low, high = stats.binom.interval(1 - 1e-6, 1000, 0.05)
    for evidence in (plain.overall, whitened.overall):
        assert low <= np.sum(evidence > -np.log(0.05)) <= high


def test_blocks_of_columns_give_the_same_evidence(features_and_splits):
    features, splits = features_and_splits
    whole = Contrast.of([features], splits)
    in_blocks = Contrast.of(np.split(features, [5, 6], axis=1), splits)
    np.testing.assert_allclose(in_blocks.overall, whole.overall, atol=1e-3)
    np.testing.assert_allclose(in_blocks.largest, whole.largest, atol=1e-3)


def test_fusing_treats_every_split_alike():
    rng = np.random.default_rng(0)
    parts, order = rng.exponential([[1], [5]], size=(2, 100)), rng.permutation(100)
    fused = fuse(zip([1, 2], parts, strict=True))
    np.testing.assert_allclose(fuse(zip([1, 2], parts[:, order], strict=True)), fused[order])


@pytest.mark.cuda
def test_runs_on_a_gpu():
    x, y = generators.bimodal(1000, 0.9, np.random.default_rng(0))
    assert sm.vaecompare(x, y, rng=0, device="cuda").pvalue == 0.001
