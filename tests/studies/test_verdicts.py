import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sstudy import Results
from sstudy_studies.experiment import Cell, Check
from sstudy_studies.reproduction.printed import Printed, printed_numbers
from sstudy_studies.reproduction.verdicts import compare_numbers, holm, judge_claim
from sstudy_studies.summaries import checks


def printed(value, se, n=1, rounding=0.0005):
    return Printed(row={"n": str(n)}, column="score", value=value, se=se, rounding=rounding)


def cell(value, mcse=None, key=1, **fields):
    return Cell(row={"n": key}, column="score", value=value, mcse=mcse, **fields)


def test_printed_numbers_keep_their_precision():
    lasso = printed_numbers("table-1")[0]
    assert lasso.row == {"distribution": "complete", "n": "100", "method": "lasso"}
    assert (lasso.value, lasso.se, lasso.rounding) == (0.803, 0.035, 0.0005)
    assert {number.rounding for number in printed_numbers("table-13")} == {0}
    assert sum(math.isnan(number.value) for number in printed_numbers("table-17")) == 1
    assert printed_numbers("figure-1") == []


def test_holm_matches_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.8]).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("theirs", "ours", "verdict"),
    [
        (printed(0.5, 0.01), cell(0.525, 0.01), "agrees"),
        (printed(0.5, 0.01), cell(0.535, 0.01), "differs"),
        (printed(0.001, 0.0), cell(0.0022, 0.0001), "agrees"),  # only thanks to rounding
        (printed(0.5, 0.01), cell(0.52, 0.1), "inconclusive"),
        (printed(0.5, 0.01), cell(0.9, 0.1), "differs"),
        (printed(0.5, 0.01), cell(0.9, 0.1, n=3), "inconclusive"),
        (printed(0.5, 0.01), cell(0.5, math.nan, n=1), "inconclusive"),
        (printed(0.5, 0.01), cell(0.5, 0.01, n_missing=1), "inconclusive"),
        (printed(0.5, 0.01), cell(0.5, 0.01, not_comparable="other data"), "not comparable"),
        (printed(0.5, None), cell(0.5, 0.01), "not comparable"),
        (printed(math.nan, None), cell(0.5), "not comparable"),
        (printed(0.5, None), cell(0.53, 0.01, printed_se=0.02), "agrees"),
        (printed(18, None, rounding=0), cell(9, printed_value=9), "agrees"),
        (printed(15, None, rounding=0), cell(14), "differs"),
        (printed(0.5, 0.01), cell(math.nan, math.nan), "not run"),
        (printed(0.5, 0.01), cell(0.5, 0.01, key=2), "not run"),
    ],
)
def test_verdict_on_a_number(theirs, ours, verdict):
    [comparison] = compare_numbers([theirs], [ours], "absent")
    assert comparison.verdict == verdict
    assert comparison.reason


def test_a_corrected_slip_still_shows_what_was_printed():
    ours = cell(9, printed_value=9, note="each pair was counted twice")
    [comparison] = compare_numbers([printed(18, None, rounding=0)], [ours], "absent")
    assert "Each pair was counted twice. The paper prints 18." in comparison.reason


def test_a_faithful_table_seldom_differs():
    rng = np.random.default_rng(0)

    def differs():
        theirs, ours = rng.normal(0, 0.01, size=(2, 12))
        comparisons = compare_numbers(
            [printed(value, 0.01, n=k, rounding=0) for k, value in enumerate(theirs)],
            [cell(value, 0.01, key=k) for k, value in enumerate(ours)],
            "absent",
        )
        return any(comparison.verdict == "differs" for comparison in comparisons)

    # Without Holm's adjustment 46% would. Correct code fails one seed in a million.
    assert sum(differs() for _ in range(200)) <= stats.binom.isf(1e-6, 200, 0.05)


@pytest.mark.parametrize(
    ("checks", "verdict"),
    [
        ([Check("a", 0.2, 0.1, low=0)], "agrees"),
        ([Check("a", 0.1, 0.1, low=0)], "inconclusive"),
        ([Check("a", -0.2, 0.1, low=0)], "differs"),
        ([Check("a", -0.2, 0.1, low=0), *[Check("b", 1, 0.1, low=0)] * 5], "inconclusive"),
        ([Check("a", -0.4, 0.1, low=0), *[Check("b", 1, 0.1, low=0)] * 5], "differs"),
        ([Check("a", 0.2, 0.1, low=0, n=3)], "inconclusive"),
        ([Check("a", 0.05, 0.007, low=0.025, high=0.075)], "agrees"),
        ([Check("a", 0.05, 0.03, low=0.025, high=0.075)], "inconclusive"),
        ([Check("a", 0.15, 0.01, low=0.025, high=0.075)], "differs"),
        ([Check("a", 0, high=0)], "agrees"),
        ([Check("a", 1, high=0)], "differs"),
        ([Check("a", 1, 0.1, low=0), Check("b", math.nan, math.nan, low=0)], "inconclusive"),
        ([Check("a", math.nan, low=0)], "not run"),
        ([], "not run"),
    ],
)
def test_verdict_on_a_claim(checks, verdict):
    assert judge_claim("A claim.", checks).verdict == verdict


@pytest.mark.parametrize("n", [10, 30, 100])
@pytest.mark.parametrize(("side", "edge"), [("high", 0.075), ("low", 0.9)])
def test_a_rate_at_the_edge_of_its_range_seldom_gets_a_firm_verdict(n, side, edge):
    outcomes = np.arange(n + 1)
    frame = pd.DataFrame(
        {"hits": outcomes.repeat(n), "hit": (outcomes[:, None] > outcomes[:-1]).ravel()}
    )
    rates = Results.from_frame(frame, factors="hits").summary()
    verdicts = np.array(
        [judge_claim("", [one]).verdict for one in checks(rates, "", **{side: edge})]
    )
    for firm in ("agrees", "differs"):
        assert stats.binom.pmf(outcomes[verdicts == firm], n, edge).sum() <= 0.05
    assert verdicts[n // 2] == "differs"
    assert n < 100 or verdicts[0 if side == "high" else n] == "agrees"


def test_a_claim_names_the_check_that_decides_it():
    checks = [Check("power", 1, 0.1, low=0), Check("size", 0.3, 0.02, high=0.075)]
    assert "size: 0.3 (0.02), claimed at most 0.075" in judge_claim("A claim.", checks).reason
