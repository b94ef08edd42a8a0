"""One run of a study, from opening the store to the count of what is left."""

import math
import re
import time
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from sstudy.definition.design import Design, seconds, whole_number
from sstudy.errors import StudyError, require_extra
from sstudy.execution.backends.local import LocalCluster
from sstudy.execution.backends.placement import can_host
from sstudy.execution.backends.pool import Cluster, Pool
from sstudy.execution.messages import Task
from sstudy.execution.payload.sources import gather_sources
from sstudy.execution.payload.study import pack
from sstudy.execution.progress import Progress
from sstudy.execution.runner import Job, Runner
from sstudy.execution.schedule import ConfigurationState, Schedule
from sstudy.execution.signals import raise_for
from sstudy.fingerprint.code import Code, code_of
from sstudy.store.claims import repair_ledgers
from sstudy.store.configurations import OnChange, Registration
from sstudy.store.database import Database
from sstudy.store.ledger import Ledger
from sstudy.store.outcomes import FAILURES, count_below, first_failure
from sstudy.store.plans import Plan, write_plan
from sstudy.store.records import Failure
from sstudy.store.runs import DEFAULT_LEASE_SECONDS, Run, end_dead_runs

_QUICKLY_PREPARED = 100_000

Window = Callable[[Design, int, int], tuple[int, int]]
"""Given a configuration's place in the grid and its count, says which replications to run."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What `run` takes.

    Attributes
    ----------
    workers
        Worker processes. By default, as many as the allotted cores or the Ray cluster hold.
    ray
        The address of a running Ray cluster, or "auto".
    on_change
        What to do where stored results came from other code: "refuse", "keep" or "redo".
    max_time
        Seconds after which nothing more is started.
    shard
        "I/N", with I from 1 to N: run only that share of the replications.
    lease
        Seconds of silence after which other runners take over this one's claims.
    progress
        Whether to show progress on standard error.
    """

    workers: int | None = None
    ray: str | None = None
    on_change: OnChange = "refuse"
    max_time: float | None = None
    shard: str | None = None
    lease: float = DEFAULT_LEASE_SECONDS
    progress: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole_number(self.workers, "workers", most=100_000)
        if self.max_time is not None:
            seconds(self.max_time, "max_time")
        if not 1 <= seconds(self.lease, "lease") <= 86_400:
            raise StudyError(f"`lease` must be from 1 to 86,400 seconds; got {self.lease!r}.")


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
    """Fingerprints and packs a study, and finds its cluster, before any store is touched."""

    def __init__(self, design: Design, options: RunOptions) -> None:
        self._began = time.monotonic()
        self.design = design
        self.options = options
        self._window = _shard_window(design, options.shard)
        if options.progress and (count := len(design.replications)) > _QUICKLY_PREPARED:
            Progress(design.name, is_shown=True).tell(f"preparing {count:,} configurations")
        self.code = code_of(design)
        self.cluster = _cluster(design, self.code, options)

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
        return Task(configuration, start, stop, levels, stream, self.design.timeouts[position])

    def pool(self, progress: Progress) -> Pool:
        return Pool(self.cluster, self.design.threads, self.options.workers, progress.notify)

    def run(self, database: Database, window: Window | None = None) -> Outcome:
        design, options = self.design, self.options
        with Progress(design.name, is_shown=options.progress) as progress:
            database.notify = progress.notify
            end_dead_runs(database, design.name)
            registration = registration_of(database, design, self.code)
            plan = plan_of(design, self.code, registration.register(options.on_change))
            schedule = self._schedule(plan.targets(database), window or self._window)
            ledgers = dict.fromkeys(registration.created, Ledger())
            ledgers |= repair_ledgers(database, schedule.states.keys() - ledgers.keys())
            progress.n_failed = _count_failed(database, schedule).total()

            digest = database.transaction(lambda: write_plan(database, plan))
            run = Run(database, design.name, digest, options.lease)
            run.limit_pauses()
            job = Job(
                schedule=schedule,
                task=lambda state, start, stop: self.task(state.id, state.position, start, stop),
                give_up_after=design.give_up_after,
                later_stops=_Checkpoints(database, plan if window is None else None, schedule),
                claim_until=self._began + (options.max_time or math.inf),
            )
            runner = Runner(run, job, self.pool(progress), progress)
            if signal := runner.execute(ledgers):
                progress.notify(
                    f"Stopped with {schedule.left:,} replications left; run again to resume."
                )
                raise_for(signal)
        failed = _count_failed(database, schedule)
        outcome = Outcome(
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
        progress.tell(outcome.describe())
        return outcome

    def _schedule(self, targets: dict[int, int], window: Window) -> Schedule:
        columns = zip(targets.items(), self.code.fingerprints, self.lanes(), strict=True)
        return Schedule(
            ConfigurationState(
                at, position, fingerprint, lane, *window(self.design, position, target)
            )
            for position, ((at, target), fingerprint, lane) in enumerate(columns)
        )


def registration_of(database: Database, design: Design, code: Code) -> Registration:
    fingerprints = dict(zip(design.grid.keys, code.fingerprints, strict=True))
    return Registration(database, design.name, fingerprints, code.parts)


def plan_of(design: Design, code: Code, ids: Sequence[int]) -> Plan:
    groups: dict[str, list[int]] = {}
    if design.precision:
        for configuration, at in zip(design.grid.configurations, ids, strict=True):
            groups.setdefault(design.unpaired_key(configuration), []).append(at)
    return Plan(
        study=design.name,
        factors=list(design.grid.factors),
        paired=list(design.paired),
        volatile=list(design.volatile),
        seed=design.seed,
        give_up_after=design.give_up_after,
        configurations=list(ids),
        replications=design.replications,
        fingerprints=sorted(code.parts),
        precision=design.precision,
        groups=list(groups.values()),
    )


class _Checkpoints:
    """Moves a paired group on to its next checkpoint, once all of it has reached the last."""

    def __init__(self, database: Database, plan: Plan | None, schedule: Schedule) -> None:
        self._database = database
        self._plan = plan
        self._schedule = schedule
        self._groups = {at: tuple(group) for group in (plan.groups if plan else ()) for at in group}

    def __call__(self, finished: Collection[int]) -> dict[int, int]:
        if not self._plan or not self._groups:
            return {}
        groups = {self._groups[at] for at in finished}
        complete = [list(group) for group in groups if self._schedule.unfinished.isdisjoint(group)]
        targets = self._plan.targets_of(self._database, complete)
        return {at: stop for at, stop in targets.items() if stop > self._schedule.states[at].stop}


def _cluster(design: Design, code: Code, options: RunOptions) -> Cluster:
    payload = pack(design, code.fingerprinter)
    if options.ray is None:
        return LocalCluster(payload, options.workers, needs_gpus=any(design.gpus))
    require_extra("ray", "ray")
    from sstudy.execution.backends.ray_cluster import RayCluster
    from sstudy.execution.backends.ray_connection import connect

    connect(options.ray)
    return RayCluster(payload, gather_sources(code.fingerprinter))


def _shard_window(design: Design, shard: str | None) -> Window:
    if shard is None:
        return lambda design, position, count: (0, count)
    if design.precision:
        raise StudyError(
            "A study with `precision` cannot be sharded: no shard sees all its results."
        )
    given = re.fullmatch(r"(\d+)/(\d+)", str(shard).strip())
    if not given or not 1 <= int(given[1]) <= int(given[2]):
        raise StudyError(f"`shard` must be I/N with I from 1 to N, such as 3/10; got {shard!r}.")
    number, n_shards = int(given[1]), int(given[2])

    def window(design: Design, position: int, count: int) -> tuple[int, int]:
        # Rotated by the configuration's values, so that remainders spread over the shards.
        turn = (number + zlib.crc32(design.grid.keys[position].encode())) % n_shards
        return count * turn // n_shards, count * (turn + 1) // n_shards

    return window


def _count_failed(database: Database, schedule: Schedule) -> Counter[int]:
    begun = schedule.states.values()
    failed = count_below(database, FAILURES, {state.id: state.stop for state in begun})
    return failed - count_below(
        database, FAILURES, {at: schedule.states[at].start for at in failed}
    )
