"""The time check: whether a study still gives the results that are stored."""

import random
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from itertools import cycle, islice
from typing import NamedTuple

from sstudy.execution.checks.budget import SHARE, Budget
from sstudy.execution.checks.inputs import Change, Inputs
from sstudy.execution.checks.judge import Comparison, Judge, Repeater
from sstudy.execution.checks.rows import Row, affordable, stored_row
from sstudy.execution.checks.script import Script
from sstudy.execution.messages import FRESH, Place, Report, Task
from sstudy.store.database import Database
from sstudy.store.notes import Notes, read_notes, write_notes
from sstudy.store.outcomes import results_of
from sstudy.store.records import Block
from sstudy.store.runs import run_origins
from sstudy.versions import listed

_MOST_ROWS, _MOST_BYTES, _MOST_PER_CONFIGURATION = 200, 2**25, 20
_USUAL_SECONDS = 0.2
# Where the alternative is to refuse the run, a check may take longer.
_SUSPICIOUS_SECONDS, _LONGEST_SUSPICIOUS_ROW = 1.5, 10
_SECONDS_TO_WARM_UP = 20
_CAUSES = (
    "The likely cause is a file, a package, or a setting, patch or cache at the top of the "
    "script. An output that may differ, such as a host's name, belongs in `volatile`"
)


class Stale(NamedTuple):
    why: str
    configurations: set[int]


class Stock(NamedTuple):
    """What the store has of the grid."""

    settled: Mapping[int, int]
    """For each configuration that has begun, how many replications are settled."""
    n_left: int
    task: Callable[[int, int], Task]


class History:
    def __init__(self, database: Database, study: str, inputs: Inputs, on_change: str) -> None:
        """With "redo", results that were once kept are in doubt again."""
        self.notes = read_notes(database, study)
        self.unchecked: list[Row] = []
        """Rows that were too slow, or from other hardware, for the check at the start."""
        self.is_confirmed = False
        self._lock = threading.Lock()
        self._database = database
        self._results = results_of(database)
        self._study = study
        self._origins = run_origins(database, study)
        self._run_of: dict[tuple[int, int], int] = {}
        self._changes: dict[Change, set[int]] = defaultdict(set)
        for run, notes in self.notes.items():
            if on_change == "redo":
                notes.is_kept, notes.kept = False, {}
            for change in inputs.changes_since(notes):
                if notes.kept.get(change.name) != change.digest:
                    self._changes[change].add(run)

    @property
    def is_unconfirmed(self) -> bool:
        return bool(self.unchecked) and not self.is_confirmed

    def keep(self) -> None:
        for run in self._origins:
            notes = self.notes.get(run, Notes())
            before, notes.is_kept = notes.to_json(), True
            notes.kept |= {c.name: c.digest for c, runs in self._changes.items() if run in runs}
            if notes.to_json() != before:
                write_notes(self._database, self._study, run, notes.to_json())

    def suspect_unisolated_runs(self) -> None:
        """This run has found that replications affect each other; earlier ones may not have."""
        runs = {run for run in self._origins if not self._note(run).is_isolated}
        runs -= {run for run in runs if self._note(run).is_kept}
        self._changes[Change("replications affect each other", False)] = runs

    def changed_files(self, configurations: Collection[int]) -> Stale | None:
        found = {
            change.name: self._results.configurations_of(runs, configurations)
            for change, runs in self._changes.items()
            if change.is_certain
        }
        names = [name for name, concerned in found.items() if concerned]
        return Stale(listed(names), set().union(*found.values())) if names else None

    def check(
        self, stock: Stock, judge: Judge, script: Callable[[str], Script], budget: Budget
    ) -> Stale | None:
        """Run a sample again; first, of the rows that a changed input may have affected."""
        suspects: dict[frozenset[int], tuple[list[str], set[int]]] = {}
        for change, runs in self._changes.items():
            begun = [
                at for at in stock.settled if change.level in (None, *stock.task(at, 0).levels)
            ]
            if concerned := self._results.configurations_of(runs, begun):
                names, together = suspects.setdefault(frozenset(runs), ([], set()))
                names.append(change.name)
                together |= concerned
        for some_runs, (names, concerned) in suspects.items():
            rows = self._sample(stock, some_runs, concerned)
            if why := self._doubt(rows, stock, judge, script):
                return Stale(f"{listed(names)}; {why}", concerned)
        runs = {run for run in self._origins if not self._note(run).is_kept}
        self.unchecked = self._sample(stock, runs, stock.settled) if runs and not suspects else []
        for device in sorted({row.device for row in self.unchecked}):
            own = script(device)
            if own.has_device and (why := self.check_more(judge, own, own.hardware, budget, FRESH)):
                return Stale(why, set(stock.settled))
        return None

    def check_more(
        self, judge: Judge, reference: Repeater, hardware: str, budget: Budget, place: Place
    ) -> str:
        """Check those rows that are left and can be afforded. Return what differs, if anything."""
        with self._lock:
            alike = [row for row in self.unchecked if self._ran_on(row, hardware)]
            rows = affordable(alike, _USUAL_SECONDS, budget.left())
            taken = {row.task for row in rows}
            self.unchecked = [row for row in self.unchecked if row.task not in taken]
        if not rows:
            return ""
        expected = sum(row.seconds for row in rows)
        with budget.spending(expected):
            seconds = 1.5 * expected + 2 * _USUAL_SECONDS
            found = self._compare(rows, judge, reference, seconds, self._has_same_versions, place)
        self.is_confirmed |= bool(found.n_compared)
        if place == FRESH:
            # Imports or compiling may have taken all the time. A worker has done those already.
            self.unchecked += rows[found.n_compared :]
        return self._described(found, judge, f". {_CAUSES}")

    def _doubt(
        self, rows: list[Row], stock: Stock, judge: Judge, script: Callable[[str], Script]
    ) -> str:
        """Return why the rows cannot be trusted, if so."""
        typical = sum(row.seconds for row in rows) / max(len(rows), 1)
        longest = max(
            _LONGEST_SUSPICIOUS_ROW,
            SHARE * stock.n_left * typical / max([row.task.block for row in rows], default=1),
        )
        rows = [row for row in rows if script(row.device).can_run(row.seconds)]
        rows = affordable(
            [r for r in rows if r.device == rows[0].device], _SUSPICIOUS_SECONDS, longest
        )
        if rows:
            seconds = 3 * sum(row.seconds for row in rows) + _SECONDS_TO_WARM_UP
            found = self._compare(rows, judge, script(rows[0].device), seconds, lambda *_: True)
            if found.n_compared:
                return self._described(found, judge)
        return "no stored replication could be run again soon enough to see if that matters"

    def _compare(
        self,
        rows: list[Row],
        judge: Judge,
        reference: Repeater,
        seconds: float,
        is_comparable: Callable[[Row, Report], bool],
        place: Place = FRESH,
    ) -> Comparison:
        notes = [self._note(self._run_of[row.task[:2]]) for row in rows]
        ignored = {name for one in notes for name in [*one.unrepeatable, *one.by_set_order]}
        found = judge.compare(
            rows, reference, seconds, place=place, ignored=ignored, is_comparable=is_comparable
        )
        if difference := found.difference:
            outputs = difference.outputs
            outputs = outputs - judge.by_set_order(difference, reference)
            return found._replace(
                difference=difference._replace(outputs=outputs) if outputs else None
            )
        return found

    def _described(self, found: Comparison, judge: Judge, advice: str = "") -> str:
        if not found.difference:
            return ""
        return judge.describe(found.difference, "in the store", "now") + advice

    def _sample(self, stock: Stock, runs: Collection[int], among: Collection[int]) -> list[Row]:
        """Take turns among the configurations, so that any prefix covers many."""
        chance, rows, size = random.Random(), {}, 0
        chosen = chance.sample(list(among), min(len(among), _MOST_ROWS))
        deadline = time.monotonic() + _USUAL_SECONDS
        loaded: dict[tuple[int, int], Block] = {}
        for at in islice(cycle(chosen), min(_MOST_ROWS, _MOST_PER_CONFIGURATION * len(chosen))):
            if found := self._results.near(runs, at, chance.randrange(stock.settled[at])):
                start, stop = found.block.start, found.block.stop
                if (at, start) not in loaded:
                    loaded[at, start] = self._results.loaded(found.block)
                    size += found.n_bytes_apart
                task, each = (
                    stock.task(at, chance.randrange(start, stop)),
                    found.seconds / (stop - start),
                )
                row = stored_row(task, loaded[at, start], each, found.origin.device)
                rows[row.task[:2]], self._run_of[row.task[:2]] = row, found.origin.run
            if size > _MOST_BYTES or (rows and time.monotonic() > deadline):
                break
        return list(rows.values())

    def _note(self, run: int) -> Notes:
        return self.notes.get(run) or Notes()

    def _ran_on(self, row: Row, hardware: str) -> bool:
        run = self._run_of[row.task[:2]]
        if run not in self.notes:
            # sstudy 1.0.0 recorded only the runner's host, and did not seed numba.
            host, versions = self._origins[run]
            is_local = host == socket.gethostname() and not {"ray", "numba"} & versions.keys()
            return is_local and hardware.startswith(row.device)
        return [one for one in self.notes[run].hardware if one.startswith(row.device)] == [hardware]

    def _has_same_versions(self, row: Row, report: Report) -> bool:
        stored = self._origins[self._run_of[row.task[:2]]][1]
        versions = report.versions.items()
        return all(stored.get(name, [now]) == [now] for name, now in versions if name != "sstudy")
