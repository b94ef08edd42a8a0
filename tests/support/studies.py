"""Study files that several tests run."""

import sys
from types import ModuleType

RANDOM = """
import os, random, time
import numpy as np
import sstudy

@sstudy.study(grid={{"n": [1, 2, 3], "kind": ["a", "b"]}}, replications={replications})
def draws(n, kind, rng):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    with open(os.environ.get("CALLS", os.devnull), "a") as calls:
        calls.write("x")
    return {{"own": rng.normal(size=n).sum(), "numpy": np.random.rand(), "python": random.random()}}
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
