"""One run of a study, from opening the store to the count of what is left."""

import math
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from sstudy.definition.design import Design
from sstudy.errors import CheckError
from sstudy.execution.backends.placement import can_host
from sstudy.execution.backends.pool import Cluster, Pool
from sstudy.execution.checks.checker import CheckedCluster, Checker
from sstudy.execution.checks.findings import Findings, Mode, Restart, StaleResults
from sstudy.execution.checks.history import History, Stale, Stock
from sstudy.execution.messages import Task
from sstudy.execution.options import RunOptions, Window, shard_window
from sstudy.execution.progress import Progress
from sstudy.execution.provenance import record_source
from sstudy.execution.registration import plan_of, registration_of
from sstudy.execution.runner import Job, Runner
from sstudy.execution.schedule import ConfigurationState, Schedule
from sstudy.execution.signals import raise_for
from sstudy.execution.worker.processes import CannotFork, TemplateLost
from sstudy.execution.workers import Workers
from sstudy.fingerprint.code import code_of, redefined_levels
from sstudy.store.claims import repair_ledgers, set_aside_run
from sstudy.store.database import Database
from sstudy.store.ledger import END, Ledger
from sstudy.store.outcomes import FAILURES, count_below, first_failure, results_of
from sstudy.store.plans import Plan, write_plan
from sstudy.store.records import Failure
from sstudy.store.runs import Run, end_dead_runs
from sstudy.store.stopping import Stopping

_QUICKLY_PREPARED = 100_000


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The state of the replications that a run was to do, whoever did them."""

    plan: Plan
    planned: int
    failed: int
    remaining: int
    given_up: int
    superseded: int
    first_failure: Failure | None

    @property
    def done(self) -> int:
        return self.planned - self.failed - self.remaining

    def describe(self) -> str:
        text = f"{self.done:,} of {self.planned:,} replications done"
        text += f", {self.failed:,} failed" if self.failed else ""
        text += f", {self.remaining:,} not run" if self.remaining else ""
        if self.given_up:
            text += f". Given up for failing every time: {self.given_up:,} of the configurations"
        if self.superseded:
            text += f". Taken over by other code: {self.superseded:,} of the configurations"
        return text + "."


class Launch:
    """Fingerprints a study, copies its process and finds its cluster, before a store is touched."""

    def __init__(self, design: Design, options: RunOptions) -> None:
        self._began = time.monotonic()
        self.design = design
        self.options = options
        self._window = shard_window(design, options.shard)
        if options.progress and (count := len(design.replications)) > _QUICKLY_PREPARED:
            Progress(design.name, is_shown=True).tell(f"preparing {count:,} configurations")
        self.code = code_of(design)
        self.workers = Workers(design, self.code.fingerprinter, options)
        try:
            self.cluster = self.workers.cluster()
        except BaseException:
            self.workers.close()
            raise

    def __enter__(self) -> "Launch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.workers.close()

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def lanes(self) -> list[float]:
        """Return the GPUs that each configuration will get."""
        design = self.design
        if not design.options.gpus_optional:
            return design.gpus
        nodes = self.cluster.nodes()
        met = {g for g in set(design.gpus) if any(can_host(n, g, design.threads) for n in nodes)}
        return [gpus if gpus in met else 0.0 for gpus in design.gpus]

    def task(self, configuration: int, position: int, start: int, stop: int) -> Task:
        levels = self.design.grid.configurations[position]
        stream = self.design.stream(levels)
        return Task(
            configuration,
            start,
            stop,
            levels,
            stream,
            self.design.timeouts[position],
            self.design.block or 1,
        )

    def pool(self, progress: Progress, cluster: Cluster) -> Pool:
        threads, most = self.design.threads, self.options.workers
        return Pool(cluster, threads, most, progress.notify, self.workers.main_thread)

    def run(self, database: Database, window: Window | None = None) -> Outcome:
        design = self.design
        with Progress(design.name, is_shown=self.options.progress) as progress:
            database.notify = progress.notify
            findings = Findings(
                design.name, design.volatile, self.workers.main_thread, progress.notify
            )
            for level in redefined_levels(design):
                findings.warn(f"{level}. Define the study again to use the new one.")
            self._checker = Checker(design, self.code, self.workers, findings)
            self._checker.stop_at = self._began + (self.options.max_time or math.inf)
            self._checker.inputs.record_start(findings.notes)
            end_dead_runs(database, design.name)
            self._registration = registration_of(database, design, self.code)
            self._registration.notify = progress.notify
            findings.notes.action = self.options.on_change
            record_source(database, design, self.code, findings.notes)
            self._mode, self._has_found_leak = Mode(), False
            while not (outcome := self._attempt(database, window, progress)):
                pass
            for unchecked in self._checker.gaps():
                progress.tell(unchecked)
            if self._checker.context.is_missing:
                progress.notify(
                    "No replication could be compared with your own process, which is too slow "
                    "or has other hardware or versions. Workers that are no copies of it lack "
                    "most settings from the top of your script: make those inside the function."
                )
        progress.tell(outcome.describe())
        return outcome

    def _attempt(
        self, database: Database, window: Window | None, progress: Progress
    ) -> Outcome | None:
        """Return None if the run has to start again."""
        design, options, findings = self.design, self.options, self._checker.findings
        plan, schedule, ledgers = self._prepare(database, window or self._window)
        progress.n_failed = _count_failed(database, schedule).total()
        if findings.mode != self._mode:
            self._mode, self.cluster = findings.mode, self.workers.cluster(*findings.mode)
        digest = database.transaction(lambda: write_plan(database, plan))
        run = Run(database, design.name, digest, options.lease)
        run.limit_pauses()
        findings.publish = partial(setattr, run, "notes")
        with findings.changing() as notes:
            notes.fingerprints = plan.fingerprints
        job = Job(
            schedule=schedule,
            task=lambda state, start, stop: self.task(state.id, state.position, start, stop),
            later_stops=partial(self._later_stops, plan if window is None else None, schedule),
            claim_until=self._checker.stop_at,
        )
        pool = self.pool(progress, CheckedCluster(self.cluster, self._checker))
        runner = Runner(run, job, pool, progress)
        try:
            runner.execute(ledgers)
        except (CannotFork, TemplateLost, Restart, StaleResults, CheckError) as error:
            database.give_up_at = math.inf
            self._recover(error, run, plan)
            if not runner.signal:
                return None
        if runner.signal:
            progress.notify(
                f"Stopped with {schedule.left:,} replications left; run again to resume."
            )
            raise_for(runner.signal)
        failed = _count_failed(database, schedule)
        return Outcome(
            plan=plan,
            planned=schedule.planned,
            failed=failed.total(),
            remaining=schedule.left,
            given_up=len(schedule.abandoned - runner.superseded),
            superseded=len(runner.superseded),
            first_failure=first_failure(
                database, [*schedule.abandoned & failed.keys()] or [*failed]
            ),
        )

    def _prepare(
        self, database: Database, window: Window
    ) -> tuple[Plan, Schedule, dict[int, Ledger]]:
        """Register the grid, and apply `on_change` to results that may no longer hold."""
        registration, on_change = self._registration, self.options.on_change
        ids = registration.register(on_change)
        while True:
            plan = plan_of(self.design, self.code, ids)
            schedule = self._schedule(plan, database, window)
            ledgers = {at: Ledger() for at in registration.take_created() & schedule.states.keys()}
            ledgers |= repair_ledgers(database, schedule.states.keys() - ledgers.keys())
            if not (stale := self._stale(database, schedule, ledgers)):
                return plan, schedule, ledgers
            if on_change == "refuse":
                raise registration.refusal(*stale)
            self._checker.findings.notify(
                f"Running {len(stale[1]):,} configurations afresh: {stale.why}."
            )
            ids = registration.register(on_change, stale.configurations)

    def _stale(
        self, database: Database, schedule: Schedule, ledgers: dict[int, Ledger]
    ) -> Stale | None:
        checker = self._checker
        settled = {at: n for at, ledger in ledgers.items() if (n := END - ledger.count())}
        checker.history = history = History(
            database, self.design.name, checker.inputs, self.options.on_change
        )
        checker.findings.inherit(history.notes.values(), self.code.parts)
        if self.options.on_change == "keep":
            history.keep()
            return None
        stale = history.changed_files(settled)
        if stale or not settled or not checker.is_on:
            return stale
        if self._has_found_leak:
            history.suspect_unisolated_runs()

        def task(configuration: int, replication: int) -> Task:
            position = schedule.states[configuration].position
            return self.task(configuration, position, replication, replication + 1)

        stock = Stock(settled, schedule.planned - sum(settled.values()), task)
        return history.check(stock, checker.judge, checker.script, checker.budget)

    def _recover(self, error: Exception, run: Run, plan: Plan) -> None:
        """Prepare for another attempt, or raise what ends the run."""
        if isinstance(error, CannotFork | TemplateLost):
            (
                self.workers.abandon_copy
                if isinstance(error, CannotFork)
                else self.workers.copy_again
            )()
            self.cluster = self.workers.cluster(*self._mode)
            return
        set_aside_run(run.database, run.id, plan.configurations)
        if isinstance(error, Restart):
            self._has_found_leak |= error.is_leak
            with self._checker.findings.changing() as notes:
                notes.start, notes.is_isolated = error.mode
        elif isinstance(error, CheckError):
            raise CheckError(
                f"In study {self.design.name!r}, {error} This run's results were set aside."
            ) from None
        else:
            begun = set(results_of(run.database).count(plan.caps))
            if self.options.on_change == "refuse":
                raise self._registration.refusal(str(error), begun) from None
            self._registration.register("redo", begun)

    def _schedule(self, plan: Plan, database: Database, window: Window) -> Schedule:
        design = self.design
        self._stopping = Stopping(database, plan)
        self._groups = {at: tuple(group) for group in plan.groups for at in group}
        targets = self._in_whole_blocks(plan, self._stopping.targets())
        columns = zip(targets.items(), self.code.fingerprints, self.lanes(), strict=True)
        states = (
            ConfigurationState(at, position, fingerprint, lane, *window(design, position, target))
            for position, ((at, target), fingerprint, lane) in enumerate(columns)
        )
        schedule = Schedule(states, design.block or 1, plan.give_up_after)
        if steps := list(design.steps.repeated.values()):
            levels = dict(zip(plan.configurations, design.grid.configurations, strict=True))

            def closeness(at: int) -> list[list[int]]:
                factors = [design.grid.levels[level].factor for level in levels[at]]
                pairs = list(zip(levels[at], factors, strict=True))
                return [
                    [level for level, factor in pairs if factor in step.factors] for step in steps
                ]

            schedule.join_families(
                {at: design.family_key(levels[at]) for at in sorted(levels, key=closeness)}
            )
        return schedule

    def _later_stops(
        self, plan: Plan | None, schedule: Schedule, finished: Collection[int]
    ) -> dict[int, int]:
        """Move a paired group on to its next checkpoint, once all of it has reached the last."""
        if not plan or not self._groups:
            return {}
        groups = {self._groups[at] for at in finished}
        complete = [list(group) for group in groups if schedule.unfinished.isdisjoint(group)]
        targets = self._in_whole_blocks(plan, self._stopping.targets(complete))
        return {at: stop for at, stop in targets.items() if stop > schedule.states[at].stop}

    def _in_whole_blocks(self, plan: Plan, targets: dict[int, int]) -> dict[int, int]:
        """A checkpoint within a block would otherwise have it made twice."""
        if not (block := self.design.block):
            return targets
        return {at: min(n + -n % block, plan.caps[at]) for at, n in targets.items()}


def _count_failed(database: Database, schedule: Schedule) -> Counter[int]:
    begun = schedule.states.values()
    failed = count_below(database, FAILURES, {state.id: state.stop for state in begun})
    return failed - count_below(
        database, FAILURES, {at: schedule.states[at].start for at in failed}
    )
