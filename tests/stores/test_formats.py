import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import sstudy
from sstudy.store.schema import FORMAT
from support.project import assert_identical

HERE = Path(__file__).parent


@pytest.mark.filterwarnings("ignore::sstudy.SstudyWarning")
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_store_of_every_format_opens_whole_and_resumes(project, version):
    shutil.copy(HERE / f"format-{version}.db", project.db)
    project.python(HERE / "specimen.py", "fresh.db")
    old, fresh = (sstudy.load(db, all=True) for db in (project.db, project.folder / "fresh.db"))
    assert len(old.failures()) and len(old.warnings())
    assert max(map(len, old.frame()["array"])) == 4000
    assert repr(old.frame()["odd"][0]) == """[nan, -inf, None, True, 9223372036854775807, "it's"]"""
    np.testing.assert_equal(old.frame().to_dict("list"), fresh.frame().to_dict("list"))
    assert_identical(old.warnings(), fresh.warnings())
    assert_identical(*(results.failures().drop(columns="traceback") for results in (old, fresh)))
    resumed = project.sstudy("run", HERE / "specimen.py", expect=1)
    assert "of 36 replications done" in resumed and "to run" not in resumed


@pytest.fixture
def released(project):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("in 1.0.0, the fingerprint of a named tuple depended on the Python version")
    shutil.copy(HERE / "script-1.db", project.db)
    return project.write("script.py", (HERE / "script.py").read_text())


def test_a_released_fingerprint_is_adopted_and_its_shards_still_merge(project, released):
    assert "to run" not in project.sstudy("run", released)
    assert "5 were there already" in project.sstudy("merge", HERE / "script-1.db")
    project.edit(released, "workers=1", "workers=2")
    project.sstudy("run", released)
    project.edit(released, "x / 2", "x / 3")
    assert "helper scale" in project.sstudy("run", released, expect=1)


@pytest.mark.parametrize(("old", "new"), [("2.0", "2.5"), ("= 3", "= 4"), ("0.5", "0.6")])
def test_an_edit_made_before_the_upgrade_is_still_refused(project, released, old, new):
    project.edit(released, old, new)
    assert "has changed since" in project.sstudy("run", released, "--no-check", expect=1)
