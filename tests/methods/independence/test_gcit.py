import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import sstudy_methods as sm
from sstudy_methods.independence.gcit import sampler
from sstudy_methods.independence.gcit import training as game
from sstudy_methods.independence.gcit.networks import InformationNetwork
from sstudy_methods.independence.gcit.statistics import (
    ResidualDependence,
    largest_correlation,
    randomised_dependence,
    response_residuals,
)
from sstudy_methods.neural.noise import Noise
from sstudy_methods.neural.optimiser import StackedOptimiser
from sstudy_studies.generators import independence as generators

CPU = torch.device("cpu")
BRIEF = sm.GAN(iterations=10)


def draws_for(x, z, gan, device="cpu", n_draws=50):
    fitted = sampler.Sampler(
        x[:, None], z, gan, True, np.random.default_rng(0), torch.device(device)
    )
    return np.concatenate(list(fitted.draws(n_draws)))[:, np.argsort(fitted.rows), 0]


@pytest.mark.parametrize(
    "gan",
    [
        sm.GAN(),
        sm.GAN(energy_weight=0, iterations=400, critic_steps=3, rate=0.003, betas=(0.5, 0.9)),
    ],
    ids=["default", "critic alone"],
)
def test_the_generator_learns_the_conditional_mean_and_spread(gan, device):
    x, _, z = generators.distribution_3(1000, 0, np.random.default_rng(0))
    drawn = draws_for(x, z, gan, device)
    assert np.std(drawn.mean(axis=0) - 0.9 * z[:, 0]) < 0.15
    assert np.sqrt(drawn.var(axis=0).mean()) == pytest.approx(np.sqrt(1 - 0.9**2), rel=0.2)


def test_binary_x_is_drawn_as_binary_with_its_odds():
    x, _, z = generators.binary(1000, 0, np.random.default_rng(0))
    drawn = draws_for(x, z, sm.GAN(), n_draws=200)
    assert set(np.unique(drawn)) == {0, 1}
    assert np.abs(drawn.mean(axis=0) - stats.logistic.cdf(2 * z[:, 0])).mean() < 0.07


def test_a_rare_value_is_still_drawn():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(500, 1))
    x = 1.0 * (z[:, 0] + rng.logistic(size=500) > 3.5)
    assert draws_for(x, z, sm.GAN()).mean() == pytest.approx(x.mean(), rel=0.5)


@pytest.mark.parametrize(("cross_fit", "n_tested"), [(True, 100), (False, 34)])
def test_no_row_is_drawn_by_a_generator_that_saw_it(cross_fit, n_tested, monkeypatch):
    seen = []

    def train(x, z, member_rows, *rest):
        seen.extend(member_rows)
        return game.train_generators(x, z, member_rows, *rest)

    monkeypatch.setattr(sampler, "train_generators", train)
    x, z = np.random.default_rng(0).normal(size=(2, 100, 1))
    fitted = sampler.Sampler(x, z, BRIEF, cross_fit, np.random.default_rng(0), CPU)
    assert len(set(fitted.rows)) == n_tested == next(fitted.draws(2)).shape[1]
    for training, tested in zip(seen, np.array_split(fitted.rows, len(seen)), strict=True):
        assert sorted([*training, *tested]) == list(range(100))


def test_the_information_network_finds_dependence_and_only_that():
    noise = Noise(2, 0, CPU)
    network = InformationNetwork(1, sm.GAN(), noise)
    optimiser = StackedOptimiser(network, sm.Recipe(rate=0.05, batch_size=1, steps=1))
    correlation = torch.tensor([0, 0.9])[:, None, None]

    def bound(n_rows):
        x = noise.normal(n_rows, 1)
        return network(x, correlation * x + (1 - correlation**2).sqrt() * noise.normal(n_rows, 1))

    for _ in range(300):
        optimiser.advance()
        optimiser.descend(-bound(256))
    independent, dependent = bound(50_000).tolist()
    assert abs(independent) < 0.02
    assert 0.2 < dependent < -np.log(1 - 0.9**2) / 2


def test_the_information_weight_pulls_the_draws_away_from_x():
    x, _, z = generators.distribution_3(600, 0, np.random.default_rng(0))
    plain, penalised = (
        np.corrcoef(draws_for(x, z, gan)[0], x)[0, 1]
        for gan in (sm.GAN(validation_share=0, information_weight=weight) for weight in (0, 1000))
    )
    assert penalised < plain - 0.2


def test_the_residual_statistic_matches_a_loop():
    rng = np.random.default_rng(0)
    draws, (y, z) = rng.normal(size=(6, 80, 2)), rng.normal(size=(2, 80, 1))
    residuals, weights = response_residuals(y, z)
    measure = ResidualDependence([draws[:4], draws[4:]], residuals, weights)
    totals = 0
    for power, x_weight in [(1, 0.75), (2, 0.25)]:
        for columns in np.moveaxis(draws**power - (draws**power).mean(axis=0), 2, 0):
            for residual, weight in zip(residuals.T, weights, strict=True):
                products = columns * residual
                variances = np.sum(products**2, axis=1)
                squared_t = products[0].sum() ** 2 / np.maximum(variances[0], [0, variances.mean()])
                totals += x_weight / 2 * weight * np.exp(squared_t / 2)
    assert [measure(draws)[0], measure.cautiously(draws)[0]] == pytest.approx(np.log(totals))


def test_the_papers_statistics_measure_dependence():
    rng = np.random.default_rng(0)
    x, unrelated = rng.normal(size=(2, 2000, 1))
    versions = np.stack([-x, x**2, unrelated, np.ones_like(x)])
    expected = [abs(stats.pearsonr(version[:, 0], x[:, 0]).statistic) for version in versions[:3]]
    np.testing.assert_allclose(largest_correlation(versions, x), [*expected, 0])
    np.testing.assert_allclose(randomised_dependence(versions, x, rng), [1, 1, 0, 0], atol=0.12)


@pytest.mark.parametrize(
    ("generator", "b"),
    [
        (generators.distribution_2, 0.6),
        (generators.distribution_3, 0.3),
        (generators.distribution_6, 0.6),
        (generators.binary, 0.6),
    ],
)
def test_clear_dependence_is_found(generator, b, device):
    sample = generator(1000, b, np.random.default_rng(0))
    assert sm.gcit(*sample, n_permutations=99, rng=0, device=device).pvalue == 0.01


def test_the_confounded_null_that_defeats_the_published_test_is_kept():
    rng = np.random.default_rng(0)
    samples = [generators.post_nonlinear(300, 0, rng) for _ in range(15)]
    n_rejections = sum(sm.gcit(*one, n_permutations=99, rng=rng).pvalue <= 0.05 for one in samples)
    assert n_rejections <= stats.binom.isf(1e-4, 15, 0.05)
    published = sm.published.gcit(
        *samples[0], statistic="pearson", gan=sm.published.GAN(iterations=50), rng=0
    )
    assert published.pvalue < 0.01
    assert len(published.null_distribution) == 1000


def test_the_published_gan_stops_once_the_critic_is_content(monkeypatch):
    played, play = [], game.Game.play
    monkeypatch.setattr(game.Game, "play", lambda *arguments: played.append(play(*arguments)))
    sample = generators.post_nonlinear(60, 0, np.random.default_rng(0))
    sm.published.gcit(*sample, gan=sm.published.GAN(tolerance=1e9), n_permutations=9, rng=0)
    assert len(played) == 1


def test_the_seed_fixes_the_result_in_any_units():
    x, y, z = generators.proxy(200, 0.1, np.random.default_rng(0))
    first = sm.gcit(x, y, z, gan=BRIEF, rng=1)
    second = sm.gcit(1e-9 * x, 1e9 * y + 3, 1e4 * z - 1, gan=BRIEF, rng=1)
    np.testing.assert_allclose(first.null_distribution, second.null_distribution, atol=1e-6)
    assert first.pvalue == second.pvalue


@pytest.mark.parametrize("statistic", ["residual", "rdc", "pearson"])
def test_factors_blocks_and_degenerate_columns_work(statistic):
    rng = np.random.default_rng(0)
    group, other, noise = rng.choice(["a", "b", "c"], 200), *rng.normal(size=(2, 200))
    x = pd.DataFrame({"group": group, "noise": noise})
    z = pd.DataFrame({"other": other, "twice": 2 * other, "constant": 1, "side": other > 0})
    y = 3.0 * (group == "b") + rng.normal(size=200)
    options = {"statistic": statistic, "gan": BRIEF, "n_permutations": 19, "rng": 0}
    assert sm.gcit(x, y, z, **options).pvalue == 0.05
    assert sm.gcit(x, y, None, **options).pvalue == 0.05
    assert sm.gcit(np.ones(200), y, z, **options).pvalue == 1


def test_a_response_that_z_fits_exactly_is_independent():
    z = np.random.default_rng(0).normal(size=100)
    assert sm.gcit(2 * z, 3 * z, z, gan=BRIEF, rng=0).pvalue == 1


def test_a_users_statistic_gets_the_rows_in_step():
    x, y, z = generators.distribution_3(100, 0, np.random.default_rng(0))
    result = sm.gcit(x, y, z, statistic=lambda x, y, z: np.mean(x * y + y * z), gan=BRIEF, rng=0)
    expected = np.corrcoef([y, x, z[:, 0]])[0, 1:].sum()
    assert result.statistic == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistic": "mmd"}, "statistic must be one of"),
        ({"n_permutations": 0}, "n_permutations"),
        ({"gan": {"width": 3}}, "gan must be"),
        ({"y": np.full(50, np.nan)}, "y has NaN"),
        ({"z": np.ones(49)}, "same number of rows"),
        ({"z": np.random.default_rng(0).normal(size=(50, 60))}, "z has 60 columns"),
    ],
)
def test_bad_arguments_are_refused_before_training(options, message, monkeypatch):
    monkeypatch.delattr(sampler, "train_generators")
    data = dict(zip("xyz", np.random.default_rng(0).normal(size=(3, 50)), strict=True))
    with pytest.raises((ValueError, TypeError), match=message):
        sm.gcit(**data | options)
