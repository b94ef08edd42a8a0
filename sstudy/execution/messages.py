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


EDITED = "edited while it was in use"


class OpenedFile(NamedTuple):
    path: str
    stamp: str
    digest: str = ""
    """The supervisor adds this, so that a machine reads a file once for all its workers."""


class Place(NamedTuple):
    """Where a check runs replications again; by default, in a process that has run nothing."""

    is_same_process: bool = False
    hash_seed: int | None = None
    """If given, the process is a new interpreter with this PYTHONHASHSEED, and no fork."""


FRESH, SAME = Place(), Place(is_same_process=True)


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
    hardware: str = ""
    start_seconds: float | None = None
    """In a process' first report, how long it took to start."""
    changes: dict[str, bool] = field(default_factory=dict)
    """Shared objects that replications have just changed: True if overwritten, False if grown."""
    files: dict[str, OpenedFile | None] = field(default_factory=dict)
    """Files that replications have read, or with None, made themselves."""
    variables: set[str] = field(default_factory=set)
    """Environment variables that the user's code has looked up."""

    def extend(self, later: "Report") -> None:
        self.finished += later.finished
        self.returned += later.returned
        self.versions |= later.versions
        self.changes |= later.changes
        for name, file in later.files.items():
            # The runner must see both versions of a file that was edited meanwhile.
            earlier = self.files.get(name, file)
            is_edited = earlier and file and earlier.digest != file.digest
            self.files[name] = (
                file._replace(digest=EDITED) if is_edited and file else earlier and file
            )
        self.variables |= later.variables
        self.hardware = later.hardware or self.hardware
        if self.start_seconds is None:
            self.start_seconds = later.start_seconds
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
