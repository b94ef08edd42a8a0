import os
import resource
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import sstudy
from support.project import SSTUDY, assert_identical
from support.studies import write_random_study

STUDY = sstudy.Study(lambda n: {"x": n}, name="s", grid={"n": [1]}, replications=3)


def execute(db, sql):
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute(sql)


def assert_refused_untouched(db, cause):
    before = db.read_bytes()
    for use in (STUDY.run, sstudy.load):
        with pytest.raises(sstudy.StoreError, match=cause):
            use(db)
    assert db.read_bytes() == before


@pytest.mark.parametrize("content", [b"n,x\n1,2\n" * 50, b"\n", b"a,b"])
def test_a_file_that_is_no_database(tmp_path, content):
    (tmp_path / "s.db").write_bytes(content)
    assert_refused_untouched(tmp_path / "s.db", "not an sstudy store")


def test_another_programs_database(tmp_path):
    execute(tmp_path / "s.db", "CREATE TABLE patients (name)")
    assert_refused_untouched(tmp_path / "s.db", "another program")


def test_a_store_of_a_newer_format(tmp_path):
    STUDY.run(tmp_path / "s.db")
    execute(tmp_path / "s.db", "UPDATE sstudy_meta SET value = '3' WHERE name = 'format'")
    assert_refused_untouched(tmp_path / "s.db", "newer sstudy")


def test_a_missing_store_is_not_made_by_reading(tmp_path):
    with pytest.raises(sstudy.StoreError, match="no store at"):
        sstudy.load(tmp_path / "s.db")
    with pytest.raises(sstudy.StoreError, match=r"folder .* does not exist"):
        STUDY.run(tmp_path / "missing" / "s.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.geteuid() == 0 and not shutil.which("setpriv"), reason="root may write")
def test_a_read_only_store_can_be_read_but_not_run(project):
    expected = write_random_study(project, 5)
    project.sstudy("run", "study.py")
    Path(project.db).chmod(0o444)
    project.edit("study.py", "replications=5", "replications=6")
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if sys.platform == "linux" and os.geteuid():
        as_a_user = ["setpriv", "--ambient-caps=-all"]
    assert "read-only" in project.sstudy("run", "study.py", expect=1, program=as_a_user + SSTUDY)
    assert "draws" in project.sstudy("status", program=as_a_user + SSTUDY)
    assert_identical(project.frame(), expected)


def test_a_full_disk_keeps_what_was_stored_and_the_run_resumes(project):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    expected = write_random_study(project, 1500)
    output = project.sstudy("run", "study.py", expect=1, preexec_fn=limit_file_size)
    assert "free space" in output and "Traceback" not in output
    assert 0 < project.status()["done"] < len(expected) and not project.processes()
    project.sstudy("run", "study.py")
    assert_identical(project.frame(), expected)


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (lambda: 0.5, "must return a dict"),
        (lambda: {"model": object()}, "'model' cannot be stored: it is a object"),
        (lambda: {"n": 1}, "'n' is named like a factor"),
        (lambda: {"replication": 1}, "named like a column"),
        (lambda: {"z": 1j}, "'z' cannot be stored"),
        (lambda: {"big": 2**70}, "beyond 64 bits"),
        (lambda: {"huge": np.broadcast_to(0.0, 10**10)}, "limit for one replication is 64 MiB"),
    ],
)
def test_a_result_that_cannot_be_stored(tmp_path, returned, cause):
    STUDY.run(tmp_path / "s.db", workers=1)
    bad = sstudy.Study(lambda n: returned(), name="bad", grid={"n": [1]}, replications=10**6)
    with pytest.raises(sstudy.OutputError, match=cause):
        bad.run(tmp_path / "s.db", workers=1)
    assert len(sstudy.load(tmp_path / "s.db", "s").frame()) == 3
