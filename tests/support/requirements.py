"""What some tests need of the machine. In CI, a lack is a failure."""

import glob
import os
import shutil
import socket
from pathlib import Path

import psutil
import pytest

_MORE_FOLDERS = [
    *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True),
    "/usr/sbin",
    str(Path(__file__).parents[2] / ".tools" / "bin"),
]


def lacking(reason):
    (pytest.fail if os.environ.get("SSTUDY_REQUIRE_SERVERS") else pytest.skip)(reason)


def program(name):
    folders = os.pathsep.join([os.environ["PATH"], *_MORE_FOLDERS])
    return shutil.which(name, path=folders) or lacking(f"`{name}` was not found")


def require_loopback_only(server):
    families = (socket.AF_INET, socket.AF_INET6)
    interfaces = psutil.net_if_addrs().items()
    addressed = {name for name, found in interfaces if any(a.family in families for a in found)}
    if addressed != {"lo"} or os.environ.get("RAY_USAGE_STATS_ENABLED") != "0":
        lacking(f"{server} is started only under tests/loopback")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
