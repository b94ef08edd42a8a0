"""The interface of the original sstudy package (Inácio, 2020), on this runner and its claims."""

import itertools
import json
import math
import numbers
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from sstudy.definition.design import whole_number
from sstudy.definition.grid import require_at_most
from sstudy.definition.seeds import seeding, stream_of
from sstudy.definition.steps import Parameters
from sstudy.errors import StoreError, StudyError
from sstudy.execution.backends.inline import InlineExecutor
from sstudy.execution.messages import Task
from sstudy.execution.progress import Progress
from sstudy.execution.runner import Job, Runner
from sstudy.execution.schedule import ConfigurationState, Schedule
from sstudy.execution.signals import raise_for
from sstudy.execution.worker.replication import Replicator
from sstudy.execution.worker.study import Calls
from sstudy.store.claims import locked_ledgers
from sstudy.store.configurations import Stored, add_configurations, configuration_id
from sstudy.store.database import Database
from sstudy.store.ledger import Ledger
from sstudy.store.records import TaskResult
from sstudy.store.runs import DEFAULT_LEASE_SECONDS, Run, end_dead_runs
from sstudy.store.schema import require_schema, settle_setting
from sstudy.store.user_table import UserTable, borrow_database


def do_simulation_study(
    to_sample: Mapping[str, Any],
    func: Callable[..., Mapping[str, Any]],
    db: Any,
    Result: Any,
    max_count: int = 1,
    sample_filter: Callable[..., bool | int] | None = None,
) -> None:
    """Fill the peewee model `Result` up to `max_count` rows for each configuration.

    `to_sample` maps each factor to its levels. `func` takes the factors and returns the other
    fields; it runs in this process, and its exceptions reach the caller. `sample_filter` takes
    the factors and returns False, True or that configuration's own count. Any number of
    processes may call this at once.
    """
    database = borrow_database(db)
    table = UserTable(database, Result, list(to_sample))
    grid = _Grid(to_sample, table, whole_number(max_count, "max_count", least=0), sample_filter)
    require_schema(database, create=True, beside_other_tables=True)
    seed = int(settle_setting(database, "seed", str(secrets.randbits(128))))
    study = f"table {table.name}"
    stored = [Stored(configuration_id(study, key, 0), 0, 1, "", key) for key in grid.keys]
    add_configurations(database, study, stored, {})
    end_dead_runs(database, study)

    def count_missing() -> tuple[Schedule, dict[int, Ledger]]:
        # The table decides how many rows are missing. The ledger only supplies numbers, and so
        # seeds, that were never used. Under its lock all runners arrive at the same ones.
        with locked_ledgers(database, [new.id for new in stored]) as ledgers:
            present = table.count_rows()
            missing = [
                count - present[form] for count, form in zip(grid.counts, grid.forms, strict=True)
            ]
            states = [
                ConfigurationState(
                    new.id, position, "", 0, 0, ledgers[new.id].stop_after(missing[position])
                )
                for position, new in enumerate(stored)
            ]
        return Schedule(states), ledgers

    schedule, ledgers = database.transaction(count_missing)
    schedule.planned = sum(grid.counts)

    def task(state: ConfigurationState, start: int, stop: int) -> Task:
        stream = stream_of(seed, study + grid.keys[state.position])
        return Task(state.id, start, stop, grid.configurations[state.position], stream, None)

    def save(_: Run, finished: list[TaskResult]) -> None:
        rows = []
        for done in finished:
            factors = grid.stored_factors(schedule.states[done.configuration].position)
            rows += [outputs | factors for block in done.blocks for outputs in block.rows()]
        table.insert(rows)

    calls = Calls(func, grid.levels, Parameters(frozenset(to_sample), (), ()))
    run = Run(database, study, "", DEFAULT_LEASE_SECONDS)
    with Progress(Result.__name__, is_shown=True) as progress, seeding() as seeder, _renewing(run):
        database.notify = progress.notify
        executor = InlineExecutor(Replicator(calls, seeder), table.row)
        job = Job(schedule=schedule, task=task, save=save)
        runner = Runner(run, job, executor, progress)
        runner.execute(ledgers)
        raise_for(runner.signal)


class _Grid:
    """Levels may be anything that the model's fields take, and are told apart as stored."""

    def __init__(
        self,
        to_sample: Mapping[str, Any],
        table: UserTable,
        max_count: int,
        sample_filter: Callable[..., bool | int] | None,
    ) -> None:
        self._table = table
        self.levels: list[tuple[str, Any]] = []
        self._forms: list[Any] = []
        positions = [self._add_levels(factor, levels) for factor, levels in to_sample.items()]
        if not positions or not all(positions):
            raise StudyError("`to_sample` is empty, or has a factor with no levels.")
        require_at_most(math.prod(map(len, positions)))
        self.configurations: list[tuple[int, ...]] = []
        self.counts: list[int] = []
        for configuration in itertools.product(*positions):
            factors = dict(self.levels[at] for at in configuration)
            if count := _count_for(sample_filter(**factors) if sample_filter else True, max_count):
                self.configurations.append(configuration)
                self.counts.append(count)
        self.forms = [tuple(self._forms[at] for at in levels) for levels in self.configurations]
        self.keys = [
            json.dumps(dict(zip(to_sample, form, strict=True)), sort_keys=True, default=repr)
            for form in self.forms
        ]

    def stored_factors(self, position: int) -> dict[str, Any]:
        levels = (self.levels[at] for at in self.configurations[position])
        return {factor: self._table.storable(factor, level) for factor, level in levels}

    def _add_levels(self, factor: str, levels: Any) -> list[int]:
        if isinstance(levels, str):
            raise StudyError(f"The levels of {factor!r} must be a list; got the string {levels!r}.")
        by_form: dict[Any, int] = {}
        for level in levels:
            form = self._table.stored_form(factor, level)
            if form != form:
                raise StudyError(f"Factor {factor!r} has the level NaN, which matches no row.")
            if by_form.setdefault(form, len(self.levels)) == len(self.levels):
                self.levels.append((factor, level))
                self._forms.append(form)
            elif not np.array_equal(other := self.levels[by_form[form]][1], level):
                raise StudyError(
                    f"The levels {other!r} and {level!r} of {factor!r} are stored as the same "
                    "value, so their rows could not be told apart. Use a wider field."
                )
        return list(by_form.values())


def _count_for(verdict: object, max_count: int) -> int:
    if isinstance(verdict, bool | np.bool_):
        return max_count if verdict else 0
    if not isinstance(verdict, numbers.Real):
        raise StudyError(f"`sample_filter` must return False, True or a count; got {verdict!r}.")
    return whole_number(verdict, "sample_filter's count", least=0)


@contextmanager
def _renewing(run: Run) -> Iterator[None]:
    """Keep the lease while the user's function occupies this thread."""
    has_ended = threading.Event()

    def renew() -> None:
        while not has_ended.wait(run.lease / 6):
            # peewee gives each thread its own connection. A failure costs at most repeated work.
            with suppress(StoreError), Database(run.database.address) as database:
                run.renew(database)

    threading.Thread(target=renew, name="sstudy-lease", daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
