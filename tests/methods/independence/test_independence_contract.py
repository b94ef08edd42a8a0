"""What every top-level conditional-independence test promises."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sstudy_methods as sm
from sstudy_studies.generators import independence as generators

NAMES = ["coinp", "cpi", "gcm", "pcm", "kci", "rcot"]


@pytest.fixture(params=NAMES)
def method(request):
    return sm.get(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def test_is_registered_and_states_its_assumption(method):
    assert method is getattr(sm, method.__name__)
    assert sm.describe(method.__name__).kind == "independence"
    assert "**Assumption.**" in method.__doc__


def test_a_seed_or_the_global_state_fixes_the_result(method, rng):
    sample = generators.proxy(150, 0, rng)
    assert method(*sample, rng=3).statistic == method(*sample, rng=3).statistic
    statistics = set()
    for _ in range(2):
        np.random.seed(5)
        statistics.add(method(*sample).statistic)
    assert len(statistics) == 1


@pytest.mark.parametrize("draw", [generators.interaction, generators.binary])
def test_units_do_not_matter(method, draw, rng):
    x, y, z = draw(200, 0.1, rng)
    plain = method(x, y, z, rng=0)
    scaled = method(1e-9 * x, 1e12 * y + 3e12, z * np.geomspace(1e5, 1e-5, z.shape[1]) - 7, rng=0)
    assert scaled.statistic == pytest.approx(plain.statistic, rel=1e-4)
    assert scaled.pvalue == pytest.approx(plain.pvalue, rel=1e-3)


def test_leaves_its_arguments_alone(method, rng):
    sample = generators.proxy(100, 0, rng)
    before = [values.copy() for values in sample]
    method(*sample, rng=0)
    assert all(map(np.array_equal, sample, before))


@pytest.mark.parametrize("b", [1, 1000])
def test_finds_a_strong_effect(method, b, rng):
    assert method(*generators.proxy(400, b, rng), rng=0).pvalue <= 0.01


def test_takes_blocks_factors_and_awkward_columns(method, rng):
    age = rng.normal(size=400)
    x = pd.DataFrame({"dose": rng.poisson(3, 400), "arm": rng.choice(list("abc"), 400), "one": 1})
    z = pd.DataFrame(
        {
            "age": age,
            "months": 12 * age,
            "site": pd.Categorical(rng.choice(["p", "q"], 400), ["p", "q", "unused"]),
            "flag": age > 1,
            "zero": 0.0,
        }
    )
    y = age + 3 * (x["arm"] == "b") + rng.normal(size=400)
    assert method(x, y, z, rng=0).pvalue <= 0.01
    assert method(x["arm"], pd.cut(y, 3, labels=["low", "mid", "high"]), z, rng=0).pvalue <= 0.01


def test_without_z_it_tests_plain_independence(method, rng):
    x, y, z = generators.proxy(300, 0, rng)
    assert method(x, y, None, rng=0).pvalue <= 0.01
    assert method(x, y, z[:, :0], rng=0).pvalue == method(x, y, None, rng=0).pvalue


def test_a_constant_is_independent_of_everything(method, rng):
    x, y, z = generators.proxy(50, 1, rng)
    assert method(np.full(50, 0.1), y, z).pvalue == method(x, ["same"] * 50, z).pvalue == 1


@pytest.mark.parametrize("name", ["coinp", "cpi", "gcm", "pcm"])
@pytest.mark.parametrize("learner", ["series", "linear"])
def test_what_z_determines_gives_no_evidence(name, learner, rng):
    x, y, z = generators.distribution_3(200, 0, rng)
    assert sm.get(name)(3 * z, y, z, learner=learner, rng=0).pvalue == 1
    assert sm.get(name)(x, 3 * z + 1, z, learner=learner, rng=0).pvalue == 1


@pytest.mark.parametrize("name", ["kci", "rcot"])
def test_kernel_tests_find_nothing_in_a_copy_of_a_binary_z(name, rng):
    z = rng.integers(2, size=200)
    assert sm.get(name)(z, z, z, rng=0).pvalue == 1


def test_bad_input_is_refused_by_name(method, rng):
    x, y, z = generators.proxy(50, 0, rng)
    with pytest.raises(ValueError, match="Column 'age' of z has NaN"):
        method(x, y, pd.DataFrame({"age": np.where(x > 1, np.nan, x)}))
    with pytest.raises(ValueError, match="y has NaN"):
        method(x, np.where(x > 1, np.inf, y), z)
    with pytest.raises(ValueError, match="x has 49, y has 50"):
        method(x[1:], y, z)
    with pytest.raises(ValueError, match="at least 20 rows; got 9"):
        method(x[:9], y[:9], z[:9])
    with pytest.raises(ValueError, match="x has no columns"):
        method(z[:, :0], y, z)


def test_the_fewest_rows_allowed_are_enough(method, rng):
    assert 0 < method(*generators.interaction(20, 0, rng), rng=0).pvalue <= 1


@pytest.mark.parametrize("name", ["coinp", "cpi", "gcm", "pcm"])
def test_more_columns_than_rows_are_refused(name, rng):
    with pytest.raises(ValueError, match=r"z has 60 columns .* for 50 rows"):
        sm.get(name)(*generators.post_nonlinear(50, 0, rng, dimension=60))


def test_a_proxy_for_z_does_not_fool_it(method, rng):
    options = {"n_permutations": 19} if method is sm.coinp else {}
    pvalues = [method(*generators.proxy(100, 0, rng), rng=rng, **options).pvalue for _ in range(80)]
    # A test of size 5% fails this once in a million seeds. Marginal shuffling rejects nearly all.
    assert np.sum(np.array(pvalues) <= 0.05) <= stats.binom.isf(1e-6, 80, 0.05)


def test_the_defaults_import_neither_torch_nor_scikit_learn():
    program = (
        "import sys, numpy as np, sstudy_methods as sm\n"
        "data = np.random.default_rng(0).normal(size=(3, 50))\n"
        f"[getattr(sm, name)(*data) for name in {NAMES}]\n"
        "assert not {'torch', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
