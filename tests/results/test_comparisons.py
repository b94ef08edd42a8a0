import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sstudy import IncompleteWarning, Results, SstudyWarning
from sstudy.results.measures.band import GRID, crossing_probability, null_band

# Each statistical assertion fails one seed in a million if the code is correct.
FALSE_ALARM = 1e-6


def studies(**by_shift):
    """Results with a configuration for each row of each array."""
    frames = [
        pd.DataFrame(pvalues)
        .stack()
        .rename_axis(["study", "replication"])
        .rename("p")
        .reset_index()
        for pvalues in by_shift.values()
    ]
    frame = pd.concat(frames, keys=list(by_shift), names=["case"]).reset_index("case")
    return Results.from_frame(frame, factors=["study", "case"])


@pytest.mark.parametrize("paired", [True, False])
def test_a_difference_has_the_interval_of_the_t_test(results_of, paired):
    rng = np.random.default_rng(0)
    old = rng.normal(size=30)
    new = 2 * old + rng.normal(size=30)
    results = results_of({"old": old, "new": new}, paired=None if paired else [])
    [row] = results.differences("value", "old").to_dict("records")
    test = stats.ttest_rel(new, old) if paired else stats.ttest_ind(new, old, equal_var=False)
    assert row["method"] == "new"
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(test.confidence_interval())


def test_pairs_are_matched_by_replication_when_some_failed(troubled):
    with pytest.warns(IncompleteWarning):
        found = troubled.differences("value", {"test": "_5% $x$"})
    assert len(found) == 8
    assert (found["estimate"] == 0).all()
    assert (found["n_done"] + found["n_failed"] == 40).all()
    assert found["n_failed"].sum() == 2 * len(troubled.failures())


def test_two_tests_that_always_agreed_still_have_an_error(results_of):
    results = results_of({"old": [0.01, 0.5] * 10, "new": [0.05, 0.9] * 10})
    [row] = results.differences("value", "old", alpha=0.05).to_dict("records")
    assert row["estimate"] == 0 < row["mcse"]


def test_settings_of_other_methods_do_not_hide_the_reference_or_the_pairing():
    old = np.arange(5.0)
    parts = [("old", 1, None, old), ("new", 1, 3, old + 3), ("new", 1, 4, old + 4)]
    parts.append(("new", 2, 3, old))  # The reference did not run at this n.
    frame = pd.concat(
        pd.DataFrame({"method": m, "n": n, "k": k, "value": v, "replication": range(5)})
        for m, n, k, v in parts
    )
    results = Results.from_frame(frame, factors=["method", "n", "k"], paired="method")
    found = results.differences("value", "old")
    assert found[["estimate", "mcse"]].to_numpy().tolist() == [[3, 0], [4, 0]]


@pytest.mark.parametrize("correlation", [0, 1])
def test_size_adjusted_power_undoes_an_inflated_size_and_knows_its_error(correlation):
    n_studies, n = 300, 600
    null, other = np.random.default_rng(1).normal(size=(2, n_studies, n))
    alternative = 2 + (null if correlation else other)
    results = studies(null=stats.norm.sf(1.5 * null), shifted=stats.norm.sf(1.5 * alternative))
    found = results.size_adjusted_power("p", "null")
    truth, spread = stats.norm.sf(stats.norm.isf(0.05) - 2), found["estimate"].std()
    assert abs(found["estimate"].mean() - truth) < stats.norm.isf(FALSE_ALARM) * spread / 300**0.5
    low, high = stats.chi2.interval(1 - FALSE_ALARM, n_studies - 1)
    assert low < (n_studies - 1) * spread**2 / np.mean(found["mcse"] ** 2) < high


def test_ties_at_the_cutoff_count_in_part_and_few_nulls_are_warned_of(results_of):
    results = results_of({"null": [0.1] * 10 + [1.0] * 90, "shifted": [0.1] * 80 + [1.0] * 20})
    with pytest.warns(SstudyWarning, match="needs 200 null replications"):
        [row] = results.size_adjusted_power("value", "null").to_dict("records")
    assert (row["critical_pvalue"], row["estimate"]) == (0.1, pytest.approx(0.4))


@pytest.mark.parametrize("n", [1, 30, 400])
def test_the_band_has_the_crossing_probability_of_a_simulation(n):
    n_studies = 20_000
    chances = np.diff(GRID, prepend=0, append=1)
    counts = np.random.default_rng(2).multinomial(n, chances, n_studies).cumsum(axis=1)[:, :-1]
    low, high = null_band(n, 0.8)
    for crossed in (counts / n > high + 1e-12, counts / n < low - 1e-12):
        assert crossed.any(axis=1).sum() <= stats.binom.isf(FALSE_ALARM, n_studies, 0.1)
    tails = stats.binom.sf(np.arange(n + 1)[:, None] - 1, n, GRID)
    n_crossed = (tails[counts, np.arange(len(GRID))].min(axis=1) <= 0.0125).sum()
    exact = crossing_probability(n, "liberal", 0.0125)
    fewest, most = stats.binom.interval(1 - FALSE_ALARM, n_studies, exact)
    assert fewest <= n_crossed <= most


def test_calibration_flags_bad_tests_and_spares_exact_discrete_ones():
    uniform = np.random.default_rng(3).random((200, 400))
    exact = {
        "uniform": uniform,
        "19 permutations": np.ceil(20 * uniform) / 20,
        "sign test": stats.binom.cdf(stats.binom.ppf(uniform, 9, 0.5), 9, 0.5),
    }
    wrong = {"liberal": uniform[:5] / 2, "conservative": np.sqrt(uniform[:5])}
    found = studies(**exact, **wrong).calibration("p")
    verdicts = found.groupby("case")["verdict"]
    for case in exact:
        n_flagged = (verdicts.get_group(case) != "consistent").sum()
        assert n_flagged <= stats.binom.isf(FALSE_ALARM, 200, 0.05)
    for case in wrong:
        assert (verdicts.get_group(case) == case).all()


def test_calibration_sees_a_fault_in_the_far_tail_alone(results_of):
    pvalues = np.random.default_rng(4).random(2000)
    pvalues[:25] = 1e-5
    assert stats.kstest(pvalues, "uniform").pvalue > 0.05
    assert results_of({"a": pvalues}).calibration("value")["verdict"].item() == "liberal"
