"""The outcome of one call of the study's function, in the form in which the checks compare it."""

from collections.abc import Iterator
from typing import NamedTuple

from sstudy.execution.messages import Batch, Report, Task
from sstudy.store.records import Block, TaskResult
from sstudy.store.values import ABSENT, as_plain

FAILURE = "(failure)"
# These tell of the machine, which may lack a file, a library, a variable or memory for a copy.
_LACKS = (
    "FileNotFound",
    "FileExists",
    "Permission",
    "OSError",
    "Import",
    "ModuleNotFound",
    "Memory",
    "Connection",
)
_LONGEST_SHOWN = 80


class Row(NamedTuple):
    """One replication, or with `block`, those of one call."""

    task: Task
    block: Block
    """For a failure, it has only the output FAILURE, with the kind of exception."""
    seconds: float
    """What making it again would cost."""
    device: str

    @property
    def outputs(self) -> set[str]:
        return set(self.block.outputs)

    def differences(self, other: "Row") -> set[str]:
        if (FAILURE in self.outputs) != (FAILURE in other.outputs):
            return {FAILURE}
        return set(self.block.differences(other.block))

    def first_difference(self, other: "Row", name: str) -> tuple[int, str, str]:
        """Return the replication, and each side's value as text."""
        at = self.block.differences(other.block)[name]
        return at, self.shown(name, at), other.shown(name, at)

    def shown(self, name: str, replication: int) -> str:
        value = self.block.within(replication, replication + 1).rows()[0].get(name, ABSENT)
        if name == FAILURE:
            return "a result" if value is ABSENT else value
        text = "nothing" if value is ABSENT else repr(as_plain(value))
        return f"{name}={text[:_LONGEST_SHOWN]}{'...' * (len(text) > _LONGEST_SHOWN)}"


def stored_row(task: Task, block: Block, seconds_each: float, device: str) -> Row:
    """Return the part of `block` that the call for the task's first replication made."""
    block = block.within(task.calls.start, task.calls.start + task.block)
    task = task._replace(start=block.start, stop=block.stop, joins=False)
    return Row(task, block, seconds_each * task.block, device)


def row_of(task: Task, done: TaskResult, replication: int) -> Row | None:
    """Return None for a crash or a timeout, which need not repeat."""
    task = task._replace(start=replication, stop=replication + 1)
    first = task.calls.start
    one = done.within(max(first, done.start), min(first + task.block, done.stop))
    size = one.stop - one.start
    for block in one.blocks:
        return stored_row(task, block, block.seconds() / size, done.device)
    for failure in one.failures:
        if failure.kind in ("exception", "output"):
            is_raised = failure.kind == "exception"
            kind = failure.message.partition(":")[0] if is_raised else "OutputError"
            block = Block(one.start, one.stop, {FAILURE: [kind] * size}, {})
            return stored_row(task, block, done.seconds / (done.stop - done.start), done.device)
    return None


def rows_of_repeat(batch: Batch, report: Report) -> Iterator[Row | None]:
    """Yield the outcome of each task of one call, or None where it tells nothing."""
    for task, done in zip(batch, report.finished, strict=False):
        is_lacking = any(_is_lacking(one.message, one.traceback) for one in done.failures[:1])
        is_its = (done.configuration, done.start) == task[:2]
        yield row_of(task, done, task.start) if is_its and not is_lacking else None


def affordable(rows: list[Row], seconds: float, longest: float) -> list[Row]:
    """Return rows that take `seconds` together, or else one that takes at most `longest`."""
    chosen, seconds = [], min(seconds, longest)
    for row in rows:
        if row.seconds <= seconds:
            chosen.append(row)
            seconds -= row.seconds
    return chosen or [row for row in rows if row.seconds <= longest][:1]


def _is_lacking(message: str, traceback: str) -> bool:
    kind = message.partition(":")[0]
    lacks_variable = kind == "KeyError" and "environ" in traceback
    return any(word in kind for word in _LACKS) or lacks_variable or "read-only" in message
