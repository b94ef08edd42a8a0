"""This machine as a cluster of one node."""

import os
import shutil
import subprocess
from functools import cached_property
from itertools import takewhile

from sstudy.execution.backends.placement import Node, Placement
from sstudy.execution.worker.replication import device_for
from sstudy.execution.worker.supervisor import Supply, WorkerProcess


class LocalCluster:
    patience = 0.0

    def __init__(self, supply: Supply, workers: int | None, *, needs_gpus: bool) -> None:
        self._supply = supply
        self._workers = workers or max(1, allotted_cores() // supply.setup.threads)
        self._needs_gpus = needs_gpus

    def nodes(self) -> list[Node]:
        return [Node("local", self._workers * self._supply.setup.threads, self._gpus)]

    def worker(self, placement: Placement) -> WorkerProcess:
        visible = {"CUDA_VISIBLE_DEVICES": ",".join(placement.devices)} if placement.gpus else {}
        return WorkerProcess(self._supply, device_for(placement.gpus), visible)

    @cached_property
    def _gpus(self) -> tuple[str, ...]:
        return visible_gpus() if self._needs_gpus else ()


def allotted_cores() -> int:
    """Return the cores that affinity, the cgroup's quota and Slurm all allow."""
    from loky import cpu_count

    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cpu_count(), int(slurm)) if slurm else cpu_count()


def visible_gpus() -> tuple[str, ...]:
    """Return the names by which CUDA_VISIBLE_DEVICES can select each GPU."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = map(str.strip, chosen.split(","))
        # CUDA reads the list up to its first invalid entry, such as -1 or NoDevFiles.
        return tuple(takewhile(lambda n: n.isdigit() or n.startswith(("GPU-", "MIG-")), names))
    if not shutil.which("nvidia-smi"):
        return ()
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True)
    return tuple(listing.stdout.split()) if listing.returncode == 0 else ()
