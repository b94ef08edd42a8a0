"""Claims and commits: changes to ledgers, under a lock on their configurations."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from sstudy.store.configurations import current_fingerprints
from sstudy.store.database import Database
from sstudy.store.ledger import END, FREE, Entry, Ledger, ledger_without
from sstudy.store.outcomes import FAILURE_COLUMNS, count_settled, settled_numbers
from sstudy.store.records import TaskResult
from sstudy.store.runs import Run

_CONFIGURATIONS_PER_REPAIR = 2000


class ClaimRequest(NamedTuple):
    """A runner asks for `amount` replications from `start` to `stop`, if the code is still its."""

    amount: int
    start: int
    stop: int
    fingerprint: str


@dataclass
class Exchange:
    """What came of one transaction."""

    ledgers: dict[int, Ledger]
    granted: dict[int, list[tuple[int, int]]] = field(default_factory=dict)
    superseded: list[int] = field(default_factory=list)


def exchange(
    run: Run,
    finished: Sequence[TaskResult],
    returned: Sequence[tuple[int, int, int]],
    requests: Mapping[int, ClaimRequest],
    takeable: Container[int],
    save: Callable[[Run, list[TaskResult]], None],
) -> Exchange:
    """In one transaction, commit `finished`, give back `returned` and claim `requests`."""
    database = run.database
    touched = (
        {done.configuration for done in finished} | {at for at, _, _ in returned} | set(requests)
    )

    def transact() -> Exchange:
        with locked_ledgers(database, touched) as ledgers:
            outcome, unsaved = Exchange(ledgers), []
            for done in finished:
                # A runner that slept past its lease finds these struck out, and saves nothing.
                fresh = ledgers[done.configuration].finish(done.start, done.stop)
                unsaved += [done.within(start, stop) for start, stop in fresh]
            save(run, unsaved)
            for configuration, start, stop in returned:
                ledgers[configuration].hand_over(start, stop, {run.id}, FREE)
            fingerprints = current_fingerprints(database, requests)
            for configuration, request in requests.items():
                if fingerprints.get(configuration) != request.fingerprint:
                    outcome.superseded.append(configuration)
                    continue
                outcome.granted[configuration] = ledgers[configuration].hand_over(
                    request.start, request.stop, takeable, run.id, request.amount
                )
        return outcome

    return run.step(transact)


def read_ledgers(database: Database, configurations: Collection[int]) -> dict[int, Ledger]:
    ranges: dict[int, list[Entry]] = defaultdict(list)
    for configuration, start, stop, run in database.query_each(
        "SELECT configuration, range_start, range_stop, run FROM sstudy_range "
        "WHERE configuration IN ({ids})",
        configurations,
    ):
        ranges[configuration].append((start, stop, run))
    return {
        configuration: Ledger(ranges.get(configuration, ())) for configuration in configurations
    }


@contextmanager
def locked_ledgers(
    database: Database, configurations: Collection[int]
) -> Iterator[dict[int, Ledger]]:
    """Inside a transaction, lend out ledgers that nobody else can change, and write them back."""
    # A write, because row locks by SELECT differ between the databases. The transaction that
    # comes second waits here, and then reads what the first one wrote.
    database.execute_each(
        "UPDATE sstudy_configuration SET turn = turn + 1 WHERE id IN ({ids})", configurations
    )
    ledgers = read_ledgers(database, configurations)
    before = {configuration: ledger.ranges.copy() for configuration, ledger in ledgers.items()}
    yield ledgers
    changed = sorted(at for at, ledger in ledgers.items() if ledger.ranges != before[at])
    database.execute_each("DELETE FROM sstudy_range WHERE configuration IN ({ids})", changed)
    rows = [(at, *piece) for at in changed for piece in ledgers[at].ranges]
    database.insert("sstudy_range", "configuration, range_start, range_stop, run", rows)


def repair_ledgers(database: Database, configurations: Collection[int]) -> dict[int, Ledger]:
    """Return the ledgers, after making them agree with rows that were merged in or deleted."""
    ledgers = read_ledgers(database, configurations)
    suspects = _disagreeing(database, ledgers)
    for at in range(0, len(suspects), _CONFIGURATIONS_PER_REPAIR):
        ledgers |= rebuild_ledgers(database, suspects[at : at + _CONFIGURATIONS_PER_REPAIR])
    return ledgers


def rebuild_ledgers(
    database: Database, configurations: Collection[int], first: Callable[[], object] = lambda: None
) -> dict[int, Ledger]:
    """Run `first` under the configurations' lock, then derive their ledgers from their rows."""

    def rebuild() -> dict[int, Ledger]:
        with locked_ledgers(database, configurations) as ledgers:
            first()
            wrong = _disagreeing(database, ledgers)
            for configuration, settled in settled_numbers(database, wrong).items():
                ledgers[configuration] = ledger_without(settled, ledgers[configuration].ranges)
        return ledgers

    return database.transaction(rebuild)


def retry_failures(database: Database, configurations: Iterable[int], kind: str | None) -> int:
    """Put failed replications back in the queue, keeping their records; return how many."""
    chosen = "configuration IN ({ids}) AND is_retried = 0 AND kind = COALESCE(?, kind)"
    counting = f"SELECT configuration, COUNT(*) FROM sstudy_failure WHERE {chosen} GROUP BY 1"
    counts = dict(database.query_each(counting, configurations, kind))
    marking = f"UPDATE sstudy_failure SET is_retried = 1 WHERE {chosen}"
    rebuild_ledgers(database, counts, lambda: database.execute_each(marking, counts, kind))
    return sum(counts.values())


def set_aside_run(database: Database, run: int, configurations: Collection[int], why: str) -> None:
    """Put a run's replications back in the queue. Its results stay, as retried failures."""
    of_run = "run = ? AND configuration IN ({ids})"

    def set_aside() -> None:
        for table in ("sstudy_result", "sstudy_failure"):
            database.execute_each(
                "DELETE FROM sstudy_warning WHERE configuration IN ({ids}) AND "
                f"(configuration, replication) IN (SELECT configuration, replication FROM {table} "
                f"WHERE {of_run})",
                *(configurations, run),
            )
        marking = f"UPDATE sstudy_failure SET is_retried = 1 WHERE {of_run}"
        database.execute_each(marking, configurations, run)
        database.execute_each(
            f"INSERT INTO sstudy_failure ({FAILURE_COLUMNS}) SELECT configuration, replication, "
            f"run, 0, 1, 'doubt', ?, outputs FROM sstudy_result WHERE {of_run}",
            *(configurations, why, run),
        )
        database.execute_each(f"DELETE FROM sstudy_result WHERE {of_run}", configurations, run)

    rebuild_ledgers(database, configurations, set_aside)


def _disagreeing(database: Database, ledgers: Mapping[int, Ledger]) -> list[int]:
    settled = count_settled(database, ledgers)
    return [at for at, ledger in ledgers.items() if END - ledger.count() != settled[at]]
