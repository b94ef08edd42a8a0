"""No result depends on what its worker ran before, and caches go on working."""

import re
import sqlite3
from contextlib import closing

import pytest

import sstudy
from support.studies import plain_loop, stored, write_script

RUN = ("run", "study.py", "--workers", 1)
SGD = "from sklearn.linear_model import SGDRegressor as SGD\n"
FIT = "fit(rng.normal(size=(30, 2)), rng.normal(size=30)).intercept_[0]"


def shuffled(top, data):
    """One level shuffles the data, and both read them."""
    body = f"if level:\n    rng.shuffle({data})"
    return {"top": top, "levels": "[0, 1]", "body": body, "x": f"{data}[:9] @ rng.random(9)"}


LEAKS = {
    "bunch": shuffled(
        "from sklearn.datasets import load_diabetes; DATA = load_diabetes()", "DATA.target"
    ),
    "dataclass": shuffled(
        "import dataclasses; DATA = dataclasses.make_dataclass('D', 'y')(np.arange(50.0))", "DATA.y"
    ),
    "named tuple": shuffled(
        "import collections; DATA = collections.namedtuple('D', 'y')(np.arange(50.0))", "DATA.y"
    ),
    "sparse matrix": shuffled(
        "import scipy.sparse; DATA = scipy.sparse.csr_array([np.arange(50.0)])", "DATA.data"
    ),
    "partial": shuffled("DATA = functools.partial(np.dot, np.arange(50.0))", "DATA.args[0]"),
    "neighbour's table": shuffled("import neighbour", "neighbour.TABLES['a']"),
    "dict level": {"levels": "{'five': {'sigma': 5.0}}", "x": "level.pop('sigma', 1.0)"},
    "failure": {"levels": "{'five': {'sigma': 5.0}}", "x": "level.pop('sigma')"},
    "list level": {"levels": "[[1, 2]]", "body": "level.reverse()", "x": "level[0]"},
    "mpmath": {
        "top": "import mpmath",
        "body": "if rng.random() < 0.5:\n    mpmath.mp.dps = 50",
        "x": "float(1 + mpmath.mpf('1e-30') - 1)",
    },
    "unknown setting": {
        "body": "x = np.get_printoptions()['precision']\nnp.set_printoptions(precision=3)",
        "x": "x",
    },
    "random cache": {
        "top": "beta = functools.cache(lambda: np.random.normal())",
        "x": "beta()",
    },
    "warm start": {"top": SGD, "levels": "{'a': SGD(warm_start=True)}", "x": f"level.{FIT}"},
    "network": {
        "top": "import torch; torch.manual_seed(0); NET = torch.nn.Linear(1, 1)",
        "body": "NET.weight.data -= rng.random()",
        "x": "NET.weight.item()",
    },
    "rare change": {
        "top": "DATA = np.ones(2_000_000)",
        "body": "x = DATA[-1]\nif rng.random() < 0.02:\n    DATA[-1] = 0",
        "x": "x",
        "replications": 200,
    },
    "flag": shuffled("DATA = np.arange(50.0)", "DATA")
    | {"x": "DATA[0] < 1 + level * 99", "replications": 100},
    "slow replications": {
        "top": "DATA = [1.0]",
        "body": "time.sleep(0.75)\nx, DATA[0] = DATA[0], rng.random()",
        "x": "x",
        "replications": 2,
    },
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_named_and_the_rows_are_the_plain_loops(project, name):
    project.write("neighbour.py", "import numpy\nTABLES = {'a': numpy.arange(50.0)}")
    write_script(project, **LEAKS[name])
    output = project.sstudy(*RUN)
    assert stored(project) == plain_loop(project)
    # The level that reads the flag's data may happen to finish before the other changes them.
    if name != "flag":
        assert re.search(r"replication \d+ of .* after other replications, but .* alone", output)


def test_a_resumed_run_is_isolated_from_its_start_until_the_code_is_fixed(project):
    write_script(project, **LEAKS["dict level"])
    assert "probably level level='five'" in project.sstudy(*RUN)
    project.edit("study.py", "replications=8", "replications=16")
    assert "Warning" not in project.sstudy(*RUN, "--no-check")
    assert stored(project) == [5] * 16
    assert "0 differ" in project.sstudy("verify", "study.py")
    write_script(project, x="os.getpid()", levels="{'five': 0}", options="volatile='x'")
    project.sstudy(*RUN, "--on-change", "redo")
    assert len(set(stored(project))) == 1


def test_rows_of_an_unchecked_run_are_not_pooled_with_isolated_ones(project):
    write_script(project, **LEAKS["dict level"])
    project.sstudy(*RUN, "--no-check")
    assert stored(project) == [5] + [1] * 7
    project.edit("study.py", "replications=8", "replications=16")
    assert "x=1.0 in the store, but x=5.0 now" in project.sstudy(*RUN, expect=1)
    project.sstudy(*RUN, "--on-change", "redo")
    assert stored(project) == [5] * 16


def test_a_counter_stops_the_run_and_its_rows_are_set_aside(project):
    write_script(
        project, "CALLS = 0", "global CALLS\nCALLS += 1\nnp.random.seed(CALLS)", "np.random.rand()"
    )
    assert "or a counter outside the function, probably constant CALLS" in project.sstudy(
        *RUN, expect=1
    )
    assert project.status()["done"] == project.status()["failed"] == 0
    with closing(sqlite3.connect(project.db)) as browser:
        assert browser.execute("SELECT is_void FROM sstudy_block").fetchall() == [(1,)]


def test_a_generator_that_a_library_seeds_itself_is_not_copied(project):
    project.write("site-packages/library.py", "import random\nnoise = random.Random().random")
    project.environment["PYTHONPATH"] = str(project.folder / "site-packages")
    write_script(project, "import library", "time.sleep(0.01)", "library.noise()", replications=20)
    assert "'x' is not repeatable" in project.sstudy("run", "study.py", "--workers", 2)
    assert len(set(stored(project))) == 20


def test_writing_to_a_shared_memory_map_stops_the_run(project):
    top = "DATA = np.memmap('data', float, 'w+', shape=9)"
    write_script(project, top, "DATA[0] = rng.random()")
    assert "a memory map that all workers share" in project.sstudy(*RUN, expect=1)


HARMLESS = {
    "refitted": {"top": SGD, "levels": "{'a': SGD()}", "x": f"level.{FIT}"},
    "copied": {"top": SGD + "MODEL = SGD(warm_start=True)", "x": f"copy.deepcopy(MODEL).{FIT}"},
    "memo": {"top": "MEMO = {}", "x": "MEMO.setdefault(level, 2.0) * rng.random()"},
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_change_raises_no_alarm(project, name):
    write_script(project, **HARMLESS[name])
    assert "Warning" not in project.sstudy(*RUN)
    assert stored(project) == plain_loop(project)


def test_a_cache_within_a_level_is_filled_once(project):
    top = "class Lazy:\n    value = functools.cached_property(lambda _: print('working') or 7)"
    write_script(project, top, levels="{'a': Lazy()}", x="level.value")
    assert project.sstudy(*RUN).count("working") == 1


RARE_IMPORT = "if rng.random() < 0.3:\n    import rare\n    x += rare.VALUE"


def test_a_helper_that_seeds_numpy_on_import_changes_no_replications_numbers(project):
    project.write("rare.py", "import numpy\nnumpy.random.seed(0)\nVALUE = numpy.random.rand()")
    script = {"body": "x = 0\n" + RARE_IMPORT, "x": "x + np.random.rand()", "replications": 30}
    write_script(project, "import rare", **script)
    expected = plain_loop(project)
    write_script(project, **script)
    assert "Warning" not in project.sstudy(*RUN)
    assert stored(project) == expected


def test_a_helper_that_is_edited_during_the_run_has_one_version(project):
    project.write("rare.py", "VALUE = 1")
    body = "x = 0\nos.system('echo VALUE = 22 > rare.py')\n" + RARE_IMPORT
    write_script(project, body=body, x="x", replications=20)
    project.sstudy(*RUN)
    assert set(stored(project)) == {0, 1}


@pytest.mark.parametrize(
    ("top", "x"),
    [
        ("", "np.random.default_rng().random()"),
        ("", "np.random.default_rng().integers(20)"),
        ("from scipy import stats", "stats.Normal().sample()"),
        ("from scipy.stats import qmc", "qmc.Sobol(1).random(1).item()"),
        (
            "from joblib import Parallel, delayed",
            "Parallel(2)([delayed(lambda: np.random.rand())()])[0]",
        ),
    ],
)
def test_an_output_that_does_not_repeat_is_named_once_and_marked(project, top, x):
    write_script(project, top, x=x, replications=60)
    project.edit("study.py", "return {", "return {'fine': rng.random(), ")
    output = project.sstudy(*RUN)
    assert output.count("not repeatable") == output.count("the output 'x' is not repeatable") == 1
    assert "to run" not in project.sstudy(*RUN) and len(stored(project)) == 60
    assert sstudy.load(project.db).source.outline.unrepeatable == ("x",)


def test_the_report_marks_it_and_volatile_silences_it(project):
    write_script(project, x="time.perf_counter()")
    project.sstudy(*RUN)
    project.sstudy("report")
    assert "Not repeatable: &#x27;x&#x27;" in (project.folder / "report.html").read_text()
    project.edit("study.py", "replications=8,", "replications=8, name='other', volatile='x'")
    assert "repeatable" not in project.sstudy(*RUN)


def test_numba_is_seeded_and_paired(project):
    top = "import numba\n@numba.njit\ndef draw():\n    return np.random.normal()"
    write_script(project, top, x="draw()", levels="[1, 2]", options="paired='level'")
    assert "Warning" not in project.sstudy("run", "study.py", "--workers", 2)
    draws = stored(project)
    assert draws[:8] == draws[8:] and len(set(draws)) == 8
    assert project.sstudy("replay", "study.py", "-r", 5, "level=1") == f"{{'x': {draws[5]!r}}}\n"


def test_a_list_of_seeds_stops_the_run_even_behind_a_flag(project):
    x = "np.random.default_rng(SEEDS.pop()).random() < 0.5"
    write_script(project, "SEEDS = list(range(1000))", x=x, replications=100)
    assert "a counter outside the function, probably constant SEEDS" in project.sstudy(
        *RUN, expect=1
    )


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("time.sleep(0.1)", "level.pop('a', 1) > 3 and rng.random() < 0.3"),
        ("", "level.pop('a', 1) + np.random.default_rng().random()"),
    ],
    ids=["slow flag", "unseeded"],
)
def test_a_leak_that_the_outputs_would_hide_is_isolated(project, body, x):
    write_script(project, body=body, x=x, levels="{'five': {'a': 5}}")
    assert "in a fresh process" in project.sstudy(*RUN)
    assert stored(project) == plain_loop(project) if body else min(stored(project)) >= 5


def test_a_rounded_timing_is_no_leak(project):
    top = "warm_up = functools.cache(lambda: sum(at for at in range(2_000_000)))"
    body = "began = time.perf_counter()\nwarm_up()"
    write_script(project, top, body, "round(time.perf_counter() - began, 1)")
    output = project.sstudy(*RUN)
    assert "fresh process" not in output and stored(project).count(0) >= 7


def test_a_side_effect_that_cannot_be_repeated_costs_no_rows(project):
    body = "if os.path.exists(name := str(rng.random())):\n    raise ValueError\nos.mkdir(name)"
    write_script(project, body=body)
    assert "SSTUDY_CHECK" in project.sstudy(*RUN)
    project.sstudy(*RUN)
    assert len(stored(project)) == 8
