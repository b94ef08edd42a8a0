import time
from urllib.parse import quote

import pytest

from sstudy.store.schema import open_store
from support.project import assert_identical, wait_until
from support.proxy import CommitCutter
from support.requirements import free_port
from support.servers import PASSWORD
from support.studies import n_calls, write_random_study

RUN = ("run", "study.py", "--workers", 1)


def assert_no_password(text):
    assert "s3cret" not in text and "Traceback" not in text


def test_runners_outlast_a_killed_server_and_keep_their_results(project, server):
    expected = write_random_study(project, 200, pause=0.004)
    runners = [project.start(*RUN) for _ in range(2)]
    for runner in runners:
        runner.stdout.readline()
    wait_until(lambda: n_calls(project) > 100)
    server.kill()
    try:
        notices = [runner.stdout.readline() for runner in runners]
    finally:
        server.start()
    assert_no_password("".join([*notices, *map(project.finish, runners)]))
    assert_identical(project.frame(), expected)
    assert n_calls(project) == len(expected)


def test_a_connection_cut_at_commit_stores_each_result_once(project, server):
    expected = write_random_study(project, 100, pause=0.004)
    with CommitCutter(server.port) as proxy:
        project.sstudy(*RUN, "--db", project.db.replace(f":{server.port}/", f":{proxy.port}/"))
    assert proxy.n_commits >= 8
    assert_identical(project.frame(), expected)
    assert n_calls(project) == len(expected)


def test_a_signal_during_an_outage_still_ends_the_runner(project, servers):
    server = servers("postgresql")
    project.db = server.new_database()
    expected = write_random_study(project, 100, pause=0.01)
    runner = project.start(*RUN)
    wait_until(lambda: n_calls(project) > 50)
    server.kill()
    try:
        began = time.monotonic()
        runner.terminate()
        assert_no_password(project.finish(runner, expect=143))
        assert time.monotonic() - began < 3
    finally:
        server.start()
    project.environment["PAUSE"] = "0"
    project.sstudy(*RUN)
    assert_identical(project.frame(), expected)


@pytest.mark.parametrize("mistake", ["port", "password", "database"])
def test_a_wrong_address_fails_at_once_with_the_cause(project, server, mistake):
    if mistake == "password" and not server.password:
        mistake, wrong = "user", project.db.replace("root@", "stranger:s3cret@")
    else:
        wrong = {
            "port": project.db.replace(f":{server.port}/", f":{free_port()}/"),
            "password": project.db.replace("word@", "wrong@"),
            "database": project.db + "_absent",
        }[mistake]
    causes = {
        "port": ["refused"],
        "password": ["password"],
        "user": ["stranger"],
        "database": ["does not exist", "Unknown database"],
    }
    write_random_study(project, 1)
    began = time.monotonic()
    output = project.sstudy(*RUN, "--db", wrong, expect=1)
    assert time.monotonic() - began < 20
    assert any(cause in output.partition("cannot be")[2] for cause in causes[mistake]), output
    assert_no_password(output)


def test_the_password_reaches_no_worker_and_no_row(project, servers):
    project.db = servers("postgresql").new_database().replace(quote(PASSWORD, safe=""), PASSWORD)
    project.write(
        "study.py",
        """
        import os, sys, sstudy

        @sstudy.study(grid={"n": [0, 1]}, replications=1)
        def nosy(n):
            return {"seen": str([os.environ, sys.argv]), "inverse": 1 / n}
        """,
    )
    assert "s3cret" not in project.sstudy(*RUN, "--db", project.db, expect=1)
    with open_store(project.db) as database:
        tables = database.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        cells = [
            cell
            for (name,) in tables
            for row in database.query(f"SELECT * FROM {name}")
            for cell in row
        ]
    rows = [bytes(cell) if isinstance(cell, memoryview) else cell for cell in cells]
    assert "PROJECT_MARK" in str(rows) and "s3cret" not in str(rows)
