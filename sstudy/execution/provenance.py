"""Records where a run's code came from: its text, its object levels and its git commit."""

import os
import re
import subprocess
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sstudy.definition.design import Design
from sstudy.fingerprint.code import Code
from sstudy.fingerprint.source_files import SourceFiles
from sstudy.redaction import redactor
from sstudy.store.database import Database
from sstudy.store.notes import Notes
from sstudy.store.sources import Source, write_source

_MOST_LEVELS, _LONGEST_REPR = 1000, 1000
_GIT_SECONDS = 5


def record_source(database: Database, design: Design, code: Code, notes: Notes) -> None:
    found, hidden = SourceFiles(design, code), redactor()
    files = {name: hidden(text) for name, text in found.texts.items()}
    source = Source(files=files, entry=found.entry, levels=_reprs(design))
    notes.source, notes.commit = write_source(database, source), _commit(found)


def _reprs(design: Design) -> dict[str, str]:
    reprs, hidden = {}, redactor(of_every_variable=True)
    for level in islice((one for one in design.grid.levels if one.is_object), _MOST_LEVELS):
        text = type(level.value).__name__
        with suppress(Exception):
            text = re.sub(" at 0x[0-9a-f]+", "", hidden(repr(level.value)[: 100 * _LONGEST_REPR]))
        reprs[f"{level.factor}={level.label!r}"] = text[:_LONGEST_REPR]
    return reprs


def _commit(found: SourceFiles) -> str:
    """Return the commit, with "+" if the study's files differ from it."""
    folder = Path(found.folder).resolve()
    root = next((one for one in [folder, *folder.parents] if (one / ".git").exists()), None)
    if root is None:
        return ""
    own = [path for path in map(os.path.realpath, found.paths) if Path(path).is_relative_to(root)]
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "status", "--porcelain=v2"]
    with suppress(OSError, subprocess.SubprocessError):
        status = subprocess.run(
            [*command, "--branch", "--no-ahead-behind", "--", *(own or [".git"])],
            cwd=root,
            capture_output=True,
            timeout=_GIT_SECONDS,
        ).stdout.decode(errors="replace")
        if commit := re.search(r"^# branch\.oid ([0-9a-f]+)$", status, re.MULTILINE):
            return commit[1] + "+" * bool(re.search("^[^#]", status, re.MULTILINE))
    return ""
