"""What a constant of 1 GiB costs a machine: python benchmarks/memory.py

The figure is the peak of all the run's processes together, with shared pages counted once. A
memory map's pages are left out, since they are the file's and the kernel can drop them.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

SCRIPT = """
import multiprocessing, time, numpy as np, sstudy
DATA = {data}
{obstacle}

@sstudy.study(grid={{"n": [1]}}, replications=40)
def s(n, rng):
    time.sleep(0.1)
    return {{"x": DATA[::512].sum() + rng.random()}}

s.run("{name}.db", workers=4, progress=False)
"""
DATA = {"array": "np.load('data.npy')", "memory map": "np.load('data.npy', mmap_mode='r')"}
OBSTACLES = {"copies": "", "new interpreters": "POOL = multiprocessing.get_context('fork').Pool(1)"}


def anonymous_bytes(process: psutil.Process) -> int:
    with suppress(OSError):
        lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
        kinds = ("Pss_Anon", "Pss_Shmem")
        return sum(1024 * int(line.split()[1]) for line in lines if line.startswith(kinds))
    return 0


def peak_gibibytes(folder: Path) -> float:
    script, peak = psutil.Popen([sys.executable, "study.py"], cwd=folder), 0
    while script.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(map(anonymous_bytes, [script, *script.children(True)])))
        time.sleep(0.05)
    if script.returncode:
        raise subprocess.CalledProcessError(script.returncode, "study.py")
    return peak / 2**30


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/data.npy", np.ones(2**27))
        for kind, data in DATA.items():
            for workers, obstacle in OBSTACLES.items():
                text = SCRIPT.format(data=data, obstacle=obstacle, name=kind + workers)
                Path(scratch, "study.py").write_text(text)
                print(f"{kind}, 4 workers as {workers}: {peak_gibibytes(Path(scratch)):.2f} GiB")
