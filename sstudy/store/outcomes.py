"""Writing and counting results, failures and warnings."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from sstudy.store.database import Database, Row
from sstudy.store.ledger import END
from sstudy.store.records import Failure, TaskResult
from sstudy.store.runs import Run
from sstudy.store.texts import read_text, write_text
from sstudy.store.values import decode_outputs

RESULT_COLUMNS = "configuration, replication, run, seconds, device, outputs"
FAILURE_COLUMNS = "configuration, replication, run, step, is_retried, kind, message, traceback"
WARNING_COLUMNS = "configuration, replication, number, times, message"

RESULTS = "sstudy_result WHERE"
FAILURES = "sstudy_failure WHERE is_retried = 0 AND"
WARNINGS = "sstudy_warning WHERE"

_LONGEST_INLINE = 32_000
_ROWS_PER_PAGE = 10_000


def save_finished(run: Run, finished: list[TaskResult]) -> None:
    database = run.database
    results: list[Row] = []
    failures: list[Row] = []
    warnings: list[Row] = []
    for done in sorted(finished, key=lambda done: (done.configuration, done.start)):
        at = done.configuration
        results += [
            (at, replication, run.id, seconds, done.device, outputs)
            for replication, seconds, outputs in done.results
        ]
        failures += [
            (at, failure[0], run.id, run.steps, 0, *failure[1:]) for failure in done.failures
        ]
        warnings += [
            (at, replication, number, times, message)
            for replication, counts in done.warnings
            for number, (message, times) in enumerate(counts.items())
        ]
    insert_results(database, results)
    database.insert("sstudy_failure", FAILURE_COLUMNS, failures)
    database.insert("sstudy_warning", WARNING_COLUMNS, warnings)


def insert_results(database: Database, rows: list[Row]) -> None:
    """Long outputs go to sstudy_text, and leave their digest as a JSON string."""
    rows = [
        row
        if len(row[-1]) <= _LONGEST_INLINE
        else (*row[:-1], f'"{write_text(database, row[-1])}"')
        for row in rows
    ]
    database.insert("sstudy_result", RESULT_COLUMNS, rows)


def whole_outputs(database: Database, stored: Iterable[str]) -> list[str]:
    return [text if text[0] == "{" else read_text(database, text[1:-1]) for text in stored]


def stored_outputs(
    database: Database, configuration: int, replication: int
) -> dict[str, Any] | None:
    sql = "SELECT outputs FROM sstudy_result WHERE configuration = ? AND replication = ?"
    rows = database.query(sql, configuration, replication)
    return decode_outputs(whole_outputs(database, rows[0]))[0] if rows else None


def nth_result(database: Database, configuration: int, rank: int) -> int:
    sql = (
        "SELECT replication FROM sstudy_result WHERE configuration = ? ORDER BY 1 LIMIT 1 OFFSET ?"
    )
    return database.query(sql, configuration, rank)[0][0]


def with_results_of(
    database: Database, runs: Collection[int], configurations: Collection[int]
) -> set[int]:
    """Return those of the configurations that have a result from one of the runs."""
    sql = f"SELECT DISTINCT configuration FROM sstudy_result WHERE run IN ({_listed(runs)}) "
    rows = database.query_each(sql + "AND configuration IN ({ids})", configurations)
    return {configuration for (configuration,) in rows}


def result_near(
    database: Database, runs: Collection[int], configuration: int, start: int
) -> tuple[int, int, float, str, str] | None:
    """Return (replication, run, seconds, device, outputs) of a result of the runs, near `start`."""
    sql = (
        "SELECT replication, run, seconds, device, outputs FROM sstudy_result WHERE run IN "
        f"({_listed(runs)}) AND configuration = ? AND replication >= ? ORDER BY 1 LIMIT 1"
    )
    rows = database.query(sql, configuration, start) or database.query(sql, configuration, 0)
    return (*rows[0][:-1], *whole_outputs(database, rows[0][-1:])) if rows else None  # type: ignore[return-value]


def _listed(runs: Collection[int]) -> str:
    return ",".join(map("{:d}".format, runs)) or "0"


def result_pages(database: Database, columns: str, stops: Mapping[int, int]) -> Iterator[list[Row]]:
    """Yield (configuration, replication, *columns) below each stop, one short query a page."""
    select = f"SELECT configuration, replication, {columns} FROM sstudy_result WHERE"
    for stop, configurations in _by_value(stops).items():
        if 0 < stop <= _ROWS_PER_PAGE:
            sql = f"{select} configuration IN ({{ids}}) AND replication < ?"
            for at in range(0, len(configurations), _ROWS_PER_PAGE // stop):
                some = configurations[at : at + _ROWS_PER_PAGE // stop]
                if page := list(database.query_each(sql, some, stop)):
                    yield page
            continue
        sql = (
            f"{select} configuration = ? AND replication > ? AND replication < ? "
            f"ORDER BY replication LIMIT {_ROWS_PER_PAGE}"
        )
        for configuration in configurations:
            after = -1
            while page := database.query(sql, configuration, after, stop):
                yield page
                after = page[-1][1]


def rows_below(
    database: Database, columns: str, table: str, stops: Mapping[int, int]
) -> Iterator[Row]:
    """Yield (configuration, *columns) of RESULTS, FAILURES or the like, below each stop."""
    sql = f"SELECT configuration, {columns} FROM {table} "
    sql += "configuration IN ({ids}) AND replication < ?"
    is_aggregate = "(" in columns
    for stop, configurations in _by_value(stops).items():
        yield from database.query_each(
            sql + " GROUP BY configuration" if is_aggregate else sql, configurations, stop
        )


def count_below(database: Database, table: str, stops: Mapping[int, int]) -> Counter[int]:
    return Counter(dict(rows_below(database, "COUNT(*)", table, stops)))


def count_settled(database: Database, configurations: Collection[int]) -> Counter[int]:
    """Count the replications that have a result or a failure."""
    stops = dict.fromkeys(configurations, END)
    return count_below(database, RESULTS, stops) + count_below(database, FAILURES, stops)


def settled_numbers(database: Database, configurations: Collection[int]) -> dict[int, list[int]]:
    numbers: dict[int, list[int]] = {configuration: [] for configuration in configurations}
    for table in (RESULTS, FAILURES):
        for at, number in rows_below(database, "replication", table, dict.fromkeys(numbers, END)):
            numbers[at].append(number)
    return {configuration: sorted(found) for configuration, found in numbers.items()}


def first_failure(database: Database, configurations: Collection[int]) -> Failure | None:
    sql = f"SELECT replication, kind, message, traceback FROM {FAILURES} "
    sql += "configuration = ? ORDER BY 1 LIMIT 1"
    rows = database.query(sql, min(configurations)) if configurations else []
    return Failure(*rows[0]) if rows else None


def hopeless(database: Database, starts: Mapping[int, int], tries: int) -> set[int]:
    """Return the configurations with no result whose first `tries` from their start all failed."""
    early = count_below(database, FAILURES, {at: start + tries for at, start in starts.items()})
    early -= count_below(database, FAILURES, {at: starts[at] for at in early if starts[at]})
    suspects = {at: END for at, n_failed in early.items() if n_failed >= tries}
    return suspects.keys() - count_below(database, RESULTS, suspects).keys()


def _by_value(stops: Mapping[int, int]) -> dict[int, list[int]]:
    grouped = defaultdict(list)
    for configuration, stop in stops.items():
        grouped[stop].append(configuration)
    return grouped
