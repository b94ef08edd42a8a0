import shutil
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
