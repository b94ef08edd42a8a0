import pickle

import numpy as np
import pandas as pd
import pytest

import sstudy
from sstudy import IncompleteWarning, Results, SstudyWarning, StudyError
from sstudy.results import Table

pytestmark = pytest.mark.filterwarnings("ignore::sstudy.IncompleteWarning")

BETA = {"a": 1.0, "b": 0.0, "c": -2.0}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    def fit(p, method, replication, rng):
        noise = rng.normal(size=3)[:p]
        if method == "B" and replication % 5 == 0:
            raise ValueError("no fit")
        coef = pd.Series(BETA)[:p] + noise
        return {
            "coef": coef,
            "se": dict.fromkeys(reversed(coef.index), 1.0) | {"a": 2.0},
            "chosen": dict.fromkeys(coef.index[coef > 0], True),
            "matrix": np.outer(noise, [1, 2]),
            "table": pd.DataFrame({"b": coef, "x": 1}),
            "x": np.nan if method == "A" and replication == 1 else noise[0],
            "converged": replication % 4 > 0,
        }

    grid = {"p": [2, 3], "method": ["A", "B"]}
    study = sstudy.Study(fit, grid=grid, replications=20, paired="method")
    return study.run(tmp_path_factory.mktemp("reshaping") / "s.db", workers=1)


def test_unnest_gives_what_a_loop_over_the_rows_gives(results):
    expected = pd.DataFrame(
        (row.p, row.method, term, row.replication, row.x, value, row.se[term])
        for row in results.frame().itertuples()
        for term, value in row.coef.items()
    )
    columns = ["p", "method", "term", "replication", "x", "coef", "se"]
    expected = expected.set_axis(columns, axis=1).sort_values(columns[:4], ignore_index=True)
    unnested = results.unnest(["coef", "se"], into="term")
    pd.testing.assert_frame_equal(unnested.frame()[columns], expected)
    bias = unnested.performance("coef", lambda term: BETA[term], measures="bias")
    errors = expected["coef"] - expected["term"].map(BETA)
    assert bias["estimate"].tolist() == pytest.approx(
        errors.groupby([expected[key] for key in columns[:3]]).mean().tolist()
    )
    assert bias["n_failed"].tolist() == [0, 0, 4, 4, 0, 0, 0, 4, 4, 4]
    assert "4 failed" in str(Table.from_summary(bias))


def test_unnest_takes_positions_tables_and_labels_that_come_and_go(results):
    first = results.frame().iloc[0]
    cells = results.unnest("matrix", "row").unnest("matrix", "column").frame()
    own = cells.query("p == 2 and method == 'A' and replication == 0")
    assert own["matrix"].tolist() == first["matrix"].ravel().tolist()
    assert own["coef"].iloc[3].equals(first["coef"])
    tables = results.unnest("table").frame()
    assert (tables.loc[0, "b"], tables.loc[0, "table_x"]) == (first["coef"]["a"], 1)
    chosen = results.unnest("chosen").assign(is_in=lambda d: d.chosen.notna()).filter(term="a")
    shares = results.assign(is_in=lambda d: [coef["a"] > 0 for coef in d.coef]).summary("is_in")
    assert chosen.summary("is_in")["estimate"].equals(shares["estimate"])


def test_assign_keeps_failures_and_unknown_values(results):
    assigned = results.assign(
        y=lambda d: 2 * d.x + d.p, up=lambda d: d.y > d.p, gap=lambda d: d.x.isna()
    )
    counts = ["n_planned", "n_done", "n_failed", "n_nan"]
    assert assigned.summary("up")[counts].equals(results.summary("x")[counts])
    assert assigned.summary("gap")["estimate"].tolist() == [0.05, 0, 0.05, 0]
    assert assigned.differences("y", "A")["mcse"].tolist() == [0, 0]
    assert "y" not in results.outputs
    assert results.assign(t=lambda d: d.elapsed_seconds).frame()["t"].gt(0).all()


def test_where_counts_the_other_rows_as_missing(results):
    kept = results.where(lambda d: d.converged)
    assert kept.frame()["converged"].all() and len(kept.frame()) == 2 * (15 + 12)
    with pytest.warns(IncompleteWarning, match="8 failed, 2 not finite, 18 left out"):
        summary = kept.summary("x")
    assert summary["n_left_out"].tolist() == [5, 4, 5, 4]
    assert summary["n_planned"].eq(20).all()
    again = pickle.loads(pickle.dumps(kept.filter(p=3)))
    assert again.progress()["n_left_out"].tolist() == [5, 4]
    assert again.unnest("coef").frame()["replication"].mod(4).all()


def test_complete_compares_methods_on_the_same_data_sets(results):
    summary = results.complete("method").summary("x")
    assert (summary["n_done"] - summary["n_nan"]).eq(15).all()
    assert summary["estimate"][::2].tolist() == summary["estimate"][1::2].tolist()
    with pytest.warns(SstudyWarning, match="not paired"):
        results.complete("p")


def test_pool_weighs_each_level_alike(results):
    fewer = results.where(lambda d: (d.p == 2) | (d.replication < 8))
    pooled = fewer.pool("p")
    assert pooled.factors == ["method"]
    means = fewer.summary("x").groupby("method")["estimate"].mean()
    assert pooled.summary("x")["estimate"].tolist() == pytest.approx(means.tolist())
    assert pooled.summary("x")["n_planned"].tolist() == [40, 40]
    # Both methods have the same value, so averaging over them gains nothing.
    both = results.complete("method")
    assert both.pool("method").summary("x")["mcse"].tolist() == pytest.approx(
        both.filter(method="A").summary("x")["mcse"].tolist()
    )
    with pytest.warns(SstudyWarning, match="different levels of 'term'"):
        results.unnest("coef").pool("term")


def test_a_statistic_has_one_error_however_it_is_written(results):
    fast = results.statistic(lambda d: d.x.sum() / d.converged.sum())
    slow = results.statistic(lambda d: np.nansum(d.x.to_numpy()) / sum(d.converged))
    pd.testing.assert_frame_equal(fast, slow)
    assert fast["n_nan"].tolist() == [1, 0, 1, 0] and fast["n_failed"].tolist() == [0, 4, 0, 4]
    assert results.statistic(lambda d: d.converged.mean())["n_nan"].eq(0).all()
    # On a GroupBy, `len` would count the resamples.
    share = results.statistic(lambda d: d.converged.sum() / len(d))
    pd.testing.assert_frame_equal(share, results.statistic(lambda d: d.converged.mean()))
    assert results.filter(p=3).statistic(lambda d: d.x.sum() / d.converged.sum())[
        "mcse"
    ].tolist() == (fast["mcse"][2:].tolist())


def test_identical_estimators_are_equally_precise_though_one_fails_on_hard_data(results_of):
    b = np.random.default_rng(0).normal(size=1000)
    results = results_of({"A": {"b": b}, "B": {"b": np.where(abs(b) > 1.5, np.nan, b)}})
    gain = results.performance("b", 0, reference="A", measures="relative_precision").iloc[1]
    assert (gain["estimate"], gain["n_nan"]) == (0, (abs(b) > 1.5).sum())


def test_quantiles_and_widths_are_numpys(results_of):
    b, se = np.random.default_rng(0).exponential(size=(2, 101))
    found = results_of({"A": {"b": b, "se": se}}).performance("b", 0, se="se", quantiles=0.975)
    found = found.set_index("measure")["estimate"]
    assert found["quantile_0.975"] == pytest.approx(np.quantile(b, 0.975))
    assert found["interval_width"] == pytest.approx(2 * 1.959964 * se.mean())
    assert found["median_interval_width"] == pytest.approx(2 * 1.959964 * np.median(se))


def test_no_new_column_takes_a_factors_name():
    names = ["alpha", "confidence", "n_left_out"]
    frame = pd.DataFrame({**dict.fromkeys(names, (7, 7, 8, 8)), "pvalue": [0.02, 0.07, 0.5, 0.2]})
    results = Results.from_frame(frame, factors=names).where(lambda d: d.pvalue < 0.4)
    rates = results.rejection_rate("pvalue", [0.05, 0.1], confidence=0.9)
    assert rates[names].eq([7, 7, 8, 8], axis=0).all(axis=None)
    assert rates["alpha_"].tolist() == [0.05, 0.1] * 2 and rates["confidence_"].eq(0.9).all()
    assert rates["estimate"].tolist() == [0.5, 1, 0, 0]
    assert "1 left out" in str(Table.from_summary(rates, columns="alpha_"))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda r: r.unnest("x"), "must hold arrays"),
        (lambda r: r.unnest("coef", into="p"), "in use already"),
        (lambda r: r.unnest("ceof"), "Did you mean 'coef'"),
        (lambda r: r.summary("coef"), "unnest"),
        (lambda r: r.assign(p=1), "is a factor"),
        (lambda r: r.assign(y=lambda d: [1, 2]), "one value for each"),
        (lambda r: r.where(lambda d: d.x), "True or False"),
        (lambda r: r.pool("rho"), "no factor 'rho'"),
        (lambda r: r.pool("method").differences("x", "A"), "is pooled"),
        (lambda r: r.statistic(lambda d: d.x.to_numpy()), "must be a number"),
        (lambda r: r.performance("x", lambda rho: rho), "no factor 'rho'"),
        (lambda r: r.performance("x", 0, quantiles=90), "between 0 and 1"),
    ],
)
def test_mistakes_are_named(results, call, cause):
    with pytest.raises(StudyError, match=cause):
        call(results)
