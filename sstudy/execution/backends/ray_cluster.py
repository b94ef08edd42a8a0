"""An existing Ray cluster. Each actor supervises a worker process, exactly as is done locally."""

import dataclasses
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import ray
from ray.exceptions import ActorDiedError, OutOfMemoryError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sstudy.errors import WorkerError
from sstudy.execution.backends.placement import Node, Placement
from sstudy.execution.backends.pool import WorkerLost
from sstudy.execution.messages import Batch, Place, Report, between, size_of
from sstudy.execution.payload.arrays import Arrays, missing_here, write_chunk
from sstudy.execution.payload.sources import Sources, install_sources
from sstudy.execution.payload.study import Payload
from sstudy.execution.worker.processes import Interpreters
from sstudy.execution.worker.replication import device_for
from sstudy.execution.worker.supervisor import Supply, WorkerProcess
from sstudy.store.records import TaskResult, failures_of

_PLACEMENT_SECONDS = 60

_Holder = tuple[str, int]
"""The path by which other actors can open an actor's nameless file of arrays, and its inode."""


class Cargo(NamedTuple):
    payload: Payload
    sources: Sources
    forks: bool
    is_isolated: bool


class RayCluster:
    patience = 20.0

    def __init__(self, cargo: Cargo, arrays: Arrays) -> None:
        self._threads = cargo.payload.setup.threads
        self._cargo = ray.put(cargo)
        self._host = ray.remote(_Host)
        self._arrays = arrays
        self._uploads: dict[str, tuple[threading.Lock, list[_Holder]]] = {}

    def nodes(self) -> list[Node]:
        return [
            Node(
                node["NodeID"],
                node["Resources"].get("CPU", 0),
                tuple(map(str, range(int(node["Resources"].get("GPU", 0))))),
            )
            for node in ray.nodes()
            if node["Alive"]
        ]

    def worker(self, placement: Placement) -> "RayWorker":
        actor = self._host.options(
            num_cpus=self._threads,
            num_gpus=placement.gpus,
            # One call runs a batch while another may interrupt it.
            max_concurrency=2,
            scheduling_strategy=NodeAffinitySchedulingStrategy(placement.node, soft=False),
        ).remote(self._cargo, device_for(placement.gpus))
        upload = self._uploads.setdefault(placement.node, (threading.Lock(), []))
        return RayWorker(actor, device_for(placement.gpus), partial(self._upload, actor, *upload))

    def _upload(self, actor: Any, lock: threading.Lock, holders: list[_Holder]) -> None:
        """Send the large arrays, unless another actor on that node has them."""
        if not self._arrays.segments:
            return
        with lock:
            holder, wanted = ray.get(actor.open_arrays.remote(holders))
            for offset, chunk in self._arrays.chunks(wanted):
                ray.get(actor.write_array.remote(offset, np.frombuffer(chunk, np.uint8)))
            holders.append(holder)


class RayWorker:
    def __init__(self, actor: Any, device: str, upload: Callable[[], None]) -> None:
        self._actor = actor
        self._upload = upload
        self._device = device
        self._has_started = False
        self._is_lost = False

    def start(self) -> None:
        if self._is_lost:
            raise WorkerLost
        if self._has_started:
            return
        try:
            # If others hold this node's resources, give way to a fresh placement.
            ray.get(self._actor.exist.remote(), timeout=_PLACEMENT_SECONDS)
            self._upload()
            ray.get(self._actor.start.remote())
        except RayError as error:
            _raise_if_ours(error)
            raise WorkerLost from None
        self._has_started = True

    def run(self, batch: Batch) -> Iterator[Report]:
        reported = 0
        try:
            while True:
                report: Report = ray.get(self._actor.advance.remote(batch))
                reported, batch_is_done = report.position, report.is_last
                yield report
                if batch_is_done:
                    return
        except RayError as error:
            _raise_if_ours(error)
            self._is_lost = True
            lost = Report(returned=[*between(batch, reported, size_of(batch))], is_last=True)
            if isinstance(error, OutOfMemoryError) and lost.returned:
                lost.killed = self._blame(lost.returned)
            yield lost

    def repeat(self, batch: Batch, place: Place, seconds: float) -> Report:
        try:
            return ray.get(self._actor.repeat.remote(batch, place, seconds))
        except RayError as error:
            _raise_if_ours(error)
            self._is_lost = True
            return Report()

    def interrupt(self) -> None:
        self._actor.interrupt.remote()

    def close(self) -> None:
        if self._has_started and not self._is_lost:
            with suppress(RayError):
                ray.get(self._actor.close.remote(), timeout=0.5)
        ray.kill(self._actor)

    def _blame(self, lost: Batch) -> TaskResult:
        """Name the replication that ran out of memory, or if that is unknown, its configuration."""
        done = TaskResult(lost[0].configuration, *lost[0].with_calls(0, 1)[1:3], self._device)
        if size_of(lost) == 1:
            message = "During this replication, Ray ended the worker for lack of memory."
            done.failures = failures_of(done.start, done.stop, "crash", message, "")
        return done


def _raise_if_ours(error: RayError) -> None:
    """Raise what another worker would only meet again."""
    if isinstance(error, RayTaskError):
        raise WorkerError(str(error.cause)) from None
    if isinstance(error, ActorDiedError) and error.actor_init_failed:
        raise WorkerError(f"A node cannot start a worker. Is sstudy installed there?\n{error}")


class _Host:
    """The actor."""

    def __init__(self, cargo: Cargo, device: str) -> None:
        self._folder = tempfile.mkdtemp(prefix="sstudy-")
        search_path = install_sources(cargo.sources, Path(self._folder))
        self._payload = dataclasses.replace(cargo.payload, search_path=search_path)
        self._data: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._source, new = (
            Interpreters(lambda: (self._payload, self._data), forks=forks)
            for forks in (cargo.forks, False)
        )
        supply = Supply(self._source, new, cargo.payload.setup, cargo.is_isolated)
        self._worker = WorkerProcess(supply, device, {})
        self._reports: Iterator[Report] | None = None

    def exist(self) -> None:
        pass

    def open_arrays(self, holders: list[_Holder]) -> tuple[_Holder, list[int]]:
        """Return this actor as a holder, and the segments that it must be sent."""
        wanted = missing_here(self._payload.segments)
        for path, inode in holders:
            with suppress(OSError):
                if os.stat(path).st_ino == inode:
                    self._data, wanted = open(path, "rb"), []  # noqa: SIM115
                    break
        descriptor = self._data.fileno()
        return (f"/proc/{os.getpid()}/fd/{descriptor}", os.fstat(descriptor).st_ino), wanted

    def write_array(self, offset: int, chunk: np.ndarray) -> None:
        write_chunk(self._data, offset, chunk.data)

    def start(self) -> None:
        self._worker.start()

    def advance(self, batch: Batch) -> Report:
        """Start or go on with a batch, until it ends or there is work to hand back."""
        if self._reports is None:
            self._worker.start()
            self._reports = self._worker.run(batch)
        merged = Report()
        for report in self._reports:
            merged.extend(report)
            if report.is_last:
                self._reports = None
            if report.is_last or report.returned:
                break
        return merged

    def repeat(self, batch: Batch, place: Place, seconds: float) -> Report:
        return self._worker.repeat(batch, place, seconds)

    def interrupt(self) -> None:
        self._worker.interrupt()

    def close(self) -> None:
        self._worker.close()
        self._source.close()
        shutil.rmtree(self._folder, ignore_errors=True)
