"""Workers have what the script has set, or the run stops."""

import re

import pytest

from support.studies import plain_loop, stored, without_copies, write_script

RUN = ("run", "study.py", "--workers", 2)
WELCH = {
    "top": "from scipy import stats\n"
    "stats.ttest_ind = functools.partial(stats.ttest_ind, equal_var=False)",
    "x": "stats.ttest_ind(rng.normal(size=5), 9 * rng.normal(size=20)).pvalue",
}
CACHED = {
    "top": """
        @functools.cache
        def beta():
            return np.random.normal(size=5)
        np.random.seed(1)
        beta()
        """,
    "x": "beta().sum() + rng.random()",
}
FORMULA = """
import pandas as pd, statsmodels.formula.api as smf
DF = 4
def scale(x):
    return x / 2
def data(rng):
    return pd.DataFrame({"x": 1 + rng.random(30), "y": rng.normal(size=30)})
"""
POOL = {
    "top": "import multiprocessing\ndef square(x):\n    return x * x",
    "body": "with multiprocessing.Pool(2) as pool:\n    squares = pool.map(square, rng.random(3))",
    "x": "sum(squares)",
    "replications": 3,
}
DISPATCH = {
    "top": """
        @functools.singledispatch
        def size(x):
            return 1
        @size.register
        def _(x: float):
            return 2 * x
        """,
    "x": "size(rng.random()) + size('')",
}
JITCLASS = {
    "top": """
        import numba
        @numba.experimental.jitclass([("a", numba.float64)])
        class Box:
            def __init__(self, a):
                self.a = a
            def twice(self):
                return 2 * self.a
        """,
    "x": "Box(rng.random()).twice()",
    "replications": 2,
}
TRAVELLING = {
    "patch": WELCH,
    "formulas": {
        "top": FORMULA,
        "levels": "['y ~ scale(x)', 'y ~ bs(x, DF)']",
        "x": "sum(smf.ols(f, data(rng)).fit().params.iloc[1] for f in (level, 'y ~ np.log(x)'))",
    },
    "pool": POOL,
    "singledispatch": DISPATCH,
    "jitclass": JITCLASS,
    "scratch buffer": {
        "top": "BUFFER = np.empty(20_000)",
        "x": "rng.standard_normal(out=BUFFER).sum()",
    },
}
STAYING = {
    "cache": CACHED,
    "pandas option": {
        "top": "import pandas as pd; pd.set_option('display.precision', 2)",
        "x": "len(repr(pd.Series([rng.random()])))",
    },
    "scipy errors": {
        "top": "from scipy import special; special.seterr(singular='raise')",
        "body": "try:\n    x = special.gammaln(0)\nexcept special.SpecialFunctionError:\n    x = 1",
        "x": "x",
    },
    "torch flag": {
        "top": "import torch; torch.set_grad_enabled(False)",
        "x": "(2 * torch.ones(1, requires_grad=True)).requires_grad",
    },
    "ignored warning": {
        "top": "import warnings; warnings.simplefilter('ignore', RuntimeWarning)",
        "body": "with warnings.catch_warnings(record=True) as caught:\n    np.log(0)",
        "x": "len(caught)",
    },
    "open archive": {
        "top": "np.savez('a.npz', *np.eye(99)); ARCHIVE = np.load('a.npz')",
        "x": "sum(ARCHIVE[f'arr_{at}'].argmax() for at in rng.integers(99, size=50))",
        "replications": 100,
    },
    "setting of a neighbour": {
        "top": "import neighbour; neighbour.SIGMA = 5",
        "x": "getattr(neighbour, 'normal')(rng)",
    },
}


@pytest.mark.parametrize("name", [*TRAVELLING, *STAYING])
def test_a_script_gives_the_plain_loops_numbers(project, name):
    project.write("neighbour.py", "SIGMA = 1\ndef normal(rng):\n    return SIGMA * rng.normal()")
    write_script(project, **(TRAVELLING | STAYING)[name])
    assert "Warning" not in project.sstudy(*RUN)
    expected = plain_loop(project)
    assert stored(project) == expected
    if name in TRAVELLING:
        without_copies(project)
        project.db += ".sent"
        assert "Warning" not in project.sstudy("run", "study.py", "--workers", 1)
        assert stored(project) == expected


@pytest.mark.parametrize("name", ["cache", "pandas option", "scipy errors"])
def test_state_that_cannot_be_sent_stops_the_run(project, name):
    write_script(project, **STAYING[name])
    without_copies(project)
    output = project.sstudy(*RUN, expect=1)
    assert re.search(r"replication \d of level=1 gives x=.* on a worker, but x=.* your own", output)
    assert project.n_stored() == 0


def test_a_library_whose_threads_a_copy_lacks_gets_new_interpreters(project):
    top = "from concurrent.futures import ThreadPoolExecutor as Pool\nPOOL = Pool(1)\n"
    project.environment["PYTHONPATH"] = str(project.folder / "site-packages")
    project.write(
        "site-packages/library.py", top + "def call(f):\n    return POOL.submit(f).result()"
    )
    write_script(project, "import library; library.call(int)", x="rng.random()")
    expected = plain_loop(project)
    project.edit("study.py", "rng.random()", "library.call(rng.random)")
    project.sstudy(*RUN)
    assert stored(project) == expected


@pytest.mark.parametrize("can_copy", [True, False])
def test_logging_is_as_the_script_has_configured_it(project, can_copy):
    top = "import logging; logging.basicConfig(level='INFO', format='LOG %(message)s')"
    write_script(project, top, "logging.info('hello')", replications=3)
    if not can_copy:
        without_copies(project)
    assert project.sstudy(*RUN, "--no-check").count("LOG hello") == 3


def test_the_order_of_a_set_is_the_same_in_every_run(project):
    write_script(project, x="int(''.join({*'0123456789'})) + rng.random()")
    project.write("script.py", "from study import s\ns.run(workers=1)")
    assert "Warning" not in project.python("script.py")
    project.environment["PYTHONHASHSEED"] = "0"
    assert stored(project) == plain_loop(project)
    del project.environment["PYTHONHASHSEED"]
    assert "to run" not in project.python("script.py") + project.sstudy(*RUN)


@pytest.mark.parametrize(
    ("top", "x", "cause"),
    [
        ("import seeded", "getattr(seeded, 'normal')()", "seeded.rng, which holds a random gen"),
        ("", "__import__('seeded').normal()", "seeded.rng, which holds"),
        ("S = np.random.SeedSequence(1)", "S.spawn(1)", "constant S, which holds"),
        ("import itertools; SEEDS = itertools.count()", "next(SEEDS)", "an iterator .count."),
        ("import torch; G = torch.Generator()", "torch.rand(1, generator=G)", "constant G, which"),
    ],
)
def test_a_generator_from_outside_the_function_is_refused(project, top, x, cause):
    project.write(
        "seeded.py", "import random\nrng = random.Random(1)\nnormal = lambda: rng.random()"
    )
    write_script(project, top, x=x)
    assert re.search(cause, project.sstudy(*RUN, expect=1))
    assert project.n_stored() == 0


def test_a_script_with_settings_keeps_them_and_is_warned_of_the_order_of_a_set(project):
    x = "int(''.join({*'0123456789'})) * np.get_printoptions()['precision']"
    write_script(project, "np.set_printoptions(1)", x=x)
    project.write("script.py", "from study import s\nprint(s(1, None))\ns.run(workers=1)")
    output = project.python("script.py")
    assert "order of a set of strings decides x" in output
    assert str({"x": stored(project)[0]}) in output


def test_what_replications_write_to_the_scripts_open_file_arrives(project):
    top = "LOG = open('log.txt', 'w'); LOG.write('top ')"
    write_script(project, top, "LOG.write('row ')")
    project.sstudy(*RUN)
    assert (project.folder / "log.txt").read_text().split() == ["top"] + ["row"] * 8
