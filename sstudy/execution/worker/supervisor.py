"""Starts a worker process and watches it, so that a crash or a hang costs one replication."""

import mmap
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path

import sstudy
from sstudy.errors import WorkerError
from sstudy.execution.messages import Batch, Report, Task, between, size_of
from sstudy.execution.payload.environment import public_environment
from sstudy.execution.payload.study import Payload
from sstudy.execution.worker.batch import BETWEEN_REPLICATIONS, LIMIT, POSITION, storable
from sstudy.execution.worker.main import CURSOR_BYTES, DUMP_STACK
from sstudy.execution.worker.replication import DEVICE_VARIABLE
from sstudy.store.records import Failure, TaskResult

_TICK_SECONDS = 0.05
# A longer gap between looks means that we were suspended, probably along with the worker.
_LONGEST_TICK_SECONDS = 0.25
_OVERRUN_SECONDS = 1.5
_GRACE_SECONDS = 0.3
_START_ATTEMPTS = 5
_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
_PROGRAM = (
    f"import sys; sys.path.append({str(Path(sstudy.__file__).parents[1])!r}); "
    "from sstudy.execution.worker.main import main; main()"
)


def thread_limits(threads: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


class WorkerProcess:
    """One worker, started again whenever it dies. Only `interrupt` may come from another thread."""

    def __init__(self, payload: Payload, device: str, environment: Mapping[str, str]) -> None:
        self._payload = payload
        self._device = device
        self._environment = {
            # The order of a set of strings must not differ between workers.
            "PYTHONHASHSEED": "0",
            **public_environment(),
            **thread_limits(payload.threads),
            "MPLBACKEND": "agg",
            DEVICE_VARIABLE: device,
            **environment,
        }
        self._child: _Child | None = None
        self._stop_at: float | None = None

    def start(self) -> None:
        """Return once a process is ready for a batch, or at an interruption."""
        for _ in range(_START_ATTEMPTS):
            if self._child or self._stop_at:
                return
            self._child = child = _Child(self._environment)
            with suppress(EOFError, OSError):
                child.connection.send(self._payload)
                while not child.connection.poll(_TICK_SECONDS):
                    if self._stop_at:
                        return
                if problem := child.connection.recv():
                    raise WorkerError(problem)
                return
            status, stack = self._bury()
            if status not in _FROM_OUTSIDE:
                break
        raise WorkerError(f"While it loaded the study, {_describe_exit(status)}.\n{stack}".strip())

    def run(self, batch: Batch) -> Iterator[Report]:
        """Yield reports, which between them account for all of the batch."""
        child = self._child
        if child is None or self._stop_at:
            yield Report(returned=list(batch), is_last=True)
            return
        reported, limit = 0, size_of(batch)
        child.cursor[POSITION], child.cursor[LIMIT] = BETWEEN_REPLICATIONS, limit
        watch = _Stopwatch(batch)
        overdue: Task | None = None
        with suppress(EOFError, OSError):
            child.connection.send(batch)
            while not (self._stop_at and time.monotonic() > self._stop_at):
                if child.connection.poll(_TICK_SECONDS):
                    report: Report | str = child.connection.recv()
                    if isinstance(report, str):
                        raise WorkerError(report)
                    reported = report.position
                    if report.is_last:
                        report.returned += between(batch, reported, limit)
                        yield report
                        return
                    yield report
                elif child.process.poll() is not None:
                    break
                position = child.cursor[POSITION]
                if position >= reported and (overdue := watch.overdue(position)):
                    child.dump_stack()
                    break
                if watch.seconds() > _OVERRUN_SECONDS and max(position, reported) + 1 < limit:
                    # The batch is slower than foreseen: let other workers have the rest.
                    child.cursor[LIMIT] = shortened = max(position, reported) + 1
                    yield Report(returned=[*between(batch, shortened, limit)], position=reported)
                    limit = shortened
        culprit = watch.position if overdue else child.cursor[POSITION]
        yield self._report_end(batch, range(reported, limit), culprit, is_timeout=bool(overdue))

    def interrupt(self) -> None:
        """Have the worker report what it has finished, and end it."""
        self._stop_at = time.monotonic() + _GRACE_SECONDS
        if child := self._child:
            child.process.send_signal(signal.SIGTERM)

    def close(self) -> None:
        if self._child:
            self._bury(wait=False)

    def _report_end(self, batch: Batch, open_: range, culprit: int, *, is_timeout: bool) -> Report:
        status, stack = self._bury(wait=not is_timeout and not self._stop_at)
        report = Report(returned=[*between(batch, open_.start, open_.stop)], is_last=True)
        if self._stop_at or culprit not in open_:
            return report
        [task] = between(batch, culprit, culprit + 1)
        kind, message = "crash", f"During this replication, {_describe_exit(status)}."
        if is_timeout:
            kind, message = "timeout", f"Still running after the timeout of {task.timeout:g} s."
        done = TaskResult(task.configuration, task.start, task.stop, self._device)
        done.failures.append(Failure(task.start, kind, message, storable(stack)))
        if status in _FROM_OUTSIDE and not is_timeout:
            report.killed = done
        else:
            report.finished.append(done)
        return report

    def _bury(self, *, wait: bool = True) -> tuple[int, str]:
        child, self._child = self._child, None
        assert child
        return child.end(wait=wait)


class _Child:
    """A process in its own group, with a channel, a lifeline and a shared file."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.connection, their_channel = Pipe()
        their_lifeline, self._lifeline = Pipe(duplex=False)
        self._shared = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._shared.write(bytes(CURSOR_BYTES))
        self.cursor = memoryview(mmap.mmap(self._shared.fileno(), CURSOR_BYTES)).cast("q")
        with their_channel, their_lifeline:
            descriptors = [their_channel.fileno(), their_lifeline.fileno(), self._shared.fileno()]
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _PROGRAM, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                env=environment,
                pass_fds=descriptors,
                process_group=0,
            )

    def dump_stack(self) -> None:
        self.process.send_signal(DUMP_STACK)
        time.sleep(2 * _TICK_SECONDS)

    def end(self, *, wait: bool) -> tuple[int, str]:
        """Kill the process and all that it started; return its exit status and dumped stack."""
        with suppress(subprocess.TimeoutExpired):
            # Its channel closes a moment before its own exit status is in.
            self.process.wait(1 if wait else 0)
        self._lifeline.close()
        self.process.kill()
        status = self.process.wait()
        with self.connection, self._shared:
            self._shared.seek(CURSOR_BYTES)
            return status, self._shared.read().decode(errors="replace")


class _Stopwatch:
    """Times a batch, and the replication that is running."""

    def __init__(self, batch: Batch) -> None:
        self.position = BETWEEN_REPLICATIONS
        self._batch = batch
        self._has_timeouts = any(task.timeout for task in batch)
        self._began = self._looked = time.monotonic()
        self._at_position = 0.0

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def overdue(self, position: int) -> Task | None:
        now = time.monotonic()
        self._at_position += min(now - self._looked, _LONGEST_TICK_SECONDS)
        self._looked = now
        if position != self.position:
            self.position, self._at_position = position, 0
        elif self._has_timeouts:
            [task] = between(self._batch, position, position + 1)
            return task if task.timeout and self._at_position > task.timeout else None
        return None


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"the worker exited with status {status}"
    hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
    return f"the worker was ended by signal {-status} ({signal.strsignal(-status)}){hint}"
