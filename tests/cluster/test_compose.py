"""No container is started: the file is validated, and its commands are run natively."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.project import assert_identical, wait_until
from support.ray_nodes import HOST, MULTI_NODE, SMALL_NODE, STARTED
from support.requirements import free_port, program, require_loopback_only
from support.servers import PASSWORD
from support.studies import write_random_study

ROOT = Path(__file__).parents[2]
SECRETS = {"SSTUDY_PASSWORD": PASSWORD, "RAY_AUTH_TOKEN": "a" * 64}


def configuration(secrets):
    command = [program("docker-compose"), "--env-file", os.devnull, "--profile", "*", "config"]
    return subprocess.run(
        [*command, "--format", "json"], cwd=ROOT, env=secrets, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def services():
    return json.loads(configuration(SECRETS).stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    refused = configuration({name: value for name, value in SECRETS.items() if name != missing})
    assert refused.returncode and missing in refused.stderr


def test_services_are_checked_closed_to_the_outside_and_told_no_more_than_they_need(services):
    for name, service in services.items():
        assert service["healthcheck"]["test"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        if name in ("ray-head", "worker", "gpu-worker"):
            assert PASSWORD not in service["environment"].values()
            assert service["environment"]["RAY_AUTH_MODE"] == "token"
            assert service["environment"]["RAY_USAGE_STATS_ENABLED"] == "0"


@pytest.mark.xdist_group("ray")
def test_the_entry_commands_run_a_study(project, services, servers):
    require_loopback_only("Ray")
    expected = write_random_study(project, 50)
    project.db = servers("postgresql").new_database()
    login, _, place = project.db.rpartition("@")
    here = MULTI_NODE | {
        "RAY_ADDRESS": f"{HOST}:{free_port()}",
        "SSTUDY_DB": f"{login.rpartition(':')[0]}@{place}",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONUNBUFFERED": "1",
    }

    def start(name, *arguments, command=None):
        service = services[name]
        project.environment = service["environment"] | here
        role = (service.get("entrypoint") or [])[1:] + (service.get("command") or [])
        # To a file: a node that is left running would hold a pipe open.
        with (project.folder / name).open("a") as log:
            entry = command or [ROOT / "docker" / "entrypoint", *role]
            return project.start(*arguments, program=entry, stdout=log)

    def start_node(name, *arguments):
        # Unlike containers, these share a folder of sockets, and would race for a name in it.
        start(name, *SMALL_NODE, *arguments)
        wait_until(lambda: STARTED in (project.folder / name).read_text())

    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as folder:
        start_node("ray-head", f"--temp-dir={folder}")
        check = services["ray-head"]["healthcheck"]["test"][1:]
        assert start("ray-head", command=check).wait() == 0
        start_node("worker")
        status = start("runner", "run", "study.py", "--ray", "auto").wait()
        project.end_processes()
    assert status == 0, (project.folder / "runner").read_text()
    assert_identical(project.frame(), expected)
