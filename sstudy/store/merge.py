"""Copies studies from one store into another. The source is only read."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sstudy.definition.labels import describe, labels_of
from sstudy.errors import StoreError
from sstudy.store.claims import locked_ledgers, repair_ledgers
from sstudy.store.configurations import (
    Stored,
    add_configurations,
    adoptions,
    changed_parts,
    configuration_id,
    copy_adoptions,
    read_parts,
    stored_configurations,
)
from sstudy.store.database import Database, Row
from sstudy.store.ledger import END, ledger_without
from sstudy.store.notes import read_notes, write_notes
from sstudy.store.outcomes import (
    FAILURE_COLUMNS,
    FAILURES,
    WARNING_COLUMNS,
    WARNINGS,
    read_blocks,
    results_of,
    rows_below,
)
from sstudy.store.plans import plan_digests, read_plan, study_names, write_plan
from sstudy.store.results import StoredBlock
from sstudy.store.runs import RUN_COLUMNS
from sstudy.store.texts import read_text, write_text
from sstudy.versions import RULES_PART, listed

_BYTES_PER_PAGE = 2**25


@dataclass(frozen=True)
class Merged:
    study: str
    added: int
    duplicates: int


def merge_store(source: Database, destination: Database, only: str | None = None) -> list[Merged]:
    """Check all of the source before writing any of it. An interrupted merge can be repeated."""
    merges = [_Merge(source, destination, study) for study in study_names(source, only)]
    for merge in merges:
        merge.check_results()
    return [merge.write() for merge in merges]


class _Merge:
    def __init__(self, source: Database, destination: Database, study: str) -> None:
        self._source = source
        self._destination = destination
        self._study = study
        self._plans = {digest: read_plan(source, digest) for digest in plan_digests(source, study)}
        self._volatile = {name for plan in self._plans.values() for name in plan.volatile}
        self._notes = read_notes(source, study)
        self._volatile.update(*(notes.unrepeatable for notes in self._notes.values()))
        self._adopted = adoptions(source) | adoptions(destination)
        self._keys: dict[int, str] = {}
        self._new_ids: dict[int, int] = {}
        self._added: list[Stored] = []
        self._replaced: dict[str, list[int]] = {}
        ours = _histories(destination, study)
        for key, history in _histories(source, study).items():
            self._match(history, ours.get(key, []))

    def check_results(self) -> None:
        """Refuse a replication that both stores hold with different outputs."""
        source = results_of(self._source)
        shared = {at: self._new_ids[at] for at in self._new_ids.keys() - self._unmatched()}
        held = results_of(self._destination).ranges(shared.values())
        for found in source.scan({at: END for at, new in shared.items() if held[new]}):
            at, (start, stop) = shared[found.configuration], _range_of(found)
            if _lacking(start, stop, held[at]) == [(start, stop)]:
                continue
            mine = source.loaded(found.block)
            for other in read_blocks(self._destination, at, start, stop):
                same = mine.within(other.start, other.stop)
                if differing := same.differences(other, ignored=self._volatile):
                    replication = min(differing.values())
                    names = [name for name, first in differing.items() if first == replication]
                    raise self._conflict(
                        f"replication {replication} of "
                        f"{describe(labels_of(self._keys[found.configuration]))} has different "
                        f"values for {listed(names)}. The stores may come from other hardware or "
                        "library versions; outputs such as timings belong in `volatile`"
                    )

    def write(self) -> Merged:
        source, destination = self._source, self._destination
        fingerprints = {new.fingerprint for new in self._added}
        fingerprints.update(*(plan.fingerprints for plan in self._plans.values()))
        sources = {notes.source for notes in self._notes.values() if notes.source}
        for digest in fingerprints | sources:
            write_text(destination, read_text(source, digest), digest)
        add_configurations(destination, self._study, self._added, self._replaced)
        self._copy_runs()
        copy_adoptions(source, destination)
        ours = read_notes(destination, self._study)
        for run, notes in self._notes.items():
            if run not in ours or not ours[run].is_kept:
                write_notes(destination, self._study, run, notes.to_json())
        everything = dict.fromkeys(self._new_ids, END)
        repair_ledgers(destination, list(self._new_ids.values()))
        added = sum(map(self._copy_blocks, _pages(results_of(source).scan(everything))))
        total = results_of(source).count(everything).total()
        for table, source_table, columns in (
            ("sstudy_failure", "sstudy_failure WHERE", FAILURE_COLUMNS),
            ("sstudy_warning", WARNINGS, WARNING_COLUMNS),
        ):
            found = rows_below(source, columns.partition(", ")[2], source_table, everything)
            destination.insert(table, columns, self._renumbered(list(found)))
        self._set_aside_overtaken_failures()
        repair_ledgers(destination, list(self._new_ids.values()))
        return Merged(self._study, added, total - added)

    def _match(self, theirs: list[Stored], ours: list[Stored]) -> None:
        """Pair the generations of one configuration by fingerprint, and append the others."""
        unpaired, current = list(ours), ours[-1] if ours else None
        generation = max((stored.generation + 1 for stored in ours), default=0)
        for stored in reversed(theirs):
            self._keys[stored.id] = stored.key
            same = [other for other in unpaired if self._code(other) == self._code(stored)]
            if same:
                unpaired.remove(same[-1])
                self._new_ids[stored.id] = same[-1].id
        for stored in theirs:
            if stored.id in self._new_ids:
                continue
            if stored.is_current and current:
                # The source may replace ours only if it went through the same code before.
                if current in unpaired:
                    raise self._code_conflict(stored, current)
                self._replaced[stored.key] = [current.id]
            at = self._new_ids[stored.id] = configuration_id(self._study, stored.key, generation)
            self._added.append(stored._replace(id=at, generation=generation))
            generation += 1

    def _code(self, stored: Stored) -> str:
        return self._adopted.get(stored.fingerprint, stored.fingerprint)

    def _unmatched(self) -> set[int]:
        added = {new.id for new in self._added}
        return {at for at, new in self._new_ids.items() if new in added}

    def _renumbered(self, rows: Sequence[Row]) -> list[Row]:
        return [(self._new_ids[row[0]], *row[1:]) for row in rows]

    def _copy_blocks(self, page: list[StoredBlock]) -> int:
        """Store the replications that the destination lacks; return how many those are."""
        source, table = results_of(self._source), results_of(self._destination)
        blocks = [
            (self._new_ids[one.configuration], one.origin, source.loaded(one.block)) for one in page
        ]

        def copy() -> int:
            # Under the ledgers' lock, so that a runner does not store the same ones meanwhile.
            with locked_ledgers(self._destination, {at for at, _, _ in blocks}) as ledgers:
                held = table.ranges(ledgers)
                fresh = [
                    (at, origin, block.within(*lacking))
                    for at, origin, block in blocks
                    for lacking in _lacking(block.start, block.stop, held[at])
                ]
                table.append(fresh)
                for at, _, block in fresh:
                    ledgers[at].finish(block.start, block.stop)
            return sum(block.stop - block.start for _, _, block in fresh)

        return self._destination.transaction(copy)

    def _copy_runs(self) -> None:
        """Copy the runs as ended ones. They follow ours if they are the newer."""
        digests = {
            old: write_plan(self._destination, p.renumbered(self._new_ids.__getitem__))
            for old, p in self._plans.items()
        }
        latest = "SELECT MAX(number), MAX(started) FROM sstudy_run WHERE study = ?"
        [(number, started)] = self._destination.query(latest, self._study)
        runs = self._source.query(
            "SELECT id, started, step, host, process, plan, versions FROM sstudy_run "
            "WHERE study = ? ORDER BY number, started",
            self._study,
        )
        rows: list[Row] = []
        for at, began, step, host, process, plan, versions in runs:
            place = (number or 0) + len(rows) + 1 if started is None or began > started else 0
            rows.append(
                (at, self._study, place, began, 0, step, host, process, digests[plan], versions)
            )
        self._destination.insert("sstudy_run", RUN_COLUMNS, rows)

    def _set_aside_overtaken_failures(self) -> None:
        """A replication counts once: as its result if either store has one, else as one failure."""
        failures = list(
            self._destination.query_each(
                f"SELECT configuration, replication, run, step FROM {FAILURES} "
                "configuration IN ({ids}) ORDER BY 1, 2, 3, 4",
                self._new_ids.values(),
            )
        )
        held = results_of(self._destination).ranges({failure[0] for failure in failures})
        overtaken, previous = [], None
        for at, number, *origin in failures:
            if (at, number) == previous or not _lacking(number, number + 1, held[at]):
                overtaken.append((at, number, *origin))
            previous = at, number
        sql = (
            "UPDATE sstudy_failure SET is_retried = 1 "
            "WHERE configuration = ? AND replication = ? AND run = ? AND step = ?"
        )
        self._destination.transaction(
            lambda: [self._destination.execute(sql, *k) for k in overtaken]
        )

    def _code_conflict(self, theirs: Stored, ours: Stored) -> StoreError:
        names = changed_parts(
            read_parts(self._source, theirs.fingerprint),
            read_parts(self._destination, ours.fingerprint),
        )
        advice = ". Run the study once on the older store first" * (RULES_PART in names)
        return self._conflict(
            f"{describe(labels_of(ours.key))} was run with different code ({listed(names)}){advice}"
        )

    def _conflict(self, cause: str) -> StoreError:
        return StoreError(
            f"Study {self._study!r} in {self._source.address.shown} conflicts with "
            f"{self._destination.address.shown}: {cause}. Nothing of that store was merged."
        )


def _histories(database: Database, study: str) -> dict[str, list[Stored]]:
    """Return each configuration's generations, with the current one last."""
    histories = defaultdict(list)
    for stored in sorted(
        stored_configurations(database, study), key=lambda s: (s.is_current, s.generation)
    ):
        histories[stored.key].append(stored)
    return histories


def _range_of(found: StoredBlock) -> tuple[int, int]:
    return found.block.start, found.block.stop


def _lacking(start: int, stop: int, held: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the parts of a range that lie outside the sorted ranges `held`."""
    near = held[max(bisect_left(held, (start,)) - 1, 0) : bisect_left(held, (stop,))]
    return ledger_without(near).finish(start, stop)


def _pages(blocks: Iterable[StoredBlock]) -> Iterator[list[StoredBlock]]:
    page, size = [], 0
    for found in blocks:
        page.append(found)
        size += found.n_bytes_apart + 100 * min(found.block.stop - found.block.start, 10_000) + 1000
        if size > _BYTES_PER_PAGE:
            yield page
            page, size = [], 0
    yield from [page] if page else []
