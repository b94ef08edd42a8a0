import collections

import numpy as np
import pandas as pd
import pytest

import sstudy
from support.project import assert_identical, wait_until

STUDY = """
import os, time
import numpy as np
import sstudy

def count(name):
    if not os.environ.get("SSTUDY_CHECK"):
        with open("calls", "a") as calls:
            calls.write(name + " ")

def population(rho, rng):
    count("population")
    return rho + rng.normal(size=200_000)

def data(population, n, rng):
    count("data")
    rng.shuffle(population[:50])
    return {"x": population[:n].copy(), "own": np.random.rand()}

def path(data):
    count("path")
    time.sleep(0.01)
    return np.sort(data["x"])

def spoiler(path):
    path[:] = 0
    return 0.0

RULES = {"low": np.min, "spoiler": spoiler, "high": np.max, "mean": np.mean}

@sstudy.study(grid={"n": [5, 9], "rho": [0, 3], "rule": RULES}, replications=30,
              setup=[population], steps=[path, data])
def lasso(data, path, rule, replication):
    count("lasso")
    return {"x": rule(path), "sum": data.pop("x").sum(), "own": data["own"], "r": replication}
"""
RUN = ("run", "study.py")


def calls(project):
    found = collections.Counter((project.folder / "calls").read_text().split())
    (project.folder / "calls").unlink()
    return found


@pytest.fixture
def expected(project):
    project.write("study.py", STUDY)
    assert "Warning" not in project.sstudy(*RUN, "--workers", 1, "--db", "one.db")
    assert calls(project) == {"population": 2, "data": 120, "path": 120, "lasso": 480}
    return project.frame(project.folder / "one.db")


def test_methods_share_their_data_and_no_consumer_reaches_another(project, expected):
    by_data_set = expected.groupby(["n", "rho", "replication"])
    assert (by_data_set[["sum", "own"]].nunique() == 1).all(axis=None)
    assert expected["own"].nunique() == 120 and expected["r"].equals(expected["replication"])
    means = expected.query("rule == 'mean'")
    np.testing.assert_allclose(means["x"], means["sum"] / means["n"])
    results = sstudy.load(project.folder / "one.db")
    details = results.frame(details=True)
    assert details["path_seconds"].min() >= 0.01 > details["elapsed_seconds"].median()
    assert results.summary("data_seconds")["estimate"].gt(0).all()
    assert results.differences("sum", "low")["mcse"].eq(0).all()
    assert "0 differ" in project.sstudy("verify", "study.py", "--db", "one.db", "--sample", 20)


def test_several_runners_and_shards_make_each_step_once(project, expected):
    runners = [project.start(*RUN, "--workers", 2) for _ in range(2)]
    for runner in runners:
        project.finish(runner)
    assert_identical(project.frame(), expected)
    assert calls(project)["path"] == 120
    for shard in "123":
        project.sstudy(*RUN, "--shard", f"{shard}/3", "--db", f"{shard}.db", "--workers", 1)
    project.sstudy("merge", "1.db", "2.db", "3.db", "--db", "merged.db")
    assert_identical(project.frame(project.folder / "merged.db"), expected)
    assert calls(project)["path"] == 120


def test_a_killed_run_resumes_with_its_steps_still_shared(project, expected):
    runner = project.start(*RUN, "--workers", 1)
    wait_until(project.n_stored)
    runner.terminate()
    runner.wait()
    project.sstudy(*RUN)
    assert_identical(project.frame(), expected)
    assert calls(project)["path"] <= 122


def test_adding_or_fixing_a_method_runs_only_it_and_its_steps(project, expected):
    project.db = str(project.folder / "one.db")
    project.edit("study.py", "np.mean}", 'np.mean, "median": np.median}')
    project.sstudy(*RUN, "--workers", 1)
    assert calls(project) == {"population": 2, "data": 120, "path": 120, "lasso": 120}
    assert set(project.frame()["sum"]) == set(expected["sum"])
    project.edit("study.py", "return 0.0", "return 1.0")
    project.sstudy(*RUN, "--on-change", "redo")
    assert calls(project)["lasso"] == 120
    project.edit("study.py", "np.sort(", "-np.sort(")
    assert "step path" in project.sstudy(*RUN, expect=1)


def test_replay_gives_a_steps_value(project, expected):
    [row] = expected.query("n == 5 and rho == 3 and rule == 'low' and r == 7").to_dict("records")
    shown = project.sstudy("replay", "study.py", "-r", 7, "n=5", "rho=3", "--step", "data")
    assert repr(row["own"]) in shown
    assert "Did you mean 'data'" in project.sstudy(
        "replay", "study.py", "-r", 7, "--step", "dta", expect=1
    )


@pytest.mark.filterwarnings("ignore::sstudy.SstudyWarning")
@pytest.mark.parametrize(
    ("fate", "kind"),
    [("1 / 0", "exception"), ("os._exit(1)", "crash"), ("time.sleep(99)", "timeout")],
)
def test_a_failed_step_is_recorded_by_name_against_all_that_needed_it(project, fate, kind):
    project.write(
        "study.py",
        f"""
        import os, time, warnings, sstudy

        def data(n, replication):
            warnings.warn("odd")
            if (n, replication) == (1, 2):
                {fate}

        @sstudy.study(grid={{"n": [1, 2], "m": [*"ab"]}}, replications=4, steps=data, timeout=0.5)
        def s(data, m):
            return {{}}
        """,
    )
    project.sstudy(*RUN, "--workers", 1, expect=1)
    results = sstudy.load(project.db)
    failures = results.failures()
    assert failures[["n", "m", "replication", "failure_kind"]].values.tolist() == [
        [1, m, 2, kind] for m in "ab"
    ]
    assert failures["failure_message"].str.endswith("In the step 'data'.").all()
    assert len(results.frame()) == 14 <= len(results.warnings())


def scale(x):
    return x / 10


def test_a_copy_behaves_as_the_steps_own_value(tmp_path):
    import statsmodels.formula.api as smf

    def made(rng):
        x = np.arange(5.0)
        names = np.array(["a"] * 200, object)
        return {
            "fit": smf.ols("y ~ scale(x)", pd.DataFrame({"x": x, "y": 2 * x})).fit(),
            "sampler": lambda: rng.normal(),
            "names": (names, names, pd.DataFrame({"id": ["a"] * 200}, dtype=object)),
        }

    def use(made, m):
        names, same, table = made["names"]
        seen = names[0] + table.loc[0, "id"]
        names[0] = table.loc[0, "id"] = "b"
        predicted = made["fit"].predict(pd.DataFrame({"x": [15.0]})).item()
        return {"predicted": predicted, "draw": made["sampler"](), "seen": seen + same[0]}

    study = sstudy.Study(use, grid={"m": [1, 2]}, replications=2, steps=made)
    frame = study.run(tmp_path / "s.db", workers=1, check=False).frame()
    assert frame["predicted"].tolist() == pytest.approx([30] * 4)
    assert frame["draw"][:2].tolist() == frame["draw"][2:].tolist()
    assert set(frame["seen"]) == {"aab"}


def test_a_value_that_cannot_be_copied_is_made_again(tmp_path):
    def draws(rng):
        return (x for x in rng.random(3))

    def first(draws, m):
        return {"x": next(draws)}

    study = sstudy.Study(first, grid={"m": [1, 2]}, replications=3, steps=draws)
    x = study.run(tmp_path / "s.db", workers=1).frame()["x"].tolist()
    assert x[:3] == x[3:] and len(set(x)) == 3


@pytest.mark.parametrize(
    "marked", ['depends_on=lambda m: "fit.R" if m == "r" else None', "decorator"]
)
def test_a_file_of_one_method_redoes_only_that_one(project, marked):
    project.write("fit.R", "1")
    is_decorator = marked == "decorator"
    option = "" if is_decorator else marked
    project.write(
        "study.py",
        f"""
        import os, sstudy

        {'@sstudy.depends_on("fit.R")' * is_decorator}
        def r():
            return float(os.popen(" ".join(["cat", "fit.R"])).read())

        @sstudy.study(grid={{"m": {{"r": r, "py": float}}}}, replications=3, {option})
        def s(m):
            return {{"x": m()}}
        """,
    )
    project.sstudy(*RUN)
    project.write("fit.R", "2")
    assert "(file fit.R). This concerns 1 of 2" in project.sstudy(*RUN, expect=1)
    assert "3 of 6 replications to run" in project.sstudy(*RUN, "--on-change", "redo")
    assert project.frame()["x"].tolist() == [2] * 3 + [0] * 3


def data(n, rng): ...
def circle(loop): ...
def loop(circle): ...


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": [data], "grid": {"n": [1], "other": [1]}}, "factor 'other', which the function"),
        ({"steps": [data, circle, loop]}, "in a circle"),
        ({"steps": [lambda: 1]}, "functions that have names"),
        ({"steps": [data], "grid": {"n": [1], "data": [1]}}, "'data' is in use twice"),
        (
            {"steps": {"data": lambda m: 1}, "grid": {"n": [1]}},
            "'n', which the function|Step 'data' needs 'm'",
        ),
        (
            {"setup": {"data": lambda n, replication: 1}},
            "a set-up takes nothing of one replication",
        ),
        ({"steps": {"data": lambda n, size: 1}}, "`size` needs `block`"),
    ],
)
def test_bad_steps_are_refused_with_their_cause(options, cause):
    with pytest.raises(sstudy.StudyError, match=cause):
        sstudy.Study(
            lambda data: {}, **{"name": "s", "grid": {"n": [1]}, "replications": 1} | options
        )


def test_a_grid_may_be_a_dataframe():
    rows = pd.DataFrame({"n": [10, 20, 10], "shift": [0.5, np.nan, 0.5], "beta": [(1, 2)] * 3})
    grid = sstudy.Study(lambda **_: {}, name="s", grid=rows, replications=1).design.grid
    assert [grid.labels(one) for one in grid.configurations] == [
        {"n": 10, "shift": 0.5, "beta": (1, 2)},
        {"n": 20, "shift": None, "beta": (1, 2)},
    ]
