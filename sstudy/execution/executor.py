"""What the runner needs of whatever runs its batches."""

from collections.abc import Mapping
from typing import Protocol

from sstudy.execution.messages import Batch, Report


class Executor(Protocol):
    """Workers come in lanes, one for each demand for GPUs; 0 is the CPU's."""

    def provide(self, demand: Mapping[float, int]) -> None:
        """Start or stop workers for so many replications in each lane."""

    def workers(self, lane: float) -> int:
        """Count the workers that are ready."""

    def vacancies(self, lane: float, *, ahead: bool) -> int:
        """Count the batches wanted; with `ahead`, also one to wait behind each running one."""

    def submit(self, lane: float, batch: Batch) -> None: ...

    def collect(self, seconds: float) -> list[Report]:
        """Wait up to `seconds` for news. Every batch ends with one report that `is_last`."""

    def withdraw(self) -> list[Report]:
        """Take back the batches that have not started."""

    def interrupt(self) -> None:
        """Begin to stop. This is called from a signal handler."""

    def close(self) -> list[Report]:
        """Stop all workers, and return what they had still to report."""
