import itertools

import numpy as np
import pytest
from scipy import stats

import sstudy
from sstudy.definition.precision import checkpoints
from support.project import assert_identical

RULE = {"pvalue": sstudy.Rate(alpha=0.05, mcse=0.01)}


def rejections(power, rng):
    return {"pvalue": 0.05 if rng.random() < power else 0.5}


STUDY = sstudy.Study(rejections, grid={"power": [0, 0.05, 0.5, 1]}, replications=2000)


def first_precise_count(pvalues):
    for count in itertools.takewhile(lambda n: n < len(pvalues), checkpoints(RULE)):
        test = stats.binomtest(int((pvalues[:count] <= 0.05).sum()), count)
        low, high = test.proportion_ci(method="wilson")
        if (high - low) / 2 / stats.norm.ppf(0.975) <= 0.01:
            return count
    return len(pvalues)


def test_each_configuration_stops_at_its_first_precise_checkpoint(tmp_path):
    whole = STUDY.run(tmp_path / "whole.db", workers=1).frame()
    counts = whole.groupby("power")["pvalue"].agg(lambda p: first_precise_count(p.to_numpy()))
    expected = whole[whole["replication"] < whole["power"].map(counts)].reset_index(drop=True)
    assert counts[0] == counts[1] == 100 < counts[0.05] < counts[0.5] == 2000

    precise = STUDY.replace(precision=RULE)
    for workers in (1, 3):
        db = tmp_path / f"{workers}.db"
        assert_identical(precise.run(db, workers=workers).frame(), expected)
        assert len(sstudy.load(db, all=True).frame()) == len(expected)
    # Rows past the deciding checkpoint are kept, but not reported.
    assert_identical(precise.run(tmp_path / "whole.db").frame(), expected)
    assert_identical(sstudy.load(tmp_path / "whole.db").frame(), expected)
    assert_identical(sstudy.load(tmp_path / "whole.db", all=True).frame(), whole)


def test_a_paired_group_stops_together(tmp_path):
    @sstudy.study(
        grid={"n": [1, 100], "scale": [0.1, 1]},
        replications=10**9,
        paired="scale",
        precision={"x": sstudy.Mean(mcse=0.03)},
    )
    def means(n, scale, rng):
        return {"x": scale * rng.normal() / np.sqrt(n)}

    summary = means.run(tmp_path / "s.db", workers=2).summary("x")
    assert (summary["mcse"] <= 0.03).all()
    counts = summary.groupby("n")["n_done"].unique()
    assert list(counts[100]) == [100] and len(counts[1]) == 1 and 700 < counts[1][0] < 2000


def test_precision_is_refused_with_a_shard_or_a_misspelt_output(tmp_path):
    with pytest.raises(sstudy.StudyError, match="cannot be sharded"):
        STUDY.replace(precision=RULE).run(tmp_path / "s.db", shard="1/2")
    with pytest.raises(sstudy.OutputError, match="`precision` names 'p'"):
        STUDY.replace(precision={"p": RULE["pvalue"]}).run(tmp_path / "s.db", workers=1)
