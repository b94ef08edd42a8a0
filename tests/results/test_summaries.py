import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sstudy
from sstudy import IncompleteWarning, Results, StudyError


def test_summaries_match_a_plain_groupby(troubled):
    with pytest.warns(IncompleteWarning, match=r"failed, \d+ not finite\) in \d+ of 12"):
        summary = troubled.summary("pvalue")
    groups = troubled.frame().groupby(troubled.factors, sort=False)["pvalue"]
    assert summary["estimate"].tolist() == pytest.approx(groups.mean().tolist())
    assert summary["mcse"].tolist() == pytest.approx(groups.sem().tolist())
    assert summary["n_nan"].tolist() == (groups.size() - groups.count()).tolist()
    assert (summary["n_done"] + summary["n_failed"] == 40).all()
    assert summary["n_failed"].sum() == len(troubled.failures()) > 0


def test_a_mean_has_students_interval_and_survives_a_large_offset(results_of):
    values = 1e9 + np.array([0.0, 1, 2, 7])
    [row] = results_of({"a": values}).summary().to_dict("records")
    assert row["std_dev"] == pytest.approx(np.std([0, 1, 2, 7], ddof=1))
    interval = stats.ttest_1samp(values - 1e9, 0).confidence_interval()
    assert (row["ci_low"] - 1e9, row["ci_high"] - 1e9) == pytest.approx(interval)


@pytest.mark.parametrize("n_rejected", [0, 1, 7, 20])
def test_a_rate_has_wilsons_interval_and_rejects_at_alpha(results_of, n_rejected):
    pvalues = [0.05] * n_rejected + [0.0500001] * (20 - n_rejected)
    [row] = results_of({"a": pvalues}).rejection_rate("value", confidence=0.9).to_dict("records")
    wilson = stats.binomtest(n_rejected, 20).proportion_ci(0.9, method="wilson")
    assert row["estimate"] == n_rejected / 20
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(wilson)
    assert row["mcse"] > 0


@pytest.mark.parametrize("alpha", [0.001, 0.01, 0.05, 0.1])
def test_a_float32_pvalue_equal_to_alpha_rejects(results_of, alpha):
    pvalues = [float(np.float32(alpha)), np.nextafter(alpha, 1)]
    rates = results_of({"a": pvalues}).rejection_rate("value", alpha=alpha)
    assert rates["estimate"].tolist() == [0.5]


def test_missing_replications_are_counted_each_way(results_of):
    results = results_of({"a": [0.01, 0.5, np.nan, np.inf], "b": [np.nan]}, replications=5)
    with pytest.warns(IncompleteWarning, match="3 not finite, 5 not run") as caught:
        rates = results.rejection_rate("value")
    assert caught[0].filename == __file__
    assert rates["estimate"].tolist() == pytest.approx([0.5, np.nan], nan_ok=True)
    assert rates[["bound_low", "bound_high"]].to_numpy().tolist() == [[0.2, 0.8], [0, 1]]


def test_true_and_false_are_a_rate_but_no_pvalue(results_of):
    results = results_of({"a": [True] * 10})
    assert 0 < results.summary()["ci_low"].item() < 1
    with pytest.raises(StudyError, match="True or False"):
        results.rejection_rate("value")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.summary("pvalu"), "Did you mean 'pvalue'"),
        (lambda r: r.summary("draws"), "single numbers"),
        (lambda r: r.rejection_rate("value"), "between 0 and 1"),
        (lambda r: r.rejection_rate("pvalue", alpha=5), "`alpha`"),
        (lambda r: r.filter(shfit=0), "Did you mean 'shift'"),
        (lambda r: r.filter(n=11), "the choices are 10, 100"),
        (lambda r: r.filter(n=lambda n: n < 0), "No configuration"),
    ],
)
def test_mistakes_are_named(troubled, call, message):
    with pytest.raises(StudyError, match=message):
        call(troubled)


def test_filter_keeps_rows_failures_and_warnings_with_their_configuration(troubled):
    part = troubled.filter(shift=1.0, test=["_5% $x$", "=A1"], n=lambda n: n > 10)
    for method in (Results.frame, Results.failures, Results.warnings):
        expected = method(troubled).query("shift == 1 and n == 100 and test != '<b>R&D</b>'")
        pd.testing.assert_frame_equal(method(part), expected.reset_index(drop=True))


def test_true_one_and_text_are_three_levels():
    frame = pd.DataFrame({"k": pd.Series([True, 1, "1", 1.0], dtype=object), "value": [0, 1, 2, 3]})
    results = Results.from_frame(frame, factors="k")
    assert results.summary()["estimate"].tolist() == [0, 2, 2]
    assert results.filter(k=True).frame()["value"].tolist() == [0]
    assert [row[0] for row in results.table("value").rows] == ["True", 1, "'1'"]


def test_a_frame_in_any_order_gives_the_same_results(troubled):
    fine = troubled.filter(test="<b>R&D</b>")
    shuffled = fine.frame(details=True).sample(frac=1, random_state=0)
    again = Results.from_frame(shuffled, factors=fine.factors)
    assert again.outputs == fine.outputs
    ours, theirs = (r.summary("value").sort_values(["n", "shift"]) for r in (fine, again))
    assert ours["estimate"].tolist() == theirs["estimate"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factors": [], "replication": "run"}, "More than one row has run = 1"),
        ({"factors": "methods"}, "Did you mean 'method'"),
        ({"factors": "method", "paired": "method"}, "needs `replication`"),
        ({"factors": "estimate"}, "rename that column"),
        ({"factors": [], "replications": 1}, "missing from `factors`"),
    ],
)
def test_a_frame_that_does_not_fit_is_refused(options, message):
    frame = pd.DataFrame({"method": ["a", "b"], "run": [1, 1], "estimate": [0.1, 0.2]})
    with pytest.raises(StudyError, match=message):
        Results.from_frame(frame, **options)


def test_results_can_be_pickled(troubled):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(troubled)).frame(), troubled.frame())


def test_generations_of_code_are_never_mixed(tmp_path):
    for function in (lambda n: {"value": 1.0}, lambda n: {"value": 2.0}):
        study = sstudy.Study(function, name="s", grid={"n": [1]}, replications=2)
        study.run(tmp_path / "s.db", workers=1, on_change="redo")
    everything = sstudy.load(tmp_path / "s.db", all=True)
    again = Results.from_frame(everything.frame(), factors=everything.factors)
    assert sorted(again.summary()["estimate"]) == [1, 2]
    with pytest.raises(StudyError, match="differ in 'code_generation'"):
        everything.plot_mean("value", "n")
    with pytest.raises(StudyError, match="code_generation"):
        sstudy.Study(lambda **_: {}, name="s", grid={"code_generation": [1]}, replications=1)
