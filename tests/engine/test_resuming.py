import sqlite3
from contextlib import closing

import pytest

import sstudy
from support.project import assert_identical
from support.studies import n_calls, write_random_study

RUN = ("run", "study.py", "--workers", 1)


def test_only_what_is_missing_runs_and_nothing_is_lost(project):
    expected = write_random_study(project, 10)
    project.sstudy(*RUN)

    def calls_after(old, new):
        before = n_calls(project)
        project.edit("study.py", old, new)
        project.sstudy(*RUN)
        return n_calls(project) - before

    assert calls_after("replications=10", "replications=15") == 6 * 5
    assert calls_after("replications=15", "replications=4") == 0
    assert len(project.frame()) == 6 * 4 and len(project.frame(all=True)) == 6 * 15
    assert calls_after("[1, 2, 3]", "[4, 3.0, 1]") == 2 * 4
    assert list(project.frame()["n"].unique()) == [4, 3, 1]
    assert calls_after("[4, 3.0, 1]", "[1, 2, 3]") == 0
    assert calls_after("replications=4", "replications=10") == 0
    assert_identical(project.frame(), expected)
    assert len(project.frame(all=True)) == 6 * 15 + 2 * 4


def test_deleted_rows_are_run_again(project):
    expected = write_random_study(project, 10)
    project.sstudy(*RUN)
    with closing(sqlite3.connect(project.db)) as browser, browser:
        last = "FROM sstudy_block WHERE range_stop = 10"
        [(n_deleted,)] = browser.execute(f"SELECT SUM(range_stop - range_start) {last}")
        browser.execute(f"DELETE {last}")
    project.sstudy(*RUN)
    assert n_calls(project) == 60 + n_deleted
    assert_identical(project.frame(), expected)


def test_changed_code_is_refused_then_kept_or_redone(project):
    expected = write_random_study(project, 5)
    project.sstudy(*RUN)
    project.edit("study.py", ".sum()", ".sum() * 1")
    refusal = project.sstudy(*RUN, expect=1)
    assert "the study's function" in refusal and "Traceback" not in refusal
    project.sstudy(*RUN, "--on-change", "keep")
    project.sstudy(*RUN)
    assert n_calls(project) == 30

    project.edit("study.py", ".sum() * 1", ".sum() * 2")
    project.sstudy(*RUN, "--on-change", "redo")
    assert list(project.frame()["own"]) == list(2 * expected["own"])
    everything = project.frame(all=True)
    assert list(everything.query("code_generation == 0")["own"]) == list(expected["own"])
    assert len(everything) == 60


def test_studies_share_a_store_and_load_names_them(tmp_path):
    db = tmp_path / "s.db"
    for name, value in (("first", 1), ("it's; -- 100% ?", 2)):
        grid = {"n": [value]}
        sstudy.Study(lambda n: {"x": n}, name=name, grid=grid, replications=2).run(db, workers=1)
    assert list(sstudy.load(db, "it's; -- 100% ?").frame()["x"]) == [2, 2]
    with pytest.raises(sstudy.StoreError, match="several studies"):
        sstudy.load(db)
    with pytest.raises(sstudy.StoreError, match="Did you mean 'first'"):
        sstudy.load(db, "frist")
