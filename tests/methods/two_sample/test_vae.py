import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch import distributions

import sstudy_methods as sm
from sstudy_methods.two_sample.autoencoder import Bernoulli, Gaussian
from sstudy_studies.generators.two_sample import bimodal


def as_normal(output):
    mean, log_variance = output.chunk(2, dim=-1)
    return distributions.Normal(mean, (log_variance / 2).exp())


@pytest.mark.parametrize(
    ("likelihood", "reference"),
    [(Gaussian(), as_normal), (Bernoulli(), lambda logits: distributions.Bernoulli(logits=logits))],
)
def test_divergence_and_surprise_match_torch(likelihood, reference):
    generator = torch.Generator().manual_seed(0)
    first, second = 2 * torch.randn(2, 3, 7, 6, generator=generator, dtype=torch.float64)
    p, q = reference(first), reference(second)
    both_ways = distributions.kl_divergence(p, q) + distributions.kl_divergence(q, p)
    torch.testing.assert_close(likelihood.divergence(first, second), both_ways.mean(dim=-1) / 2)
    rows = (q.mean > 0.5).double()
    torch.testing.assert_close(likelihood.surprise(first, rows), -p.log_prob(rows).sum(dim=-1))


@pytest.fixture(scope="module")
def two_modes():
    rows = 10 + 50 * bimodal(3000, 0.9, np.random.default_rng(0))[1]
    return sm.VAE(random_state=0).fit(rows[:2000]), rows[2000:]


def test_learns_two_modes_that_a_normal_misses(two_modes):
    vae, held_out = two_modes
    assert vae.score(held_out) > stats.norm(10, 50).logpdf(held_out).mean() + 0.1
    drawn = vae.sample(4000, random_state=0)[:, 0]
    # The truth has 5% of its mass here, and a normal 16%.
    assert np.mean(np.abs(drawn - 10) < 10) < 0.1
    assert drawn.std() == pytest.approx(50, rel=0.1)


def test_scores_are_a_density_in_the_datas_units(two_modes):
    grid = np.linspace(-250, 250, 1001)
    assert np.trapezoid(np.exp(two_modes[0].score_samples(grid)), grid) == pytest.approx(1, abs=0.1)


def test_behaves_as_an_estimator(two_modes):
    vae, held_out = two_modes
    assert pickle.loads(pickle.dumps(vae)).score(held_out) == vae.score(held_out)
    with pytest.raises(NotFittedError):
        clone(vae).sample()


def test_bernoulli_learns_that_columns_agree():
    rows = np.repeat(np.random.default_rng(0).random((600, 1)) < 0.5, 8, axis=1)
    vae = sm.VAE("bernoulli", steps=400, random_state=0).fit(rows)
    assert np.isin(vae.sample(500, random_state=0).sum(axis=1), [0, 8]).mean() > 0.7
    assert -1.5 < vae.score(rows) < 0


def test_a_frame_is_sampled_as_a_frame():
    frame = pd.DataFrame({"size": np.arange(40.0), "kind": ["u", "v"] * 20, "one": 1})
    drawn = sm.VAE(steps=30, random_state=0).fit(frame).sample(50, random_state=0)
    assert list(drawn) == list(frame)
    assert set(drawn["kind"]) == {"u", "v"}
    assert (drawn["one"] == 1).all()


@pytest.mark.parametrize(
    ("vae", "message"),
    [
        (sm.VAE("bernoulli"), "Divide pixels by 255"),
        (sm.VAE("poisson"), "likelihood must be one of"),
        (sm.VAE(latent_dim=0), "latent_dim must be"),
        (sm.VAE(steps=None), "steps must be"),
    ],
)
def test_bad_settings_are_refused(vae, message):
    with pytest.raises(ValueError, match=message):
        vae.fit(np.arange(20.0))


def test_the_published_network_has_the_printed_size():
    rows = np.random.default_rng(0).normal(size=(30, 10))
    model = sm.published.VAE(steps=1).fit(rows).model_
    assert sum(tensor.numel() for tensor in model.parameters()) == 195_060
