"""A study's runs, and the true version of the code behind each row.

A row names its run, and a run's plan has the fingerprints that it ran. Neither ever changes.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any, NamedTuple

from sstudy.definition.labels import labels_of
from sstudy.store.configurations import adoptions, keys_of, read_parts
from sstudy.store.database import Database
from sstudy.store.notes import Notes, read_notes
from sstudy.store.outcomes import results_of
from sstudy.store.plans import Plan, read_plan
from sstudy.versions import Version, conflicts

DATED_FILES = (".gz", ".zip", ".xlsx", ".dta", ".pt", ".h5", ".mat")
"""They hold the date, so a script that writes one at each start changes it."""


class PastRun(NamedTuple):
    id: int
    started: datetime
    host: str
    plan: str
    libraries: dict[str, list[str]]
    notes: Notes


class Edition(NamedTuple):
    """The version of the whole study that a run had, from 1, and how the run before differed."""

    number: int
    changed: set[str]


class StudyHistory:
    def __init__(self, database: Database, study: str) -> None:
        self._database = database
        notes = read_notes(database, study)
        sql = "SELECT id, started, host, plan, versions FROM sstudy_run "
        sql += "WHERE study = ? AND plan <> '' ORDER BY number, started"
        self.runs = {
            at: PastRun(
                at,
                datetime.fromtimestamp(started, UTC),
                host,
                plan,
                json.loads(libraries),
                notes.get(at) or Notes(),
            )
            for at, started, host, plan, libraries in database.query(sql, study)
        }
        self.plan = cache(lambda digest: read_plan(database, digest))
        self._fingerprints = cache(self._read_fingerprints)
        self._parts = cache(self._read_parts)
        self._inputs = cache(self._read_inputs)
        self._version = cache(self._find_version)
        self._same_version = cache(self._make_version)
        self._separate = cache(self._find_separate)

    def fingerprint(self, run: int, configuration: int) -> str:
        digest = self.runs[run].plan
        distinct = self.plan(digest).fingerprints
        return distinct[0] if len(distinct) == 1 else self._fingerprints(digest)[configuration]

    def fingerprints_of_rows(self, configurations: Collection[int]) -> dict[int, set[str]]:
        found: dict[int, set[str]] = defaultdict(set)
        for at, run in results_of(self._database).count_by_run(configurations):
            found[at].add(self.fingerprint(run, at))
        return found

    def version(self, run: int, configuration: int) -> Version:
        fingerprint = self.fingerprint(run, configuration)
        return self._version(self.runs[run].plan, fingerprint, self._inputs(run))

    @cached_property
    def editions(self) -> dict[int, Edition]:
        """A run that only adds a method, or asks for more, has the version of the one before."""
        known: list[set[Version]] = []
        editions, previous = {}, 0
        for run in self.runs.values():
            fingerprints, inputs = self.plan(run.plan).fingerprints, self._inputs(run.id)
            own = {self._version(run.plan, fingerprint, inputs) for fingerprint in fingerprints}
            changed = self._changes(known[previous], own) if known else set()
            if changed or not known:
                same = (at for at, other in enumerate(known) if not self._changes(other, own))
                previous = next(same, len(known))
                known += [set()] * (previous == len(known))
            known[previous] |= own
            editions[run.id] = Edition(previous + 1, changed)
        return editions

    def _changes(self, known: set[Version], own: set[Version]) -> set[str]:
        if own <= known:
            return set()
        changed = conflicts(known | own)
        for name in set().union(*{version.separate for version in own}):
            before, now = ({one.parts.get(name) for one in side} for side in (known, own))
            changed |= {name} if before - now and now - before else set()
        return changed

    def _find_version(
        self, plan: str, fingerprint: str, inputs: frozenset[tuple[str, str]]
    ) -> Version:
        shared = frozenset(self.plan(plan).shared) or None
        return self._same_version(fingerprint, inputs, shared, self._separate(plan))

    def _make_version(
        self, fingerprint: str, inputs: frozenset[tuple[str, str]], *names: Any
    ) -> Version:
        return Version(self._parts(fingerprint) | dict(inputs), *names)

    def _find_separate(self, plan: str) -> frozenset[str]:
        each = [Version(self._parts(one)) for one in self.plan(plan).fingerprints]
        return frozenset(conflicts(each))

    def _read_parts(self, fingerprint: str) -> dict[str, str]:
        parts = read_parts(self._database, fingerprint)
        return {name: self._renewed.get((name, old), old) for name, old in parts.items()}

    @cached_property
    def _renewed(self) -> Mapping[tuple[str, str], str]:
        """Today's digest of each part that an earlier release digested by other rules."""
        renewed = {}
        for old, new in adoptions(self._database).items():
            now = read_parts(self._database, new)
            for name, digest in read_parts(self._database, old).items():
                renewed[name, digest] = now.get(name, digest)
        return renewed

    def _read_inputs(self, run: int) -> frozenset[tuple[str, str]]:
        """Return the files that the run read, and whatever else was ever seen to change."""
        notes = self.runs[run].notes
        read = {name for name in notes.digests(notes.files) if not name.endswith(DATED_FILES)}
        inputs = notes.digests(notes.named_files | notes.files) | notes.values
        return frozenset((name, inputs[name]) for name in inputs.keys() & (read | self._kept))

    @cached_property
    def _kept(self) -> set[str]:
        return {name for run in self.runs.values() for name in run.notes.kept}

    def _read_fingerprints(self, digest: str) -> dict[int, str]:
        plan: Plan = self.plan(digest)
        if plan.code:
            chosen = (plan.fingerprints[at] for at in plan.code)
            return dict(zip(plan.configurations, chosen, strict=True))
        # In format 1, a configuration's fingerprint is the one with its object levels.
        by_levels = {
            frozenset(name for name in self._parts(one) if name.startswith("level ")): one
            for one in plan.fingerprints
        }
        objects = frozenset().union(*by_levels)
        return {
            at: by_levels.get(
                objects.intersection(f"level {f}={label!r}" for f, label in labels_of(key).items()),
                plan.fingerprints[0],
            )
            for at, key in keys_of(self._database, plan.configurations).items()
        }
