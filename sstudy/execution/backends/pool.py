"""An executor that keeps a cluster filled with workers, each fed by its own thread."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Protocol

from sstudy.errors import WorkerError
from sstudy.execution.backends.placement import Node, Placement, can_host, place
from sstudy.execution.main_thread import MainThread
from sstudy.execution.messages import Batch, Place, Report

_IDLE_SECONDS = 60
_CLOSING_SECONDS = 0.8
_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_BEFORE_NOTICE = 15
# A node that once met a demand may be rebooting, or a spot node may be replaced.
_SECONDS_FOR_NODES_TO_RETURN = 900


class WorkerLost(Exception):
    """The worker's node is gone or busy; another worker may take its place."""


class Worker(Protocol):
    def start(self) -> None: ...
    def run(self, batch: Batch) -> Iterator[Report]: ...
    def repeat(self, batch: Batch, place: Place, seconds: float) -> Report: ...
    def interrupt(self) -> None: ...
    def close(self) -> None: ...


class Cluster(Protocol):
    patience: float
    """Seconds to wait for a node that could meet a demand."""

    def nodes(self) -> list[Node]: ...
    def worker(self, placement: Placement) -> Worker: ...


@dataclass(eq=False)
class _Slot:
    placement: Placement
    worker: Worker
    is_ready: bool = False
    is_gone: bool = False


@dataclass
class _Lane:
    queue: SimpleQueue[Batch | None] = field(default_factory=SimpleQueue)
    slots: list[_Slot] = field(default_factory=list)
    n_batches: int = 0
    """Queued or running."""

    def dismiss(self) -> None:
        for _ in self.slots:
            self.queue.put(None)


class Pool:
    def __init__(
        self,
        cluster: Cluster,
        threads: int,
        most: int | None,
        notify: Callable[[str], None],
        main_thread: MainThread,
    ) -> None:
        self._main_thread = main_thread
        self._cluster = cluster
        self._threads = threads
        self._most = most or 10**9
        self._notify = notify
        self._lanes: dict[float, _Lane] = {}
        self._slots: list[_Slot] = []
        self._inbox: SimpleQueue[tuple[_Lane, Report] | Exception | None] = SimpleQueue()
        self._nodes: list[Node] = []
        self._looked_at = -math.inf
        self._ever_met: set[float] = set()
        self._unmet: set[float] = set()
        self._stalled_since: float | None = None
        self._has_told_of_stall = False

    def provide(self, demand: Mapping[float, int]) -> None:
        now = time.monotonic()
        if now > self._looked_at + _SECONDS_BETWEEN_LOOKS:
            self._nodes, self._looked_at = self._cluster.nodes(), now
        self._slots = [slot for slot in self._slots if not slot.is_gone]
        wanted = {}
        for gpus, n_replications in demand.items():
            lane = self._lanes.setdefault(gpus, _Lane())
            lane.slots = [slot for slot in lane.slots if not slot.is_gone]
            wanted[gpus] = n_replications - len(lane.slots)
        if any(count > 0 for count in wanted.values()):
            for gpus, lane in self._lanes.items():
                if lane.slots and not lane.n_batches and not demand.get(gpus):
                    lane.dismiss()
                    self._lanes[gpus] = _Lane()
            taken = [slot.placement for slot in self._slots]
            for placement in place(
                self._nodes, taken, wanted, self._threads, self._most - len(taken)
            ):
                self._open_slot(placement)
        self._refuse_to_hang({gpus for gpus, count in demand.items() if count}, now)

    def workers(self, lane: float) -> int:
        return (
            sum([slot.is_ready for slot in self._lanes[lane].slots]) if lane in self._lanes else 0
        )

    def vacancies(self, lane: float, *, ahead: bool) -> int:
        n_workers = self.workers(lane)
        return n_workers and n_workers * (1 + ahead) - self._lanes[lane].n_batches

    def submit(self, lane: float, batch: Batch) -> None:
        self._lanes[lane].n_batches += 1
        self._lanes[lane].queue.put(batch)

    def collect(self, seconds: float) -> list[Report]:
        self._main_thread.serve()
        events = []
        with suppress(Empty):
            events.append(self._inbox.get(timeout=seconds))
        events += [self._inbox.get() for _ in range(self._inbox.qsize())]
        if errors := [event for event in events if isinstance(event, Exception)]:
            for event in events:
                if isinstance(event, tuple):
                    self._inbox.put(event)
            raise errors[0]
        reports = [event for event in events if isinstance(event, tuple)]
        for lane, report in reports:
            lane.n_batches -= report.is_last
        return [report for _, report in reports]

    def withdraw(self) -> list[Report]:
        reports = []
        for lane in self._lanes.values():
            with suppress(Empty):
                while batch := lane.queue.get_nowait():
                    lane.n_batches -= 1
                    reports.append(Report(returned=list(batch), is_last=True))
        return reports

    def interrupt(self) -> None:
        self._inbox.put(None)

    def close(self) -> list[Report]:
        reports = self.withdraw()
        for lane in self._lanes.values():
            lane.dismiss()
        for slot in self._slots:
            slot.worker.interrupt()
        deadline = time.monotonic() + _CLOSING_SECONDS
        while time.monotonic() < deadline and not all(slot.is_gone for slot in self._slots):
            time.sleep(0.002)
        events = [self._inbox.get() for _ in range(self._inbox.qsize())]
        return reports + [event[1] for event in events if isinstance(event, tuple)]

    def _open_slot(self, placement: Placement) -> None:
        lane, slot = self._lanes[placement.gpus], _Slot(placement, self._cluster.worker(placement))
        lane.slots.append(slot)
        self._slots.append(slot)
        Thread(target=self._feed, args=(lane, slot), name="sstudy-slot", daemon=True).start()

    def _feed(self, lane: _Lane, slot: _Slot) -> None:
        try:
            slot.worker.start()
            slot.is_ready = True
            self._inbox.put(None)
            while batch := lane.queue.get(timeout=_IDLE_SECONDS):
                for report in slot.worker.run(batch):
                    self._inbox.put((lane, report))
                slot.worker.start()
        except (Empty, WorkerLost):
            pass
        except Exception as error:
            self._inbox.put(error)
        finally:
            slot.is_ready = False
            slot.worker.close()
            slot.is_gone = True
            self._inbox.put(None)

    def _refuse_to_hang(self, lanes: set[float], now: float) -> None:
        met = {g for g in lanes if any(can_host(node, g, self._threads) for node in self._nodes)}
        self._ever_met |= met
        if lanes - met - self._unmet and (met or self._cluster.patience):
            self._notify(f"{self._describe_shortage(lanes - met)} Those configurations wait.")
        self._unmet = lanes - met
        if not lanes or any(self.workers(lane) for lane in lanes):
            self._stalled_since, self._has_told_of_stall = None, False
            return
        self._stalled_since = self._stalled_since or now
        waited = now - self._stalled_since
        patience = (
            _SECONDS_FOR_NODES_TO_RETURN if lanes & self._ever_met else self._cluster.patience
        )
        if not met and waited >= patience:
            raise WorkerError(self._describe_shortage(lanes))
        if met and waited > _SECONDS_BEFORE_NOTICE and not self._has_told_of_stall:
            self._has_told_of_stall = True
            self._notify("Waiting for workers: they are still loading, or their nodes are busy.")

    def _describe_shortage(self, lanes: set[float]) -> str:
        most_gpus = max((len(node.gpus) for node in self._nodes), default=0)
        most_cpus = max((node.cpus for node in self._nodes), default=0)
        return (
            f"No node can run a replication with gpus={min(lanes):g} and threads={self._threads}: "
            f"the most on a node are {most_gpus} GPUs and {most_cpus:g} cores."
        )
