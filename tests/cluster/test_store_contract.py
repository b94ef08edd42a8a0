"""What every one of the four databases must do alike."""

import math
import os
import signal
import time
import warnings

import numpy as np
import psycopg2
import pytest

import sstudy
from support.project import assert_identical, wait_until
from support.studies import n_calls, write_random_study

RUN = ("run", "study.py", "--workers", 1)
TEXT = 'it\'s "quoted" \\ ; -- ? %s 100% 数据 🎲 \0 \n'


def test_runners_that_start_together_on_an_empty_database(project, store):
    expected = write_random_study(project, 200, pause=0.003)
    for runner in [project.start(*RUN) for _ in range(8)]:
        project.finish(runner)
    assert_identical(project.frame(), expected)
    assert n_calls(project) == project.status()["done"] == len(expected)


def test_values_come_back_as_they_were_returned(store):
    def values():
        return {
            "nan": math.nan,
            "infinite": -math.inf,
            "none": None,
            "zero": -0.0,
            "tiny": 5e-324,
            "low": -(2**63),
            "high": 2**63 - 1,
            "flag": True,
            TEXT: TEXT,
            "list": [1, [math.inf, None], '{"$float": "nan"}'],
            "bytes": bytes(range(256)),
            "dict": {"a": 1, TEXT: 0.5},
            "small": np.array([[1, 2], [3, 4]], np.uint8),
            "large": np.random.default_rng(0).normal(size=10 * 2**20 // 8),
        }

    study = sstudy.Study(lambda n: values(), name="values", grid={"n": [1]}, replications=1)
    study.run(store, workers=1)
    frame = sstudy.load(store).frame()
    for name, value in values().items():
        [stored] = frame[name].tolist()
        assert type(stored) is type(value)
        np.testing.assert_equal(stored, value)
    assert frame["small"][0].dtype == np.uint8


def test_levels_and_names_that_a_collation_would_merge_stay_apart(store):
    levels = ["a", "A", "á", "a ", TEXT, True, 1, "1", None, 0.1, math.inf, (1, "x")]
    for name in ("étude", "Etude"):
        study = sstudy.Study(
            lambda x: {"seen": repr(x)}, name=name, grid={"x": levels}, replications=1
        )
        study.run(store, workers=1)
        frame = sstudy.load(store, name).frame()
        assert list(map(repr, frame["x"])) == list(frame["seen"]) == list(map(repr, levels))


@pytest.mark.filterwarnings("ignore::sstudy.SstudyWarning")
def test_failures_warnings_retry_precision_and_redo(project, store, monkeypatch):
    @sstudy.study(grid={"n": [1]}, replications=500, precision={"x": sstudy.Mean(mcse=1)})
    def study(n, rng):
        warnings.warn(TEXT, stacklevel=1)
        if (x := rng.random()) < 0.1 and os.environ["FAIL"]:
            raise ValueError(TEXT * 5000)
        return {"x": x}

    monkeypatch.setenv("FAIL", "yes")
    results = study.run(store, workers=1)
    n_failed = len(results.failures())
    assert project.status()["failed"] == n_failed > 0
    assert "数据 🎲" in project.sstudy("failures") and "数据 🎲" in results.warnings()["warning"][0]
    project.sstudy("retry")
    monkeypatch.setenv("FAIL", "")
    assert len(study.run(store, workers=1).frame()) == project.status()["done"] == 100
    with pytest.raises(sstudy.CodeChangedError):
        study.replace(seed=1).run(store)
    assert study.replace(seed=1).run(store, workers=1, on_change="redo").frame()["x"].is_unique
    assert study.replace(seed=1).verify(store, sample=5, workers=1).empty


def test_a_killed_runners_claims_are_taken_back(project, store):
    expected = write_random_study(project, 100, pause=0.002)
    runner = project.start(*RUN, "--lease", "1h")
    wait_until(lambda: n_calls(project) > 50)
    runner.kill()
    project.sstudy(*RUN)
    assert_identical(project.frame(), expected)


def test_a_study_is_copied_there_and_back(project, store):
    expected = write_random_study(project, 50)
    project.sstudy("merge", "undisturbed.db")
    project.sstudy(*RUN)
    project.sstudy("merge", store, "--db", "back.db")
    assert_identical(project.frame(project.folder / "back.db"), expected)
    assert n_calls(project) == 0


def is_inside_a_transaction(server, url):
    time.sleep(0.5)
    try:
        table = f"{url.rpartition('/')[2]}.sstudy_run"
        server.execute(f"SET statement_timeout = '2s'; SELECT * FROM {table}")
    except psycopg2.Error:
        return True


def test_a_paused_runner_loses_its_claims_and_its_locks(project, server):
    expected = write_random_study(project, 100, pause=0.002)
    sleeper = project.start(*RUN, "--lease", 1)
    wait_until(lambda: n_calls(project) > 50)
    sleeper.send_signal(signal.SIGSTOP)
    # CockroachDB 19.2 cannot be told to end an idle transaction.
    while server.scheme == "cockroachdb" and is_inside_a_transaction(server, project.db):
        sleeper.send_signal(signal.SIGCONT)
        time.sleep(0.1)
        sleeper.send_signal(signal.SIGSTOP)
    project.sstudy(*RUN)
    sleeper.send_signal(signal.SIGCONT)
    project.finish(sleeper)
    assert_identical(project.frame(), expected)
