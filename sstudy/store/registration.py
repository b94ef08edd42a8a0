"""Decides which generation of each configuration today's code goes on with."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from sstudy.definition.labels import describe, labels_of
from sstudy.errors import CodeChangedError, StudyError
from sstudy.store.configurations import (
    Stored,
    add_configurations,
    adopt,
    next_generation,
    read_parts,
    stored_configurations,
)
from sstudy.store.database import Database
from sstudy.store.history import StudyHistory
from sstudy.store.renames import renames
from sstudy.store.texts import write_text
from sstudy.versions import listed

OnChange = Literal["refuse", "keep", "redo"]


@dataclass
class _Changes:
    renewed: set[str] = field(default_factory=set)
    """Keys that need a first or a further generation."""
    revived: dict[str, Stored] = field(default_factory=dict)
    """Earlier generations that today's code made."""
    unkept: set[str] = field(default_factory=set)
    """Keys whose results were kept from other code, and are now given up."""


class Registration:
    """Sets a grid, at the fingerprints of today's code, beside what the store holds."""

    def __init__(
        self,
        database: Database,
        study: str,
        fingerprints: Mapping[str, str],
        parts: Mapping[str, Mapping[str, str]],
        edits: Callable[[Mapping[str, str], str], set[str]],
    ) -> None:
        """Take the fingerprint of each key, and the named parts of each fingerprint.

        `edits` names what differs between stored parts and a key's code. Where nothing does, the
        stored fingerprint follows an earlier release's rules, and is adopted.
        """
        self.notify: Callable[[str], None] = lambda message: None
        self._edits = edits
        self._known_edits: dict[tuple[str, str], set[str]] = {}
        self._database = database
        self._study = study
        self._fingerprints = fingerprints
        self._parts = parts
        self._created: set[int] = set()
        self._read()

    def look_up(self, on_change: OnChange, stale: Container[int] = ()) -> list[int]:
        """Return the grid's ids without writing. Those not stored get ids that hold no rows."""
        changes = self._decide(on_change)
        chosen = self._current | changes.revived
        return [
            self._next(key).id
            if key in changes.renewed or chosen[key].id in stale
            else chosen[key].id
            for key in self._fingerprints
        ]

    def register(self, on_change: OnChange, stale: Container[int] = ()) -> list[int]:
        """Return the grid's ids, after storing what is new or changed, and renewing `stale`."""
        # Reading back catches a runner with other code that registered at the same moment.
        while True:
            changes = self._decide(on_change)
            renewed = changes.renewed | self._keys_of(stale)
            moved = renewed | changes.revived.keys()
            kept = [stored for stored in self._differing() if stored.key not in moved]
            if not moved and not kept:
                return [self._current[key].id for key in self._fingerprints]
            self._announce(changes)
            self._database.transaction(self._write_parts)
            added = [*map(self._next, renewed)]
            replaced = {key: [one.id for one in self._generations(key)] for key in moved}
            for key in changes.revived:
                replaced[key].append(self._next(key).id)
            chosen = [*added, *changes.revived.values()]
            add_configurations(self._database, self._study, chosen, replaced)
            self._created.update(new.id for new in added)
            self._relabel([*kept, *changes.revived.values()])
            self._read()
            if changed := self._changed():
                raise self._refusal(changed)

    def take_created(self) -> set[int]:
        """Return the ids that `register` has added since the last call."""
        created, self._created = self._created, set()
        return created

    def _read(self) -> None:
        self._current: dict[str, Stored] = {}
        self._retired: dict[str, list[Stored]] = defaultdict(list)
        for stored in stored_configurations(self._database, self._study):
            if stored.is_current:
                self._current[stored.key] = stored
            else:
                self._retired[stored.key].append(stored)

    def _generations(self, key: str) -> list[Stored]:
        """Return them with the latest first."""
        if key not in self._current and key not in self._retired:
            return []
        found = [*self._retired.get(key, ()), *filter(None, [self._current.get(key)])]
        return sorted(found, key=lambda stored: -stored.generation)

    def _keys_of(self, ids: Container[int]) -> set[str]:
        return {key for key, stored in self._current.items() if stored.id in ids} if ids else set()

    def _changed(self) -> list[Stored]:
        return [one for one in self._differing() if self._edits_since(one.fingerprint, one.key)]

    def _edits_since(self, fingerprint: str, key: str) -> set[str]:
        pair = fingerprint, self._fingerprints[key]
        if fingerprint == self._fingerprints[key]:
            return set()
        if pair not in self._known_edits:
            self._known_edits[pair] = self._edits(read_parts(self._database, fingerprint), key)
        return self._known_edits[pair]

    def _differing(self) -> list[Stored]:
        return [
            stored
            for key, stored in self._current.items()
            if self._fingerprints.get(key, stored.fingerprint) != stored.fingerprint
        ]

    def _decide(self, on_change: OnChange) -> _Changes:
        if on_change not in get_args(OnChange):
            raise StudyError(f"`on_change` must be one of {get_args(OnChange)}; got {on_change!r}.")
        changes = _Changes(self._fingerprints.keys() - self._current.keys())
        changed = {stored.key for stored in self._changed()}
        doubted = self._current.keys() & self._fingerprints if on_change == "redo" else changed
        if not doubted:
            return changes
        ids = [stored.id for key in doubted for stored in self._generations(key)]
        made_with = StudyHistory(self._database, self._study).fingerprints_of_rows(ids)
        busy, at_stake = self._being_run(ids), []
        for key in doubted:
            current = self._current[key]
            # Whether each generation has rows of today's code, and of other code.
            kinds = {
                stored: {not self._edits_since(one, key) for one in made_with.get(stored.id, ())}
                for stored in self._generations(key)
            }
            is_free = current.id not in busy or on_change == "redo"
            if False not in kinds[current] and (key not in changed or (kinds[current] and is_free)):
                continue
            # Where nothing succeeded and nobody works, an edit can mix nothing: it is the fix.
            is_in_use = bool(kinds[current]) or current.id in busy
            if is_in_use and on_change == "keep":
                continue
            same = (
                s
                for s, k in kinds.items()
                if True in k or not self._edits_since(s.fingerprint, key)
            )
            latest = next(same, current)
            if is_free and kinds[latest] == {True}:
                changes.revived[key] = latest
            elif is_in_use and on_change == "refuse":
                at_stake.append(current)
            else:
                changes.renewed.add(key)
                changes.unkept.update({key} - changed)
        if at_stake:
            raise self._refusal(at_stake)
        return changes

    def _announce(self, changes: _Changes) -> None:
        if changes.revived:
            self.notify(
                f"The code of {len(changes.revived):,} configurations is as it was in an earlier "
                "run. Going on from that run's results; the later ones stay in the store."
            )
        if changes.unkept:
            self.notify(
                f"Running {len(changes.unkept):,} configurations afresh: some of their results "
                "were kept from other code."
            )
        if self._current and changes.renewed - self._current.keys():
            stored = {one.id: key for key, one in self._current.items()}
            if what := renames(self._database, self._study, stored, self._fingerprints):
                self.notify(
                    f"Since the last run, {what}. Names decide the random numbers, so those "
                    "configurations start afresh. To go on from the stored results, restore the "
                    "grid; `labels=` renames factors and levels in tables and plots."
                )

    def _being_run(self, configurations: Collection[int]) -> set[int]:
        sql = (
            "SELECT DISTINCT configuration FROM sstudy_range JOIN sstudy_run ON run = id "
            f"WHERE configuration IN ({{ids}}) AND lease_end > {self._database.dialect.now}"
        )
        return {at for (at,) in self._database.query_each(sql, configurations)}

    def _next(self, key: str) -> Stored:
        return next_generation(self._study, key, self._fingerprints[key], self._generations(key))

    def _write_parts(self) -> None:
        for fingerprint, parts in self._parts.items():
            write_text(self._database, json.dumps(parts, sort_keys=True), fingerprint)
        for (old, new), edits in self._known_edits.items():
            if not edits:
                adopt(self._database, old, new)

    def _relabel(self, kept: Sequence[Stored]) -> None:
        by_fingerprint: dict[str, list[int]] = {}
        for stored in kept:
            by_fingerprint.setdefault(self._fingerprints[stored.key], []).append(stored.id)
        for fingerprint, ids in by_fingerprint.items():
            self._database.execute_each(
                "UPDATE sstudy_configuration SET fingerprint = ? WHERE id IN ({ids})",
                ids,
                fingerprint,
            )

    def _refusal(self, changed: Sequence[Stored]) -> CodeChangedError:
        names = {name for one in changed for name in self._edits_since(one.fingerprint, one.key)}
        return self.refusal(listed(names), {stored.id for stored in changed})

    def refusal(self, what: str, concerned: Container[int]) -> CodeChangedError:
        keys = [
            key
            for key in self._fingerprints
            if any(stored.id in concerned for stored in self._generations(key))
        ]
        return CodeChangedError(
            f"Study {self._study!r} has changed since its results were stored: {what}. "
            f"This concerns {len(keys):,} of {len(self._fingerprints):,} configurations, such "
            f"as {describe(labels_of(min(keys)))}. If the results still hold, pass "
            'on_change="keep" (--on-change keep). To run those configurations afresh, pass '
            'on_change="redo" (--on-change redo); the old results stay in the store.'
        )
