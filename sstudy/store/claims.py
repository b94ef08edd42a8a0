"""Claims and commits: changes to ledgers, under a lock on their configurations."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from sstudy.store.configurations import current_fingerprints
from sstudy.store.database import Database
from sstudy.store.ledger import END, FREE, Entry, Ledger, ledger_without
from sstudy.store.outcomes import count_settled, settled_ranges
from sstudy.store.records import TaskResult
from sstudy.store.runs import Run

_CONFIGURATIONS_PER_REPAIR = 2000


class Member(NamedTuple):
    """A configuration's replications from `start` to `stop`, if the code is still the runner's."""

    configuration: int
    start: int
    stop: int
    fingerprint: str


class ClaimRequest(NamedTuple):
    """The same `amount` replications of each member, as far as each still needs them."""

    amount: int
    members: list[Member]
    block: int = 1


@dataclass
class Exchange:
    """What came of one transaction."""

    ledgers: dict[int, Ledger]
    granted: list[list[tuple[int, int, int]]] = field(default_factory=list)
    """For each request, its (configuration, start, stop)."""
    superseded: set[int] = field(default_factory=set)


def exchange(
    run: Run,
    finished: Sequence[TaskResult],
    returned: Sequence[tuple[int, int, int]],
    requests: Sequence[ClaimRequest],
    takeable: Container[int],
    save: Callable[[Run, list[TaskResult]], None],
) -> Exchange:
    """In one transaction, commit `finished`, give back `returned` and claim `requests`."""
    database = run.database
    asked = {member[0]: member.fingerprint for request in requests for member in request.members}
    touched = {done.configuration for done in finished} | {at for at, _, _ in returned} | set(asked)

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
            current = current_fingerprints(database, asked)
            outcome.superseded = {at for at in asked if current.get(at) != asked[at]}
            for amount, members, block in requests:
                valid = [member for member in members if member[0] not in outcome.superseded]
                limit = END
                if len(valid) > 1 or block > 1:
                    # A claim that ended within a block would have that block made twice.
                    limit = _end_of_claim(amount, valid, ledgers, takeable) // block * block
                outcome.granted.append(
                    [
                        (at, *granted)
                        for at, start, stop, _ in valid
                        for granted in ledgers[at].hand_over(
                            start, min(stop, limit), takeable, run.id, amount
                        )
                    ]
                )
        return outcome

    return run.step(transact)


def _end_of_claim(
    amount: int, members: list[Member], ledgers: Mapping[int, Ledger], takeable: Container[int]
) -> int:
    """Return the number below which the members together lack `amount` different replications."""
    free = {
        (max(low, start), min(high, stop))
        for at, start, stop, _ in members
        for low, high, run in ledgers[at].ranges
        if run in takeable
    }
    reached = 0
    for low, high in sorted(free):
        low = max(low, reached)
        if high - low >= amount:
            return low + amount
        amount, reached = amount - max(high - low, 0), max(reached, high)
    return END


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
            for configuration, settled in settled_ranges(database, wrong).items():
                ledgers[configuration] = ledger_without(settled, ledgers[configuration].ranges)
        return ledgers

    return database.transaction(rebuild)


def set_aside_run(database: Database, run: int, configurations: Collection[int]) -> None:
    """Put a run's replications back in the queue. Its rows stay, marked as void or as retried."""
    of_run = "run = ? AND configuration IN ({ids})"
    its_own = f"{of_run} AND configuration = sstudy_warning.configuration"

    def set_aside() -> None:
        database.execute_each(
            "DELETE FROM sstudy_warning WHERE configuration IN ({ids}) AND (EXISTS (SELECT 1 FROM "
            f"sstudy_block WHERE {its_own} AND range_start <= sstudy_warning.replication AND "
            "range_stop > sstudy_warning.replication) OR EXISTS (SELECT 1 FROM sstudy_failure "
            f"WHERE {its_own} AND replication = sstudy_warning.replication))",
            *(configurations, run, run),
        )
        for marking in ("sstudy_failure SET is_retried = 1", "sstudy_block SET is_void = 1"):
            database.execute_each(f"UPDATE {marking} WHERE {of_run}", configurations, run)

    rebuild_ledgers(database, configurations, set_aside)


def _disagreeing(database: Database, ledgers: Mapping[int, Ledger]) -> list[int]:
    settled = count_settled(database, ledgers)
    return [at for at, ledger in ledgers.items() if END - ledger.count() != settled[at]]
