import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sstudy
from sstudy.fingerprint.code import code_of
from sstudy_studies.experiments.two_sample import two_sample_benchmark as benchmark
from sstudy_studies.experiments.two_sample import vae_images, vae_simulations
from sstudy_studies.generators import two_sample as generators
from sstudy_studies.reproduction.printed import printed_numbers
from sstudy_studies.reproduction.verdicts import compare_numbers

CASES = benchmark.ONE_COLUMN | benchmark.MANY_COLUMNS | {"skewed": generators.lognormal_contrast}


@pytest.mark.parametrize("generator", CASES.values(), ids=CASES)
def test_no_effect_is_the_null(generator):
    x, y = (s.reshape(3000, -1) for s in generator(3000, effect=0, rng=np.random.default_rng(0)))
    assert stats.ks_2samp(x.sum(axis=1), y.sum(axis=1)).pvalue > 1e-5


def test_two_modes_keep_the_mean_and_variance():
    _, y = generators.bimodal(200_000, 0.9, np.random.default_rng(0))
    assert (y.mean(), y.var(), y[y > 0].mean()) == pytest.approx((0, 1, 0.9), abs=0.015)


def test_a_class_against_itself_shares_no_image(monkeypatch):
    monkeypatch.setattr(vae_images, "load_cifar10", lambda label, side, rows: rows)
    x, y = vae_images.draw_images(4, 4, 2500, 32, np.random.default_rng(0))
    assert len({*x, *y}) == 5000


def printed_table_5(**factors):
    """Return results in which every variant has the p-values that the thesis prints."""
    rows = [
        {key: int(level) for key, level in number.row.items()}
        | {f"pvalue_{average}_{refits}": number.value for average, refits in vae_images.VARIANTS}
        for number in printed_numbers("table-5")
    ]
    frame = pd.DataFrame(rows).assign(method=vae_images.THESIS, **factors)
    return sstudy.Results.from_frame(frame, factors=["class_a", "class_b", "method", *factors])


@pytest.mark.parametrize(
    ("archive", "setting", "verdict"),
    [
        ("original", *vae_images.TEST_SETTING.level, "agrees"),
        ("jpeg", *vae_images.TEST_SETTING.level, "not comparable"),
        ("original", "smaller", "not comparable"),
    ],
)
def test_the_printed_pvalues_give_the_printed_errors_counted_once(archive, setting, verdict):
    cells = list(vae_images.error_cells(printed_table_5(archive=archive, setting=setting)))
    lines = compare_numbers(printed_numbers("table-13"), cells, "")
    found = [line for line in lines if line.row == "averaging=median; refits=without"]
    assert [(line.ours, line.printed, line.verdict) for line in found] == [
        (1, 1, verdict),
        (15, 15, verdict),
    ]


def test_outcomes_name_each_kind_of_error():
    cells = vae_images.outcome_cells(printed_table_5(), "pvalue_median_without")
    outcomes = {tuple(cell.row.values()): cell.value for cell in cells}
    assert [outcomes[pair] for pair in [(0, 0), (5, 5), (1, 6), (0, 8)]] == ["G", "E1", "G", "E2"]


@pytest.mark.parametrize(
    "experiment", [*vae_simulations.EXPERIMENTS, *benchmark.EXPERIMENTS], ids=lambda one: one.name
)
def test_added_tests_share_their_data_sets(experiment):
    def checksum(x, y):
        return (x.sum() + 2 * y.sum()) % 1

    study = experiment.study("smoke", {"first": checksum, "second": checksum})
    grid = study.design.grid
    labels = [grid.labels(configuration) for configuration in grid.configurations]
    factors = next(one for one in labels if one["method"] == "first")
    first, second = (study.replay(0, **factors | {"method": name}) for name in ("first", "second"))
    assert first["pvalue"] == second["pvalue"] != study.replay(1, **factors)["pvalue"]


@pytest.mark.parametrize("experiment", vae_simulations.EXPERIMENTS, ids=lambda one: one.name)
def test_a_configuration_has_the_same_code_at_every_scale(experiment):
    fingerprints = []
    for scale in ("smoke", "laptop", "full"):
        design = experiment.study(scale, {}).design
        keys = map(design.grid.key, design.grid.configurations)
        fingerprints.append(dict(zip(keys, code_of(design).fingerprints, strict=True)))
    for one, other in itertools.combinations(fingerprints, 2):
        assert all(one[key] == other[key] for key in one.keys() & other.keys())
        assert not any("published" in key for key in one.keys() & other.keys())
