"""The engine on SQLite, beside the original package: python benchmarks/engine.py

Every time is wall time, and includes starting the workers.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sstudy

from original_package import original_rate


def empty(n: int, rng: object) -> dict[str, float]:
    return {"value": 0.5}


def busy(seconds: float, n: int, rng: object) -> dict[str, float]:
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass
    return {"value": 0.5}


def seconds(action: Callable[[], object], repeats: int = 1) -> float:
    def once() -> float:
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(repeats))


def run_seconds(function, db, configurations: int, replications: int, **options) -> float:
    def run() -> None:
        grid = {"n": range(configurations)}
        study = sstudy.Study(function, name="timed", grid=grid, replications=replications)
        study.run(db, progress=False, **{"workers": 1} | options)

    return seconds(run)


def python(code: str, *arguments: object) -> str:
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def runner_megabytes(db: Path, replications: int) -> float:
    code = """
import sys, sstudy
study = sstudy.Study(lambda n: {"value": 0.5}, name="s", grid={"n": [1]}, replications=int(sys.argv[2]))
study.run(sys.argv[1], workers=1)
print([line for line in open("/proc/self/status") if "VmHWM" in line][0].split()[1])
"""  # noqa: E501
    return int(python(code, db, replications)) / 1024


def main(folder: Path) -> None:
    peer = original_rate(f"sqlite:///{folder}/peer.db", 2000)
    print(f"sstudy 0.0.5, empty function: {peer:,.0f}/s")
    full = original_rate(f"sqlite:///{folder}/peer.db", 100, n_stored=1_000_000)
    print(f"sstudy 0.0.5, a million rows stored: {full:,.0f}/s")

    rate = 200_000 / run_seconds(empty, folder / "small.db", 10, 20_000)
    print(f"empty function, 200,000 replications: {rate:,.0f}/s, {rate / peer:.0f}x")
    million = folder / "million.db"
    print(f"  1,000,000: {1e6 / run_seconds(empty, million, 10, 100_000):,.0f}/s")
    status = partial(python, "from sstudy.cli import main; main()", "status", "--db", million)
    print(f"status of a million rows: {seconds(status, 3):.2f} s")
    frame = partial(python, "import sys, sstudy; sstudy.load(sys.argv[1]).frame()", million)
    print(f"load and frame of a million rows, imports included: {seconds(frame, 3):.2f} s")
    later = 200_000 / run_seconds(empty, million, 10, 120_000)
    print(f"200,000 more onto that million: {later:,.0f}/s, {rate / later:.2f}x slower")
    for each in (20, 5):
        wide = 10_000 * each / run_seconds(empty, folder / f"wide{each}.db", 10_000, each)
        print(f"10,000 configurations of {each}: {wide:,.0f}/s, {rate / wide:.2f}x slower")

    one_millisecond = partial(busy, 0.001)
    bare = 5 * seconds(lambda: [one_millisecond(0, None) for _ in range(4000)])
    one = run_seconds(one_millisecond, folder / "one.db", 10, 2000)
    two = run_seconds(one_millisecond, folder / "two.db", 10, 2000, workers=2)
    print(f"20,000 x 1 ms: {one / bare - 1:.1%} over a bare loop; two workers {one / two:.2f}x")

    for code in ("import sstudy", "import sstudy; sstudy.study"):
        print(f"python -c {code!r}: {seconds(partial(python, code), 5):.2f} s")
    for count in (200_000, 2_000_000):
        megabytes = runner_megabytes(folder / f"memory{count}.db", count)
        print(f"runner's peak memory, {count:,} replications: {megabytes:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
