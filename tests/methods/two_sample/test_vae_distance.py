import numpy as np
import pytest
from matplotlib.figure import Figure

import sstudy_methods as sm
from sstudy_methods.two_sample.distance import divergence_test, yardsticks
from sstudy_studies.generators import two_sample as generators


def distance(generator, effect, **options):
    x, y = generator(2000, effect, np.random.default_rng(0), **options)
    return sm.vae_distance(x, y, n_refits=1, n_draws=500, rng=0)


def test_a_unit_shift_lands_on_its_yardstick():
    found = distance(generators.shift, 1, dimension=3)
    assert found.mean == pytest.approx(found.yardsticks["N(0, 1) against N(1, 1)"], rel=0.25)
    assert found.baseline.mean() < 0.03


def test_sees_shape():
    found = distance(generators.bimodal, 0.9)
    assert found.median > max(0.1, 10 * np.median(found.baseline))


def test_dependent_columns_are_close_to_themselves():
    assert distance(generators.surface, 0).median < 0.1


def test_bernoulli_yardsticks_are_the_thesis():
    values = list(yardsticks("bernoulli").values())
    assert values == pytest.approx([0.1857, 0.0811, 0.0201, 0.0008], abs=5e-5)


def test_refits_differ_and_are_plotted():
    x, y = np.random.default_rng(0).random((2, 40, 4))
    vae = sm.VAE("bernoulli", steps=5)
    found = sm.vae_distance(x, y[:25], vae=vae, n_refits=3, n_draws=50, rng=0)
    assert found.divergences.shape == found.baseline.shape == (3, 50)
    assert len(np.unique(found.divergences[:, 0])) == 3
    ax = found.plot(Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(found.yardsticks)
    assert len(ax.get_xticklabels()) == 2


def test_the_average_is_over_all_refits_and_draws():
    divergences = np.array([[[1, 1], [1, 9]], [[2, 2], [2, 2]]])
    assert divergence_test(divergences, "mean").pvalue == 0.5
    assert divergence_test(divergences, "median").pvalue == 1


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_published_test_sees_a_large_shift(device):
    x, y = generators.shift(200, 3, np.random.default_rng(0), dimension=2)
    vae = sm.published.VAE(depth=1, width=16, latent_dim=2, steps=150)
    options = {"n_permutations": 9, "n_refits": 2, "n_draws": 100, "device": device}
    assert sm.published.vaecompare(x, y, vae=vae, rng=0, **options).pvalue == 0.1
