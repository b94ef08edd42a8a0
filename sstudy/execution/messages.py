"""What passes between the runner and its workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sstudy.store.records import TaskResult


class Task(NamedTuple):
    """A range of one configuration's replications."""

    configuration: int
    start: int
    stop: int
    levels: tuple[int, ...]
    stream: bytes
    timeout: float | None


Batch = Sequence[Task]
"""A position in a batch counts replications from 0, across its tasks."""


@dataclass(slots=True)
class Report:
    finished: list[TaskResult] = field(default_factory=list)
    returned: list[Task] = field(default_factory=list)
    """Ranges that this worker will not run."""
    killed: TaskResult | None = None
    """The failure to record if this replication's worker keeps being killed from outside."""
    position: int = 0
    """Everything in the batch before this has now been reported."""
    is_last: bool = False
    versions: dict[str, str] = field(default_factory=dict)

    def extend(self, later: "Report") -> None:
        self.finished += later.finished
        self.returned += later.returned
        self.versions |= later.versions
        self.killed, self.position, self.is_last = later.killed, later.position, later.is_last


def size_of(batch: Batch) -> int:
    return sum([task.stop - task.start for task in batch])


def between(batch: Batch, start: int, stop: int) -> Iterator[Task]:
    """Yield the part of a batch between two positions."""
    for task in batch:
        size = task.stop - task.start
        if max(start, 0) < min(stop, size):
            yield task._replace(start=task.start + max(start, 0), stop=task.start + min(stop, size))
        start, stop = start - size, stop - size
        if stop <= 0:
            return
