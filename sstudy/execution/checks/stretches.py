"""What a worker has made and been through, from which the checks draw their samples."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sstudy.execution.checks.coverage import Exposure
from sstudy.execution.checks.rows import Row, row_of
from sstudy.execution.messages import Task
from sstudy.store.records import TaskResult


class Stretch(NamedTuple):
    """Consecutive replications of one configuration, from one report."""

    task: Task
    done: TaskResult
    exposure: Exposure

    def row(self, replication: int) -> Row | None:
        return row_of(self.task, self.done, replication)


@dataclass
class ProcessRecord:
    """A worker's present process."""

    start_seconds: float = 0
    first: Row | None = None
    n_rows: int = 0
    hardware: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    levels: set[int] = field(default_factory=set)
    changes: dict[str, bool] = field(default_factory=dict)
