"""Defining, running and loading a study."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sstudy.definition.design import Design, Options
from sstudy.definition.script import stop_if_loading
from sstudy.errors import IncompleteWarning, OutputError, StudyError, suggestion
from sstudy.execution.checks.history import History
from sstudy.execution.checks.inputs import Inputs
from sstudy.execution.options import RunOptions
from sstudy.execution.registration import plan_of, registration_of
from sstudy.execution.run import Launch, Outcome
from sstudy.fingerprint.code import code_of
from sstudy.results import Results
from sstudy.store.address import Location
from sstudy.store.configurations import stored_configurations
from sstudy.store.database import Database
from sstudy.store.plans import latest_plan, study_names
from sstudy.store.registration import OnChange
from sstudy.store.requeue import redo_configurations, retry_failures
from sstudy.store.schema import open_store
from sstudy.store.snapshot import Snapshot, snapshot_of_everything, snapshot_of_plan
from sstudy.store.status import count_elsewhere
from sstudy.study_data import Source

if TYPE_CHECKING:
    import pandas as pd

    from sstudy.tools.estimate import CostEstimate


class Study:
    """A function, and the grid over which to replicate it. See `study` for the options.

    Calling a study calls its function.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        functools.update_wrapper(self, function, updated=())
        self.design = Design(function, _checked(Options, options, "A study"))
        self.function = function
        self.name = self.design.name
        self.grid = self.design.options.grid
        self.replications = self.design.options.replications

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __repr__(self) -> str:
        sizes = f"{len(self.design.replications):,} configurations"
        return f"<Study {self.name!r}: {sizes}, {sum(self.design.replications):,} replications>"

    def replace(self, **options: Any) -> "Study":
        """Return this study with some options changed."""
        return Study(self.function, **vars(self.design.options) | options)

    def run(self, db: Location = None, **options: Any) -> Results:
        """Run whatever the store lacks, and return this grid's results.

        `db` is a path or a URL; by default `SSTUDY_DB`, or else ./sstudy.db. The options are
        `workers`, `ray`, `on_change`, `max_time`, `shard`, `lease`, `check` and `progress`.
        """
        stop_if_loading(self, db)
        with (
            Launch(self.design, _checked(RunOptions, options, "`run`")) as launch,
            _reading(db, create=True) as database,
        ):
            outcome = launch.run(database)
            _warn_if_incomplete(self.name, outcome)
            return _results(snapshot_of_plan(database, outcome.plan, self.design.grid.keys))

    def results(self, db: Location = None, *, on_change: OnChange = "refuse") -> Results:
        """Return what is stored of this grid, without running or writing anything."""
        code = code_of(self.design)
        with _reading(db) as database:
            registration = registration_of(database, self.design, code)
            ids = registration.look_up(on_change)
            history = History(database, self.name, Inputs(self.design, code), on_change)
            if on_change != "keep" and (stale := history.changed_files(ids)):
                if on_change == "refuse":
                    raise registration.refusal(*stale)
                ids = registration.look_up(on_change, stale.configurations)
            plan = plan_of(self.design, code, ids)
            return _results(snapshot_of_plan(database, plan, self.design.grid.keys))

    def replay(self, replication: int, /, **factors: Any) -> Any:
        """Run one replication as a worker would, and return its outputs. Nothing is stored.

        It runs in a copy of this process, so that your objects stay as they are. Under a debugger,
        or if it raises an exception, it runs in this process itself. With `step=NAME`, it returns
        that step's value.
        """
        from sstudy.tools.replay import replay

        return replay(self.design, replication, factors)

    def verify(self, db: Location = None, *, sample: int = 100, **options: Any) -> "pd.DataFrame":
        """Run a random sample of stored replications again; return the outputs that differ."""
        from sstudy.tools.verify import verify

        stop_if_loading(self, db)
        with (
            Launch(self.design, _checked(RunOptions, options, "`verify`")) as launch,
            open_store(db) as database,
        ):
            return verify(launch, database, sample)

    def retry(self, db: Location = None, *, kind: str | None = None) -> int:
        """Queue this grid's failed replications for the next run; return how many there are.

        `kind` chooses among "exception", "crash", "timeout" and "output". The seeds stay.
        """
        stop_if_loading(self, db)
        with open_store(db, write=True) as database:
            return retry_failures(database, self._stored(database).values(), kind)

    def redo(self, db: Location = None, *, where: Mapping[str, Any] | None = None) -> int:
        """Have the next run start this grid's configurations afresh; return how many.

        `where` chooses some, as in `{"method": "A", "n": [10, 20]}`. Their results so far stay in
        the store, as an earlier generation.
        """
        stop_if_loading(self, db)
        with open_store(db, write=True) as database:
            return redo_configurations(database, self.name, self._stored(database), where or {})

    def _stored(self, database: Database) -> dict[str, int]:
        keys, name = set(self.design.grid.keys), study_names(database, self.name)[0]
        stored = stored_configurations(database, name)
        return {one.key: one.id for one in stored if one.is_current and one.key in keys}

    def estimate(self, db: Location = None, **options: Any) -> "CostEstimate":
        """Run a short pilot, which is kept, and predict the CPU and GPU hours of the rest."""
        from sstudy.tools.estimate import estimate

        stop_if_loading(self, db)
        return estimate(self.design, _checked(RunOptions, options, "`estimate`"), db)


def study(*misplaced: Any, **options: Any) -> Callable[[Callable[..., Any]], Study]:
    """Turn a function into a Study.

    The function takes the factors by name, and `rng` and `device` if it wants them. It returns a
    dict of outputs.
    """
    if misplaced:
        raise StudyError("Give the options by name: @sstudy.study(grid=..., replications=...).")
    return lambda function: Study(function, **options)


study.__doc__ = f"{study.__doc__}\n    {(Options.__doc__ or '').partition(chr(10))[2]}"


def load(db: Location = None, study: str | None = None, *, all: bool = False) -> Results:
    """Return the results of a study's latest run, or with `all`, of everything it ever ran.

    The study's code is not needed, nor its name if the store holds only one.
    """
    with _reading(db) as database:
        plan = latest_plan(database, study)
        n_elsewhere = 0 if all else count_elsewhere(database, plan)
        snapshot = (snapshot_of_everything if all else snapshot_of_plan)(database, plan)
        snapshot.n_elsewhere = n_elsewhere
        results = _results(snapshot)
    results.source  # noqa: B018  Now, while the store is surely there.
    return results


@contextmanager
def _reading(db: Location, *, create: bool = False) -> Iterator[Database]:
    """Open a store, and leave it open for the results unless something goes wrong."""
    database = open_store(db, create=create)
    try:
        yield database
    except BaseException:
        database.close()
        raise


def _results(snapshot: Snapshot) -> Results:
    """Read on first use, so that a run of any length needs the same memory."""

    def read() -> Source:
        from sstudy.store.reading import StoredStudy

        return StoredStudy(snapshot)

    return Results(read)


def _warn_if_incomplete(name: str, outcome: Outcome) -> None:
    if outcome.done == outcome.planned:
        return
    message = f"Study {name!r} is incomplete: {outcome.describe()}"
    if failure := outcome.first_failure:
        if failure.kind == "output" and not outcome.done:
            raise OutputError(failure.message)
        message += f" One failure, of replication {failure.replication}:\n{failure.described()}"
    # Not laid to the caller, whose line would be quoted with any password in its URL.
    warnings.warn(message, IncompleteWarning, stacklevel=1)


def _checked(kind: Any, options: dict[str, Any], taker: str) -> Any:
    known = {field.name: field for field in dataclasses.fields(kind)}
    for name in options.keys() - known.keys():
        raise StudyError(f"{taker} has no option {name!r}.{suggestion(name, known)}")
    for name, field in known.items():
        if name not in options and field.default is field.default_factory:
            raise StudyError(f"{taker} needs the option {name!r}.")
    return kind(**options)
