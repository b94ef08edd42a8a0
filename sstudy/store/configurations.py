"""A study's configurations in the store, their generations and their fingerprints."""

import json
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Literal, NamedTuple, get_args

from sstudy.definition.labels import describe, labels_of
from sstudy.errors import CodeChangedError, StudyError
from sstudy.store.database import Database
from sstudy.store.outcomes import results_of
from sstudy.store.texts import read_text, texts_under, write_text

OnChange = Literal["refuse", "keep", "redo"]

_PAGE = 20_000
_MOST_NAMED = 8
_ADOPTED = "was"


class Stored(NamedTuple):
    id: int
    generation: int
    is_current: int
    fingerprint: str
    key: str


def configuration_id(study: str, key: str, generation: int) -> int:
    """Derive the id from the content, so that every runner and every store picks the same."""
    digest = blake2b(f"{study}\n{generation}\n{key}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def stored_configurations(database: Database, study: str) -> Iterator[Stored]:
    after = -1
    while page := database.query(
        "SELECT id, generation, is_current, fingerprint, factors FROM sstudy_configuration "
        f"WHERE study = ? AND id > ? ORDER BY id LIMIT {_PAGE}",
        study,
        after,
    ):
        yield from map(Stored._make, page)
        after = page[-1][0]


def keys_of(database: Database, configurations: Collection[int]) -> dict[int, str]:
    sql = "SELECT id, factors FROM sstudy_configuration WHERE id IN ({ids})"
    return dict(database.query_each(sql, configurations))


def current_fingerprints(database: Database, configurations: Collection[int]) -> dict[int, str]:
    sql = "SELECT id, fingerprint FROM sstudy_configuration WHERE id IN ({ids}) AND is_current = 1"
    return dict(database.query_each(sql, configurations))


def add_configurations(
    database: Database, study: str, added: Sequence[Stored], replaced: Mapping[str, int]
) -> None:
    """Insert configurations, and retire those that they replace, given by key."""
    ordered = sorted(added)
    for at in range(0, len(ordered), _PAGE):
        page = ordered[at : at + _PAGE]

        def add(page: Sequence[Stored] = page) -> None:
            old = [replaced[new.key] for new in page if new.key in replaced]
            database.execute_each(
                "UPDATE sstudy_configuration SET is_current = 0 WHERE id IN ({ids})", old
            )
            database.insert(
                "sstudy_configuration",
                "study, turn, id, generation, is_current, fingerprint, factors",
                [(study, 0, *new) for new in page],
            )

        database.transaction(add)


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
        renewed = self._to_renew(on_change) | self._keys_of(stale)
        return [
            self._next(key).id if key in renewed else self._current[key].id
            for key in self._fingerprints
        ]

    def register(self, on_change: OnChange, stale: Container[int] = ()) -> list[int]:
        """Return the grid's ids, after storing what is new or changed, and renewing `stale`."""
        # Reading back catches a runner with other code that registered at the same moment.
        while True:
            renewed = self._to_renew(on_change) | self._keys_of(stale)
            kept = [stored for stored in self._differing() if stored.key not in renewed]
            if not renewed and not kept:
                return [self._current[key].id for key in self._fingerprints]
            self._database.transaction(self._write_parts)
            replaced = {key: self._current[key].id for key in renewed if key in self._current}
            added = [*map(self._next, renewed)]
            add_configurations(self._database, self._study, added, replaced)
            self._created.update(new.id for new in added)
            self._keep(kept)
            self._read()
            if changed := self._changed():
                raise self._refusal(changed)

    def take_created(self) -> set[int]:
        """Return the ids that `register` has added since the last call."""
        created, self._created = self._created, set()
        return created

    def _read(self) -> None:
        self._current: dict[str, Stored] = {}
        self._generations: dict[str, int] = {}
        for stored in stored_configurations(self._database, self._study):
            if stored.generation >= self._generations.get(stored.key, 0):
                self._generations[stored.key] = stored.generation + 1
            if stored.is_current:
                self._current[stored.key] = stored

    def _keys_of(self, ids: Container[int]) -> set[str]:
        return {key for key, stored in self._current.items() if stored.id in ids} if ids else set()

    def _changed(self) -> list[Stored]:
        return [stored for stored in self._differing() if self._edits_since(stored)]

    def _edits_since(self, stored: Stored) -> set[str]:
        pair = stored.fingerprint, self._fingerprints[stored.key]
        if pair not in self._known_edits:
            parts = read_parts(self._database, stored.fingerprint)
            self._known_edits[pair] = self._edits(parts, stored.key)
        return self._known_edits[pair]

    def _differing(self) -> list[Stored]:
        return [
            stored
            for key, stored in self._current.items()
            if self._fingerprints.get(key, stored.fingerprint) != stored.fingerprint
        ]

    def _to_renew(self, on_change: OnChange) -> set[str]:
        """Return the keys that need a first or a further generation."""
        if on_change not in get_args(OnChange):
            raise StudyError(f"`on_change` must be one of {get_args(OnChange)}; got {on_change!r}.")
        changed = self._changed()
        # Where nothing succeeded and nobody works, an edit can mix nothing: it is the fix.
        in_use = self._in_use([stored.id for stored in changed])
        at_stake = [stored for stored in changed if stored.id in in_use]
        if at_stake and on_change == "refuse":
            raise self._refusal(at_stake)
        redone = {
            stored.key for stored in changed if on_change == "redo" or stored.id not in in_use
        }
        return redone | (self._fingerprints.keys() - self._current.keys())

    def _in_use(self, configurations: Collection[int]) -> set[int]:
        sql = (
            f"SELECT DISTINCT configuration FROM {results_of(self._database).counted} "
            "configuration IN ({ids}) "
            "UNION SELECT configuration FROM sstudy_range JOIN sstudy_run ON run = id "
            f"WHERE configuration IN ({{ids}}) AND lease_end > {self._database.dialect.now}"
        )
        return {at for (at,) in self._database.query_each(sql, configurations)}

    def _next(self, key: str) -> Stored:
        generation = self._generations.get(key, 0)
        at = configuration_id(self._study, key, generation)
        return Stored(at, generation, 1, self._fingerprints[key], key)

    def _write_parts(self) -> None:
        for fingerprint, parts in self._parts.items():
            write_text(self._database, json.dumps(parts, sort_keys=True), fingerprint)
        for (old, new), edits in self._known_edits.items():
            if not edits:
                write_text(self._database, new, f"{_ADOPTED}{old}")

    def _keep(self, kept: Sequence[Stored]) -> None:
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
        names = {name for stored in changed for name in self._edits_since(stored)}
        return self.refusal(listed(names), {stored.id for stored in changed})

    def refusal(self, what: str, concerned: Container[int]) -> CodeChangedError:
        keys = self._keys_of(concerned)
        return CodeChangedError(
            f"Study {self._study!r} has changed since its results were stored: {what}. "
            f"This concerns {len(keys):,} of {len(self._fingerprints):,} configurations, such "
            f"as {describe(labels_of(min(keys)))}. If the results still hold, pass "
            'on_change="keep" (--on-change keep). To run those configurations afresh, pass '
            'on_change="redo" (--on-change redo); the old results stay in the store.'
        )


def adoptions(database: Database) -> dict[str, str]:
    """Return today's fingerprint for each earlier release's that was found to be the same code."""
    return texts_under(database, _ADOPTED)


def copy_adoptions(source: Database, destination: Database) -> None:
    for old, new in adoptions(source).items():
        write_text(destination, new, f"{_ADOPTED}{old}")


def read_parts(database: Database, fingerprint: str) -> dict[str, str]:
    return json.loads(read_text(database, fingerprint))


def changed_parts(old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    return {name for name in {*old, *new} if old.get(name) != new.get(name)}


def listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(sorted(names)[:_MOST_NAMED]) + more
