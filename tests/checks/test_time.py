"""An edit never pools old rows with new ones, or returns stale ones."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import sstudy
from support.project import wait_until
from support.studies import load_file, plain_loop, stored, write_script

RUN = ("run", "study.py", "--workers", 1)
READING = {"x": "float(open('data.txt').read()) + rng.random()"}


def as_if_slow(project):
    """Replications that took an hour are too slow to run again."""
    with closing(sqlite3.connect(project.db)) as browser, browser:
        browser.execute("UPDATE sstudy_block SET seconds = 3600 * (range_stop - range_start)")


EDITS = {
    "formula": (
        {"top": "def scale(x): return x / 2", "x": "eval_formula('y ~ scale(x)')"},
        ("x / 2", "x / 3", "helper scale"),
    ),
    "formula as a level": (
        {"top": "DF = 4", "levels": "['y ~ bs(x, df=DF)']"},
        ("DF = 4", "DF = 5", "constant DF"),
    ),
    "name within a formula": (
        {"top": "CUT = 4", "x": "eval_formula('y ~ I(x > CUT)')"},
        ("CUT = 4", "CUT = 5", "constant CUT"),
    ),
    "helper's name as a level": (
        {"top": "def half(x): return x / 2", "levels": "['half']", "x": "len(f'y ~ {level}(x)')"},
        ("x / 2", "x / 3", "helper half"),
    ),
    "pydantic": (
        {"top": "import pydantic\nclass C(pydantic.BaseModel):\n    a: float = 1.5", "x": "C().a"},
        ("1.5", "2.5", "helper C"),
    ),
    "njit": (
        {"top": "import numba\n@numba.njit('f8(f8)')\ndef f(x): return x", "x": "f(0.1)"},
        ("f8(f8)", "f4(f4)", "helper f"),
    ),
    "vectorize": (
        {"top": "def f(x): return x\ng = np.vectorize(f, otypes=[float])", "x": "g(0.5)"},
        ("[float]", "[int]", "helper g"),
    ),
    "patch": (
        {"top": "np.std = functools.partial(np.std, ddof=1)", "x": "np.std([1, 2])"},
        ("ddof=1", "ddof=0", "helper numpy.std"),
    ),
    "seterr": ({"top": "np.seterr(all='ignore')"}, ("ignore", "raise", "floating-point errors")),
    "filter": (
        {"top": "import warnings; warnings.simplefilter('ignore')"},
        ("ignore", "error", "the warning filters"),
    ),
    "level's type": ({"x": "str(level)"}, ("[1]", "[1.0]", "the type of level level=1")),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_named_without_running_anything(project, name):
    script, (old, new, named) = EDITS[name]
    write_script(project, **script | {"top": "eval_formula = len\n" + script.get("top", "")})
    project.sstudy(*RUN)
    as_if_slow(project)
    project.edit("study.py", old, new)
    assert named in project.sstudy(*RUN, expect=1)


def test_an_edit_that_the_fingerprint_misses_is_refused_kept_or_redone(project):
    top = "beta = functools.cache(lambda: np.random.normal())\nnp.random.seed(1)\nbeta()"
    write_script(project, top, x="beta() + rng.random()")
    project.sstudy(*RUN)
    before = stored(project)
    project.edit("study.py", "seed(1)", "seed(2)")
    refusal = project.sstudy(*RUN, expect=1)
    assert "in the store, but x=" in refusal and "--on-change redo" in refusal
    project.sstudy(*RUN, "--no-check")
    shutil.copy(project.db, project.folder / "kept.db")
    project.sstudy(*RUN, "--db", "kept.db", "--on-change", "keep")
    project.sstudy(*RUN, "--db", "kept.db")
    project.sstudy(*RUN, "--on-change", "redo")
    assert stored(project) == plain_loop(project) != before
    assert project.frame(all=True).query("code_generation == 0")["x"].tolist() == before


def test_a_slow_study_is_checked_once_the_run_can_afford_it(project, monkeypatch):
    write_script(project, body="time.sleep(0.05)", x="np.get_printoptions()['precision']")
    project.sstudy(*RUN)
    with closing(sqlite3.connect(project.db)) as browser, browser:
        browser.execute("UPDATE sstudy_block SET seconds = 0.9 * (range_stop - range_start)")
    monkeypatch.setattr("sstudy.execution.checks.budget.SHARE", 5)
    study = load_file(project.folder / "study.py", monkeypatch).s.replace(replications=200)
    with (
        np.printoptions(precision=3),
        pytest.raises(sstudy.CodeChangedError, match="x=8 in the store, but x=3 now"),
    ):
        study.run(project.db, workers=1)
    assert stored(project) == [8] * 8


@pytest.mark.parametrize(
    "x",
    [
        READING["x"],
        "np.loadtxt(os.path.dirname(os.path.abspath(HERE)) + f'/data.{\"txt\"}')",
        "float(os.popen(' '.join(['cat', 'data.txt'])).read())",
        "float(os.popen(f'cat {FOLDER}/{str(NAME)}.txt').read())",
    ],
    ids=["relative", "beside the study", "by a program", "joined to a folder"],
)
def test_a_changed_data_file_is_noticed_in_a_complete_and_slow_study(project, x, tmp_path_factory):
    project.write("data.txt", "1")
    write_script(
        project,
        "import pathlib; HERE = __file__; FOLDER, NAME = pathlib.Path(HERE).parent, 'data'",
        x=x,
    )
    project.sstudy(*RUN)
    as_if_slow(project)
    project.folder = shutil.copytree(project.folder, tmp_path_factory.mktemp("moved") / "study")
    project.sstudy(*RUN)
    project.write("data.txt", "2")
    assert "file data.txt" in project.sstudy(*RUN, expect=1)
    project.sstudy(*RUN, "--on-change", "keep")
    project.sstudy(*RUN)
    project.write("data.txt", "3")
    project.sstudy(*RUN, "--on-change", "redo")
    assert min(stored(project)) >= 3
    project.sstudy(*RUN)


def test_reading_a_studys_results_notices_a_changed_file(project, monkeypatch):
    project.write("data.txt", "1")
    write_script(project, **READING)
    project.sstudy(*RUN)
    project.write("data.txt", "2")
    monkeypatch.chdir(project.folder)
    study = load_file(project.folder / "study.py", monkeypatch).s
    with pytest.raises(sstudy.CodeChangedError, match=r"file data\.txt"):
        study.results(project.db)
    assert len(study.results(project.db, on_change="keep").frame()) == 8


def test_a_file_that_is_edited_during_the_run_stops_it(project):
    project.write("data.txt", "1")
    body = "time.sleep(0.02)\nif rng.random() < 0.1:\n    os.system('echo 5 > data.txt')"
    write_script(project, body=body, **READING, replications=100)
    assert "two versions of data.txt" in project.sstudy(*RUN, "--no-check", expect=1)
    assert 0 < max(stored(project)) < 2


def test_a_file_that_is_edited_while_slow_replications_run_stops_it(project):
    project.write("data.txt", "1")
    write_script(project, body="time.sleep(0.2)", **READING, replications=100)
    runner = project.start(*RUN, "--no-check")
    for text in "12":
        more = project.n_stored() + 1
        wait_until(lambda more=more: project.n_stored() > more)
        project.write("data.txt", text)
    assert "two versions of data.txt" in project.finish(runner, expect=1)
    assert max(stored(project)) < 2


def test_a_file_added_to_a_folder_that_is_globbed_is_noticed(project):
    project.write("data/a.csv", "1")
    write_script(project, "import glob", x="len(glob.glob('data/*.csv'))")
    project.sstudy(*RUN)
    as_if_slow(project)
    assert "too slow to check" in project.sstudy(*RUN)
    project.write("data/b.csv", "1")
    assert "the files that match data/*.csv" in project.sstudy(*RUN, expect=1)


def test_a_replications_own_files_are_no_inputs(project):
    body = """
        os.system(f"echo {rng.random()} > out.txt")
        with open("log.txt", "a") as log:
            log.write("x")
        open("log.txt").read()
        """
    write_script(project, body=body, x="float(open('out.txt').read())")
    project.sstudy(*RUN)
    as_if_slow(project)
    project.edit("study.py", "replications=8", "replications=16")
    project.sstudy(*RUN)
    project.sstudy(*RUN)
    assert stored(project) == plain_loop(project)


def test_an_environment_variable_is_refused_unless_it_is_seen_not_to_matter(project):
    body = "os.getenv('VERBOSE'), os.getenv('SLURM_JOB_ID'), os.environ.copy()"
    write_script(project, body=body, x="float(os.environ.get('SIGMA', 1)) * rng.random()")
    project.environment |= {"VERBOSE": "hunter2", "UNREAD": "1"}
    project.sstudy(*RUN)
    assert b"hunter2" not in (project.folder / "sstudy.db").read_bytes()
    project.environment["VERBOSE"] = "0"
    project.sstudy(*RUN)
    project.environment |= {"VERBOSE": "hunter2", "SIGMA": "2"}
    assert "environment variable SIGMA; replication" in project.sstudy(*RUN, expect=1)
    as_if_slow(project)
    assert "environment variable SIGMA; no stored" in project.sstudy(*RUN, expect=1)
    del project.environment["SIGMA"]
    project.environment |= {"SLURM_JOB_ID": "2", "UNREAD": "2"}
    project.sstudy(*RUN)


def test_the_users_own_installed_package_counts(project):
    def install(text):
        project.write("site-packages/mine.py", text)
        project.write("site-packages/mine-1.dist-info/RECORD", f"mine.py,sha256={hash(text)},1")
        origin = {"url": "file:///home/me/mine", "dir_info": {}}
        project.write("site-packages/mine-1.dist-info/direct_url.json", json.dumps(origin))

    project.environment["PYTHONPATH"] = str(project.folder / "site-packages")
    install("def one(): return 1")
    write_script(project, "from mine import one", x="one()")
    project.sstudy(*RUN)
    as_if_slow(project)
    install("def one(): return 1.5")
    assert "package mine" in project.sstudy(*RUN, expect=1)


@pytest.mark.parametrize(
    ("settings", "x"),
    [
        ("parser.parse_args()", "[getattr(rng, 'random')(), args.sigma][1]"),
        ("parser.parse_args()", "(lambda given: given.sigma)(args)"),
        ("vars(parser.parse_args())", "args['sigma']"),
    ],
)
def test_only_the_options_that_the_study_reads_count(project, settings, x):
    top = "import argparse\nparser = argparse.ArgumentParser()\n"
    top += f"parser.add_argument('--sigma'), parser.add_argument('--workers')\nargs = {settings}"
    write_script(project, top, x=x)
    project.write("study.py", (project.folder / "study.py").read_text() + "s.run(workers=1)")
    project.python("study.py", "--sigma=1", "--workers=1")
    as_if_slow(project)
    project.python("study.py", "--sigma=1", "--workers=2")
    assert "sigma" in project.python("study.py", "--sigma=2", expect=1).splitlines()[-1]


def test_a_redefined_method_that_the_grid_still_holds_is_pointed_out(project):
    write_script(project, "def centre(x): return x", levels="{'c': centre}", x="level(1)")
    tail = "def centre(x): return {}\ns.run(workers=1)\n"
    text = (project.folder / "study.py").read_text() + tail.format("x") + tail.format("2 * x")
    output = project.python(project.write("study.py", text))
    assert output.count("level level='c' holds an earlier definition of centre") == 1


def test_replay_shows_what_was_stored_and_changes_nothing(project):
    top = "from sklearn.linear_model import SGDRegressor as SGD\nCONFIG = {'a': 5}"
    x = "CONFIG.pop('a', 1) + level.fit(rng.normal(size=(9, 2)), rng.normal(size=9)).coef_[0]"
    write_script(project, top, levels="{'a': SGD(warm_start=True)}", x=x)
    tail = """
import sys
rows = s.run(workers=1).frame()["x"].tolist()
for tracer in (None, lambda *_: None):
    sys.settrace(tracer)
    assert [s.replay(number)["x"] for number in range(8)] == rows
    sys.settrace(None)
    s.run(workers=1)
"""
    project.python(project.write("study.py", (project.folder / "study.py").read_text() + tail))
