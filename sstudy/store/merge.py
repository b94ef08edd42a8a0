"""Copies studies from one store into another. The source is only read."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sstudy.definition.labels import describe, labels_of
from sstudy.errors import StoreError
from sstudy.store.claims import repair_ledgers
from sstudy.store.configurations import (
    Stored,
    add_configurations,
    adoptions,
    changed_parts,
    configuration_id,
    copy_adoptions,
    listed,
    read_parts,
    stored_configurations,
)
from sstudy.store.database import Database, Row
from sstudy.store.ledger import END
from sstudy.store.notes import read_notes, write_notes
from sstudy.store.outcomes import (
    FAILURE_COLUMNS,
    WARNING_COLUMNS,
    WARNINGS,
    insert_results,
    result_pages,
    rows_below,
    whole_outputs,
)
from sstudy.store.plans import Plan, plan_digests, read_plan, study_names, write_plan
from sstudy.store.runs import RUN_COLUMNS
from sstudy.store.texts import read_text, write_text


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
        self._replaced: dict[str, int] = {}
        ours = _histories(destination, study)
        for key, history in _histories(source, study).items():
            self._match(history, ours.get(key, []))

    def check_results(self) -> None:
        """Refuse a replication that both stores hold with different outputs."""
        shared = self._new_ids.keys() - self._unmatched()
        for page in result_pages(self._source, "outputs", dict.fromkeys(shared, END)):
            theirs = self._held(page, "outputs")
            for at, replication, text in page:
                other = theirs.get((self._new_ids[at], replication))
                if other is None or other == text:
                    continue
                [mine], [other] = (
                    whole_outputs(self._source, [text]),
                    whole_outputs(self._destination, [other]),
                )
                if names := changed_parts(_comparable(mine), _comparable(other)) - self._volatile:
                    raise self._conflict(
                        f"replication {replication} of {describe(labels_of(self._keys[at]))} has "
                        f"different values for {listed(names)}. The stores may come from other "
                        "hardware or library versions; outputs such as timings belong in `volatile`"
                    )

    def write(self) -> Merged:
        source, destination = self._source, self._destination
        fingerprints = {new.fingerprint for new in self._added}
        fingerprints.update(*(plan.fingerprints for plan in self._plans.values()))
        for fingerprint in fingerprints:
            write_text(destination, read_text(source, fingerprint), fingerprint)
        add_configurations(destination, self._study, self._added, self._replaced)
        self._copy_runs()
        copy_adoptions(source, destination)
        ours = read_notes(destination, self._study)
        for run, notes in self._notes.items():
            if run not in ours or not ours[run].is_kept:
                write_notes(destination, self._study, run, notes.to_json())
        everything = dict.fromkeys(self._new_ids, END)
        added = total = 0
        for page in result_pages(source, "run, seconds, device, outputs", everything):
            held = self._held(page, "run")
            fresh = [row for row in self._renumbered(page) if row[:2] not in held]
            rows = [(*row[:-1], *whole_outputs(source, row[-1:])) for row in fresh]
            destination.transaction(lambda rows=rows: insert_results(destination, rows))  # type: ignore[misc]
            added, total = added + len(fresh), total + len(page)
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
                self._replaced[stored.key] = current.id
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

    def _held(self, page: Sequence[Row], column: str) -> dict[Row, str]:
        """Return what the destination has in the stretch that a page of the source covers."""
        numbers = [row[1] for row in page]
        rows = self._destination.query_each(
            f"SELECT configuration, replication, {column} FROM sstudy_result "
            "WHERE configuration IN ({ids}) AND replication BETWEEN ? AND ?",
            {self._new_ids[row[0]] for row in page},
            *(min(numbers), max(numbers)),
        )
        return {(at, replication): value for at, replication, value in rows}

    def _copy_runs(self) -> None:
        """Copy the runs as ended ones. They follow ours if they are the newer."""
        digests = {
            old: write_plan(self._destination, self._renumber(p)) for old, p in self._plans.items()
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

    def _renumber(self, plan: Plan) -> Plan:
        return dataclasses.replace(
            plan,
            configurations=[self._new_ids[at] for at in plan.configurations],
            groups=[[self._new_ids[at] for at in group] for group in plan.groups],
        )

    def _set_aside_overtaken_failures(self) -> None:
        """A replication counts once: as its result if either store has one, else as one failure."""
        failures = self._destination.query_each(
            "SELECT f.configuration, f.replication, f.run, f.step, r.run FROM sstudy_failure f "
            "LEFT JOIN sstudy_result r "
            "ON r.configuration = f.configuration AND r.replication = f.replication "
            "WHERE f.is_retried = 0 AND f.configuration IN ({ids}) ORDER BY 1, 2, 3, 4",
            self._new_ids.values(),
        )
        overtaken, previous = [], None
        for *key, has_result in failures:
            if has_result or key[:2] == previous:
                overtaken.append(key)
            previous = key[:2]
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
        return self._conflict(
            f"{describe(labels_of(ours.key))} was run with different code ({listed(names)})"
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


def _comparable(outputs: str) -> Mapping[str, str]:
    return {name: repr(value) for name, value in json.loads(outputs).items()}
