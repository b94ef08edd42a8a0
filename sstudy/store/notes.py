"""What a run found out about its study while it ran. Runs of sstudy 1.0.0 have no notes."""

import json
from dataclasses import dataclass, field
from hashlib import blake2b

from sstudy.store.database import Database
from sstudy.store.texts import replace_text, texts_under

BESIDE_STUDY = "<study>/"


@dataclass(kw_only=True)
class Notes:
    fingerprints: list[str] = field(default_factory=list)
    hardware: list[str] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)
    """The digest and the stamp of each file that a replication opened."""
    named_files: dict[str, list[str]] = field(default_factory=dict)
    """The same for files that the code only names: compiled code or a program may read them."""
    values: dict[str, str] = field(default_factory=dict)
    """Digests of other things that may decide results, such as environment variables."""
    unrepeatable: list[str] = field(default_factory=list)
    """Outputs that differ from themselves."""
    by_set_order: list[str] = field(default_factory=list)
    """Outputs that depend on the order of a set of strings."""
    start: str = ""
    """How its workers had to be started, if not in the usual way."""
    is_isolated: bool = False
    is_kept: bool = False
    """The user has said that its results hold, whatever has changed since."""
    kept: dict[str, str] = field(default_factory=dict)
    """The digests that its inputs had changed to by then."""
    action: str = ""
    """Its `on_change`, or what else the user asked for."""
    source: str = ""
    """The digest of the text that holds the user's code."""
    commit: str = ""

    @staticmethod
    def digests(files: dict[str, list[str]]) -> dict[str, str]:
        return {describe_file(name): digest for name, (digest, _) in files.items()}

    def to_json(self) -> str:
        return json.dumps(vars(self))


def describe_file(name: str) -> str:
    return f"file {name.removeprefix(BESIDE_STUDY)}"


def read_notes(database: Database, study: str) -> dict[int, Notes]:
    texts = texts_under(database, _prefix(study))
    return {int(run): Notes(**json.loads(text)) for run, text in texts.items()}


def write_notes(database: Database, study: str, run: int, notes: str) -> None:
    replace_text(database, f"{_prefix(study)}{run}", notes)


def _prefix(study: str) -> str:
    return f"run{blake2b(study.encode(), digest_size=8).hexdigest()}"
