"""An executor that runs batches in the calling thread, for functions that cannot leave it."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from sstudy.execution.messages import Batch, Report, between, size_of
from sstudy.execution.schedule import BATCH_SECONDS
from sstudy.execution.worker.batch import LIMIT, BatchRunner
from sstudy.execution.worker.outputs import Encoder
from sstudy.execution.worker.replication import Replicator


class _AsGiven(Encoder):
    def __init__(self, encode: Callable[[Any], Any]) -> None:
        super().__init__(())
        self._encode = encode

    def row(self, returned: Any) -> dict[str, Any]:
        return self._encode(returned)


class InlineExecutor:
    """Exceptions are not recorded: they end the run, and reach the caller."""

    def __init__(self, replicator: Replicator, encode: Callable[[Any], Any]) -> None:
        self._cursor = [0, 0, 0, 0]
        self._runner = BatchRunner(
            replicator, _AsGiven(encode), self._cursor, self._receive, give_up_after=1, recorded=()
        )
        self._batch: Batch = ()
        self._reports: list[Report] = []
        self._stop_at = 0.0

    def provide(self, demand: Mapping[float, int]) -> None:
        pass

    def workers(self, lane: float) -> int:
        return 1

    def vacancies(self, lane: float, *, ahead: bool) -> int:
        return 0 if self._batch else 1

    def submit(self, lane: float, batch: Batch) -> None:
        self._batch, self._cursor[LIMIT] = batch, size_of(batch)

    def collect(self, seconds: float) -> list[Report]:
        if self._batch:
            self._stop_at = time.monotonic() + BATCH_SECONDS
            self._runner.run(self._batch)
        else:
            time.sleep(seconds)
        return self.withdraw()

    def withdraw(self) -> list[Report]:
        if self._batch:
            self._receive(Report(is_last=True))
        reports, self._reports = self._reports, []
        return reports

    def interrupt(self) -> None:
        self._cursor[LIMIT] = 0
        if self._runner.is_in_function:
            raise KeyboardInterrupt

    def close(self) -> list[Report]:
        self._runner.is_in_function = False
        return self.withdraw()

    def _receive(self, report: Report) -> None:
        if report.is_last:
            report.returned += between(self._batch, report.position, size_of(self._batch))
            self._batch = ()
        if time.monotonic() > self._stop_at:
            self._cursor[LIMIT] = 0
        self._reports.append(report)
