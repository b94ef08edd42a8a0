"""Blocks and the columnar store: python benchmarks/blocks.py [simdesign] [rates] [large]

`simdesign` installs R's SimDesign from conda-forge, with micromamba. `large` needs 6 GB of disk.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

import sstudy

from engine import python, seconds

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.servers import PostgreSQL

GRID, BLOCK = {"n": [20, 80], "d": [0, 0.3]}, 2000
R = Path(__file__).parents[1] / ".peers" / "r"
SIMDESIGN = """
suppressMessages(library(SimDesign))
design <- createDesign(n = c(20, 80), d = c(0, 0.3))
generate <- function(condition, fixed_objects)
  list(x = rnorm(condition$n), y = rnorm(condition$n, condition$d))
analyse <- function(condition, dat, fixed_objects)
  c(p = t.test(dat$x, dat$y, var.equal = TRUE)$p.value)
summarise <- function(condition, results, fixed_objects) EDR(results, alpha = 0.05)
taken <- system.time(runSimulation(design, 20000, generate, analyse, summarise,
                                   verbose = FALSE, progress = FALSE, save = FALSE))
cat("\\n", 80000 / (taken[[1]] + taken[[2]]))
"""
PEAK = """
print([line for line in open("/proc/self/status") if "VmHWM" in line][0].split()[1])
"""


def t_tests(n, d, size, rng):
    x, y = rng.normal(size=(size, n)), rng.normal(d, size=(size, n))
    return {"pvalue": stats.ttest_ind(x, y, axis=1).pvalue}


def t_test(n, d, rng):
    return {"pvalue": stats.ttest_ind(rng.normal(size=n), rng.normal(d, size=n)).pvalue}


def uniform(n, size, rng):
    return {"pvalue": rng.random(size)}


def three_floats(n, size, rng):
    return dict(zip(["pvalue", "b", "se"], rng.random((3, size)), strict=True))


def arrays(n, size, rng):
    return {"curve": rng.random((size, 1000))}


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def run(function, db, grid, replications, block) -> tuple[float, float]:
    """Return the wall and the CPU seconds of all the run's processes."""
    study = sstudy.Study(function, grid=grid, replications=replications, block=block)
    before = cpu_seconds()
    wall = seconds(lambda: study.run(db, workers=1, progress=False))
    return wall, cpu_seconds() - before


def simdesign(folder: Path) -> None:
    if not R.exists():
        command = ["micromamba", "create", "-qy", "-p", R, "-c", "conda-forge", "r-simdesign"]
        subprocess.run(command, check=True)
    done = subprocess.run(
        [R / "bin" / "Rscript", "-e", SIMDESIGN.replace("\n  ", " ")],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    peer = float(done.stdout.split()[-1])
    print(f"SimDesign: {peer:,.0f} replications a CPU second")
    plain = 40_000 / run(t_test, folder / "plain.db", GRID, 10_000, None)[1]
    print(f"one at a time: {plain:,.0f}, {plain / peer:.1f}x")
    wall, cpu = run(t_tests, folder / "blocks.db", GRID, 2_000_000, BLOCK)
    print(f"in blocks: {8e6 / cpu:,.0f}, {8e6 / cpu / peer:.0f}x")
    rng, began = np.random.default_rng(0), time.perf_counter()
    for n, d in [(n, d) for n in GRID["n"] for d in GRID["d"]] * (2_000_000 // BLOCK):
        t_tests(n, d, BLOCK, rng)
    bare = time.perf_counter() - began
    print(f"over a bare loop: {wall / bare:.2f}x in wall time, {cpu / bare:.2f}x in CPU time")


def rates(folder: Path) -> None:
    with PostgreSQL() as server:
        for name, db in {
            "SQLite": folder / "rates.db",
            "PostgreSQL": server.new_database(),
        }.items():
            wall = run(uniform, db, {"n": range(10)}, 5_000_000, BLOCK)[0]
            print(f"{name}: {5e7 / wall:,.0f} rows stored a second")
    print(f"bytes over the raw bytes: {(folder / 'rates.db').stat().st_size / 4e8:.2f}x")


def measure(what: str, code: str) -> None:
    began = time.perf_counter()
    peak = int(python(f"import sstudy\n{code}{PEAK}").split()[-1]) / 2**20
    print(f"{what}: {time.perf_counter() - began:.1f} s, {peak:.2f} GiB", flush=True)


def large(folder: Path) -> None:
    """Each is a new process, so its time includes the imports."""
    run(three_floats, folder / "ten.db", {"n": range(10)}, 10**6, BLOCK)
    measure("frame of 10 million rows", f"sstudy.load('{folder}/ten.db').frame()")
    run(arrays, folder / "arrays.db", {"n": [1]}, 10**5, 100)
    measure(
        "export of 0.8 GB of arrays",
        f"sstudy.load('{folder}/arrays.db').export('{folder}/a.parquet')",
    )
    run(three_floats, folder / "hundred.db", {"n": range(100)}, 10**6, BLOCK)
    results = f"sstudy.load('{folder}/hundred.db')"
    for call in (
        "rejection_rate('pvalue')",
        "summary()",
        "differences('b', {'n': 0})",
        f"export('{folder}/a.parquet')",
    ):
        measure(f"{call.partition('(')[0]} of 100 million rows", f"{results}.{call}")
    (folder / "a.parquet").unlink()
    merge = ["merge", f"{folder}/hundred.db", "--db", f"{folder}/merged.db"]
    measure(
        "merge of 100 million rows",
        f"from sstudy.cli import main; main({merge}, standalone_mode=False)",
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["simdesign", "rates", "large"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"simdesign": simdesign, "rates": rates, "large": large}[part](Path(scratch))
