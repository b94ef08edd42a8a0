import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sstudy_methods as sm


def rare_events(rng):
    x, y = rng.random((2, 300)) < 0.05
    return x * 1.0, y * 1.0, rng.normal(size=300)


def outlying_z(rng):
    z = rng.normal(size=150)
    x, y = z + rng.normal(size=(2, 150))
    return x, y, np.append(z[:-1], 99999)


@pytest.mark.parametrize(
    ("null", "name", "n_runs"),
    [
        (rare_events, "gcm", 60),
        (rare_events, "pcm", 150),
        (rare_events, "rcot", 60),
        (rare_events, "kci", 60),
        (outlying_z, "kci", 30),
    ],
)
def test_the_level_holds(null, name, n_runs):
    rng = np.random.default_rng(0)
    rejections = sum(sm.get(name)(*null(rng), rng=rng).pvalue <= 0.05 for _ in range(n_runs))
    assert rejections <= stats.binom.isf(1e-5, n_runs, 0.05)


@pytest.mark.parametrize("name", ["cpi", "gcm", "pcm", "kci", "rcot"])
def test_rare_events_that_do_coincide_are_found(name):
    rng = np.random.default_rng(1)
    x = rng.random(1000) < 0.1
    y = rng.random(1000) < 0.05 + 0.6 * x
    assert sm.get(name)(x, y, rng.normal(size=1000), rng=rng).pvalue < 0.01


def test_the_cells_of_two_factors_are_adjusted_for():
    rng = np.random.default_rng(2)
    a, b = rng.integers(6, size=(2, 600))
    z = pd.DataFrame({"a": a, "b": b}).astype("category")
    x, y = rng.normal(size=(2, 600))
    cell_means = 0.3 * rng.normal(size=(6, 6))[a, b]
    confounded = sm.gcm(x + cell_means, y + cell_means, z)
    assert confounded.statistic == pytest.approx(sm.gcm(x, y, z).statistic)


@pytest.mark.parametrize("test", [sm.kci, sm.rcot])
def test_an_x_that_is_a_column_of_z_gives_no_evidence(test):
    z = np.random.default_rng(3).normal(size=200)
    assert test(2 * z, z**2, z).pvalue == 1


def test_rows_in_another_order_are_refused():
    table = pd.DataFrame(np.random.default_rng(4).normal(size=(50, 3)), columns=[*"xyz"])
    with pytest.raises(ValueError, match="same index in different orders"):
        sm.gcm(table["x"], table["y"], table[["z"]].sort_values("z"))


def test_levels_that_differ_only_in_type_are_refused():
    with pytest.raises(ValueError, match="one type"):
        sm.energy(pd.Categorical([1, 2] * 20), pd.Series(["1", "2"] * 20))
