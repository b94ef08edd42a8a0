"""The files, environment variables and other values from outside the fingerprint."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

import psutil

from sstudy.definition.design import Design
from sstudy.errors import WorkerError
from sstudy.execution.checks.findings import Findings
from sstudy.execution.messages import EDITED, OpenedFile, Report
from sstudy.execution.payload.environment import CREDENTIALS
from sstudy.fingerprint.arrays import file_digest, stamp_of
from sstudy.fingerprint.code import Code, describe_level, possible_parts
from sstudy.fingerprint.named_files import NamedFiles
from sstudy.store.history import DATED_FILES
from sstudy.store.notes import BESIDE_STUDY, Notes, describe_file

MOST_FILES = 20_000
_VARIABLE, _LEVEL_TYPE = "environment variable ", "the type of "
_OF_THE_JOB = re.compile(
    r"(SLURM|PBS|LSB|SGE|RAY|SSTUDY)_.*|.*_NUM_THREADS|CUDA_VISIBLE_DEVICES|JOB_ID|"
    r"TMPDIR|HOSTNAME|HOME|USER|PWD|PATH"
)


class Change(NamedTuple):
    name: str
    is_certain: bool
    """False if it may have no effect, so that running a sample again can clear it."""
    digest: str = ""
    level: int | None = None


class Inputs:
    def __init__(self, design: Design, code: Code) -> None:
        self._design = design
        self._code = code
        home = code.fingerprinter.home_file
        self._folder = os.path.join(
            os.path.dirname(os.path.abspath(home)) if home else os.getcwd(), ""
        )
        self._digests: dict[str, list[str] | None] = {}
        # Those in `depends_on` are in the fingerprint, of just the configurations that need them.
        self._declared = {os.path.abspath(file) for file in code.fingerprinter.files}
        self._written: set[str] = set()
        self._may_be_outputs: dict[str, str] = {}
        self._named = NamedFiles(design, code, self._folder)

    def record_start(self, notes: Notes) -> None:
        notes.values |= self._values
        for path in islice(self._named.files, MOST_FILES):
            name = self._portable(path)
            if not self._is_declared(name) and (now := self._file_now(name)):
                notes.named_files[name] = now

    def record(self, report: Report, findings: Findings) -> None:
        """Raise WorkerError if workers have read two versions of a file."""
        variables = {
            _VARIABLE + name
            for name in report.variables
            if name not in CREDENTIALS and not _OF_THE_JOB.fullmatch(name)
        }
        known = findings.notes
        if report.files or not variables <= known.values.keys():
            with findings.changing() as notes:
                notes.values |= {name: _variable_digest(name) for name in variables}
                for file in report.files:
                    if not self._is_declared(name := self._portable(file.name)):
                        self._record_file(notes, name, file)

    def changes_since(self, notes: Notes) -> Iterator[Change]:
        for files, is_certain in ((notes.files, True), (notes.named_files, False)):
            for name, read in files.items():
                # A file that is absent cannot be read by mistake.
                found = read if self._is_declared(name) else self._file_now(name, read) or read
                if found[0] != read[0]:
                    yield Change(
                        describe_file(name), is_certain and not self._is_new(name), found[0]
                    )
        for name in {*notes.values, *self._values}:
            before, now = notes.values.get(name), self._value_now(name)
            if before != now and name.startswith(_LEVEL_TYPE):
                if (level := self._levels.get(name)) is not None:
                    yield Change(name, False, now or "", level)
            elif before and now and before != now:
                yield Change(name, False, now)

    def _record_file(self, notes: Notes, name: str, file: OpenedFile) -> None:
        """A file is an output if replications write it, or if it is new whenever they read it."""
        is_input = name in notes.files or not file.may_be_output
        before = notes.files[name][0] if name in notes.files else self._may_be_outputs.get(name)
        is_other = file.digest == EDITED or before not in (None, file.digest)
        if not file.stamp or name in self._written or (is_other and not is_input):
            if len(self._written) < MOST_FILES:
                self._written.add(name)
            notes.files.pop(name, None)
            notes.named_files.pop(name, None)
        elif is_other:
            raise WorkerError(
                f"Replications have read two versions of {name.removeprefix(BESIDE_STUDY)}: it "
                "was edited during the run, or differs between nodes. The stored results are "
                "those of the first."
            )
        elif len(notes.files) + len(self._may_be_outputs) < MOST_FILES:
            (notes.files if is_input else notes.named_files)[name] = [file.digest, file.stamp]
            self._may_be_outputs |= {} if is_input else {name: file.digest}

    def _is_new(self, name: str) -> bool:
        path = name.replace(BESIDE_STUDY, self._folder, 1)
        return (
            path.endswith(DATED_FILES) and os.stat(path).st_mtime > psutil.Process().create_time()
        )

    def _is_declared(self, name: str) -> bool:
        return os.path.abspath(name.replace(BESIDE_STUDY, self._folder, 1)) in self._declared

    def _portable(self, path: str) -> str:
        is_beside = path.startswith(self._folder)
        return BESIDE_STUDY + path.removeprefix(self._folder) if is_beside else path

    def _file_now(self, name: str, before: list[str] | None = None) -> list[str] | None:
        path = name.replace(BESIDE_STUDY, self._folder, 1)
        with suppress(OSError):
            stamp = stamp_of(os.stat(path))
            if before and before[1] == stamp:
                return before
            if name not in self._digests:
                self._digests[name] = [file_digest(path), stamp]
        return self._digests.get(name)

    def _value_now(self, name: str) -> str | None:
        return _variable_digest(name) if name.startswith(_VARIABLE) else self._values.get(name)

    @cached_property
    def _values(self) -> Mapping[str, str]:
        """1 and 1.0 are one level, but the function gets whichever is written."""
        types = {
            _LEVEL_TYPE + describe_level(level): spelt
            for level in self._design.grid.levels
            if not level.is_object and (spelt := _types(level.value)) != _types(level.label)
        }
        listings = {
            f"the files that match {text}": names for text, names in self._named.listings.items()
        }
        return types | listings | possible_parts(self._code)

    @cached_property
    def _levels(self) -> dict[str, int]:
        levels = enumerate(self._design.grid.levels)
        return {_LEVEL_TYPE + describe_level(level): at for at, level in levels}


def _types(value: object) -> str:
    members = sorted(set(map(_types, value))) if isinstance(value, list | tuple) else []
    return " ".join([type(value).__name__, *members])


def _variable_digest(name: str) -> str:
    """Too short to give away a password."""
    value = os.environ.get(name.removeprefix(_VARIABLE))
    return blake2b(ascii((name, value)).encode(), digest_size=2).hexdigest()
