"""Watches a worker process, so that a crash or a hang costs one replication."""

import math
import os
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from sstudy.errors import WorkerError
from sstudy.execution.messages import (
    EDITED,
    Batch,
    OpenedFile,
    Place,
    Report,
    Task,
    between,
    end_of_turns,
    size_of,
)
from sstudy.execution.worker.batch import (
    BETWEEN_REPLICATIONS,
    LIMIT,
    POSITION,
    STEP,
    STEP_MILLISECONDS,
    storable,
)
from sstudy.execution.worker.forking import waiting_state
from sstudy.execution.worker.main import Role
from sstudy.execution.worker.processes import (
    FROM_OUTSIDE,
    TICK_SECONDS,
    Child,
    Source,
    describe_exit,
)
from sstudy.execution.worker.replication import DEVICE_VARIABLE
from sstudy.execution.worker.study import Setup
from sstudy.execution.worker.versions import hardware
from sstudy.fingerprint.arrays import file_digest, stamp_of
from sstudy.store.records import TaskResult, failures_of

# A longer gap between looks means that we were suspended, probably along with the worker.
_LONGEST_TICK_SECONDS = 0.25
_OVERRUN_SECONDS = 1.5
# Slow methods go to separate workers, where making their steps again adds only this share.
_LONGEST_SHARING_SECONDS, _REPEATED_SHARE = 10, 0.05
_GRACE_SECONDS = 0.3
_DEADLOCK_SECONDS = 0.5


class Supply(NamedTuple):
    """Where a machine's worker processes come from."""

    source: Source
    interpreters: Source
    """New interpreters that are no forks, for the checks."""
    setup: Setup
    is_isolated: bool = False
    """Whether each replication gets a fresh process."""


class WorkerProcess:
    """One worker, started again whenever it dies. Only `interrupt` may come from another thread."""

    def __init__(
        self,
        supply: Supply,
        device: str,
        environment: Mapping[str, str],
        *,
        is_for_check: bool = False,
    ) -> None:
        self._supply = supply
        self._device = device
        variables = {DEVICE_VARIABLE: device, **environment}
        self._role = Role(variables, not supply.is_isolated, is_for_check)
        self._child: Child | None = None
        self._has_reported = False
        self._checking: WorkerProcess | None = None
        self._is_interrupted = False
        self._stop_at = math.inf

    def start(self) -> None:
        """Return once a process is ready for a batch, or at an interruption."""
        if not self._child and not self._is_stopped():
            child = self._supply.source.start(self._role.environment, self._is_stopped)
            if child:
                with suppress(OSError):
                    child.connection.send(self._role)
            self._child, self._has_reported = child, False

    def run(self, batch: Batch) -> Iterator[Report]:
        """Yield reports, which between them account for all of the batch."""
        return self._run_each_afresh(batch) if self._supply.is_isolated else self._run(batch)

    def repeat(self, batch: Batch, place: Place, seconds: float) -> Report:
        """Run a batch for a check, and return what is finished within `seconds`."""
        merged, worker = Report(), self
        if not place.is_same_process:
            supply, environment = self._supply, self._role.environment
            if place.hash_seed is not None:
                supply = supply._replace(source=supply.interpreters)
                environment = {**environment, "PYTHONHASHSEED": str(place.hash_seed)}
            worker = WorkerProcess(supply, self._device, environment, is_for_check=True)
            worker._stop_at = min(self._stop_at, time.monotonic() + seconds)
            self._checking = worker
        try:
            worker.start()
            for report in worker._run(batch, place=place):
                merged.extend(report)
        finally:
            if worker is not self:
                worker.close()
        return merged

    def interrupt(self) -> None:
        """Have the worker report what it has finished, and end it."""
        self._is_interrupted, self._stop_at = True, time.monotonic() + _GRACE_SECONDS
        if checking := self._checking:
            checking._stop_at = 0
        if child := self._child:
            child.send_signal(signal.SIGTERM)

    def close(self) -> None:
        if self._child:
            self._bury(wait=False)

    def _is_stopped(self) -> bool:
        return self._is_interrupted or time.monotonic() > self._stop_at

    def _run_each_afresh(self, batch: Batch) -> Iterator[Report]:
        size, began = size_of(batch), time.monotonic()
        for position in range(size):
            report, started = Report(), time.monotonic()
            self.start()
            for part in self._run([*between(batch, position, position + 1)]):
                report.extend(part)
            self.close()
            for done in report.finished:
                done.seconds = time.monotonic() - started
            is_late = time.monotonic() > began + _OVERRUN_SECONDS
            report.position = position + 1
            report.is_last = report.position == size or is_late or bool(report.returned)
            if report.is_last:
                report.returned += between(batch, report.position, size)
                yield report
                return
            yield report

    def _run(self, batch: Batch, *, place: Place | None = None) -> Iterator[Report]:
        child = self._child
        if child is None or self._is_stopped():
            yield Report(returned=list(batch), is_last=True)
            return
        reported, limit = 0, size_of(batch)
        child.cursor[POSITION], child.cursor[LIMIT] = BETWEEN_REPLICATIONS, limit
        watch = _Stopwatch(batch)
        overdue: Task | None = None
        with suppress(EOFError, OSError):
            child.connection.send((batch, place))
            while time.monotonic() < self._stop_at:
                if child.connection.poll(TICK_SECONDS):
                    report = self._receive(child)
                    reported = report.position
                    if report.is_last:
                        report.returned += between(batch, reported, limit)
                        yield report
                        return
                    yield report
                elif child.status() is not None:
                    break
                position = child.cursor[POSITION]
                overdue = (
                    watch.overdue(position, child.cursor[STEP]) if position >= reported else None
                )
                if child.is_fork and watch.is_deadlocked(child.pid, at_once=bool(overdue)):
                    self.close()
                    self._supply.source.stop_forking()
                    yield Report(returned=[*between(batch, reported, limit)], is_last=True)
                    return
                if overdue:
                    child.dump_stack()
                    break
                if watch.seconds() < _OVERRUN_SECONDS or place:
                    continue
                # The batch is slower than foreseen: let other workers have the rest.
                shortened = end_of_turns(batch, max(position, reported))
                in_steps = (
                    math.inf if child.cursor[STEP] else child.cursor[STEP_MILLISECONDS] / 1000
                )
                if watch.seconds() > max(_LONGEST_SHARING_SECONDS, in_steps / _REPEATED_SHARE):
                    shortened = max(position, reported) + 1
                if shortened < limit:
                    child.cursor[LIMIT] = shortened
                    yield Report(returned=[*between(batch, shortened, limit)], position=reported)
                    limit = shortened
        culprit = (
            (watch.position, watch.step)
            if overdue
            else (child.cursor[POSITION], child.cursor[STEP])
        )
        yield self._report_end(batch, range(reported, limit), *culprit, is_timeout=bool(overdue))

    def _receive(self, child: Child) -> Report:
        report: Report | str = child.connection.recv()
        if isinstance(report, str):
            raise WorkerError(report)
        report.hardware = hardware(self._device, self._supply.setup.threads)
        if not self._has_reported:
            report.start_seconds, self._has_reported = child.start_seconds, True
        report.files = [] if self._role.is_for_check else [*map(_with_digest, report.files)]
        return report

    def _report_end(
        self, batch: Batch, open_: range, culprit: int, step: int, *, is_timeout: bool
    ) -> Report:
        status, stack = self._bury(wait=not is_timeout and not self._is_stopped())
        report = Report(returned=[*between(batch, open_.start, open_.stop)], is_last=True)
        if self._is_stopped() or culprit not in open_:
            return report
        [task] = between(batch, culprit, culprit + 1)
        kind, message = "crash", f"During this replication, {describe_exit(status)}."
        if is_timeout:
            kind, message = "timeout", f"Still running after the timeout of {task.timeout:g} s."
        done = TaskResult(task.configuration, task.start, task.stop, self._device)
        message += f"\nIn the step {self._supply.setup.step_names[step - 1]!r}." if step else ""
        done.failures = failures_of(task.start, task.stop, kind, message, storable(stack))
        if status in FROM_OUTSIDE and not is_timeout:
            report.killed = done
        else:
            report.finished.append(done)
        return report

    def _bury(self, *, wait: bool = True) -> tuple[int, str]:
        child, self._child = self._child, None
        assert child
        return child.end(wait=wait)


def _with_digest(file: OpenedFile) -> OpenedFile:
    """A file that is gone already was a replication's own."""
    try:
        return file._replace(digest=_digest_at(file.path, file.stamp)) if file.stamp else file
    except OSError:
        return file._replace(stamp="")


@lru_cache(maxsize=100_000)
def _digest_at(path: str, stamp: str) -> str:
    digest = file_digest(path) if stamp_of(os.stat(path)) == stamp else EDITED
    return digest if stamp_of(os.stat(path)) == stamp else EDITED


class _Stopwatch:
    """Times a batch, and the function or the step that is running."""

    def __init__(self, batch: Batch) -> None:
        self.position, self.step = BETWEEN_REPLICATIONS, 0
        self._batch = batch
        self._has_timeouts = any(task.timeout for task in batch)
        self._began = self._looked = time.monotonic()
        self._at_position = 0.0
        self._waiting, self._probed = "", self._began

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def overdue(self, position: int, step: int) -> Task | None:
        now = time.monotonic()
        self._at_position += min(now - self._looked, _LONGEST_TICK_SECONDS)
        self._looked = now
        if (position, step) != (self.position, self.step):
            self.position, self.step, self._at_position = position, step, 0
        elif self._has_timeouts:
            [task] = between(self._batch, position, position + 1)
            return task if task.timeout and self._at_position > task.timeout else None
        return None

    def is_deadlocked(self, pid: int, *, at_once: bool) -> bool:
        """Say whether all its threads wait for a lock, and none has woken since the last look."""
        if not at_once and time.monotonic() < self._probed + _DEADLOCK_SECONDS:
            return False
        before, self._waiting, self._probed = self._waiting, waiting_state(pid), time.monotonic()
        return bool(self._waiting) and (at_once or self._waiting == before)
