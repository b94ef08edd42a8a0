"""The store's tables and its format version."""

from sstudy.errors import StoreError
from sstudy.store.address import Address, Location, parse_address
from sstudy.store.database import Database
from sstudy.store.dialects import COCKROACHDB, MYSQL, POSTGRESQL, SQLITE
from sstudy.store.migration import migrate, refuse_if_in_use

FORMAT = 2

# docs/architecture.md explains each column.
_TABLES = {
    "sstudy_meta": "name VARCHAR(64) NOT NULL, value TEXT NOT NULL, PRIMARY KEY (name)",
    "sstudy_text": """
        digest VARCHAR(64) NOT NULL, part BIGINT NOT NULL, content {text} NOT NULL,
        PRIMARY KEY (digest, part)""",
    "sstudy_configuration": """
        id BIGINT NOT NULL, study VARCHAR(190) NOT NULL, generation BIGINT NOT NULL,
        is_current SMALLINT NOT NULL, fingerprint VARCHAR(64) NOT NULL, turn BIGINT NOT NULL,
        factors {text} NOT NULL,
        PRIMARY KEY (id), UNIQUE (study, id)""",
    "sstudy_run": """
        id BIGINT NOT NULL, study VARCHAR(190) NOT NULL, number BIGINT NOT NULL,
        started DOUBLE PRECISION NOT NULL, lease_end DOUBLE PRECISION NOT NULL,
        step BIGINT NOT NULL, host TEXT NOT NULL, process TEXT NOT NULL,
        plan VARCHAR(64) NOT NULL, versions {text} NOT NULL,
        PRIMARY KEY (id), UNIQUE (study, id)""",
    "sstudy_range": """
        configuration BIGINT NOT NULL, range_start BIGINT NOT NULL, range_stop BIGINT NOT NULL,
        run BIGINT NOT NULL,
        PRIMARY KEY (configuration, range_start)""",
    "sstudy_block": """
        id BIGINT NOT NULL, configuration BIGINT NOT NULL, range_start BIGINT NOT NULL,
        range_stop BIGINT NOT NULL, run BIGINT NOT NULL, step BIGINT NOT NULL,
        is_void SMALLINT NOT NULL, seconds DOUBLE PRECISION NOT NULL, device VARCHAR(32) NOT NULL,
        content {bytes} NOT NULL,
        PRIMARY KEY (configuration, range_start, id)""",
    "sstudy_column": """
        block BIGINT NOT NULL, number BIGINT NOT NULL, part BIGINT NOT NULL,
        content {bytes} NOT NULL,
        PRIMARY KEY (block, number, part)""",
    "sstudy_failure": """
        configuration BIGINT NOT NULL, replication BIGINT NOT NULL, run BIGINT NOT NULL,
        step BIGINT NOT NULL, is_retried SMALLINT NOT NULL, kind VARCHAR(32) NOT NULL,
        message {text} NOT NULL, traceback {text} NOT NULL,
        PRIMARY KEY (configuration, replication, run, step)""",
    "sstudy_warning": """
        configuration BIGINT NOT NULL, replication BIGINT NOT NULL, number BIGINT NOT NULL,
        times BIGINT NOT NULL, message {text} NOT NULL,
        PRIMARY KEY (configuration, replication, number)""",
}

_INFORMATION_SCHEMA = "SELECT table_name FROM information_schema.tables WHERE table_schema = "
_LIST_TABLES = {
    SQLITE: "SELECT name FROM sqlite_master WHERE type = 'table'",
    POSTGRESQL: _INFORMATION_SCHEMA + "current_schema()",
    COCKROACHDB: _INFORMATION_SCHEMA + "current_schema()",
    MYSQL: _INFORMATION_SCHEMA + "database()",
}


def open_store(location: Location, *, create: bool = False, write: bool = False) -> Database:
    """Connect to a store. `write` upgrades an old one, and `create` makes a new one too."""
    address = parse_address(location, create=create)
    _check_file(address, create)
    database = Database(address)
    try:
        database.configure_session(database.dialect.session)
        require_schema(
            database, create=create, write=write, beside_other_tables=address.file is None
        )
    except BaseException:
        database.close()
        raise
    return database


def require_schema(
    database: Database, *, create: bool, write: bool = False, beside_other_tables: bool
) -> None:
    shown = database.address.shown
    tables = {name for (name,) in database.query(_LIST_TABLES[database.dialect])}
    if "sstudy_meta" not in tables and tables and not beside_other_tables:
        raise StoreError(
            f"{shown} is a database of another program, not an sstudy store; it was left as it is."
        )
    found = read_setting(database, "format") if "sstudy_meta" in tables else None
    if found is None and not create:
        raise StoreError(f"{shown} holds no study yet.")
    if found not in (None, "1", str(FORMAT)):
        raise StoreError(
            f"{shown} has store format {found}, from a newer sstudy; this one reads format "
            f"{FORMAT}. Upgrade sstudy. The store was left as it is."
        )
    if found is None:
        _create_tables(database)
    elif (create or write) and "sstudy_result" in tables:
        _upgrade(database, is_copied=found != "1")
    elif found == "1":
        database.format = 1


def _upgrade(database: Database, *, is_copied: bool) -> None:
    def copy() -> None:
        _create_tables(database)
        migrate(database)

    if not is_copied:
        if read_setting(database, "format") == "1":
            refuse_if_in_use(database)
        # Only SQLite takes changes to tables within a transaction.
        database.transaction(copy) if database.dialect is SQLITE else copy()
    database.execute("DROP TABLE IF EXISTS sstudy_result")


def read_setting(database: Database, name: str) -> str | None:
    rows = database.query("SELECT value FROM sstudy_meta WHERE name = ?", name)
    return rows[0][0] if rows else None


def settle_setting(database: Database, name: str, proposal: str) -> str:
    """Return a setting's value, which is `proposal` unless another process came first."""
    database.insert("sstudy_meta", "name, value", [(name, proposal)])
    return read_setting(database, name) or proposal


def _create_tables(database: Database) -> None:
    dialect = database.dialect

    def create() -> None:
        for table, columns in _TABLES.items():
            # SQLite's tables without a row id waste room on long rows.
            options = "" if dialect is SQLITE and "{bytes}" in columns else dialect.table_options
            columns = " ".join(columns.format(text=dialect.long_text, bytes=dialect.bytes).split())
            database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns}) {options}")
        if dialect is POSTGRESQL:
            # Random digits do not compress, and trying takes longer than storing them.
            database.execute("ALTER TABLE sstudy_column ALTER content SET STORAGE EXTERNAL")
        # Last, so that it marks a complete schema where DDL is not atomic.
        settle_setting(database, "format", str(FORMAT))

    if dialect is SQLITE:
        database.transaction(create)
    else:
        create()


def _check_file(address: Address, create: bool) -> None:
    file = address.file
    if file is None:
        return
    if file.is_dir():
        raise StoreError(f"{file} is a folder; a store is a file, such as {file / 'sstudy.db'}.")
    if not file.parent.is_dir():
        raise StoreError(f"The folder of the store {file} does not exist.")
    if not create and not file.exists():
        raise StoreError(f"There is no store at {file}. Name one with --db or SSTUDY_DB.")
    # SQLite takes a file of one byte for an empty database.
    if file.exists() and file.stat().st_size == 1:
        raise StoreError(f"{file} is not an sstudy store, and was left as it is.")
