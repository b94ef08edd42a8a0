from contextlib import ExitStack
from functools import cache

import pytest

from support.servers import SERVERS


@pytest.fixture(scope="session")
def servers():
    """Start a server when a test first asks for it by name."""
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(SERVERS[name]()))


@pytest.fixture(params=SERVERS)
def server(request, servers, project):
    """Each server in turn, with an empty database as the project's store."""
    project.db = servers(request.param).new_database()
    return servers(request.param)


@pytest.fixture(params=["sqlite", *SERVERS])
def store(request, servers, project):
    """The project's empty store, on each of the four databases in turn."""
    if request.param != "sqlite":
        project.db = servers(request.param).new_database()
    return project.db
