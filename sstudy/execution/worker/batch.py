"""Runs a batch, and reports what is finished many times a second."""

import traceback
from collections.abc import Callable
from time import perf_counter
from typing import Any

from sstudy.errors import OutputError
from sstudy.execution.messages import Batch, Report, Task
from sstudy.execution.worker.replication import Replicator
from sstudy.store.records import Failure, TaskResult

# The cursor is shared with the supervisor: the worker writes its position, and obeys the limit.
POSITION, LIMIT = 0, 1
BETWEEN_REPLICATIONS = -1

_REPORT_SECONDS = 0.05
_LONGEST_SILENCE = 1.0
_MOST_OUTPUT_PER_BATCH = 32 * 2**20
_MOST_WARNINGS = 20
_LONGEST_MESSAGE = 2_000
_LONGEST_TRACEBACK = 20_000


class BatchRunner:
    """`encode` turns a return value into what is stored; `recorded` errors become failures."""

    def __init__(
        self,
        replicator: Replicator,
        encode: Callable[[Any], Any],
        cursor: Any,
        send: Callable[[Report], None],
        *,
        give_up_after: int,
        recorded: tuple[type[BaseException], ...] = (BaseException,),
    ) -> None:
        self.is_in_function = False
        self._replicator = replicator
        self._encode = encode
        self._cursor = cursor
        self._send = send
        self._give_up_after = give_up_after
        self._recorded = recorded
        self._report = Report()
        self._warnings: dict[str, int] = {}
        self._output_size = 0
        self._report_at = 0.0
        self._interval = _REPORT_SECONDS

    def run(self, batch: Batch) -> None:
        self._report, self._output_size = Report(), 0
        self._report_at = perf_counter() + self._interval
        try:
            for task in batch:
                if not self._run_task(task):
                    break
        finally:
            self.flush(is_last=True)

    def flush(self, *, is_last: bool = False) -> None:
        self._cursor[POSITION] = BETWEEN_REPLICATIONS
        report, self._report = self._report, Report(position=self._report.position)
        report.finished = [done for done in report.finished if done.stop > done.start]
        report.is_last = is_last
        began = perf_counter()
        self._send(report)
        # Sending takes long where there are large shared data to check first.
        self._interval = min(max(100 * (perf_counter() - began), _REPORT_SECONDS), _LONGEST_SILENCE)
        self._report_at = perf_counter() + self._interval

    def note_warning(self, message: Warning | str, category: type[Warning], *_: object) -> None:
        text = storable(f"{category.__name__}: {message}", _LONGEST_MESSAGE)
        if text not in self._warnings and len(self._warnings) >= _MOST_WARNINGS:
            text = "(further warnings)"
        self._warnings[text] = self._warnings.get(text, 0) + 1

    def _run_task(self, task: Task) -> bool:
        """Return whether to go on with the batch."""
        replicate, encode, cursor = self._replicator.prepare(task), self._encode, self._cursor
        done = self._open_result(task, task.start)
        position, failures_in_a_row = self._report.position, 0
        started = perf_counter()
        for replication in range(task.start, task.stop):
            if position >= cursor[LIMIT] or self._output_size > _MOST_OUTPUT_PER_BATCH:
                return False
            cursor[POSITION] = position
            try:
                self.is_in_function = True
                outputs = encode(replicate(replication))
                self.is_in_function = False
            except self._recorded as error:
                self.is_in_function = False
                done.failures.append(_failure(replication, error))
                failures_in_a_row += 1
                ended = perf_counter()
            else:
                ended = perf_counter()
                done.results.append((replication, ended - started, outputs))
                self._output_size += len(outputs)
                failures_in_a_row = 0
            if self._warnings:
                done.warnings.append((replication, self._warnings))
                self._warnings = {}
            done.stop = replication + 1
            done.seconds += ended - started
            self._report.position = position = position + 1
            started = ended
            if failures_in_a_row >= self._give_up_after and done.stop < task.stop:
                # The runner decides whether this configuration is hopeless.
                self._report.returned.append(task._replace(start=done.stop))
                self._report.position += task.stop - done.stop
                break
            if ended > self._report_at:
                self.flush()
                done, started = self._open_result(task, replication + 1), perf_counter()
        return True

    def _open_result(self, task: Task, start: int) -> TaskResult:
        done = TaskResult(task.configuration, start, start, self._replicator.device)
        self._report.finished.append(done)
        return done


def storable(text: str, longest: int = _LONGEST_TRACEBACK) -> str:
    """Shorten text in its middle, and escape what databases refuse."""
    if len(text) > longest:
        text = f"{text[: longest // 2]}\n[...]\n{text[-longest // 2 :]}"
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _failure(replication: int, error: BaseException) -> Failure:
    described = traceback.TracebackException.from_exception(error)
    described.stack[:] = [frame for frame in described.stack if not _is_ours(frame.filename)]
    message = "".join(traceback.format_exception_only(error)).strip()
    kind = "exception"
    if isinstance(error, OutputError):
        kind, message, described.stack[:] = "output", str(error), []
    trace = "".join(described.format())
    return Failure(replication, kind, storable(message, _LONGEST_MESSAGE), storable(trace))


def _is_ours(filename: str) -> bool:
    return filename in (__file__, Replicator.prepare.__code__.co_filename)
