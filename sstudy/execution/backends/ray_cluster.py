"""An existing Ray cluster. Each actor supervises a worker process, exactly as is done locally."""

import dataclasses
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorDiedError, OutOfMemoryError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sstudy.errors import WorkerError
from sstudy.execution.backends.placement import Node, Placement
from sstudy.execution.backends.pool import WorkerLost
from sstudy.execution.messages import Batch, Report, between, size_of
from sstudy.execution.payload.sources import Sources, install_sources
from sstudy.execution.payload.study import Payload
from sstudy.execution.worker.replication import device_for
from sstudy.execution.worker.supervisor import WorkerProcess
from sstudy.store.records import Failure, TaskResult

_PLACEMENT_SECONDS = 60


class RayCluster:
    patience = 20.0

    def __init__(self, payload: Payload, sources: Sources) -> None:
        self._threads = payload.threads
        self._cargo = ray.put((payload, sources))
        self._host = ray.remote(_Host)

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
        return RayWorker(actor, device_for(placement.gpus))


class RayWorker:
    def __init__(self, actor: Any, device: str) -> None:
        self._actor = actor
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

    def interrupt(self) -> None:
        self._actor.interrupt.remote()

    def close(self) -> None:
        if self._has_started and not self._is_lost:
            with suppress(RayError):
                ray.get(self._actor.close.remote(), timeout=0.5)
        ray.kill(self._actor)

    def _blame(self, lost: Batch) -> TaskResult:
        """Name the replication that ran out of memory, or if that is unknown, its configuration."""
        done = TaskResult(lost[0].configuration, lost[0].start, lost[0].start + 1, self._device)
        if size_of(lost) == 1:
            message = "During this replication, Ray ended the worker for lack of memory."
            done.failures.append(Failure(done.start, "crash", message, ""))
        return done


def _raise_if_ours(error: RayError) -> None:
    """Raise what another worker would only meet again."""
    if isinstance(error, RayTaskError):
        raise WorkerError(str(error.cause)) from None
    if isinstance(error, ActorDiedError) and error.actor_init_failed:
        raise WorkerError(f"A node cannot start a worker. Is sstudy installed there?\n{error}")


class _Host:
    """The actor."""

    def __init__(self, cargo: tuple[Payload, Sources], device: str) -> None:
        payload, sources = cargo
        self._folder = tempfile.mkdtemp(prefix="sstudy-")
        search_path = install_sources(sources, Path(self._folder))
        self._worker = WorkerProcess(
            dataclasses.replace(payload, search_path=search_path), device, {}
        )
        self._reports: Iterator[Report] | None = None

    def exist(self) -> None:
        pass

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

    def interrupt(self) -> None:
        self._worker.interrupt()

    def close(self) -> None:
        self._worker.close()
        shutil.rmtree(self._folder, ignore_errors=True)
