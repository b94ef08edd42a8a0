"""What workers hand to the store. Workers import this module, so it needs no database."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

FAILURE_KINDS = ("exception", "crash", "timeout", "output")


class Failure(NamedTuple):
    replication: int
    kind: str
    """One of FAILURE_KINDS."""
    message: str
    traceback: str

    def described(self) -> str:
        if self.kind == "exception":
            return self.traceback.strip()
        return (
            self.message if self.kind == "output" else f"{self.message}\n{self.traceback}".strip()
        )


@dataclass(slots=True)
class TaskResult:
    """Consecutive replications of one configuration that have been run, whatever came of them."""

    configuration: int
    start: int
    stop: int
    device: str
    seconds: float = 0
    results: list[tuple[int, float, Any]] = field(default_factory=list)
    """(replication, seconds, outputs)"""
    failures: list[Failure] = field(default_factory=list)
    warnings: list[tuple[int, dict[str, int]]] = field(default_factory=list)
    """(replication, how often each message came)"""

    def within(self, start: int, stop: int) -> "TaskResult":
        if (start, stop) == (self.start, self.stop):
            return self
        part = TaskResult(self.configuration, start, stop, self.device)
        part.results = [result for result in self.results if start <= result[0] < stop]
        part.failures = [failure for failure in self.failures if start <= failure[0] < stop]
        part.warnings = [warning for warning in self.warnings if start <= warning[0] < stop]
        return part
