"""One replication's outcome, in the form in which the checks compare it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import orjson

from sstudy.execution.messages import Batch, Report, Task
from sstudy.store.records import TaskResult

FAILURE = "(failure)"
# These tell of the machine, which may lack a file, a library, a variable or memory for a copy.
_LACKS = (
    "FileNotFound",
    "Permission",
    "OSError",
    "Import",
    "ModuleNotFound",
    "Memory",
    "Connection",
)
_LONGEST_SHOWN = 80


class Row(NamedTuple):
    task: Task
    outputs: Mapping[str, bytes]
    """Each as JSON; or only FAILURE, with the kind of exception."""
    seconds: float
    device: str

    def differences(self, other: "Row") -> set[str]:
        if (FAILURE in self.outputs) != (FAILURE in other.outputs):
            return {FAILURE}
        names = {*self.outputs, *other.outputs}
        return {name for name in names if self.outputs.get(name) != other.outputs.get(name)}

    def shown(self, name: str) -> str:
        if name == FAILURE:
            return self.outputs.get(name, b"a result").decode()
        text = self.outputs.get(name, b"nothing").decode()
        return f"{name}={text[:_LONGEST_SHOWN]}{'...' * (len(text) > _LONGEST_SHOWN)}"


def stored_row(task: Task, outputs: str, seconds: float, device: str) -> Row:
    values = {name: orjson.dumps(value) for name, value in orjson.loads(outputs).items()}
    return Row(task, values, seconds, device)


def row_of(task: Task, done: TaskResult, replication: int) -> Row | None:
    """Return None for a crash or a timeout, which need not repeat."""
    one, task = done.within(replication, replication + 1), alone(task, replication)
    for _, seconds, outputs in one.results:
        return stored_row(task, outputs, seconds, done.device)
    for failure in one.failures:
        if failure.kind in ("exception", "output"):
            kind = (
                failure.message.partition(":")[0] if failure.kind == "exception" else "OutputError"
            )
            seconds = done.seconds / (done.stop - done.start)
            return Row(task, {FAILURE: kind.encode()}, seconds, done.device)
    return None


def rows_of_repeat(batch: Batch, report: Report) -> Iterator[Row | None]:
    """Yield the outcome of each task of one replication, or None where it tells nothing."""
    for task, done in zip(batch, report.finished, strict=False):
        is_lacking = any(
            _is_lacking(failure.message, failure.traceback) for failure in done.failures
        )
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


def alone(task: Task, replication: int) -> Task:
    return task._replace(start=replication, stop=replication + 1)


def _is_lacking(message: str, traceback: str) -> bool:
    kind = message.partition(":")[0]
    lacks_variable = kind == "KeyError" and "environ" in traceback
    return any(word in kind for word in _LACKS) or lacks_variable or "read-only" in message
