"""The little that differs between the four databases."""

import sqlite3
from dataclasses import dataclass

import peewee


@dataclass(frozen=True, kw_only=True)
class Dialect:
    now: str
    """Seconds since 1970 by the database's clock."""
    begin: str = "BEGIN"
    long_text: str = "TEXT"
    bytes: str = "BYTEA"
    table_options: str = ""
    skip_duplicates: str = "ON CONFLICT DO NOTHING"
    session: tuple[str, ...] = ()
    limit_idle_transactions: str | None = None
    """Makes the server end the session of a runner that was paused while it held locks."""


SQLITE = Dialect(
    now="((julianday('now') - 2440587.5) * 86400.0)",
    begin="BEGIN IMMEDIATE",
    bytes="BLOB",
    table_options="WITHOUT ROWID",
    session=("PRAGMA cache_size = -16000",),
)
POSTGRESQL = Dialect(
    now="CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)",
    begin="BEGIN ISOLATION LEVEL READ COMMITTED",
    session=("SET lock_timeout = '500ms'", "SET extra_float_digits = 3"),
    limit_idle_transactions="SET idle_in_transaction_session_timeout = '{seconds}s'",
)
COCKROACHDB = Dialect(
    now="CAST(extract(epoch FROM now()) AS DOUBLE PRECISION)",
    session=("SET extra_float_digits = 3",),
)
MYSQL = Dialect(
    now="UNIX_TIMESTAMP()",
    long_text="LONGTEXT",
    bytes="LONGBLOB",
    table_options="ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
    # INSERT IGNORE would also hide truncation.
    skip_duplicates="ON DUPLICATE KEY UPDATE {column} = {column}",
    session=(
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        "SET SESSION innodb_lock_wait_timeout = 1",
    ),
    limit_idle_transactions="SET SESSION wait_timeout = {seconds}",
)

_SQLITE_BUSY = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED}
# Serialization, deadlock, lock timeout, and the errors of two sessions creating one table.
_POSTGRESQL_CONFLICTS = {"40001", "40P01", "55P03", "23505", "42P07", "42710"}
# Connection classes, shutdown, an unknown outcome, an idle transaction, too many clients.
_POSTGRESQL_OUTAGES = ("08", "57P", "58C", "XXC", "40003", "25P03", "53300")
_MYSQL_CONFLICTS = {1020, 1205, 1213}
_MYSQL_OUTAGES = {0, 1040, 1053, 1152, 1158, 1160, 1180, 1317, 1927, 2002, 2003, 2006, 2013, 4031}


def dialect_of(database: peewee.Database) -> Dialect:
    """Ask a connected database, since a postgresql:// URL may lead to CockroachDB."""
    if isinstance(database, peewee.SqliteDatabase):
        return SQLITE
    if isinstance(database, peewee.MySQLDatabase):
        return MYSQL
    (version,) = database.execute_sql("SELECT version()").fetchone()
    return COCKROACHDB if "CockroachDB" in version else POSTGRESQL


def driver_error(error: BaseException) -> BaseException | None:
    """Return the driver's own exception, or None if `error` did not come from a database."""
    error = getattr(error, "orig", error)
    drivers = ("sqlite3", "psycopg2", "psycopg", "pymysql", "MySQLdb")
    return error if type(error).__module__.partition(".")[0] in drivers else None


def is_conflict(error: BaseException) -> bool:
    """Say whether another session was in the way, so that trying again will do."""
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _SQLITE_BUSY
    if _is_from_mysql(error):
        return bool(error.args) and error.args[0] in _MYSQL_CONFLICTS
    state = _sqlstate(error)
    # A duplicate key is a race only in PostgreSQL's own catalogue.
    return state in _POSTGRESQL_CONFLICTS and (state != "23505" or '"pg_' in str(error))


def is_outage(error: BaseException) -> bool:
    """Say whether the connection was lost, perhaps after the transaction had committed."""
    if isinstance(error, sqlite3.Error):
        return False
    if _is_from_mysql(error):
        return bool(error.args) and error.args[0] in _MYSQL_OUTAGES
    if state := _sqlstate(error):
        return state.startswith(_POSTGRESQL_OUTAGES)
    return type(error).__name__ in ("OperationalError", "InterfaceError", "DatabaseError")


def _is_from_mysql(error: BaseException) -> bool:
    return "mysql" in type(error).__module__.lower()


def _sqlstate(error: BaseException) -> str | None:
    return getattr(error, "pgcode", None) or getattr(error, "sqlstate", None)
