"""Checks a sample of each worker's rows, between its batches."""

import math
import random
import time
from collections.abc import Iterator
from functools import cache, partial

from sstudy.definition.design import Design
from sstudy.execution.backends.placement import Node, Placement
from sstudy.execution.backends.pool import Cluster, Worker
from sstudy.execution.checks.budget import Budget
from sstudy.execution.checks.context import ContextCheck
from sstudy.execution.checks.coverage import Coverage, Exposure
from sstudy.execution.checks.findings import Findings, StaleResults
from sstudy.execution.checks.history import History
from sstudy.execution.checks.inputs import Inputs
from sstudy.execution.checks.judge import Judge
from sstudy.execution.checks.rows import Row, row_of, rows_of_repeat
from sstudy.execution.checks.script import Script
from sstudy.execution.checks.stretches import ProcessRecord, Stretch
from sstudy.execution.messages import FRESH, SAME, Batch, Place, Report, Task
from sstudy.execution.workers import Workers
from sstudy.fingerprint.code import Code

_CHECKS_PER_BATCH, _CHECKS_AFTER_A_CHANGE = 8, 24


class Checker:
    """What all the workers of a run share."""

    def __init__(self, design: Design, code: Code, workers: Workers, findings: Findings) -> None:
        self.workers = workers
        self.findings = findings
        self.is_on = workers.study.setup.is_checked
        has_sets = any(uses.has_sets for uses in code.fingerprinter.uses())
        self.inputs = Inputs(design, code)
        self.judge = Judge(design.grid, findings, has_sets=has_sets)
        self.coverage = Coverage(design.grid, workers.study.setup)
        # A check makes the steps again, which a short study's user would see as work not shared.
        self.budget = Budget(has_free_spare=not design.steps.steps)
        self.script = cache(partial(Script, workers))
        self.history: History | None = None
        self.stop_at = math.inf
        self.warm_up: float | None = None
        """What a fresh process adds to a replication, in imports, compiling and caches."""
        self.context = ContextCheck(workers, findings, self.judge, self.budget, self.script)


class CheckedCluster:
    def __init__(self, cluster: Cluster, checker: Checker) -> None:
        self.patience = cluster.patience
        self._cluster = cluster
        self._checker = checker

    def nodes(self) -> list[Node]:
        return self._cluster.nodes()

    def worker(self, placement: Placement) -> "CheckedWorker":
        return CheckedWorker(self._cluster.worker(placement), self._checker)


class CheckedWorker:
    def __init__(self, worker: Worker, checker: Checker) -> None:
        self.start, self.close = worker.start, worker.close
        self._worker = worker
        self._checker = checker
        self._process = ProcessRecord()
        self._is_interrupted = False
        self._random = random.Random()

    def interrupt(self) -> None:
        self._is_interrupted = True
        self._worker.interrupt()

    def repeat(self, batch: Batch, place: Place, seconds: float) -> Report:
        report = self._worker.repeat(batch, place, seconds)
        if place == SAME:
            self._checker.inputs.record(report, self._checker.findings)
            self._process.changes = self._process.changes | report.changes
            self._process.versions = report.versions = self._process.versions | report.versions
        return report

    def run(self, batch: Batch) -> Iterator[Report]:
        """The last report waits for the checks, and so do all that follow a doubtful change."""
        checker, tasks = self._checker, {task.configuration: task for task in batch}
        made: list[Stretch] = []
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
            if not self._is_interrupted:
                checker.context.check(made, self._worker, self._process)
            self._check_history()
            self._check_order(made, has_changes)
        if is_urgent and self._is_interrupted:
            held.finished = []
        yield held

    def _absorb(self, report: Report, tasks: dict[int, Task]) -> Iterator[Stretch]:
        checker = self._checker
        if report.start_seconds is not None:
            self._process = ProcessRecord(report.start_seconds, hardware=report.hardware)
            if report.hardware not in checker.findings.notes.hardware:
                with checker.findings.changing() as notes:
                    notes.hardware = sorted({*notes.hardware, report.hardware})
        process, is_first_of_report = self._process, True
        process.versions |= report.versions
        checker.budget.earn(sum([done.seconds for done in report.finished]))
        for done in report.finished:
            task = tasks[done.configuration]
            size = len(task._replace(start=done.start, stop=done.stop).calls)
            process.first = process.first or row_of(task, done, done.start)
            process.levels |= checker.coverage.followed(task.levels)
            process.n_rows += size
            recent = {} if is_first_of_report and size == 1 else report.changes
            n_levels = len(process.levels) + 1 if process.n_rows > 1 else 0
            is_first_of_report = False
            yield Stretch(task, done, Exposure(task.levels, n_levels, process.changes, recent))
        process.changes = process.changes | report.changes

    def _may_check(self, seconds: float) -> bool:
        checker = self._checker
        is_in_time = time.monotonic() + seconds < checker.stop_at
        return seconds <= checker.budget.left() and is_in_time and not self._is_interrupted

    def _check_order(self, made: list[Stretch], has_changes: bool) -> None:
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
        n_rows = sum([math.ceil((one.done.stop - one.done.start) / one.task.block) for one in used])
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

    def _check_in_place(self, row: Row, made: list[Stretch]) -> None:
        """Where a fresh process costs too much, repeat the worker's first row: that was fresh."""
        checker, first = self._checker, self._process.first
        cost = row.seconds
        for one in made if first else ():
            if (
                first
                and one.task.configuration == first.task.configuration
                and one.exposure.n_levels_run
            ):
                row, cost = (
                    first,
                    one.done.seconds / (one.done.stop - one.done.start) * one.task.block,
                )
        if not self._may_check(2 * cost):
            return
        with checker.budget.spending(cost):
            report = self.repeat([row.task], SAME, math.inf)
            again = next(rows_of_repeat([row.task], report), None)
            if not again or not row.differences(again) - checker.findings.exempt():
                return
            for suspect in (row, again):
                if found := checker.judge.compare([suspect], self._worker, math.inf).difference:
                    return checker.judge.act_on_order(found, self._worker, self._process.changes)

    def _check_history(self) -> None:
        checker, history = self._checker, self._checker.history
        if not history or not history.unchecked or not self._may_check(0):
            return
        if not history.is_confirmed or checker.budget.has_spare():
            hardware = self._process.hardware
            place = FRESH if checker.findings.mode.is_isolated else SAME
            if why := history.check_more(checker.judge, self, hardware, checker.budget, place):
                raise StaleResults(why)
