"""Runs a batch, and reports what is finished many times a second."""

import traceback
from collections.abc import Callable
from time import perf_counter
from typing import Any

from sstudy.errors import OutputError
from sstudy.execution.messages import Batch, Report, Task, groups_of
from sstudy.execution.worker.outputs import Encoder
from sstudy.execution.worker.replication import Replicate, Replicator
from sstudy.store.records import ELAPSED, Block, Failure, TaskResult, failures_of, join_blocks

# The cursor is shared with the supervisor. The worker writes its position, the number of the step
# that is running (from 1) and the milliseconds of this replication's steps. It obeys the limit.
POSITION, LIMIT, STEP, STEP_MILLISECONDS = range(4)
BETWEEN_REPLICATIONS = -1

_REPORT_SECONDS = 0.05
_LONGEST_SILENCE = 1.0
_MOST_OUTPUT_PER_BATCH = 32 * 2**20
_MOST_WARNINGS = 20
_LONGEST_MESSAGE = 2_000
_LONGEST_TRACEBACK = 20_000


class _Collector:
    """Gathers one task's results until the next report."""

    def __init__(self, task: Task, replicate: Replicate, device: str) -> None:
        self.task, self.replicate = task, replicate
        self.done = TaskResult(task.configuration, task.start, task.start, device)
        self.failures_in_a_row = 0
        self.rows: list[dict[str, Any]] = []
        self.blocks: list[Block] = []
        self.timings: dict[str, Any] = {ELAPSED: []}

    def end_block(self) -> None:
        if self.rows:
            block = Block.of_rows(self.done.stop - len(self.rows), self.rows, self.timings)
            self.done.blocks.append(block)
            self.rows, self.timings = [], {ELAPSED: []}
        if self.blocks:
            self.done.blocks.append(join_blocks(self.blocks))
            self.blocks = []

    def take(self) -> TaskResult:
        self.end_block()
        done = self.done
        self.done = TaskResult(done.configuration, done.stop, done.stop, done.device)
        return done


class BatchRunner:
    """The `recorded` errors become failures."""

    def __init__(
        self,
        replicator: Replicator,
        encoder: Encoder,
        cursor: Any,
        send: Callable[[Report], None],
        *,
        give_up_after: int,
        recorded: tuple[type[BaseException], ...] = (BaseException,),
    ) -> None:
        self.is_in_function = False
        self._replicator = replicator
        self._encoder = encoder
        self._collectors: list[_Collector] = []
        replicator.enter = self._enter_step
        self._cursor = cursor
        self._send = send
        self._give_up_after = give_up_after
        self._recorded = recorded
        self._report = Report()
        self._warnings: dict[str, int] = {}
        self._most_bytes = 0
        self._step_began = 0.0
        self._report_at = 0.0
        self._interval = _REPORT_SECONDS

    def run(self, batch: Batch) -> None:
        self._report, self._most_bytes = Report(), self._encoder.n_bytes + _MOST_OUTPUT_PER_BATCH
        self._report_at = perf_counter() + self._interval
        try:
            for group in groups_of(batch):
                if not self._run_group(group):
                    break
        finally:
            self.flush(is_last=True)

    def flush(self, *, is_last: bool = False) -> None:
        self._cursor[POSITION] = BETWEEN_REPLICATIONS
        self._collect()
        report, self._report = self._report, Report(position=self._report.position)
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

    def _run_group(self, group: list[Task]) -> bool:
        """Return whether to go on with the batch."""
        replicator, cursor = self._replicator, self._cursor
        self._collect()
        self._collectors = collectors = [
            _Collector(task, replicate, replicator.device)
            for task, replicate in zip(group, replicator.prepare(group), strict=True)
        ]
        calls = group[0].calls
        for n_made, first in enumerate(calls, 1):
            if self._encoder.n_bytes > self._most_bytes:
                return False
            cursor[STEP_MILLISECONDS], is_failing = 0, False
            for collector in collectors:
                position = self._report.position
                if position >= cursor[LIMIT]:
                    return False
                cursor[POSITION] = position
                ended = self._call(collector, first)
                self._report.position = position + 1
                is_failing |= collector.failures_in_a_row >= self._give_up_after
                if ended > self._report_at:
                    self.flush()
            if is_failing and n_made < len(calls):
                # The runner decides whether that configuration is hopeless.
                self._report.returned += [task.with_calls(n_made, len(calls)) for task in group]
                self._report.position += (len(calls) - n_made) * len(group)
                break
        return True

    def _call(self, collector: _Collector, first: int) -> float:
        """Make one replication or one block, and return the time at its end."""
        replicator, encoder, task, done = (
            self._replicator,
            self._encoder,
            collector.task,
            collector.done,
        )
        stop, n_bytes = min(first + task.block, task.stop), encoder.n_bytes
        began = perf_counter()
        try:
            self.is_in_function = True
            returned = collector.replicate(first)
            elapsed = perf_counter() - began - replicator.seconds_in_steps
            outputs = (
                encoder.block(returned, task.block)
                if replicator.has_block
                else encoder.row(returned)
            )
            self.is_in_function = False
        except self._recorded as error:
            self.is_in_function = False
            collector.end_block()
            done.failures += _failures(done.stop, stop, error)
            is_mistake = replicator.has_block and isinstance(error, OutputError)
            collector.failures_in_a_row += self._give_up_after if is_mistake else 1
        else:
            collector.failures_in_a_row = 0
            if replicator.has_block:
                timings = {ELAPSED: elapsed, **replicator.timings}
                each: dict[str, Any] = {
                    name: seconds / task.block for name, seconds in timings.items()
                }
                collector.blocks.append(
                    Block(first, first + task.block, outputs, each).within(done.stop, stop)
                )
            else:
                collector.rows.append(outputs)
                collector.timings[ELAPSED].append(elapsed)
                for name, seconds in replicator.timings.items():
                    collector.timings.setdefault(name, []).append(seconds)
        if self._warnings:
            done.warnings.append((done.stop, self._warnings))
            self._warnings = {}
        ended = perf_counter()
        done.stop = stop
        done.seconds += ended - began
        done.n_bytes += encoder.n_bytes - n_bytes
        return ended

    def _collect(self) -> None:
        finished = [collector.take() for collector in self._collectors]
        self._report.finished += [done for done in finished if done.stop > done.start]

    def _enter_step(self, name: str) -> None:
        if not name:
            self._cursor[STEP_MILLISECONDS] += round(1000 * (perf_counter() - self._step_began))
        self._cursor[STEP] = self._replicator.step_names.index(name) + 1 if name else 0
        self._step_began = perf_counter()


def storable(text: str, longest: int = _LONGEST_TRACEBACK) -> str:
    """Shorten text in its middle, and escape what databases refuse."""
    if len(text) > longest:
        text = f"{text[: longest // 2]}\n[...]\n{text[-longest // 2 :]}"
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _failures(start: int, stop: int, error: BaseException) -> list[Failure]:
    described = traceback.TracebackException.from_exception(error)
    described.stack[:] = [frame for frame in described.stack if not _is_ours(frame.filename)]
    message = "".join(traceback.format_exception_only(error)).strip()
    kind = "exception"
    if isinstance(error, OutputError):
        kind, message, described.stack[:] = "output", str(error), []
    trace = "".join(described.format())
    return failures_of(start, stop, kind, storable(message, _LONGEST_MESSAGE), storable(trace))


def _is_ours(filename: str) -> bool:
    return filename in (__file__, Replicator.prepare.__code__.co_filename)
