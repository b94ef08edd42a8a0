"""Shows how a run is going: a bar on a terminal, and ever sparser plain lines in a log."""

import sys
import time
from datetime import timedelta
from typing import Any

_FIRST_LINE_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 600


class Progress:
    def __init__(self, study: str, *, is_shown: bool) -> None:
        self.n_failed = 0
        self._study = study
        self._is_shown = is_shown
        self._bar: Any = None
        self._began = time.monotonic()
        self._next_line = self._began + _FIRST_LINE_SECONDS
        self._settled_before: int | None = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    def notify(self, message: str) -> None:
        """Say what the user must know, even if progress is not shown."""
        if self._bar:
            self._bar.console.print(f"{self._study}: {message}", markup=False, highlight=False)
        else:
            print(f"{self._study}: {message}", file=sys.stderr, flush=True)

    def tell(self, message: str) -> None:
        if self._is_shown:
            self.notify(message)

    def update(self, planned: int, left: int) -> None:
        if not self._is_shown:
            return
        now, left = time.monotonic(), max(left, 0)
        if self._settled_before is None:
            self._settled_before = planned - left
            if left:
                self.tell(f"{left:,} of {planned:,} replications to run")
                self._bar = _start_bar(self._study) if sys.stderr.isatty() else None
        elapsed, settled = now - self._began, planned - left
        rate = (settled - self._settled_before) / max(elapsed, 1e-9)
        time_left = timedelta(seconds=round(min(left / rate, 1e10))) if rate > 0 else "?"
        text = f"{settled:,}/{planned:,} run, {self.n_failed:,} failed, {time_left} left"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], total=planned, completed=settled, text=text)
        elif now >= self._next_line:
            self._next_line = now + min(elapsed, _LONGEST_PAUSE_SECONDS)
            self.tell(text)


def _start_bar(study: str) -> Any:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.TextColumn("{task.fields[text]}"),
        console=Console(stderr=True),
        refresh_per_second=4,
        transient=True,
    )
    bar.add_task(study, text="")
    bar.start()
    return bar
