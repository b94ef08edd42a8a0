"""The user's code, as a run saw it. It is kept to be read, and is never executed."""

import json
from dataclasses import dataclass, field

from sstudy.store.database import Database
from sstudy.store.texts import read_text, write_text


@dataclass(frozen=True, kw_only=True)
class Source:
    files: dict[str, str] = field(default_factory=dict)
    entry: str = ""
    """The file that defines the study, if one does."""
    levels: dict[str, str] = field(default_factory=dict)
    """The repr of each object level."""


def write_source(database: Database, source: Source) -> str:
    text = json.dumps(vars(source), sort_keys=True)
    return database.transaction(lambda: write_text(database, text))


def read_source(database: Database, digest: str) -> Source:
    return Source(**json.loads(read_text(database, digest))) if digest else Source()
