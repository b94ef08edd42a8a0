"""One connection to a store, which waits out locks and outages."""

import math
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

import tenacity

from sstudy.errors import StoreError
from sstudy.store.address import Address
from sstudy.store.dialects import dialect_of, driver_error, is_conflict, is_outage

T = TypeVar("T")
Row = Any
"""A tuple of whatever the statement selects or inserts."""

_IDS_PER_STATEMENT = 2000
_ROWS_PER_INSERT = 1000
# MariaDB and CockroachDB take 16 MiB a message, and a character may need 4 bytes.
_CHARACTERS_PER_INSERT = 2_000_000
_SECONDS_BEFORE_NOTICE = 3
_READERS_WAIT_FOR_SERVER_SECONDS = 30

_SQLITE_ADVICE = {
    sqlite3.SQLITE_FULL: "The disk is full, or a quota is used up. What was stored is intact.",
    sqlite3.SQLITE_IOERR: "Check the disk, its free space and your quota.",
    sqlite3.SQLITE_READONLY: "The file or its folder is read-only.",
    sqlite3.SQLITE_CANTOPEN: "Check the permissions of the file and of its folder.",
    sqlite3.SQLITE_NOTADB: "It is not an sstudy store, and was left as it is.",
    sqlite3.SQLITE_CORRUPT: "The file is damaged, or was copied while a run wrote to it.",
}


class Database:
    """Statements use ? for parameters. Outside `transaction`, each is retried by itself."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.format = 2
        """Of a store that is open for reading, it may be an earlier one."""
        self.wait_as_reader()
        self._peewee = address.database
        self._in_transaction = False
        self._session: list[str] = []
        self._configured: object = None
        try:
            self._peewee.connect(reuse_if_open=True)
            self.dialect = dialect_of(self._peewee)
        except Exception as error:
            raise self._explain(driver_error(error) or error, "opened") from None

    def wait_as_reader(self) -> None:
        """Wait for locks as long as it takes, but not for a server that is down."""
        self.notify: Callable[[str], None] = lambda message: print(message, file=sys.stderr)
        self.give_up_at = math.inf
        """The `time.monotonic` after which nothing is tried again."""
        self.outage_patience: float = _READERS_WAIT_FOR_SERVER_SECONDS

    def configure_session(self, statements: Iterable[str]) -> None:
        """Run these statements now, and after every reconnection."""
        self._session += statements
        self._configured = None

    def close(self) -> None:
        with suppress(Exception):
            self._peewee.close()

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        return self._retry(lambda: list(self._execute(sql, parameters).fetchall()))

    def query_each(self, sql: str, ids: Iterable[int], *parameters: Any) -> Iterator[Row]:
        """Run a query for a few thousand `{ids}` at a time, so that no lock is held for long."""
        for listed in _id_lists(ids):
            yield from self.query(sql.replace("{ids}", listed), *parameters)

    def execute(self, sql: str, *parameters: Any) -> int:
        """Return the number of rows changed."""
        return self._retry(lambda: self._execute(sql, parameters).rowcount)

    def execute_each(self, sql: str, ids: Iterable[int], *parameters: Any) -> int:
        return sum(self.execute(sql.replace("{ids}", at), *parameters) for at in _id_lists(ids))

    def insert(self, table: str, columns: str, rows: Sequence[Row]) -> None:
        """Insert the rows whose keys are not there yet. Long values go in the last column."""
        skip = self.dialect.skip_duplicates.format(column=columns.partition(",")[0])
        one_row = f"({','.join('?' * (columns.count(',') + 1))})"
        for chunk in _insert_chunks(rows):
            values = ",".join([one_row] * len(chunk))
            self.execute(f"INSERT INTO {table} ({columns}) VALUES {values} {skip}", *chain(*chunk))

    def transaction(self, work: Callable[[], T]) -> T:
        """Run `work` atomically. It may run again, even after it has committed."""

        def attempt() -> T:
            self._execute(self.dialect.begin)
            self._in_transaction = True
            try:
                result = work()
                self._execute("COMMIT")
                return result
            except BaseException:
                with suppress(Exception):
                    self._execute("ROLLBACK")
                raise
            finally:
                self._in_transaction = False

        return work() if self._in_transaction else self._retry(attempt)

    def _execute(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        connection = self._peewee.connection()
        cursor = connection.cursor()
        if connection is not self._configured:
            for statement in self._session:
                cursor.execute(statement)
            self._configured = connection
        cursor.execute(sql.replace("?", self._peewee.param), parameters)
        return cursor

    def _retry(self, attempt: Callable[[], T]) -> T:
        if self._in_transaction:
            return attempt()
        began, has_notified = time.monotonic(), False

        def should_retry(failure: BaseException) -> bool:
            nonlocal has_notified
            error = driver_error(failure)
            if error is None or time.monotonic() > self.give_up_at:
                return False
            waited = time.monotonic() - began
            if is_outage(error) and waited < self.outage_patience:
                self.close()
            elif not is_conflict(error):
                return False
            if waited > _SECONDS_BEFORE_NOTICE and not has_notified:
                has_notified = True
                self.notify(f"Waiting for {self.address.shown}: {_first_line(error)}")
            return True

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(should_retry),
            wait=_backoff,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except Exception as failure:
            if error := driver_error(failure):
                raise self._explain(error, "used") from None
            raise

    def _explain(self, error: BaseException, verb: str) -> StoreError:
        advice = _SQLITE_ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "")
        cause = _first_line(error).rstrip(".")
        return StoreError(
            f"The store {self.address.shown} cannot be {verb}: {cause}. {advice}".strip()
        )


def _backoff(state: tenacity.RetryCallState) -> float:
    # The clock supplies the jitter: the global generator may be in use by a replication.
    return min(0.01 * 2 ** min(state.attempt_number, 6), 0.4) * (time.monotonic_ns() % 997) / 997


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _id_lists(ids: Iterable[int]) -> Iterator[str]:
    # Sorted, so that all runners take their locks in one order.
    ordered = sorted(ids)
    for at in range(0, len(ordered), _IDS_PER_STATEMENT):
        yield ",".join(map("{:d}".format, ordered[at : at + _IDS_PER_STATEMENT]))


def _insert_chunks(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    for at in range(0, len(rows), _ROWS_PER_INSERT):
        chunk = rows[at : at + _ROWS_PER_INSERT]
        longest = (
            max([len(row[-1]) for row in chunk]) if isinstance(chunk[0][-1], str | bytes) else 0
        )
        step = max(1, _CHARACTERS_PER_INSERT // max(longest, 1))
        yield from (chunk[start : start + step] for start in range(0, len(chunk), step))
