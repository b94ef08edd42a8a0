"""Scripts, notebooks, terminals and job allotments."""

import os
import pty
import subprocess
import sys

import nbclient
import nbformat
import pytest

from sstudy.execution.backends.local import allotted_cores
from support.project import wait_until
from support.studies import write_random_study

UNGUARDED = """
import sstudy
from methods.robust import middle

print("top of the script")

@sstudy.study(grid={"n": [3, 5]}, replications=20)
def medians(n, rng):
    return {"median": middle(rng.normal(size=n))}

print(len(medians.run(workers=2).frame()), "rows")
"""


@pytest.fixture
def script(project):
    project.write("work/methods/__init__.py", "")
    project.write("work/methods/robust.py", "def middle(x):\n    return sorted(x)[len(x) // 2]")
    return project.write("work/script.py", UNGUARDED)


def test_a_script_with_no_guard_runs_once_and_imports_its_neighbours(project, script):
    output = project.python(script)
    assert output.count("top of the script") == 1 and "40 rows" in output


def test_the_command_line_resumes_a_scripts_study_without_running_its_tail(project, script):
    project.python(script)
    project.edit(script, "replications=20", "replications=30")
    output = project.sstudy("run", script)
    assert "20 of 60 replications to run" in output and "rows" not in output


def test_a_notebook_runs_refuses_a_redefined_helper_and_hands_over_to_a_file(project):
    definition = (
        "import numpy as np, sstudy\n"
        "def centre(x):\n    return np.mean(x)\n"
        "@sstudy.study(grid={'n': [3]}, replications=10)\n"
        "def means(n, rng):\n    return {'mean': centre(rng.normal(size=n))}\n"
    )
    cells = [
        definition,
        "assert len(means.run(workers=1).frame()) == 10",
        definition,
        "assert len(means.replace(replications=12).run(workers=1).frame()) == 12",
        "def centre(x):\n    return np.median(x)",
        "import pytest\nwith pytest.raises(sstudy.CodeChangedError, match='helper centre'):\n"
        "    means.run()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.execute(notebook, cwd=project.folder)
    project.write("study.py", definition.replace("=10", "=15"))
    assert "3 of 15 replications to run" in project.sstudy("run", "study.py")


def test_status_works_mid_run_and_a_log_gets_plain_lines(project):
    write_random_study(project, 1000, pause=0.05)
    runner = project.start("run", "study.py", "--workers", 1)
    wait_until(project.n_stored)
    status = project.status()
    assert status["runners"] == 1 and 0 < status["done"] < status["planned"] == 6000
    runner.terminate()
    log = runner.communicate()[0]
    assert "\x1b" not in log and log.count("\n") < 8


def test_a_terminal_gets_a_bar_with_failures_and_time_left(project):
    write_random_study(project, 1000, pause=0.01)
    project.environment["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    project.start("run", "study.py", "--workers", 1, stderr=terminal)
    shown = b""
    while b" 0 failed, 0:0" not in shown:
        shown += os.read(screen, 4096)
    assert "━" in shown.decode(errors="ignore")


def test_workers_follow_the_slurm_allotment(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allotted_cores() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="no affinity")
def test_workers_follow_the_affinity(project):
    code = "from sstudy.execution.backends.local import allotted_cores; print(allotted_cores())"
    one_core = [min(os.sched_getaffinity(0))]
    assert project.python("-c", code, preexec_fn=lambda: os.sched_setaffinity(0, one_core)) == "1\n"


def test_importing_the_engine_loads_no_heavy_library():
    code = "import sys, sstudy; sstudy.study; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pandas", "scipy", "matplotlib", "torch", "sklearn", "ray"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "absent.py"], "no Python file absent.py"),
        (["run", "study.py:drawz"], "Did you mean 'draws'"),
        (["run", "study.py", "--shard", "0/4"], "from 1 to N"),
        (["replay", "study.py", "-r", "0", "n=1"], "2 configurations match"),
        (["replay", "study.py", "-r", "0", "n=7"], "no level 7"),
        (["status"], "no store at"),
    ],
)
def test_a_mistaken_command_gets_one_line_with_the_cause(project, arguments, cause):
    write_random_study(project, 1)
    output = project.sstudy(*arguments, expect=1)
    assert cause in output and output.count("\n") == 1
