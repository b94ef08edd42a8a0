import os
import random
import signal
import sqlite3
import time
from contextlib import closing, suppress

import psutil
import pytest

from support.project import assert_identical, wait_until
from support.studies import n_calls, write_random_study

RUN = ("run", "study.py", "--workers", 2)


def wait_for_calls(project, more):
    target = n_calls(project) + more
    wait_until(lambda: n_calls(project) >= target)


def test_sixteen_runners_on_a_new_file_run_each_replication_once(project):
    expected = write_random_study(project, 300, pause=0.004)
    runners = [project.start("run", "study.py", "--workers", 1) for _ in range(16)]
    outputs = [project.finish(runner) for runner in runners]
    assert not any("Error" in output for output in outputs)
    assert_identical(project.frame(), expected)
    assert n_calls(project) == len(expected)


def test_killed_runners_resume_at_once_and_leave_no_orphan(project):
    expected = write_random_study(project, 400, pause=0.002)
    moments = random.Random(1)
    for _ in range(5):
        # With a lease of an hour, only noticing the death lets the next run finish.
        runner = project.start(*RUN, "--lease", "1h")
        wait_for_calls(project, moments.randrange(1, 400))
        runner.kill()
        wait_until(lambda: not project.processes(), seconds=5)
    project.sstudy(*RUN)
    assert_identical(project.frame(), expected)


def test_a_runner_killed_while_it_starts_harms_nothing(project):
    expected = write_random_study(project, 50)
    for delay in (0, 0.002, 0.01, 0.03):
        runner = project.start(*RUN)
        wait_until(lambda: os.path.exists(project.db))
        time.sleep(delay)
        runner.kill()
    project.sstudy(*RUN)
    assert_identical(project.frame(), expected)


def test_killed_workers_are_replaced_and_nothing_is_recorded_as_failed(project):
    expected = write_random_study(project, 400, pause=0.002)
    runner, moments = project.start(*RUN), random.Random(2)
    for _ in range(4):
        wait_for_calls(project, moments.randrange(1, 300))
        with suppress(psutil.NoSuchProcess):
            moments.choice(wait_until(psutil.Process(runner.pid).children)).kill()
    project.finish(runner)
    assert_identical(project.frame(), expected)


def test_what_a_replication_started_ends_with_the_runner(project):
    project.write(
        "study.py",
        """
        import subprocess, sstudy

        @sstudy.study(grid={"n": [1]}, replications=1)
        def outside(n):
            subprocess.run(["sleep", "600"])
        """,
    )
    runner = project.start(*RUN)
    wait_until(lambda: any(process.name() == "sleep" for process in project.processes()))
    runner.kill()
    wait_until(lambda: not project.processes(), seconds=5)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_finished_work_and_releases_claims(project, number):
    expected = write_random_study(project, 200, pause=0.01)
    runner = project.start(*RUN, start_new_session=True)
    wait_for_calls(project, 60)
    began = time.monotonic()
    os.killpg(runner.pid, number)
    output = project.finish(runner, expect=128 + number)
    assert time.monotonic() - began < 2
    assert "run again to resume" in output and "Traceback" not in output
    status = project.status()
    assert (status["claimed"], status["runners"], status["failed"]) == (0, 0, 0)
    # Each worker may have counted its call, and not yet returned.
    assert status["done"] >= n_calls(project) - 2
    assert not project.processes()
    project.environment["PAUSE"] = "0"
    project.sstudy(*RUN)
    assert_identical(project.frame(), expected)


def test_a_signal_ends_a_replication_that_is_stuck_in_compiled_code(project):
    project.write(
        "study.py",
        """
        import pathlib, sstudy

        @sstudy.study(grid={"n": [1]}, replications=1)
        def stuck(n):
            pathlib.Path("began").touch()
            return {"total": sum(range(10**15))}
        """,
    )
    runner = project.start(*RUN)
    wait_until((project.folder / "began").exists)
    began = time.monotonic()
    runner.terminate()
    project.finish(runner, expect=128 + signal.SIGTERM)
    assert time.monotonic() - began < 2
    assert project.status()["failed"] == 0 and not project.processes()


def pause_between_transactions(runner, db):
    with closing(sqlite3.connect(db, timeout=60, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        runner.send_signal(signal.SIGSTOP)
        wait_until(lambda: psutil.Process(runner.pid).status() == psutil.STATUS_STOPPED)


def test_a_runner_that_wakes_after_its_lease_does_no_harm(project):
    expected = write_random_study(project, 150, pause=0.002)
    sleeper = project.start(*RUN, "--lease", 1)
    wait_for_calls(project, 50)
    pause_between_transactions(sleeper, project.db)
    project.sstudy(*RUN)
    assert_identical(project.frame(), expected)
    sleeper.send_signal(signal.SIGCONT)
    project.finish(sleeper)
    assert_identical(project.frame(), expected)
    assert project.status()["done"] == len(expected)


def test_a_runner_waits_out_somebody_elses_long_transaction(project):
    expected = write_random_study(project, 100, pause=0.002)
    runner = project.start(*RUN)
    wait_for_calls(project, 20)
    with closing(sqlite3.connect(project.db, timeout=60, isolation_level=None)) as browser:
        browser.execute("BEGIN EXCLUSIVE")
        while "Waiting for" not in runner.stdout.readline():
            assert runner.poll() is None
    project.finish(runner)
    assert_identical(project.frame(), expected)


def test_max_time_stops_claiming_and_the_rest_resumes(project):
    expected = write_random_study(project, 100, pause=0.5)
    assert "not run" in project.sstudy(*RUN, "--max-time", "2s", expect=1)
    status = project.status()
    assert status["done"] == n_calls(project) < 20 and status["claimed"] == 0
    project.environment["PAUSE"] = "0"
    project.sstudy(*RUN)
    assert_identical(project.frame(), expected)
