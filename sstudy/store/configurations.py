"""A study's configurations in the store, their generations and their fingerprints."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

from sstudy.store.database import Database
from sstudy.store.texts import read_text, texts_under, write_text

_PAGE = 20_000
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


def next_generation(study: str, key: str, fingerprint: str, earlier: Iterable[Stored]) -> Stored:
    generation = max((stored.generation + 1 for stored in earlier), default=0)
    return Stored(configuration_id(study, key, generation), generation, 1, fingerprint, key)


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
    database: Database, study: str, added: Sequence[Stored], replaced: Mapping[str, Sequence[int]]
) -> None:
    """Insert or revive configurations, and retire those that they replace, given by key."""
    ordered = sorted(added)
    for at in range(0, len(ordered), _PAGE):
        page = ordered[at : at + _PAGE]

        def add(page: Sequence[Stored] = page) -> None:
            old = [at for new in page for at in replaced.get(new.key, ())]
            database.execute_each(
                "UPDATE sstudy_configuration SET is_current = 0 WHERE id IN ({ids})", old
            )
            database.insert(
                "sstudy_configuration",
                "study, turn, id, generation, is_current, fingerprint, factors",
                [(study, 0, *new) for new in page],
            )
            database.execute_each(
                "UPDATE sstudy_configuration SET is_current = 1 WHERE id IN ({ids})",
                [new.id for new in page if new.id in replaced.get(new.key, ())],
            )

        database.transaction(add)


def adopt(database: Database, old: str, new: str) -> None:
    write_text(database, new, f"{_ADOPTED}{old}")


def adoptions(database: Database) -> dict[str, str]:
    """Return today's fingerprint for each earlier release's that was found to be the same code."""
    return texts_under(database, _ADOPTED)


def copy_adoptions(source: Database, destination: Database) -> None:
    for old, new in adoptions(source).items():
        adopt(destination, old, new)


def read_parts(database: Database, fingerprint: str) -> dict[str, str]:
    return json.loads(read_text(database, fingerprint))


def changed_parts(old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    return {name for name in {*old, *new} if old.get(name) != new.get(name)}
