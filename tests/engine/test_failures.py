import json
import shlex

import pytest

import sstudy
from support.studies import without_copies

pytestmark = pytest.mark.filterwarnings("ignore::sstudy.SstudyWarning")

UNLUCKY = """
import ctypes, json, os, sys, time, warnings
import sstudy

@sstudy.study(grid={"n": [1]}, replications=3000, timeout=2)
def unlucky(n, rng):
    draw = rng.random()
    fate = json.loads(os.environ.get("FATES", "{}")).get(repr(draw))
    if fate == "raise":
        raise ValueError("singular 'matrix'")
    if fate == "segfault":
        ctypes.string_at(0)
    if fate == "hang":
        time.sleep(600)
    if fate == "exit":
        os._exit(3)
    if fate == "sys.exit":
        sys.exit(0)
    if fate == "kill":
        os.kill(os.getpid(), 9)
    for _ in range(2 * (fate == "warn")):
        warnings.warn("did not converge", RuntimeWarning)
    return {"draw": draw}
"""


def curse(project, fates):
    """Write the study, and have the replications with these numbers meet these fates."""
    project.write("study.py", UNLUCKY)
    project.sstudy("run", "study.py", "--db", "calm.db", "--workers", 1)
    calm = project.frame(project.folder / "calm.db")
    by_draw = {repr(float(calm["draw"][number])): fate for number, fate in fates.items()}
    project.environment["FATES"] = json.dumps(by_draw)
    return calm


def test_each_mishap_is_recorded_against_its_own_number(project):
    fates = {1200: "raise", 1500: "segfault", 1800: "hang", 1801: "exit", 2100: "sys.exit"}
    calm = curse(project, fates | {2300: "kill", 7: "warn", 2500: "warn"})
    assert "6 failed" in project.sstudy("run", "study.py", "--workers", 2, expect=1)

    results = sstudy.load(project.db)
    failures = results.failures().set_index("replication")
    assert failures["failure_kind"].to_dict() == {
        1200: "exception",
        1500: "crash",
        1800: "timeout",
        1801: "crash",
        2100: "exception",
        2300: "crash",
    }
    assert "singular 'matrix'" in failures["failure_message"][1200]
    assert 'study.py", line 10' in failures["traceback"][1200]
    assert "raise ValueError(" in failures["traceback"][1200]
    assert "Segmentation fault" in failures["failure_message"][1500]
    assert "lack of memory" in failures["failure_message"][2300]
    assert all("in unlucky" in failures["traceback"][number] for number in (1200, 1500, 1800))
    assert list(results.frame()["draw"]) == list(calm.drop(failures.index)["draw"])
    warned = results.warnings()
    assert list(warned["replication"]) == [7, 2500] and list(warned["n_warnings"]) == [2, 2]
    assert set(warned["warning"]) == {"RuntimeWarning: did not converge"}
    assert project.status()["warnings"] == 4


def test_failures_are_listed_replayed_and_retried_with_the_same_seed(project):
    calm = curse(project, {40: "raise", 41: "raise", 50: "exit"})
    project.sstudy("run", "study.py", expect=1)
    listed = json.loads(project.sstudy("failures", "--json"))
    assert [(group["kind"], group["replications"]) for group in listed] == [
        ("exception", [40, 41]),
        ("crash", [50]),
    ]
    hint = next(line for line in project.sstudy("failures").splitlines() if "To debug" in line)
    words = shlex.split(hint.replace("FILE", "study.py"))[3:]
    assert "ValueError: singular" in project.sstudy(*words, expect=1)
    debugger = project.start(*words, "--pdb", stdin=-1)
    assert repr(float(calm["draw"][40])) in debugger.communicate("p draw\nq\n")[0]

    del project.environment["FATES"]
    project.sstudy("run", "study.py", expect=1)
    assert "2 failed replications queued" in project.sstudy("retry", "--kind", "exception")
    assert "1 failed" in project.sstudy("run", "study.py", expect=1)
    project.sstudy("retry")
    project.sstudy("run", "study.py")
    assert project.frame().equals(calm)
    assert project.sstudy("failures") == "No failures.\n"


def test_a_configuration_that_always_fails_is_given_up_early(tmp_path):
    @sstudy.study(grid={"n": [0, 1]}, replications=lambda n: 5000 if n else 1_000_000)
    def divide(n):
        return {"inverse": 1 / n}

    for _ in range(2):
        with pytest.warns(sstudy.IncompleteWarning, match="(?s)Given up.*ZeroDivisionError"):
            progress = divide.run(tmp_path / "s.db", workers=2).progress()
        assert list(progress["n_done"]) == [0, 5000]
        assert 20 <= progress["n_failed"][0] <= 200


def test_a_configuration_that_often_fails_is_not_given_up(tmp_path):
    @sstudy.study(grid={"n": [1]}, replications=600)
    def flaky(n, rng):
        return {"root": int(1 / (rng.random() < 0.5))}

    progress = flaky.run(tmp_path / "s.db", workers=2).progress()
    assert progress["n_done"][0] + progress["n_failed"][0] == 600


def test_code_that_never_succeeded_may_be_fixed_without_a_flag(project):
    project.write(
        "study.py",
        """
        import sstudy

        @sstudy.study(grid={"n": [1]}, replications=100)
        def typo(n):
            return {"twice": 2 * m}
        """,
    )
    assert "NameError" in project.sstudy("run", "study.py", expect=1)
    project.edit("study.py", "2 * m", "2 * n")
    project.sstudy("run", "study.py")
    assert len(project.frame()) == 100


def test_a_worker_that_cannot_load_the_study_says_why(project):
    project.write("helper.py", "import os\nassert 'SSTUDY_DEVICE' not in os.environ\nf = lambda: 1")
    project.write(
        "study.py",
        """
        import helper, sstudy

        @sstudy.study(grid={"n": [1]}, replications=100)
        def s(n):
            return {"one": helper.f()}
        """,
    )
    without_copies(project)
    assert "cannot load the study" in project.sstudy("run", "study.py", expect=1)
    assert project.status()["failed"] == 0
