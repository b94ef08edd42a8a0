"""Records the files and environment variables that replications read."""

import os
import stat
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from sstudy.definition.seeds import spec_from_later_finders
from sstudy.execution.messages import OpenedFile, Report
from sstudy.execution.worker.study import Setup
from sstudy.fingerprint.arrays import stamp_of
from sstudy.fingerprint.origins import Origins, is_installed

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/etc/", "/usr/lib/", "/usr/share/")
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages", "__pycache__"})
_SOURCE_READERS = frozenset({"importlib._bootstrap", "importlib._bootstrap_external", "linecache"})
_LOOK_UPS = (os.getenv.__code__, Mapping.get.__code__, Mapping.__contains__.__code__)
_WRITING = os.O_WRONLY | os.O_CREAT
_MOST_REMEMBERED = 100_000
# A file's date comes from a clock that ticks only every few milliseconds.
_CLOCK_SECONDS = 0.02


class Inputs:
    """It is an import finder too, for the user's modules that a replication imports."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._origins = Origins(setup.own_packages)
        self._folder = os.getcwd()
        self._known: dict[str, OpenedFile] = {}
        self._report = Report()
        self._since = time.time()

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)
        note_variable = self._note_variable

        class Environment(type(os.environ)):  # type: ignore[misc]
            def __getitem__(self, name: str) -> str:
                note_variable(name)
                return super().__getitem__(name)

        os.environ.__class__ = Environment

    def hand_over(self, report: Report) -> None:
        report.files, report.variables = self._report.files, self._report.variables
        self._report, self._since = Report(), time.time()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = spec_from_later_finders(self, name, path, target)
        if spec and isinstance(loader := spec.loader, SourceFileLoader):
            if (text := self._setup.sources.get(name)) is not None:
                # The file may have been edited since the run began.
                loader.get_code = lambda _: loader.source_to_code(text, loader.path)  # type: ignore[method-assign, assignment]
            elif not is_installed(Path(loader.path)) and not name.startswith("sstudy"):
                self._note_file(loader.path)
        return spec

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            for module in _callers(sys._getframe(1)):
                if module in _SOURCE_READERS:
                    return
                if self._origins.is_loaded_own(module):
                    break
            self._note_file(os.fsdecode(arguments[0]), arguments[2])

    def _note_file(self, given: str, flags: int = os.O_RDONLY) -> None:
        try:
            path = os.path.abspath(given)
            if path.startswith(_SYSTEM_FOLDERS) or _LIBRARY_FOLDERS & set(path.split(os.sep)):
                return
            is_relative = not os.path.isabs(given) and os.getcwd() == self._folder
            status = None if flags & _WRITING else os.stat(path)
        except (OSError, ValueError):
            return
        file = OpenedFile(os.path.normpath(given) if is_relative else path, path, "")
        if status:
            began = max(self._since - _CLOCK_SECONDS, self._setup.started)
            is_recent = min(status.st_mtime, status.st_ctime) >= began
            file = file._replace(
                stamp=stamp_of(status), may_be_output=is_recent or bool(flags & os.O_RDWR)
            )
        known = self._known.get(file.name)
        if (
            known != file
            and (not known or known.stamp)
            and (not status or stat.S_ISREG(status.st_mode))
        ):
            self._report.files.append(file)
            if len(self._known) < _MOST_REMEMBERED:
                self._known[file.name] = file

    def _note_variable(self, name: str) -> None:
        frame = sys._getframe(2)
        # Copying the whole environment, as for a subprocess, looks up no variable in particular.
        while frame.f_code in _LOOK_UPS and frame.f_back:
            frame = frame.f_back
        if self._origins.is_loaded_own(next(_callers(frame))):
            self._report.variables.add(name)


def _callers(frame: FrameType | None) -> Iterator[str]:
    while frame:
        namespace: Mapping[str, Any] = frame.f_globals
        yield namespace.get("__name__", "")
        frame = frame.f_back
