"""Turns a format 1 store into format 2, in one transaction."""

from sstudy.errors import StoreError
from sstudy.store.database import Database
from sstudy.store.format_1 import RowTable
from sstudy.store.ledger import END
from sstudy.store.results import BlockTable
from sstudy.store.runs import live_runs

_BLOCKS_PER_APPEND = 500
_ROWS_PER_APPEND = 20_000


def migrate(database: Database) -> None:
    """The new tables must exist. Until the commit, the store is format 1 and whole."""

    def copy() -> None:
        # Runners that start together wait here, and then find it done.
        if database.execute(
            "UPDATE sstudy_meta SET value = '2' WHERE name = 'format' AND value = '1'"
        ):
            refuse_if_in_use(database)
            _copy_results(database)
            refuse_if_in_use(database)

    database.transaction(copy)


def refuse_if_in_use(database: Database) -> None:
    for (study,) in database.query("SELECT DISTINCT study FROM sstudy_run WHERE lease_end > 0"):
        if live_runs(database, study)[0]:
            raise StoreError(
                f"{database.address.shown} has format 1, and a runner of sstudy 1.0.0 is still at "
                f"work on {study!r} there. Let it finish, or stop it, and try again: the store is "
                "then upgraded. It was left as it is."
            )


def _copy_results(database: Database) -> None:
    old, new = RowTable(database), BlockTable(database)
    everything = {at: END for (at,) in database.query("SELECT id FROM sstudy_configuration")}
    long_outputs = "SELECT outputs FROM sstudy_result WHERE outputs LIKE ?"
    digests = {text[1:-1] for (text,) in database.query(long_outputs, '"%')}
    waiting, n_rows = [], 0
    for found in old.scan(everything):
        waiting.append((found.configuration, found.origin, found.block))
        n_rows += found.block.stop - found.block.start
        if digests or n_rows > _ROWS_PER_APPEND or len(waiting) > _BLOCKS_PER_APPEND:
            new.append(waiting)
            waiting, n_rows = [], 0
    new.append(waiting)
    if new.count(everything) != old.count(everything):
        raise StoreError(f"{database.address.shown} changed during its upgrade. Try again.")
    for digest in digests:
        database.execute("DELETE FROM sstudy_text WHERE digest = ?", digest)
