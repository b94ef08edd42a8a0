"""State outside the function either reaches the workers, or stops the run."""

import warnings

import numpy as np
import pytest

import sstudy
from support.studies import without_copies

STUDY = """
import sstudy
{top}

@sstudy.study(grid={{"kind": ["normal"]}}, replications=12)
def s(kind, rng):
    {body}
"""


def write(project, top, body):
    project.write("study.py", STUDY.format(top=top, body=body))


@pytest.mark.parametrize(
    ("top", "value"),
    [
        ("from mpmath import mp; mp.dps = 50", "float((1 + mp.mpf('1e-30')) - 1)"),
        ("import decimal; decimal.getcontext().prec = 3", "float(decimal.Decimal(1) / 3)"),
        (
            "import decimal as d; d.getcontext().rounding = d.ROUND_HALF_UP",
            "float(d.Decimal('2.5').quantize(1))",
        ),
        (
            "import sklearn.preprocessing; sklearn.set_config(transform_output='pandas')",
            "type(sklearn.preprocessing.StandardScaler().fit_transform([[1], [2]])).__name__",
        ),
        ("def normal_mean(): return 7", "globals()[kind + '_mean']()"),
        ("import pandas; CUT = 1", "len(pandas.DataFrame({'x': [1, 2]}).query('x > @CUT'))"),
        ("import logging; log = logging.getLogger(__name__)", "log.debug('') or 1"),
        ("", "''.join({*'abcdefghijklmnop'})"),
    ],
)
@pytest.mark.parametrize("can_copy", [True, False])
def test_workers_give_what_replay_gives(project, top, value, can_copy):
    write(project, top, f"return {{'x': {value}}}\ns.run('own.db', workers=1)")
    if not can_copy:
        without_copies(project)
    project.python("study.py")
    assert "to run" not in project.sstudy("run", "study.py")
    with warnings.catch_warnings(action="ignore"):
        stored = project.frame(project.folder / "own.db")["x"].tolist()[0]
    assert project.sstudy("replay", "study.py", "-r", 0) == f"{{'x': {stored!r}}}\n"


def test_one_methods_strictness_does_not_reach_the_other(tmp_path):
    @sstudy.study(grid={"is_strict": [True, False]}, replications=50)
    def study(is_strict):
        if is_strict:
            warnings.filterwarnings("error", category=RuntimeWarning)
            np.seterr(divide="raise")
            return {}
        return {"x": np.float64(1) / 0}

    results = study.run(tmp_path / "s.db", workers=1)
    assert results.failures().empty and len(results.warnings()) == 50


def test_a_function_that_seeds_itself_gives_a_warning(tmp_path):
    @sstudy.study(grid={"n": [1, 2]}, replications=20)
    def study(n):
        np.random.seed(42)
        return {"x": np.random.normal(size=n).mean()}

    with pytest.warns(sstudy.SstudyWarning, match="gave the same numbers"):
        study.run(tmp_path / "s.db", workers=1).frame()


def test_studies_below_a_scripts_first_run_are_not_skipped_silently(project):
    write(project, "", "return {}\ns.run()\ns.replace(name='second').run()")
    assert "only up to its first run" in project.sstudy("run", "study.py", "--workers", 1)
