"""The loop between the store and the workers: claim, hand out, collect, commit."""

import math
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from sstudy.errors import StoreError
from sstudy.execution.executor import Executor
from sstudy.execution.messages import Report, Task
from sstudy.execution.progress import Progress
from sstudy.execution.schedule import BATCH_SECONDS, ConfigurationState, Pick, Schedule
from sstudy.execution.signals import StopRequest, stopping_on_signals
from sstudy.store.claims import ClaimRequest, Member, exchange, read_ledgers
from sstudy.store.ledger import Ledger
from sstudy.store.outcomes import hopeless, save_finished
from sstudy.store.records import TaskResult
from sstudy.store.runs import Run, end_dead_runs

_COMMIT_SECONDS = 0.5
_TICK_SECONDS = 0.1
_SAVING_SECONDS = 1.2
_SURVEY_SECONDS = 10
# A worker that is killed from outside is given the same replication again, this often in all.
_KILLS_BEFORE_CRASH = 4
_FAILURES_IN_A_ROW_BEFORE_STOPPING = 1000

PlannedBatch = tuple[float, list[Pick]]
"""A batch that is yet to be claimed: its lane, and what to claim."""


@dataclass(frozen=True, kw_only=True)
class Job:
    schedule: Schedule
    task: Callable[[ConfigurationState, int, int], Task]
    save: Callable[[Run, list[TaskResult]], None] = save_finished
    later_stops: Callable[[Collection[int]], Mapping[int, int]] = lambda finished: {}
    """Given configurations that have just finished, returns those that must now go further."""
    claim_until: float = math.inf


class Runner:
    def __init__(self, run: Run, job: Job, executor: Executor, progress: Progress) -> None:
        self.superseded: set[int] = set()
        self._stop_request = StopRequest()
        self._run = run
        self._job = job
        self._schedule = job.schedule
        self._executor = executor
        self._progress = progress
        self._takeable: set[int] = set()
        self._finished: list[TaskResult] = []
        self._returned: list[Task] = []
        self._kills: Counter[tuple[int, int]] = Counter()
        self._n_batches = 0
        self._n_unsaved = 0
        self._exchanged_at = self._surveyed_at = time.monotonic()
        self._survey_seconds = 0.0
        self._has_stale_view = False

    @property
    def signal(self) -> int | None:
        """The signal that has asked it to stop, if any."""
        return self._stop_request.signal

    def execute(self, ledgers: Mapping[int, Ledger]) -> None:
        """Run until all is done, by us or others, or until a signal."""
        request = self._stop_request
        with stopping_on_signals(request, self._interrupt):
            try:
                self._takeable = self._run.takeable_holders()
                self._see(ledgers)
                self._give_up([at for at in self._schedule.unfinished if self._has_begun(at)])
                while not request.signal and self._turn():
                    pass
                self._finish()
            except BaseException as error:
                self._interrupt_store()
                with suppress(StoreError):
                    self._finish()
                if not (request.signal and isinstance(error, StoreError | KeyboardInterrupt)):
                    raise
                if self._n_unsaved:
                    self._progress.notify(
                        f"The store did not answer in time: {self._n_unsaved:,} finished "
                        "replications were not saved, and will be run again."
                    )

    def _interrupt(self) -> None:
        self._interrupt_store()
        self._executor.interrupt()

    def _interrupt_store(self) -> None:
        database = self._run.database
        database.give_up_at = min(database.give_up_at, time.monotonic() + _SAVING_SECONDS)

    def _finish(self) -> None:
        self._absorb(self._executor.close())
        self._exchange([])
        self._run.end()

    def _turn(self) -> bool:
        """Do what is due, and return whether there is more."""
        schedule, now = self._schedule, time.monotonic()
        may_claim = now < self._job.claim_until
        if not may_claim:
            self._absorb(self._executor.withdraw())
        planned = self._plan_batches() if may_claim else []
        interval = (
            _COMMIT_SECONDS * bool(self._n_batches) if self._finished else self._run.lease / 6
        )
        if planned or self._returned or now >= self._exchanged_at + interval:
            self._exchange(planned)
        if may_claim:
            self._survey_if_due()
        self._progress.update(schedule.planned, schedule.left - self._n_unsaved)
        if not self._n_batches and not (may_claim and schedule.unfinished):
            return False
        if may_claim:
            self._executor.provide(
                {
                    at: math.ceil((n + schedule.mine[at]) / schedule.block)
                    for at, n in schedule.free.items()
                }
            )
        is_hungry = may_claim and any(self._vacancies(lane) > 0 for lane in schedule.free)
        self._absorb(self._executor.collect(0 if is_hungry else _TICK_SECONDS))
        return True

    def _vacancies(self, lane: float) -> int:
        if not self._schedule.free[lane]:
            return 0
        return self._executor.vacancies(lane, ahead=self._schedule.is_quick(lane))

    def _plan_batches(self) -> list[PlannedBatch]:
        planned = []
        for lane in list(self._schedule.free):
            n_workers = self._executor.workers(lane)
            for _ in range(self._vacancies(lane)):
                if picked := self._schedule.pick(lane, n_workers):
                    planned.append((lane, picked))
        return planned

    def _absorb(self, reports: Iterable[Report]) -> None:
        for report in reports:
            self._n_batches -= report.is_last
            self._returned += report.returned
            self._run.note_versions(report.versions)
            if killed := report.killed:
                # From now on it runs alone, so that the next kill shows which replication it is.
                state = self._schedule.states[killed.configuration]
                state.seconds, state.family = (
                    BATCH_SECONDS,
                    state.family if killed.failures else None,
                )
                self._kills[killed.configuration, killed.start] += bool(killed.failures)
                if self._kills[killed.configuration, killed.start] >= _KILLS_BEFORE_CRASH:
                    report.finished.append(killed)
            for done in report.finished:
                self._schedule.learn(done)
                self._n_unsaved += done.stop - done.start
                self._progress.n_failed += len(done.failures)
            self._finished += report.finished

    def _exchange(self, planned: list[PlannedBatch]) -> None:
        requests = [
            ClaimRequest(
                count,
                [Member(one.id, one.start, one.stop, one.fingerprint) for one in members],
                self._schedule.block,
            )
            for _, picked in planned
            for members, count in picked
        ]
        returned = [task[:3] for task in self._returned]
        outcome = exchange(
            self._run, self._finished, returned, requests, self._takeable, self._job.save
        )
        failing = {done.configuration for done in self._finished if done.failures}
        self._finished, self._returned, self._n_unsaved = [], [], 0
        self._exchanged_at = time.monotonic()
        self._hand_out(planned, outcome.granted)
        self.superseded.update(outcome.superseded)
        self._schedule.abandon(outcome.superseded)
        self._see(outcome.ledgers)
        self._give_up(failing)

    def _hand_out(
        self, planned: list[PlannedBatch], granted: list[list[tuple[int, int, int]]]
    ) -> None:
        grants = iter(granted)
        for lane, picked in planned:
            batch: list[Task] = []
            for _, count in picked:
                ranges = next(grants)
                is_short = sum([stop - start for _, start, stop in ranges]) < count
                self._has_stale_view |= is_short and (not ranges or self._schedule.block == 1)
                batch += self._tasks(ranges)
            if batch:
                self._n_batches += 1
                self._executor.submit(lane, batch)

    def _tasks(self, ranges: list[tuple[int, int, int]]) -> Iterator[Task]:
        """Cut the ranges where any of them ends, and join the tasks that then have the same one."""
        cuts = sorted({end for _, *ends in ranges for end in ends})
        pieces: dict[int, list[int]] = {}
        for configuration, start, stop in ranges:
            for at in range(bisect_left(cuts, start), bisect_left(cuts, stop)):
                pieces.setdefault(at, []).append(configuration)
        for at, configurations in sorted(pieces.items()):
            for turn, configuration in enumerate(configurations):
                task = self._job.task(self._schedule.states[configuration], cuts[at], cuts[at + 1])
                yield task._replace(joins=True) if turn else task

    def _see(self, ledgers: Mapping[int, Ledger]) -> None:
        schedule = self._schedule
        for configuration, ledger in ledgers.items():
            schedule.see(schedule.states[configuration], ledger, self._run.id, self._takeable)
        self._go_further([at for at in ledgers if at not in schedule.unfinished])

    def _go_further(self, finished: Collection[int]) -> None:
        if stops := self._job.later_stops(finished):
            for configuration, stop in stops.items():
                self._schedule.set_stop(self._schedule.states[configuration], stop)
            self._see(read_ledgers(self._run.database, stops))

    def _has_begun(self, configuration: int) -> bool:
        state = self._schedule.states[configuration]
        return state.left < state.stop - state.start

    def _give_up(self, failing: Iterable[int]) -> None:
        states = [self._schedule.states[at] for at in failing if at in self._schedule.unfinished]
        tries = self._schedule.give_up_after
        given_up = hopeless(self._run.database, {state.id: state.start for state in states}, tries)
        # It may have worked once, and now something that it needs is gone.
        in_a_row = max(tries, _FAILURES_IN_A_ROW_BEFORE_STOPPING * self._schedule.block)
        given_up |= {state.id for state in states if state.failures_in_a_row >= in_a_row}
        if given_up:
            self._schedule.abandon(given_up)
            self._go_further(given_up)

    def _survey_if_due(self) -> None:
        """Look at what other runners have finished, and at what the dead among them left."""
        schedule, began = self._schedule, time.monotonic()
        is_starved = schedule.left > schedule.mine.total() and not schedule.free.total()
        pause = 10 * self._survey_seconds + 2 * _TICK_SECONDS
        if began < self._surveyed_at + pause:
            return
        if (
            is_starved
            or self._has_stale_view
            or began > self._surveyed_at + 5 * pause + _SURVEY_SECONDS
        ):
            end_dead_runs(self._run.database, self._run.study)
            self._takeable = self._run.takeable_holders()
            self._see(read_ledgers(self._run.database, list(schedule.unfinished)))
            self._has_stale_view = False
            self._surveyed_at = time.monotonic()
            self._survey_seconds = min(self._surveyed_at - began, _SURVEY_SECONDS)
