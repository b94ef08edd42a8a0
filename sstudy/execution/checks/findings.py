"""What the checks have found in this run, and how they make it start again."""

import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from sstudy.errors import SstudyWarning
from sstudy.execution.checks.rows import FAILURE
from sstudy.execution.main_thread import MainThread
from sstudy.store.notes import Notes

_UNREPEATABLE = (
    "is not repeatable: the same seed gives another value. If it is a timing, list it in "
    "`volatile`. Otherwise its random numbers come from a generator that sstudy cannot seed, such "
    "as default_rng() or one in another process: give that `rng`, or a seed drawn from it."
)
_FLAKY = (
    "a replication that succeeded has failed when a check repeated it, or the other way round. "
    "If it writes files, skip that while SSTUDY_CHECK is set."
)

Start = Literal["", "loaded", "new"]
"""Workers are copies of the user's process if they can be; of a new interpreter; or of nothing."""


class Mode(NamedTuple):
    start: Start = ""
    is_isolated: bool = False


class Restart(Exception):
    """The rows of this run are in doubt, and other workers will get them right."""

    def __init__(self, why: str, mode: Mode, *, is_leak: bool = False) -> None:
        super().__init__(why)
        self.is_leak = is_leak
        self.mode = mode


class StaleResults(Exception):
    """Stored rows no longer repeat."""


class Findings:
    """Any thread may add to them. `publish` hands the notes to the run that will store them."""

    def __init__(
        self,
        study: str,
        volatile: Collection[str],
        main_thread: MainThread,
        notify: Callable[[str], None],
    ) -> None:
        self.notes = Notes()
        self.publish: Callable[[str], None] = lambda notes: None
        self.notify = notify
        self._study = study
        self._volatile = volatile
        self._main_thread = main_thread
        self._lock = threading.Lock()

    @property
    def mode(self) -> Mode:
        return Mode(self.notes.start, self.notes.is_isolated)  # type: ignore[arg-type]

    @contextmanager
    def changing(self) -> Iterator[Notes]:
        with self._lock:
            yield self.notes
            self.publish(self.notes.to_json())

    def inherit(self, earlier: Iterable[Notes], fingerprints: Collection[str]) -> None:
        """Take over what runs of the same code have found."""
        with self.changing() as notes:
            for other in earlier:
                if other.fingerprints and all(one in fingerprints for one in other.fingerprints):
                    notes.is_isolated |= other.is_isolated
                    notes.start = notes.start or other.start
                    notes.unrepeatable = sorted({*notes.unrepeatable, *other.unrepeatable})
                    notes.by_set_order = sorted({*notes.by_set_order, *other.by_set_order})

    def exempt(self) -> set[str]:
        return {*self._volatile, *self.notes.unrepeatable}

    def note_unrepeatable(self, outputs: Collection[str]) -> None:
        if not outputs:
            return
        with self.changing() as notes:
            new = sorted(set(outputs) - self.exempt())
            notes.unrepeatable += new
        for name in new:
            self.warn(_FLAKY if name == FAILURE else f"the output {name!r} {_UNREPEATABLE}")

    def warn(self, message: str) -> None:
        def warn() -> None:
            try:
                warnings.warn(f"In study {self._study!r}, {message}", SstudyWarning, stacklevel=1)
            except SstudyWarning:
                # The script has made warnings errors for the sake of its replications.
                self.notify(message)

        self._main_thread.call(warn)
