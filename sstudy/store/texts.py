"""Texts of any length, stored once under their digest, in parts that every database takes."""

from hashlib import blake2b

from sstudy.errors import StoreError
from sstudy.store.database import Database

_PART_LENGTH = 500_000


def write_text(database: Database, text: str, digest: str | None = None) -> str:
    """Store `text` under `digest`, by default that of its content, and return the digest."""
    digest = digest or blake2b(text.encode(), digest_size=16).hexdigest()
    starts = range(0, len(text), _PART_LENGTH)
    parts = [(digest, part, text[at : at + _PART_LENGTH]) for part, at in enumerate(starts)]
    last_part = "SELECT part FROM sstudy_text WHERE digest = ? AND part = ?"
    if not database.query(last_part, digest, len(parts) - 1):
        database.insert("sstudy_text", "digest, part, content", parts)
    return digest


def read_text(database: Database, digest: str) -> str:
    parts = database.query("SELECT content FROM sstudy_text WHERE digest = ? ORDER BY part", digest)
    if not parts:
        raise StoreError(f"{database.address.shown} is damaged: it lacks the text {digest}.")
    return "".join(content for (content,) in parts)


def replace_text(database: Database, key: str, text: str) -> None:
    """Store a text that may change, under a key of letters and digits that is no digest."""

    def replace() -> None:
        database.execute("DELETE FROM sstudy_text WHERE digest = ?", key)
        write_text(database, text, key)

    database.transaction(replace)


def texts_under(database: Database, prefix: str) -> dict[str, str]:
    """Return the texts whose keys start with `prefix`, by the rest of the key."""
    texts: dict[str, str] = {}
    for key, content in database.query(
        "SELECT digest, content FROM sstudy_text WHERE digest > ? AND digest < ? "
        "ORDER BY digest, part",
        *(prefix, f"{prefix}z"),
    ):
        texts[key.removeprefix(prefix)] = texts.get(key.removeprefix(prefix), "") + content
    return texts
