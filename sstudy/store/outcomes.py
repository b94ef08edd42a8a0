"""Writing and counting results, failures and warnings."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from sstudy.redaction import redactor
from sstudy.store.database import Database, Row
from sstudy.store.format_1 import RowTable
from sstudy.store.ledger import END
from sstudy.store.records import Block, Failure, TaskResult, join_blocks
from sstudy.store.results import BlockTable, Origin, by_value
from sstudy.store.runs import Run

FAILURE_COLUMNS = "configuration, replication, run, step, is_retried, kind, message, traceback"
WARNING_COLUMNS = "configuration, replication, number, times, message"

FAILURES = "sstudy_failure WHERE is_retried = 0 AND"
WARNINGS = "sstudy_warning WHERE"

_BYTES_PER_BLOCK = 2**21
_MOST_BAD_OUTPUTS = 1000


def results_of(database: Database) -> BlockTable:
    return (RowTable if database.format == 1 else BlockTable)(database)


def save_finished(run: Run, finished: list[TaskResult]) -> None:
    database = run.database
    finished = sorted(finished, key=lambda done: (done.configuration, done.start))
    failures: list[Row] = []
    warnings: list[Row] = []
    hidden = redactor() if any(done.failures or done.warnings for done in finished) else str
    for done in finished:
        at = done.configuration
        failures += [
            (at, number, run.id, run.steps, 0, kind, hidden(message), hidden(traceback))
            for number, kind, message, traceback in done.failures
        ]
        warnings += [
            (at, replication, number, times, hidden(message))
            for replication, counts in done.warnings
            for number, (message, times) in enumerate(counts.items())
        ]
    results_of(database).append(
        (at, Origin(run.id, run.steps, device), join_blocks(blocks))
        for at, device, blocks in _consecutive(finished)
    )
    database.insert("sstudy_failure", FAILURE_COLUMNS, failures)
    database.insert("sstudy_warning", WARNING_COLUMNS, warnings)


def _consecutive(finished: list[TaskResult]) -> list[tuple[int, str, list[Block]]]:
    """Workers report many times a second, and fewer blocks are quicker to read."""
    groups: list[tuple[int, str, list[Block]]] = []
    follows, size = None, 0
    for done in finished:
        for block in done.blocks:
            if (done.configuration, done.device, block.start) != follows or size > _BYTES_PER_BLOCK:
                groups.append((done.configuration, done.device, []))
                size = 0
            groups[-1][2].append(block)
            follows, size = (done.configuration, done.device, block.stop), size + done.n_bytes
    return groups


def read_blocks(
    database: Database,
    configuration: int,
    start: int,
    stop: int,
    names: Collection[str] | None = None,
) -> Iterator[Block]:
    """Yield the results of some replications, with all their columns or only those outputs."""
    table = results_of(database)
    for found in table.between(configuration, start, stop):
        yield table.loaded(found.block, names).within(start, stop)


def rows_below(
    database: Database, columns: str, table: str, stops: Mapping[int, int]
) -> Iterator[Row]:
    """Yield (configuration, *columns) of FAILURES or WARNINGS, below each stop."""
    sql = f"SELECT configuration, {columns} FROM {table} "
    sql += "configuration IN ({ids}) AND replication < ?"
    is_aggregate = "(" in columns
    for stop, configurations in by_value(stops).items():
        yield from database.query_each(
            sql + " GROUP BY configuration" if is_aggregate else sql, configurations, stop
        )


def count_below(database: Database, table: str, stops: Mapping[int, int]) -> Counter[int]:
    return Counter(dict(rows_below(database, "COUNT(*)", table, stops)))


def count_settled(database: Database, configurations: Collection[int]) -> Counter[int]:
    """Count the replications that have a result or a failure."""
    stops = dict.fromkeys(configurations, END)
    return results_of(database).count(stops) + count_below(database, FAILURES, stops)


def settled_ranges(
    database: Database, configurations: Collection[int]
) -> dict[int, list[tuple[int, int]]]:
    ranges = results_of(database).ranges(configurations)
    for at, number in rows_below(
        database, "replication", FAILURES, dict.fromkeys(configurations, END)
    ):
        ranges[at].append((number, number + 1))
    return {configuration: sorted(ranges[configuration]) for configuration in configurations}


def first_failure(database: Database, configurations: Collection[int]) -> Failure | None:
    sql = f"SELECT replication, kind, message, traceback FROM {FAILURES} "
    sql += "configuration = ? ORDER BY 1 LIMIT 1"
    rows = database.query(sql, min(configurations)) if configurations else []
    return Failure(*rows[0]) if rows else None


def hopeless(database: Database, starts: Mapping[int, int], tries: int) -> set[int]:
    """Return the configurations with no result whose first `tries` from their start all failed."""
    early = count_below(database, FAILURES, {at: start + tries for at, start in starts.items()})
    early -= count_below(database, FAILURES, {at: starts[at] for at in early if starts[at]})
    # Outputs that cannot be stored are no bad luck, and `tries` of large blocks is millions.
    some = {at: END for at, n_failed in early.items() if tries > n_failed >= _MOST_BAD_OUTPUTS}
    bad = count_below(database, f"{FAILURES} kind = 'output' AND", some)
    suspects = {at: END for at, n in early.items() if n >= tries or bad[at] >= _MOST_BAD_OUTPUTS}
    return suspects.keys() - results_of(database).count(suspects).keys()
