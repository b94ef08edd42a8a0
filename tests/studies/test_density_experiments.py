from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sstudy_methods as sm
from sstudy_studies.datasets import MissingData, tabular
from sstudy_studies.datasets.density_tasks import DensityTask
from sstudy_studies.experiment import NotComparable
from sstudy_studies.experiments.density import conditional_densities
from sstudy_studies.experiments.introduction import density_estimators
from sstudy_studies.generators.density import beta_mixture, beta_mixture_pdf


def test_the_beta_mixture_follows_its_density():
    grid = np.linspace(0, 1, 10_001)
    cdf = partial(np.interp, xp=grid, fp=beta_mixture_pdf(grid).cumsum() / 10_000)
    assert stats.kstest(beta_mixture(20_000, np.random.default_rng(0)), cdf).pvalue > 1e-6


def test_table_4_gives_an_added_estimator_its_exact_loss(tmp_path):
    class Uniform:
        def fit(self, y):
            pass

        def pdf(self, grid):
            return np.ones_like(grid)

    study = density_estimators.study("smoke", {"uniform": Uniform})
    results = study.replace(replications=3).run(tmp_path / "study.db", workers=1)
    table = {
        (*cell.row.values(), cell.column): cell.value for cell in density_estimators.losses(results)
    }
    exact = np.mean((beta_mixture_pdf(np.linspace(0, 1, 100_001)) - 1) ** 2)
    assert table[100, "uniform", "loss"] == pytest.approx(exact, rel=0.02)
    assert table[200, "npcompare", "replications"] == 3
    assert results.frame()["effective_draws"].min() > 300


def run_times():
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(300, 2)))
    times = np.exp(features[0] + rng.normal(0, 0.3, 300)).to_numpy()
    return tabular.Dataset(features=features, response=times, files=())


def test_a_worker_with_other_data_than_the_runner_refuses(tmp_path):
    file = tmp_path / "times.csv"
    file.write_text("the runner's")
    data = replace(run_times(), files=(file,))
    task = DensityTask(load=lambda: data, checksums=tuple(data.checksums), is_substitute=False)
    assert len(task.split(np.random.default_rng(0)).test_y) == 30
    file.write_text("a substitute file")
    with pytest.raises(MissingData, match=r"times\.csv is not the data"):
        task.split(np.random.default_rng(0))


def test_table_17_and_figure_34_from_a_small_study(tmp_path, monkeypatch):
    experiment = conditional_densities
    task = DensityTask(load=run_times, checksums=(), is_substitute=True, whiten=True)
    monkeypatch.setattr(experiment, "available_tasks", lambda: {"sgemm": task})
    study = experiment.study("smoke", {"my $5 line": sm.GaussianLinear})
    results = study.run(tmp_path / "study.db", workers=1)

    scores = {
        cell.row["method"]: cell for cell in experiment.scores(results) if cell.column == "score"
    }
    assert len(scores) == 13 and all(cell.mcse > 0 for cell in scores.values())
    assert scores["my $5 line"].value == scores["default_gaussian"].value
    assert scores["cdfsnet"].not_comparable == "Substitute data."
    assert results.frame()["grid_change"].max() < 1e-3
    with pytest.raises(NotComparable):
        list(experiment.network_wins(results, "cdfsnet", ""))
    checks = list(experiment.network_wins(results, "default_gaussian", "default_"))
    gap = scores["default_gaussian"].value - scores["default_fc_knn"].value
    assert len(checks) == 3 and checks[0].estimate == pytest.approx(gap, abs=1e-4)

    _, defaults = experiment.draw_densities(results).axes
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in defaults.lines[:3]]
    np.testing.assert_allclose(areas, 1, atol=0.05)


def test_the_full_scale_has_the_published_settings():
    methods = conditional_densities.thesis_methods("full")
    network, boosted = methods["cdfsnet"](), methods["fc_xgb"]()
    assert (network.depth, network.width, network.max_steps) == (10, 2500, None)
    assert (boosted.regressor.n_estimators, boosted.max_terms, boosted.standardise) == (
        500,
        29,
        False,
    )
    assert methods["equal_fc_rf"]().max_terms == network.n_terms
