"""Format 1 becomes format 2, on every database."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import sstudy
from sstudy.store.address import parse_address
from sstudy.store.database import Database
from sstudy.store.schema import open_store, read_setting

pytestmark = pytest.mark.filterwarnings("ignore::sstudy.SstudyWarning")

STORES = Path(__file__).parents[1] / "stores"
RUN = ("run", STORES / "specimen.py", "--workers", 1)


def copy_fixture(store):
    """Make on any database the tables that sstudy 1.0.0 would have."""
    with (
        closing(sqlite3.connect(STORES / "format-1.db")) as fixture,
        Database(parse_address(store, create=True)) as database,
    ):
        dialect = database.dialect
        for table, sql in fixture.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            sql = sql.replace(" TEXT ", f" {dialect.long_text} ")
            database.execute(sql.replace("WITHOUT ROWID", dialect.table_options))
            rows = fixture.execute(f"SELECT * FROM {table}")
            database.insert(
                table, ", ".join(column[0] for column in rows.description), rows.fetchall()
            )


def everything(store):
    results = sstudy.load(store, all=True)
    frames = results.frame(details=True), results.failures(), results.warnings()
    return [frame.to_dict("list") for frame in frames]


def format_of(store):
    with open_store(store) as database:
        return read_setting(database, "format")


def test_the_first_write_migrates_it_whole_unless_an_old_runner_is_at_work(project, store):
    copy_fixture(store)
    before = everything(store)
    with open_store(store) as database:
        database.execute("UPDATE sstudy_run SET lease_end = ?", time.time() + 600)
    assert "a runner of sstudy 1.0.0 is still at work" in project.sstudy(*RUN, expect=1)
    assert format_of(store) == "1" and project.status()["done"] > 0
    with open_store(store) as database:
        database.execute("UPDATE sstudy_run SET lease_end = 0")
    for runner in [project.start(*RUN) for _ in range(2)]:
        assert "of 36 replications done" in project.finish(runner, expect=1)
    assert format_of(store) == "2"
    np.testing.assert_equal(everything(store), before)


def test_reading_leaves_a_format_1_file_untouched(project):
    shutil.copy(STORES / "format-1.db", project.db)
    everything(project.db)
    for command in (
        ["status"],
        ["failures"],
        ["verify", STORES / "specimen.py"],
        ["merge", project.db, "--db", "new.db"],
    ):
        project.sstudy(*command)
    assert Path(project.db).read_bytes() == (STORES / "format-1.db").read_bytes()
    np.testing.assert_equal(everything(project.folder / "new.db")[0], everything(project.db)[0])


KILLED = """
import os, sys
from sstudy.store.database import Database
from sstudy.store.schema import open_store

execute, statements = Database._execute, []
def dying(self, sql, parameters=()):
    statements.append(sql)
    if sys.argv[1] in sql and sum(sys.argv[1] in one for one in statements) == int(sys.argv[2]):
        os.kill(os.getpid(), 9)
    return execute(self, sql, parameters)
Database._execute = dying
open_store(None, write=True)
"""


def test_a_kill_at_any_stage_leaves_a_store_that_opens(project, store):
    copy_fixture(store)
    before = everything(store)
    stages = [
        ("CREATE TABLE", 8),
        ("INTO sstudy_block", 2),
        ("DELETE FROM sstudy_text", 1),
        ("DROP TABLE", 1),
    ]
    for words, count in stages:
        project.python("-c", KILLED, words, count, expect=-9)
        np.testing.assert_equal(everything(store), before)
    project.sstudy(*RUN, expect=1)
    np.testing.assert_equal(everything(store), before)
