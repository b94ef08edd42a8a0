"""What every two-sample test promises."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import sstudy_methods as sm

TINY_THESIS_VAE = sm.published.VAE(depth=1, width=4, latent_dim=1, steps=3)
QUICK = {
    "vaecompare": partial(sm.vaecompare, vae=sm.VAE(width=8, steps=3, early_stopping=False)),
    "energy": sm.energy,
    "mmd": sm.mmd,
    "mmd_fuse": sm.mmd_fuse,
    "c2st": partial(sm.c2st, classifier=LogisticRegression()),
}
PUBLISHED = partial(sm.published.vaecompare, vae=TINY_THESIS_VAE, n_draws=20)
CLASSICAL = {"ks": sm.ks, "mann_whitney": sm.mann_whitney, "welch": sm.welch}


def each(tests):
    return pytest.mark.parametrize("test", tests.values(), ids=tests)


def samples(shift=0.0, n_columns=3):
    rng = np.random.default_rng(0)
    return rng.normal(size=(70, n_columns)), rng.normal(shift, size=(45, n_columns))


def test_all_are_registered():
    names = {method.name for method in sm.available("two-sample")}
    assert names >= {*QUICK, *CLASSICAL, "published.vaecompare"}


@each(QUICK | {"published": PUBLISHED})
def test_size_is_exact_for_unequal_samples_with_a_tied_column(test):
    rng = np.random.default_rng(1)

    def null_pvalue():
        pooled = np.column_stack([rng.lognormal(size=40), rng.poisson(0.5, size=40)])
        return test(pooled[:28], pooled[28:], n_permutations=3, rng=rng).pvalue

    # An observed split that is favoured or handicapped in any way leaves its middle rank.
    n_rejections = sum(null_pvalue() <= 0.5 for _ in range(160))
    low, high = stats.binom.interval(1 - 1e-5, 160, 0.5)
    assert low <= n_rejections <= high


@each(QUICK | {"published": PUBLISHED})
def test_pvalue_counts_the_observed_split_and_is_reproducible(test):
    x, y = samples()
    result, again = (test(x, y, n_permutations=19, rng=3) for _ in range(2))
    assert result.null_distribution.shape == (19,)
    assert result.pvalue == (1 + np.sum(result.null_distribution >= result.statistic)) / 20
    np.testing.assert_array_equal(result.null_distribution, again.null_distribution)


@each(QUICK | CLASSICAL)
def test_finds_a_clear_shift(test):
    assert test(*samples(shift=2, n_columns=1), rng=0).pvalue <= 0.001


@each(QUICK)
def test_units_and_constant_columns_change_nothing(test):
    x, y = samples(shift=0.2)
    plain = test(x, y, rng=0)
    x, y = (np.column_stack([s * [1e-9, 1, 1e12] + [0, 500, 0], [7] * len(s)]) for s in (x, y))
    rescaled = test(x, y, rng=0)
    assert rescaled.statistic == pytest.approx(plain.statistic, rel=1e-3)
    assert rescaled.pvalue == pytest.approx(plain.pvalue, abs=0.002)


@each(QUICK | CLASSICAL)
def test_one_constant_is_no_difference(test):
    assert test(np.full(12, 3.0), np.full(9, 3.0), rng=0).pvalue == 1


@each({name: test for name, test in QUICK.items() if name != "c2st"})
def test_splits_that_tie_are_counted(test):
    # Every split of these two values differs at least as much as the observed, balanced one.
    assert test([0.1, 0.7] * 20, [0.1, 0.7] * 15, rng=0).pvalue == 1


@each(QUICK)
def test_frames_are_matched_by_name_and_may_hold_text(test):
    x, y = (pd.DataFrame(sample, columns=list("abc")) for sample in samples())
    x["kind"], y["kind"] = ["u", "v"] * 35, ["v"] * 20 + ["w"] * 25
    result = test(x, y, rng=0)
    assert result.pvalue < 0.01
    assert test(x, y.iloc[:, ::-1], rng=0).statistic == result.statistic


@each(QUICK | CLASSICAL | {"published": PUBLISHED})
def test_bad_samples_are_refused(test):
    x, y = samples(n_columns=1)
    with pytest.raises(ValueError, match="y has NaN"):
        test(x, np.append(y, np.nan))
    with pytest.raises(ValueError, match="x must have at least"):
        test(x[:1], y)
    with pytest.raises(ValueError, match="column"):
        test(x, np.hstack([y, y]))


@each(QUICK | {"published": PUBLISHED})
def test_needs_a_permutation(test):
    with pytest.raises(ValueError, match="n_permutations must be an integer of at least 1"):
        test(*samples(), n_permutations=0)


def test_classical_tests_are_scipys():
    x, y = (sample[:, 0] for sample in samples(shift=0.3))
    welch = partial(stats.ttest_ind, equal_var=False)
    for ours, scipys in [
        (sm.ks, stats.ks_2samp),
        (sm.mann_whitney, stats.mannwhitneyu),
        (sm.welch, welch),
    ]:
        result = ours(x, y)
        assert (result.statistic, result.pvalue) == pytest.approx(tuple(scipys(x, y)))
