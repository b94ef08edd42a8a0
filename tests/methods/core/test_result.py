import dataclasses

import numpy as np
import pytest
from scipy import stats

import sstudy_methods as sm


def test_null_rejections_match_the_exact_size():
    draws = np.random.default_rng(7).normal(size=(3000, 21))
    n_rejections = sum(sm.permutation_pvalue(row[0], row[1:]) <= 0.05 for row in draws)
    low, high = stats.binom.interval(1 - 1e-6, 3000, 1 / 21)
    assert low <= n_rejections <= high


def test_ties_count_even_when_rounding_splits_them():
    assert sm.permutation_pvalue(0.1 + 0.2, [0.3, 0.3, 0.0]) == 0.75
    assert sm.permutation_pvalue(0.0, [0.0, 0.0]) == 1


def test_one_wild_draw_makes_no_ties():
    assert sm.permutation_pvalue(2.0, [1.0, 1.0, -1e30]) == 0.25


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_statistics_must_be_finite(bad):
    with pytest.raises(ValueError, match="1 of 3"):
        sm.permutation_pvalue(1.0, [bad, 0.0])


def test_a_result_is_frozen_and_holds_its_own_draws():
    draws = np.array([1.0, 3.0, 0.0])
    result = sm.TestResult.from_resamples(2, draws)
    draws[:] = 9
    assert (result.statistic, result.pvalue) == (2, 0.5)
    assert result.null_distribution.tolist() == [1, 3, 0]
    with pytest.raises(ValueError, match="read-only"):
        result.null_distribution[0] = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.pvalue = 0


@pytest.mark.parametrize("pvalue", [-0.1, 1.1, np.nan])
def test_a_pvalue_must_be_a_probability(pvalue):
    with pytest.raises(ValueError, match="p-value must lie"):
        sm.TestResult(statistic=0, pvalue=pvalue)
