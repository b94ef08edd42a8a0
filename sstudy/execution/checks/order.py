"""The order check: whether a worker's row is that of a process which has run nothing else."""

import math
import random
import re
import time
from collections.abc import Callable, Mapping

from sstudy.execution.checks.budget import Budget
from sstudy.execution.checks.coverage import Coverage
from sstudy.execution.checks.findings import Findings, Restart
from sstudy.execution.checks.judge import Judge, Repeater, has_counter, is_telling
from sstudy.execution.checks.rows import Row, rows_of_repeat
from sstudy.execution.checks.stretches import ProcessRecord, Stretch
from sstudy.execution.messages import SAME
from sstudy.versions import listed

_CHECKS_PER_BATCH = 8
# A flag or a count may agree by chance, so it takes many to show that a change is harmless.
_WEAK_WEIGHT = 1 / 32
_QUICK_SECONDS = 0.05
_CHEAP_ISOLATION = 0.25
_TIMING = re.compile(r"time|sec|elapsed|duration|cpu|wall", re.IGNORECASE)


class OrderCheck:
    def __init__(
        self, findings: Findings, judge: Judge, budget: Budget, coverage: Coverage
    ) -> None:
        self._findings = findings
        self._judge = judge
        self._budget = budget
        self._coverage = coverage
        self._random = random.Random()
        self._warm_up: float | None = None
        """What a fresh process adds to a replication, in imports, compiling and caches."""
        self._has_counter: dict[frozenset[str], bool] = {}
        self._is_needed = self._has_checked = False

    @property
    def is_missing(self) -> bool:
        return self._is_needed and not self._has_checked and not self._findings.mode.is_isolated

    def check(
        self,
        made: list[Stretch],
        worker: Repeater,
        process: ProcessRecord,
        may_check: Callable[[float], bool],
    ) -> None:
        """Start at the end of a stretch: whatever leaked within it has reached its last row."""
        coverage, n_checks = self._coverage, 0
        self._is_needed |= process.n_rows > 1
        for one in reversed(made):
            is_wanted = n_checks < _CHECKS_PER_BATCH and coverage.is_wanted(one.exposure)
            for replication in range(one.done.stop - 1, one.done.start - 1, -one.task.block):
                is_urgent = bool(process.changes) and coverage.is_urgent(one.exposure)
                if not (is_urgent or is_wanted) or not (row := one.row(replication)):
                    break
                n_checks, is_wanted, cost = n_checks + 1, False, self._cost(row, process)
                if (is_affordable := may_check(cost)) or is_urgent:
                    self._check_afresh(
                        row, worker, process, math.inf if is_urgent else self._budget.left()
                    )
                    weight = self._weight(row, worker, process.changes) if is_urgent else 1
                    coverage.note_check(
                        one.exposure, weight=weight, seconds_over_budget=cost * (not is_affordable)
                    )
                elif n_checks == 1:
                    self._check_in_place(row, made, worker, process, may_check)
        used = [one for one in made if one.exposure.n_levels_run or self._findings.mode.is_isolated]
        n_calls = sum(
            [math.ceil((one.done.stop - one.done.start) / one.task.block) for one in used]
        )
        for _ in range(min(n_calls, _CHECKS_PER_BATCH) - n_checks):
            if not self._budget.has_spare():
                break
            one = self._random.choice(used)
            row = one.row(self._random.randrange(one.done.start, one.done.stop))
            if row and may_check(self._cost(row, process)):
                self._check_afresh(row, worker, process, self._budget.left())

    def _cost(self, row: Row, process: ProcessRecord) -> float:
        if self._warm_up is not None:
            return row.seconds + self._warm_up
        return process.start_seconds + max(row.seconds, (process.first or row).seconds)

    def _check_afresh(
        self, row: Row, worker: Repeater, process: ProcessRecord, seconds: float
    ) -> None:
        began = time.monotonic()
        with self._budget.spending(self._cost(row, process)):
            found = self._judge.compare([row], worker, seconds).difference
        if found:
            self._judge.act_on_order(found, worker, process.changes)
        taken = time.monotonic() - began
        self._has_checked |= taken < seconds
        if not self._findings.notes.unrepeatable or self._warm_up is None or taken >= seconds:
            self._warm_up = max(taken - row.seconds, 0) * (2 if taken >= seconds else 1)
        else:
            # Looking into an output that does not repeat took several calls.
            self._warm_up = min(self._warm_up, max(taken - row.seconds, 0))

    def _weight(self, row: Row, worker: Repeater, changes: Mapping[str, bool]) -> float:
        """Return how far a passed check clears the changes. Raise Restart if none can."""
        findings, warm_up = self._findings, self._warm_up or 0
        is_hidden = any(not _TIMING.search(name) for name in findings.notes.unrepeatable)
        if is_telling(row, findings.exempt()) and not is_hidden:
            return 1
        overwritten = {name: True for name, is_overwritten in changes.items() if is_overwritten}
        if not overwritten:
            return _WEAK_WEIGHT if row.seconds + warm_up < _QUICK_SECONDS else 1
        if is_hidden or (row.seconds > _QUICK_SECONDS and warm_up < _CHEAP_ISOLATION * row.seconds):
            if (names := frozenset(overwritten)) not in self._has_counter:
                self._has_counter[names] = has_counter(row, worker, overwritten)
            # In a fresh process, a counter that seeds the replication would always give one seed.
            if not self._has_counter[names]:
                why = (
                    f"Replications overwrite {listed(overwritten)}, and their outputs cannot show "
                    "that this is harmless. So each now runs in a fresh process."
                )
                findings.notify(why)
                raise Restart(why, findings.mode._replace(is_isolated=True))
        return _WEAK_WEIGHT

    def _check_in_place(
        self,
        row: Row,
        made: list[Stretch],
        worker: Repeater,
        process: ProcessRecord,
        may_check: Callable[[float], bool],
    ) -> None:
        """Where a fresh process costs too much, repeat the worker's first row: that was fresh."""
        cost, first = row.seconds, process.first
        for one in made:
            is_warm = one.exposure.n_levels_run
            if first and is_warm and one.task.configuration == first.task.configuration:
                row, cost = first, (one.row(one.done.stop - 1) or first).seconds
        if not may_check(2 * cost):
            return
        with self._budget.spending(cost):
            again = next(
                rows_of_repeat([row.task], worker.repeat([row.task], SAME, math.inf)), None
            )
            self._has_checked = True
            for suspect in (
                (row, again) if again and row.differences(again) - self._findings.exempt() else ()
            ):
                if found := self._judge.compare([suspect], worker, math.inf).difference:
                    return self._judge.act_on_order(found, worker, process.changes)
