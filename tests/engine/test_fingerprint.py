import shutil
import sys

import numpy as np
import pytest

import sstudy
from sstudy.fingerprint.code import code_of
from support.studies import load_file, without_copies, write_script

STUDY = '''
import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sstudy

import neighbour
from neighbour import spread

SCALE = 2.0
UNUSED = 1
WEIGHTS = np.array([1.0, 2.0])
TABLE = Path(__file__).parent / "table.txt"

def centre(x, trim=0):
    """A docstring."""
    return x.mean() * SCALE  # A comment.

@dataclass
class Shrinker:
    amount: float

    def __call__(self, x):
        return self.amount * x[0]

@functools.cache
def cached():
    return 10

def unused():
    return 1

@sstudy.study(
    grid={"n": [5], "method": {"centre": centre, "shrunk": Shrinker(0.5)}},
    replications=3,
    paired="method",
    seed=0,
    depends_on=TABLE,
)
def study(n, method, rng):
    import late

    x = rng.normal(size=n) + WEIGHTS.sum() + cached()
    return {"value": method(x) + spread(x) + neighbour.OFFSET + late.extra()}
'''
NEIGHBOUR = """
OFFSET = 1
OTHER = 1

def spread(x):
    return _inner(x)

def _inner(x):
    return x.std()
"""


@pytest.fixture
def load(project, monkeypatch):
    def load(folder=project.folder):
        sys.modules.pop("neighbour", None)
        monkeypatch.syspath_prepend(folder)
        return load_file(folder / "study.py", monkeypatch).study

    project.write("study.py", STUDY)
    project.write("neighbour.py", NEIGHBOUR)
    project.write("late.py", "def extra():\n    return 3\n")
    project.write("table.txt", "1 2 3")
    yield load
    sys.modules.pop("neighbour", None)


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("study.py", "size=n", "size=n + 1", "the study's function"),
        ("study.py", "x.mean()", "x.max()", "level method='centre'.*1 of 2 configurations"),
        ("study.py", "trim=0", "trim=1", "level method='centre'"),
        ("study.py", "SCALE = 2.0", "SCALE = 2.5", "constant SCALE"),
        ("study.py", "[1.0, 2.0]", "[1.0, 2.1]", "constant WEIGHTS"),
        ("study.py", "Shrinker(0.5)", "Shrinker(0.6)", "level method='shrunk'"),
        ("study.py", "x[0]", "x[1]", "level method='shrunk'"),
        ("study.py", "return 10", "return 11", "helper cached"),
        ("study.py", "seed=0", "seed=1", "the seed"),
        ("study.py", 'paired="method",', "", "the paired factors"),
        ("neighbour.py", "x.std()", "x.var()", "helper neighbour._inner"),
        ("neighbour.py", "OFFSET = 1", "OFFSET = 2", "constant neighbour.OFFSET"),
        ("late.py", "3", "4", "module late"),
        ("table.txt", "3", "4", "file table.txt"),
    ],
)
def test_an_edit_is_refused_by_name(project, load, file, old, new, named):
    assert len(load().run(project.db, workers=1).frame()) == 6
    project.edit(file, old, new)
    with pytest.raises(sstudy.CodeChangedError, match=named):
        load().run(project.db)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("study.py", "# A comment.", "# Another.\n\n\n"),
        ("study.py", "A docstring.", "Other words."),
        ("study.py", "rng.normal(size=n)", "(rng.normal(\n  size = n,\n))"),
        ("study.py", "def centre(x,", "def centre(x: np.ndarray,"),
        ("study.py", "UNUSED = 1", "UNUSED = 2"),
        ("study.py", "def unused():\n    return 1", ""),
        ("study.py", "replications=3", "replications=30, timeout=5"),
        ("study.py", "Shrinker(0.5)}", 'Shrinker(0.5), "third": max}'),
        ("neighbour.py", "OTHER = 1", "OTHER = 2"),
        ("late.py", "return 3", "return 3  # three"),
    ],
)
def test_an_edit_that_changes_no_result_keeps_the_fingerprint(project, load, file, old, new):
    before = code_of(load().design).fingerprints
    project.edit(file, old, new)
    assert code_of(load().design).fingerprints[:2] == before


def test_moving_the_folder_keeps_the_fingerprint(project, load, tmp_path_factory):
    before = code_of(load().design).fingerprints
    moved = shutil.copytree(project.folder, tmp_path_factory.mktemp("elsewhere") / "moved")
    assert code_of(load(moved).design).fingerprints == before


def test_a_neighbour_edited_after_its_import_is_not_run_under_the_old_fingerprint(
    project, load, monkeypatch
):
    study = load()
    before = study.run(project.folder / "before.db", workers=1).frame()
    project.edit("neighbour.py", "x.std()", "x.var()")
    assert study.run(project.db, workers=1).frame().equals(before)
    monkeypatch.setattr("sstudy.execution.worker.forking.can_fork", lambda: False)
    with pytest.raises(sstudy.WorkerError, match=r"fresh import differs.*neighbour\._inner"):
        study.run(project.folder / "sent.db", workers=1)


def fingerprint(level=None, **options):
    grid = {"f": {"label": level}}
    study = sstudy.Study(lambda f: {}, name="s", grid=grid, replications=1, **options)
    return code_of(study.design).fingerprints


def test_library_functions_of_one_name_are_told_apart():
    assert fingerprint(np.median) != fingerprint(np.ma.median)
    assert fingerprint(np.polyfit) != fingerprint(np.polynomial.polynomial.polyfit)


@pytest.mark.parametrize("wrap", [str, lambda path: {"data": [path]}, lambda path: iter([path])])
def test_depends_on_reads_a_file_however_it_is_given(tmp_path, wrap):
    path = tmp_path / "data.csv"
    path.write_text("1")
    before = fingerprint(depends_on=wrap(path))
    assert fingerprint(depends_on=wrap(path)) == before
    path.write_text("2")
    assert fingerprint(depends_on=wrap(path)) != before


CLASSES = """
import collections, dataclasses, enum, typing
import sstudy

class Pair(typing.NamedTuple):
    a: int
    b: float = 2
Other = collections.namedtuple("Other", "a b")

@dataclasses.dataclass(frozen=True)
class Settings:
    a: int = 1

class Kind(enum.Enum):
    A = 1

@sstudy.study(grid={"n": [1]}, replications=2)
def study(n: int):
    return {"x": len([Pair(1), Other, Settings(), Kind.A])}
"""


@pytest.mark.parametrize("comment", ["", "# A comment.\n"])
def test_classes_have_one_fingerprint_on_every_python(project, monkeypatch, comment):
    study = load_file(project.write("study.py", comment + CLASSES), monkeypatch).study
    assert code_of(study.design).fingerprints == ["5d3d974bb0fcec03011fc58084fa0843"]


def test_a_dataclass_from_a_neighbour_reaches_new_interpreters(project):
    project.write("neighbour.py", CLASSES.partition("@sstudy")[0])
    write_script(project, "from neighbour import Pair, Settings", x="Settings().a + Pair(1).b")
    without_copies(project)
    project.sstudy("run", "study.py", "--workers", 1)
    assert set(project.frame()["x"]) == {3}
