import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sstudy
import sstudy_methods as sm
from sstudy_studies.datasets import tabular
from sstudy_studies.experiment import NotComparable
from sstudy_studies.experiments.independence import (
    calibration,
    predictive_diamonds,
    predictive_simulations,
)
from sstudy_studies.experiments.independence.predictive_settings import mean_check, rejections
from sstudy_studies.reproduction.printed import address, printed_numbers
from sstudy_studies.reproduction.verdicts import Verdict, judge_claim

NEAR_LINEAR, NONLINEAR = predictive_simulations.EXPERIMENTS
needs_diamonds = pytest.mark.skipif(
    tabular.DIAMONDS.find_local() is None, reason="SSTUDY_DATA has no diamonds"
)


def pearson(x, y, z):
    return stats.pearsonr(x.reshape(len(y), -1)[:, 0], y)


def configurations(study):
    grid = study.design.grid
    return [grid.labels(configuration) for configuration in grid.configurations]


def invented(study, pvalue, replications):
    """Return results for the study's grid, with p-values from `pvalue(**factors)`."""
    rows = [
        {**factors, "replication": number, "pvalue": pvalue(**factors)}
        for factors in configurations(study)
        for number in range(replications)
    ]
    frame = pd.DataFrame(rows).astype(object).replace({np.nan: None})
    frame = frame.astype({"replication": int, "pvalue": float})
    factors = [name for name in frame if name not in ("replication", "pvalue")]
    return sstudy.Results.from_frame(frame, factors=factors, replication="replication")


def verdicts(experiment, item_id, results):
    (item,) = (item for item in experiment.items if item.id == item_id)
    return [judge_claim(claim.text, list(claim.checks(results))).verdict for claim in item.claims]


def test_every_figure_of_the_chapter_is_declared():
    found = {item.id for experiment in (NEAR_LINEAR, NONLINEAR) for item in experiment.items}
    assert found == {f"figure-{number}" for number in range(18, 32)}


def test_scales_share_the_linear_configurations_and_no_others():
    laptop, full = (NEAR_LINEAR.study(scale, {}) for scale in ("laptop", "full"))
    assert laptop.design.paired == full.design.paired
    shared = [factors for factors in configurations(laptop) if factors in configurations(full)]
    assert shared == [one for one in configurations(full) if one["learner"] == "linear"]


def test_an_added_test_sees_the_same_data_and_changes_no_other_result():
    def mine(x, y, z):
        np.testing.assert_array_equal(z[:, 0], x**2)
        return 0.5

    plain = NONLINEAR.study("smoke", {})
    extended = NONLINEAR.study("laptop", {"mine": mine})
    cell = {"distribution": 5, "b": 0.1, "n": 1000}
    linear = {"learner": "linear", "method": "COINP", "permutations": 99}
    assert plain.replay(0, **cell, **linear) == extended.replay(0, **cell, **linear)
    assert extended.replay(0, **cell, learner="own", method="mine") == {"pvalue": 0.5}
    streams = {
        extended.design.stream(configuration)
        for configuration in extended.design.grid.configurations
    }
    assert len(streams) == 2 * 3 * 2


@pytest.mark.parametrize("learner", ["forest", "network"])
def test_reduced_learners_find_an_interaction(learner):
    study = NONLINEAR.study("laptop", {})
    wanted = {"distribution": 6, "b": 0.6, "n": 10_000, "learner": learner, "method": "CPI"}
    (factors,) = (one for one in configurations(study) if wanted.items() <= one.items())
    assert study.replay(0, **factors)["pvalue"] < 0.01


def test_claims_follow_the_results():
    study = NONLINEAR.study("laptop", {})
    for powerful, verdict in [("network", Verdict.AGREES), ("linear", Verdict.DIFFERS)]:
        results = invented(study, lambda learner, key=powerful, **_: float(learner != key), 60)
        assert verdicts(NONLINEAR, "figure-24", results)[0] == verdict


def test_rejections_use_only_replications_that_every_configuration_has():
    frame = pd.DataFrame(
        {"test": list("aabbb"), "number": [0, 1, 0, 1, 2], "pvalue": [0.01, 0.05, 0.9, 0.01, 0.01]}
    )
    results = sstudy.Results.from_frame(frame, factors="test", replication="number")
    shares = rejections(results)
    assert shares.to_dict() == {0: 0.5, 1: 1.0}
    with pytest.raises(NotComparable):
        mean_check("size", shares)


def test_an_added_test_is_drawn_beside_the_others():
    rng = np.random.default_rng(0)
    results = invented(NONLINEAR.study("smoke", {"mine": pearson}), lambda **_: rng.uniform(), 3)
    figure = NONLINEAR.items[0].draw(results)
    assert [ax.get_title() for ax in figure.axes][-1] == "Added test"
    assert "mine" in [text.get_text() for text in figure.legends[0].get_texts()]


@needs_diamonds
@pytest.mark.parametrize("table", predictive_diamonds.EXPERIMENT.items, ids=lambda item: item.id)
def test_the_tables_have_a_cell_for_each_printed_number(table):
    results = invented(predictive_diamonds.study("laptop", {}), lambda **_: 0.5, 1)
    ours = {address(cell.row, cell.column) for cell in table.cells(results)}
    assert ours == {address(number.row, number.column) for number in printed_numbers(table.id)}


@needs_diamonds
def test_an_added_test_gets_the_diamonds_as_numbers():
    study = predictive_diamonds.study("laptop", {"mine": pearson})
    cell = {"decoy": "c+n", "rows": 3000, "learner": "own", "method": "mine"}
    assert study.replay(0, feature="carat", **cell)["pvalue"] < 1e-10
    assert 0 <= study.replay(0, feature="cut", **cell)["pvalue"] <= 1


def test_calibration_has_every_top_level_test():
    registered = {method.name for method in sm.available("independence") if "." not in method.name}
    assert set(calibration.COVERED) <= registered
    assert {name for name in registered if hasattr(sm, name)} == set(calibration.COVERED)
    assert all(nulls <= set(calibration.NULLS) for nulls in calibration.COVERED.values())


@pytest.mark.parametrize(("count", "verdict"), [(44, Verdict.AGREES), (45, Verdict.DIFFERS)])
def test_a_covered_cell_fails_at_45_rejections(count, verdict):
    rows = [
        {"null": null, "n": 200, "method": "gcm", "pvalue": float(number >= rejected)}
        for null, rejected in [("proxy", count), ("nonlinear, 100 columns", 400)]
        for number in range(500)
    ]
    results = sstudy.Results.from_frame(pd.DataFrame(rows), factors=["null", "n", "method"])
    assert judge_claim("", list(calibration.holds_its_level(results, "gcm"))).verdict == verdict
