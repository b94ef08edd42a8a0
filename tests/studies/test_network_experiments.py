import numpy as np
import pytest
from scipy import stats

import sstudy_methods as sm
from sstudy_studies.experiments.independence import gcit_poster
from sstudy_studies.experiments.introduction import neural_networks
from sstudy_studies.generators.networks import random_network, waves


def test_waves_have_their_mean_and_unit_noise():
    features, y = waves(20_000, np.random.default_rng(0))
    noise = y - np.cos(features[:, 0]) - np.sin(features[:, 1])
    for values in (*features.T, noise):
        assert stats.kstest(values, "norm").pvalue > 1e-6


def test_a_random_network_is_piecewise_linear():
    outputs = random_network(np.linspace(-1, 1, 20_001), np.random.default_rng(0))
    is_bend = np.abs(np.diff(outputs, 2)) > 1e-10 * np.abs(outputs).max()
    assert 0 < is_bend.mean() < 0.1


def test_the_full_scale_has_the_papers_grid():
    assert neural_networks.WIDTHS[:3] == [50, 84, 119]
    assert (len(neural_networks.WIDTHS), neural_networks.WIDTHS[-1]) == (14, 500)


def test_a_narrow_network_with_batch_norm_comes_near_the_noise():
    errors = neural_networks.fit_network(50, False, True, 100, np.random.default_rng(0), "cpu")
    # A constant prediction has an error of 1.63.
    assert errors == pytest.approx({"train_mse": 1.1, "test_mse": 1.1}, abs=0.2)


def test_every_method_of_a_panel_sees_the_same_data():
    seen = []

    def record(x, y, z, rng):
        seen.append(np.column_stack([x, y, z]))
        return sm.TestResult(statistic=0, pvalue=rng.random(len(seen))[-1])

    for _ in range(2):
        gcit_poster.run_test("nonlinear", 7, 0, 50, 1, record, np.random.default_rng(0), "cpu")
    assert seen[0].shape == (50, 9)
    np.testing.assert_array_equal(*seen)
