import os

import pytest

import sstudy
from support.project import assert_identical
from support.studies import n_calls, write_random_study


def run_shard(project, shard, db):
    project.sstudy("run", "study.py", "--workers", 1, "--shard", shard, "--db", db)


def test_shards_split_the_work_and_merge_into_the_whole(project):
    expected = write_random_study(project, 10)
    for number in (1, 2, 3):
        run_shard(project, f"{number}/3", f"{number}.db")
    assert n_calls(project) == 60
    project.sstudy("merge", "1.db", "3.db")
    assert 0 < project.status()["remaining"] < 30
    assert "0 results added" in project.sstudy("merge", "1.db", "2.db")
    assert_identical(project.frame(), expected)
    project.sstudy("run", "study.py")
    assert n_calls(project) == 60


def test_a_run_fills_the_gaps_that_a_lost_shard_left(project):
    expected = write_random_study(project, 10)
    run_shard(project, "2/4", "2.db")
    project.sstudy("merge", "2.db")
    project.sstudy("run", "study.py")
    assert n_calls(project) == 60
    assert_identical(project.frame(), expected)


def test_shards_of_different_code_are_refused(project):
    write_random_study(project, 10)
    run_shard(project, "1/2", project.db)
    before = project.frame(all=True)
    project.edit("study.py", "replications=10", "replications=10, seed=1")
    run_shard(project, "2/2", "2.db")
    assert "different code (the seed)" in project.sstudy("merge", "2.db", expect=1)
    assert_identical(project.frame(all=True), before)


@pytest.mark.filterwarnings("ignore::sstudy.SstudyWarning")
def test_differing_results_are_refused_and_a_result_beats_a_failure(project, monkeypatch):
    @sstudy.study(grid={"n": [1]}, replications=4)
    def unstable(n):
        return {"x": 1 / float(os.environ["DIVISOR"])}

    for divisor in "012":
        monkeypatch.setenv("DIVISOR", divisor)
        unstable.run(project.folder / f"{divisor}.db", workers=1)
    project.sstudy("merge", "0.db")
    assert len(sstudy.load(project.db).failures()) == 4
    project.sstudy("merge", "1.db", "0.db")
    assert (project.status()["done"], project.status()["failed"]) == (4, 0)
    assert "different values for x" in project.sstudy("merge", "2.db", expect=1)
    assert set(project.frame()["x"]) == {1}
