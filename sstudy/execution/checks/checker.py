"""Checks a sample of each worker's rows, between its batches."""

import math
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
from sstudy.execution.checks.order import OrderCheck
from sstudy.execution.checks.rows import row_of
from sstudy.execution.checks.script import Script
from sstudy.execution.checks.stretches import ProcessRecord, Stretch
from sstudy.execution.messages import FRESH, SAME, Batch, Place, Report, Task
from sstudy.execution.workers import Workers
from sstudy.fingerprint.code import Code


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
        self.order = OrderCheck(findings, self.judge, self.budget, self.coverage)
        self.context = ContextCheck(workers, findings, self.judge, self.budget, self.script, code)

    def gaps(self) -> Iterator[str]:
        """Say what the checks could not afford."""
        if self.is_on and self.history and self.history.is_unconfirmed:
            yield "Stored rows were too slow to check, or from other hardware; try `sstudy verify`."
        if self.is_on and self.order.is_missing:
            yield "Replications were too slow to check in a run this short; try `sstudy verify`."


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
        held, is_urgent = Report(), False
        for report in self._worker.run(batch):
            checker.inputs.record(report, checker.findings)
            new = list(self._absorb(report, tasks))
            made += new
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
            checker.order.check(made, self, self._process, self._may_check)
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

    def _check_history(self) -> None:
        checker, history = self._checker, self._checker.history
        if not history or not history.unchecked or not self._may_check(0):
            return
        if not history.is_confirmed or checker.budget.has_spare():
            hardware = self._process.hardware
            place = FRESH if checker.findings.mode.is_isolated else SAME
            if why := history.check_more(checker.judge, self, hardware, checker.budget, place):
                raise StaleResults(why)
