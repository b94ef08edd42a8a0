import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sstudy import IncompleteWarning, Results, StudyError

RSIMSUM_NAMES = {
    "thetamean": "mean",
    "thetamedian": "median",
    "se2mean": "mean_variance",
    "se2median": "median_variance",
    "rbias": "relative_bias",
    "empse": "empirical_se",
    "relprec": "relative_precision",
    "modelse": "model_se",
    "relerror": "relative_error",
    "cover": "coverage",
    "becover": "bias_eliminated_coverage",
}


def test_the_measures_are_those_that_rsimsum_prints():
    folder = Path(os.environ.get("SSTUDY_DATA", "")) / "misim"
    if not folder.is_dir():
        pytest.skip("rsimsum's MIsim data are not in SSTUDY_DATA")
    results = Results.from_frame(
        pd.read_csv(folder / "MIsim.csv"), factors="method", replication="dataset"
    )
    ours = results.performance(estimate="b", truth=0.5, se="se", reference="CC")
    assert (ours["n_done"] == 1000).all()
    expected = pd.read_csv(folder / "MIsim_expected_readme.csv").query("stat != 'nsim'")
    expected["measure"] = expected["stat"].replace(RSIMSUM_NAMES)
    both = expected.merge(ours, on=["method", "measure"], suffixes=("_printed", ""))
    assert len(both) == len(expected) == 42
    assert (both["est"] - both["estimate"]).abs().max() <= 5e-5
    assert (both["mcse_printed"] - both["mcse"]).abs().max() <= 5e-5


def measures(results, *arguments, **options):
    return results.performance(*arguments, **options).set_index("measure")["estimate"]


def test_interval_limits_give_what_the_standard_error_gives(results_of):
    b, se = np.random.default_rng(1).normal(1, size=200), np.full(200, 0.7)
    margin = stats.t.ppf(0.975, 4) * se
    results = results_of({"a": {"b": b, "se": se, "low": b - margin, "high": b + margin}})
    from_limits = measures(results, "b", 1, ci=("low", "high"))
    assert from_limits["coverage"] == np.mean(abs(b - 1) <= margin)
    assert from_limits["power"] == np.mean(abs(b) > margin)
    assert from_limits.equals(measures(results, "b", 1, se="se", df=4)[from_limits.index])


def test_the_truth_may_be_redrawn_and_an_interval_unbounded(results_of):
    outputs = {"b": [1.0, 12], "theta": [0.0, 9], "low": [-np.inf, 10], "high": [np.inf, 13]}
    found = measures(results_of({"a": outputs}), "b", "theta", ci=("low", "high"))
    assert found[["bias", "mse", "coverage"]].tolist() == [2, 5, 0.5]
    assert found["empirical_se"] == pytest.approx(np.sqrt(2))


def test_every_measure_leaves_out_the_same_replications_and_counts_them(results_of):
    results = results_of({"a": {"b": [1, 3, np.nan, 100], "se": [1, 1, 1, np.nan]}})
    with pytest.warns(IncompleteWarning, match="2 not finite"):
        found = results.performance("b", 0, se="se").set_index("measure")
    assert (found["n_nan"] == 2).all()
    assert found.loc["bias", "estimate"] == 2
    assert found.loc["coverage", ["bound_low", "bound_high"]].tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"se": "b"}, "cannot be negative"),
        ({"ci": ("se", "b")}, "lower limit first"),
        ({"measures": "coverage"}, "needs `se` or `ci`"),
        ({"measures": "bais"}, "Did you mean 'bias'"),
        ({"reference": "c"}, "level of no factor"),
        ({"reference": {"method": ["a", "b"]}}, "one level"),
        ({"df": 3}, "give it with `se`"),
    ],
)
def test_mistakes_are_named(results_of, options, message):
    outputs = {"b": [-1.0, 1], "se": [1.0, 1]}
    with pytest.raises(StudyError, match=message):
        results_of({"a": outputs, "b": outputs}).performance("b", 0, **options)
