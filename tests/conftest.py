import shutil

import pytest

from support.project import Project


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not shutil.which("nvidia-smi"):
        pytest.skip("no NVIDIA GPU")


@pytest.fixture(autouse=True)
def keep_out_of_the_users_store(monkeypatch):
    monkeypatch.delenv("SSTUDY_DB", raising=False)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.end_processes()
