"""A runner's row in the store: its lease, and the step count that makes its commits idempotent."""

import json
import math
import secrets
import socket
from collections.abc import Callable, Mapping
from typing import TypeVar

from sstudy.store.database import Database
from sstudy.store.ledger import FREE
from sstudy.store.notes import write_notes
from sstudy.store.processes import has_ended, this_process

T = TypeVar("T")

DEFAULT_LEASE_SECONDS = 60
RUN_COLUMNS = "id, study, number, started, lease_end, step, host, process, plan, versions"
_LEAST_IDLE_SECONDS = 5

_ended_here: set[int] = set()
"""Runs of this process that are over, even if the store could not be told."""


class Run:
    """Whatever a run has claimed is its own until its lease ends."""

    def __init__(self, database: Database, study: str, plan: str, lease: float) -> None:
        self.database = database
        self.study = study
        self.lease = lease
        self.id = secrets.randbits(62) or 1
        self.steps = 0
        self._versions: dict[str, list[str]] = {}
        self._stored_versions = "{}"
        self.notes = self._stored_notes = ""
        """As JSON. The next step stores them, together with the results that they concern."""
        self._lease_end = f"{database.dialect.now} + {float(lease)}"
        database.outage_patience = math.inf
        [(latest, now)] = database.query(
            f"SELECT MAX(number), {database.dialect.now} FROM sstudy_run WHERE study = ?", study
        )
        row = (self.id, study, (latest or 0) + 1, now, now + lease, 0)
        origin = (socket.gethostname(), this_process())
        database.insert("sstudy_run", RUN_COLUMNS, [(*row, *origin, plan, "{}")])

    def limit_pauses(self) -> None:
        """Have the server drop our locks if this process is paused inside a transaction."""
        if statement := self.database.dialect.limit_idle_transactions:
            seconds = max(math.ceil(self.lease), _LEAST_IDLE_SECONDS)
            self.database.configure_session([statement.format(seconds=seconds)])

    def note_versions(self, versions: Mapping[str, str]) -> None:
        for library, version in versions.items():
            if version not in self._versions.setdefault(library, []):
                self._versions[library].append(version)

    def step(self, work: Callable[[], T]) -> T:
        """Renew the lease and do `work`, in one transaction that takes effect exactly once."""
        self.steps += 1
        versions, notes = json.dumps(self._versions), self.notes
        outcomes: list[T] = []

        def attempt() -> T:
            # If the connection broke during COMMIT, this waits for that transaction, and
            # matches no row if it went through.
            is_new = self.database.execute(
                f"UPDATE sstudy_run SET step = ?, lease_end = {self._lease_end} "
                "WHERE id = ? AND step < ?",
                *(self.steps, self.id, self.steps),
            )
            if is_new or not outcomes:
                if versions != self._stored_versions:
                    sql = "UPDATE sstudy_run SET versions = ? WHERE id = ?"
                    self.database.execute(sql, versions, self.id)
                if notes != self._stored_notes:
                    write_notes(self.database, self.study, self.id, notes)
                outcomes[:] = [work()]
            return outcomes[0]

        outcome = self.database.transaction(attempt)
        self._stored_versions, self._stored_notes = versions, notes
        return outcome

    def renew(self, database: Database) -> None:
        """Renew the lease through another thread's connection."""
        sql = f"UPDATE sstudy_run SET lease_end = {self._lease_end} WHERE id = ? AND lease_end > 0"
        database.execute(sql, self.id)

    def takeable_holders(self) -> set[int]:
        """Return FREE and the runs that are over. A run that starts meanwhile is not among them."""
        sql = (
            f"SELECT id FROM sstudy_run WHERE study = ? AND lease_end < {self.database.dialect.now}"
        )
        return {FREE, *(run for (run,) in self.database.query(sql, self.study))} - {self.id}

    def end(self) -> None:
        """Release all claims at once."""
        _ended_here.add(self.id)
        self.database.execute("UPDATE sstudy_run SET lease_end = 0 WHERE id = ?", self.id)


def live_runs(database: Database, study: str) -> tuple[set[int], set[int]]:
    """Split the runs that hold a lease into those that may be alive and those known to be dead."""
    sql = "SELECT id, process FROM sstudy_run WHERE study = ? AND lease_end >= "
    leased = database.query(sql + database.dialect.now, study)
    dead = {run for run, process in leased if run in _ended_here or has_ended(process)}
    return {run for run, _ in leased} - dead, dead


def end_dead_runs(database: Database, study: str) -> None:
    """End the leases of runners on this host that died, rather than wait for them."""
    dead = live_runs(database, study)[1]
    database.execute_each("UPDATE sstudy_run SET lease_end = 0 WHERE id IN ({ids})", dead)


def run_origins(database: Database, study: str) -> dict[int, tuple[str, dict[str, list[str]]]]:
    """Return the host and the library versions of each run."""
    rows = database.query("SELECT id, host, versions FROM sstudy_run WHERE study = ?", study)
    return {run: (host, json.loads(versions)) for run, host, versions in rows}
