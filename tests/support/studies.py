"""Study files that several tests run."""

import json
import sys
import textwrap
import warnings
from pathlib import Path
from types import ModuleType

RANDOM = """
import os, random, time
import numpy as np
import sstudy

@sstudy.study(grid={{"n": [1, 2, 3], "kind": ["a", "b"]}}, replications={replications})
def draws(n, kind, rng):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    with open(os.environ.get("CALLS", os.devnull), "a") as calls:
        calls.write("" if os.environ.get("SSTUDY_CHECK") else "x")
    own = rng.normal(size=int(n)).sum()
    return {{"own": own, "numpy": np.random.rand(), "python": random.random()}}
"""


def write_random_study(project, replications, pause=0):
    """Write study.py; return the frame of an undisturbed run on one worker."""
    project.write("study.py", RANDOM.format(replications=replications))
    undisturbed = project.folder / "undisturbed.db"
    project.sstudy("run", "study.py", "--workers", 1, "--db", undisturbed)
    project.environment |= {"PAUSE": str(pause), "CALLS": str(project.folder / "calls")}
    return project.frame(undisturbed)


def n_calls(project):
    calls = project.folder / "calls"
    return calls.stat().st_size if calls.exists() else 0


def load_file(path, monkeypatch):
    """Execute a file as a fresh module, and return it."""
    module = ModuleType("user_file")
    module.__file__ = str(path)
    monkeypatch.setitem(sys.modules, "user_file", module)
    exec(compile(path.read_text(), str(path), "exec"), vars(module))
    return module


SCRIPT = """
import copy, functools, os, time
import numpy as np
import sstudy
{top}

@sstudy.study(grid={{"level": {levels}}}, replications={replications}, {options})
def s(level, rng):
    {body}
"""


def write_script(project, top="", body="", x="0", levels="[1]", replications=8, options=""):
    """Write study.py, whose function executes `body` and returns the output `x`."""
    lines = [*textwrap.dedent(body).splitlines(), f"return {{'x': {x}}}"]
    parts = {"top": textwrap.dedent(top), "body": "\n    ".join(lines), "levels": levels}
    project.write("study.py", SCRIPT.format(**parts, replications=replications, options=options))


def without_copies(project):
    """Give the script a pool of processes, which a copy of it could not use."""
    pool = "import multiprocessing; POOL = multiprocessing.get_context('fork').Pool(1)\n"
    project.edit("study.py", "@sstudy.study", pool + "@sstudy.study")


def plain_loop(project):
    output = project.python(Path(__file__).with_name("plain_loop.py"), "study.py")
    return [json.loads(line[4:]) for line in output.splitlines() if line.startswith("row ")]


def stored(project):
    with warnings.catch_warnings(action="ignore"):
        return project.frame()["x"].tolist()
