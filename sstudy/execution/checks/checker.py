"""Checks a sample of each worker's rows, between its batches."""

import math
import os
import random
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from sstudy.definition.design import Design
from sstudy.errors import CheckError, StudyError, WorkerError
from sstudy.execution.backends.placement import Node, Placement
from sstudy.execution.backends.pool import Cluster, Worker
from sstudy.execution.checks.budget import Budget
from sstudy.execution.checks.coverage import Coverage, Exposure
from sstudy.execution.checks.findings import Findings, Mode, Restart, StaleResults
from sstudy.execution.checks.history import History, affordable
from sstudy.execution.checks.inputs import Inputs
from sstudy.execution.checks.judge import Difference, Judge
from sstudy.execution.checks.rows import Row, row_of, rows_of_repeat
from sstudy.execution.checks.script import Script
from sstudy.execution.messages import SAME, Batch, Place, Report, Task
from sstudy.execution.workers import Workers
from sstudy.fingerprint.code import Code
from sstudy.store.records import TaskResult

_CHECKS_PER_BATCH, _CHECKS_AFTER_A_CHANGE = 8, 24
_CONTEXT_ROWS, _CONTEXT_SECONDS = 100, 0.15
_SET_ORDER_SECONDS = 0.5
_LONGEST_INTERPRETER_START = 5


class Checker:
    """What all the workers of a run share."""

    def __init__(self, design: Design, code: Code, workers: Workers, findings: Findings) -> None:
        self.workers = workers
        self.findings = findings
        self.is_on = workers.study.setup.is_checked
        self.has_sets = any(uses.has_sets for uses in code.fingerprinter.uses())
        self.inputs = Inputs(design, code)
        self.judge = Judge(design.grid, findings, has_sets=self.has_sets)
        self.coverage = Coverage(design.grid, workers.study.setup)
        self.budget = Budget()
        self.script = cache(partial(Script, workers))
        self.history: History | None = None
        self.stop_at = math.inf
        self.warm_up: float | None = None
        """What a fresh process adds to a replication, in imports, compiling and caches."""
        self.in_context: set[int] = set()
        """Configurations that have been compared with the user's own process."""
        self.context_warm_up = 0.0
        self.lacks_context = False
        is_fixed = os.environ.get("PYTHONHASHSEED", "random") not in ("random", "0")
        self.needs_set_order = bool(sys.flags.hash_randomization) and not is_fixed
        self.interpreter_seconds = min(time.process_time(), _LONGEST_INTERPRETER_START)


class CheckedCluster:
    def __init__(self, cluster: Cluster, checker: Checker) -> None:
        self.patience = cluster.patience
        self._cluster = cluster
        self._checker = checker

    def nodes(self) -> list[Node]:
        return self._cluster.nodes()

    def worker(self, placement: Placement) -> "CheckedWorker":
        return CheckedWorker(self._cluster.worker(placement), self._checker)


class _Made(NamedTuple):
    task: Task
    done: TaskResult
    exposure: Exposure

    def row(self, replication: int) -> Row | None:
        return row_of(self.task, self.done, replication)


@dataclass
class _Process:
    """What a worker's present process has been through."""

    start_seconds: float = 0
    first: Row | None = None
    n_rows: int = 0
    hardware: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    levels: set[int] = field(default_factory=set)
    changes: dict[str, bool] = field(default_factory=dict)


class CheckedWorker:
    def __init__(self, worker: Worker, checker: Checker) -> None:
        self.start, self.close, self.repeat = worker.start, worker.close, worker.repeat
        self._worker = worker
        self._checker = checker
        self._process = _Process()
        self._is_interrupted = False
        self._random = random.Random()

    def interrupt(self) -> None:
        self._is_interrupted = True
        self._worker.interrupt()

    def run(self, batch: Batch) -> Iterator[Report]:
        """The last report waits for the checks, and so do all that follow a doubtful change."""
        checker, tasks = self._checker, {task.configuration: task for task in batch}
        made: list[_Made] = []
        held, is_urgent, has_changes = Report(), False, False
        for report in self._worker.run(batch):
            checker.inputs.record(report, checker.findings)
            new = list(self._absorb(report, tasks))
            made += new
            has_changes |= bool(report.changes)
            if self._process.changes and not is_urgent:
                is_urgent = any(checker.coverage.is_urgent(one.exposure) for one in new)
            if not report.is_last and not is_urgent:
                yield report
                continue
            if report.returned and not report.is_last:
                yield Report(returned=report.returned)
                report.returned = []
            held.extend(report)
        if made and checker.is_on:
            self._check_against_script(made)
            self._check_history()
            self._check_order(made, has_changes)
        if is_urgent and self._is_interrupted:
            held.finished = []
        yield held

    def _absorb(self, report: Report, tasks: dict[int, Task]) -> Iterator[_Made]:
        checker = self._checker
        if report.start_seconds is not None:
            self._process = _Process(report.start_seconds, hardware=report.hardware)
            if report.hardware not in checker.findings.notes.hardware:
                with checker.findings.changing() as notes:
                    notes.hardware = sorted({*notes.hardware, report.hardware})
        process, is_first_of_report = self._process, True
        process.versions |= report.versions
        checker.budget.earn(sum([done.seconds for done in report.finished]))
        for done in report.finished:
            task, size = tasks[done.configuration], done.stop - done.start
            process.first = process.first or row_of(task, done, done.start)
            process.levels |= checker.coverage.followed(task.levels)
            process.n_rows += size
            recent = {} if is_first_of_report and size == 1 else report.changes
            n_levels = len(process.levels) + 1 if process.n_rows > 1 else 0
            is_first_of_report = False
            yield _Made(task, done, Exposure(task.levels, n_levels, process.changes, recent))
        process.changes = process.changes | report.changes

    def _may_check(self, seconds: float) -> bool:
        checker = self._checker
        is_in_time = time.monotonic() + seconds < checker.stop_at
        return seconds <= checker.budget.left() and is_in_time and not self._is_interrupted

    def _check_order(self, made: list[_Made], has_changes: bool) -> None:
        """Take the last row of a stretch: whatever leaked within it has reached that one."""
        checker, coverage = self._checker, self._checker.coverage
        n_checks = 0
        for one in reversed(made):
            is_urgent = bool(self._process.changes) and coverage.is_urgent(one.exposure)
            is_wanted = n_checks < _CHECKS_PER_BATCH and coverage.is_wanted(one.exposure)
            if (is_urgent or is_wanted) and (row := one.row(one.done.stop - 1)):
                n_checks += 1
                is_affordable = self._may_check(self._cost_afresh(row))
                if is_affordable or is_urgent:
                    coverage.note_check(one.exposure, is_over_budget=not is_affordable)
                    self._check_afresh(row, math.inf if is_urgent else checker.budget.left())
                elif n_checks == 1:
                    self._check_in_place(row, made)
        is_isolated = checker.findings.mode.is_isolated
        used = [one for one in made if one.exposure.n_levels_run or is_isolated]
        n_rows = sum([one.done.stop - one.done.start for one in used])
        reserve = checker.budget.left() / 2
        for _ in range(
            min(n_rows, _CHECKS_AFTER_A_CHANGE if has_changes else _CHECKS_PER_BATCH) - n_checks
        ):
            if not checker.budget.has_spare() and not (
                has_changes and checker.budget.left() > reserve
            ):
                break
            one = self._random.choice(used)
            row = one.row(self._random.randrange(one.done.start, one.done.stop))
            if row and self._may_check(self._cost_afresh(row)):
                self._check_afresh(row, checker.budget.left())

    def _cost_afresh(self, row: Row) -> float:
        if (warm_up := self._checker.warm_up) is not None:
            return row.seconds + warm_up
        first = self._process.first or row
        return self._process.start_seconds + max(row.seconds, first.seconds)

    def _check_afresh(self, row: Row, seconds: float) -> None:
        checker, began = self._checker, time.monotonic()
        with checker.budget.spending(self._cost_afresh(row)):
            found = checker.judge.compare([row], self._worker, seconds).difference
        if found:
            checker.judge.act_on_order(found, self._worker, self._process.changes)
        taken = time.monotonic() - began
        checker.warm_up = max(taken - row.seconds, 0) * (2 if taken >= seconds else 1)

    def _check_in_place(self, row: Row, made: list[_Made]) -> None:
        """Where a fresh process costs too much, repeat the worker's first row: that was fresh."""
        checker, first = self._checker, self._process.first
        cost = row.seconds
        for one in made if first else ():
            if (
                first
                and one.task.configuration == first.task.configuration
                and one.exposure.n_levels_run
            ):
                row, cost = first, one.done.seconds / (one.done.stop - one.done.start)
        if not self._may_check(2 * cost):
            return
        with checker.budget.spending(cost):
            report = self._worker.repeat([row.task], SAME, math.inf)
            checker.inputs.record(report, checker.findings)
            self._process.changes = self._process.changes | report.changes
            again = next(rows_of_repeat([row.task], report), None)
            if not again or not row.differences(again) - checker.findings.exempt():
                return
            for suspect in (row, again):
                if found := checker.judge.compare([suspect], self._worker, math.inf).difference:
                    return checker.judge.act_on_order(found, self._worker, self._process.changes)

    def _check_against_script(self, made: list[_Made]) -> None:
        checker = self._checker
        is_copy = checker.workers.are_copies(checker.findings.mode.start)
        if is_copy and not checker.needs_set_order:
            return
        new = [one for one in made if one.task.configuration not in checker.in_context]
        if is_copy:
            self._check_set_order(made)
        elif new:
            checker.lacks_context = not checker.in_context
            self._check_context(self._some_rows(new))

    def _some_rows(self, made: list[_Made]) -> list[Row]:
        """Take turns among the stretches, so that any prefix covers many configurations."""
        made = self._random.sample(made, min(len(made), _CONTEXT_ROWS))
        turns = range(_CONTEXT_ROWS // len(made))
        places = [(one, one.done.stop - 1 - turn) for turn in turns for one in made]
        rows = (
            one.row(replication) for one, replication in places if replication >= one.done.start
        )
        return [row for row in rows if row]

    def _check_context(self, rows: list[Row]) -> None:
        checker, process, judge = self._checker, self._process, self._checker.judge
        script = checker.script(rows[0].device) if rows else None
        if not script or script.hardware != process.hardware:
            return
        rows = [row for row in rows if script.can_run(row.seconds)]
        # The first comparison is what shows that the script's state has reached the workers.
        longest = max(checker.budget.left() - checker.context_warm_up, 0)
        if not checker.in_context and not checker.context_warm_up:
            longest = max(longest, _LONGEST_INTERPRETER_START)
        rows = affordable(rows, _CONTEXT_SECONDS, longest)
        if not rows or self._is_interrupted:
            return
        expected, began = sum(row.seconds for row in rows), time.monotonic()
        with checker.budget.spending(expected):
            n_compared, found = judge.compare(
                rows,
                script,
                longest + expected,
                ignored=checker.findings.notes.by_set_order,
                is_comparable=lambda _, report: _agree(report.versions, process.versions),
            )
        checker.context_warm_up = max(time.monotonic() - began - expected, 1e-3)
        # A stretch of one row says little about a flag or a count.
        covered = rows[:n_compared] if len(rows) > 1 or expected > _CONTEXT_SECONDS else []
        checker.in_context.update([row.task.configuration for row in covered], [-1] * n_compared)
        checker.lacks_context = not checker.in_context
        if not found:
            return
        if leak := judge.compare([found.row], self._worker, math.inf).difference:
            return judge.act_on_order(leak, self._worker, process.changes)
        unrepeatable = checker.findings.exempt()
        if (
            found.outputs <= unrepeatable
            or found.outputs <= self._note_set_order(found) | unrepeatable
        ):
            return
        raise CheckError(
            f"{judge.describe(found, 'on a worker', 'in your own process')}. The workers are new "
            "interpreters, which do not execute the top of your script. The likely cause is a "
            "library's setting, a patch, a cache or an environment variable that is set there. "
            "Set it inside the function, or in a module that the function uses."
        )

    def _check_set_order(self, made: list[_Made]) -> None:
        """Copies share the script's order of sets, which differs from one start to the next."""
        checker = self._checker
        if self._process.n_rows < 2 and not checker.findings.mode.is_isolated:
            return
        is_affordable = checker.budget.left() > 2 * checker.interpreter_seconds + 1
        if not is_affordable and not checker.has_sets:
            return
        rows = affordable(self._some_rows(made), _SET_ORDER_SECONDS, checker.budget.left())
        if not rows or not checker.needs_set_order:
            return
        checker.needs_set_order = False
        try:
            with checker.budget.spending(checker.interpreter_seconds):
                found = checker.judge.compare(
                    rows, self._worker, 60, place=Place(hash_seed=0)
                ).difference
        except (StudyError, WorkerError):
            return  # The study runs only in copies of the user's process.
        if found and self._note_set_order(found):
            why = "The order of a set differs from one start of Python to the next."
            raise Restart(why, Mode("loaded", checker.findings.mode.is_isolated))

    def _note_set_order(self, found: Difference) -> set[str]:
        checker = self._checker
        if outputs := checker.judge.by_set_order(found, self._worker):
            with checker.findings.changing() as notes:
                notes.by_set_order = sorted({*notes.by_set_order, *outputs})
            checker.findings.notify(
                f"The order of a set of strings decides {', '.join(sorted(outputs))}. Workers use "
                "one fixed order, so that cannot be checked against your own process. Sort the "
                "set, or start Python with PYTHONHASHSEED=0."
            )
        return outputs

    def _check_history(self) -> None:
        checker, history = self._checker, self._checker.history
        if not history or not history.unchecked or not self._may_check(0):
            return
        if not history.is_confirmed or checker.budget.has_spare():
            hardware = self._process.hardware
            if why := history.check_more(checker.judge, self._worker, hardware, checker.budget):
                raise StaleResults(why)


def _agree(versions: dict[str, str], others: dict[str, str]) -> bool:
    return all(others.get(library, version) == version for library, version in versions.items())
