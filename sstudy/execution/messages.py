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
    block: int = 1
    """How many replications one call makes."""
    joins: bool = False
    """It has the replications of the task before it, and takes turns with that to share steps."""

    @property
    def calls(self) -> range:
        """The first replication of each call. Blocks are aligned, and always made whole."""
        return range(self.start - self.start % self.block, self.stop, self.block)

    def with_calls(self, low: int, high: int) -> "Task":
        first = self.calls.start
        start, stop = (
            max(first + low * self.block, self.start),
            min(first + high * self.block, self.stop),
        )
        return self._replace(start=start, stop=stop, joins=False)


Batch = Sequence[Task]
"""A position in a batch counts calls of the study's function from 0, in the order they are made."""


EDITED = "edited while it was in use"


class OpenedFile(NamedTuple):
    name: str
    path: str
    stamp: str
    """Empty if it was opened for writing."""
    may_be_output: bool = False
    """It was made a moment ago, perhaps by this replication, or it was opened for updating."""
    digest: str = ""
    """The supervisor adds this, so that a machine reads a file once for all its workers."""


class Place(NamedTuple):
    """Where a check runs replications again; by default, in a process that has run nothing."""

    is_same_process: bool = False
    hash_seed: int | None = None
    """If given, the process is a new interpreter with this PYTHONHASHSEED, and no fork."""
    is_slowed: bool = False
    """The process runs at a third of its speed, which shows the outputs that are timings."""
    tells_state: bool = False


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
    state: dict[str, bytes] = field(default_factory=dict)
    """If a check asks, a digest of each shared object."""
    files: list[OpenedFile] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)
    """Environment variables that the user's code has looked up."""

    def extend(self, later: "Report") -> None:
        self.finished += later.finished
        self.returned += later.returned
        self.versions |= later.versions
        self.changes |= later.changes
        self.state |= later.state
        self.files += later.files
        self.variables |= later.variables
        self.hardware = later.hardware or self.hardware
        if self.start_seconds is None:
            self.start_seconds = later.start_seconds
        self.killed, self.position, self.is_last = later.killed, later.position, later.is_last


def groups_of(batch: Batch) -> list[list[Task]]:
    """Return the tasks that take turns, replication by replication."""
    groups: list[list[Task]] = []
    for task in batch:
        if task.joins and groups:
            groups[-1].append(task)
        else:
            groups.append([task])
    return groups


def size_of(batch: Batch) -> int:
    return sum([len(task.calls) for task in batch])


def between(batch: Batch, start: int, stop: int) -> Iterator[Task]:
    """Yield the part of a batch between two positions."""
    for group in groups_of(batch) if start < stop else ():
        width, n_calls = len(group), len(group[0].calls)
        for turn, task in enumerate(group if start < width * n_calls else ()):
            low, high = max(-((turn - start) // width), 0), min(-((turn - stop) // width), n_calls)
            if low < high:
                yield task.with_calls(low, high)
        start, stop = start - width * n_calls, stop - width * n_calls
        if stop <= 0:
            return


def end_of_turns(batch: Batch, position: int) -> int:
    """Return the position after the calls that share their steps with the one at `position`."""
    start = 0
    for group in groups_of(batch):
        if position < start + size_of(group):
            return position + len(group) - (position - start) % len(group)
        start += size_of(group)
    return start
