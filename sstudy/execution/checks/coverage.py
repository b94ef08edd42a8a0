"""Which rows the order check wants most: a leak may reach only one level of one factor."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sstudy.definition.grid import Grid
from sstudy.execution.worker.study import Setup

_MOST_LEVELS_OF_A_FACTOR = 12
_MOST_URGENT_CHECKS = 12
_ANY_LEVEL = -1


class Exposure(NamedTuple):
    """What a worker had been through when it made a row."""

    levels: tuple[int, ...]
    n_levels_run: int
    changes: Mapping[str, bool]
    """Shared objects that were changed before it: True if overwritten, False if grown."""
    recent_changes: Mapping[str, bool]
    """Those that were changed about then, perhaps later."""


class Coverage:
    def __init__(self, grid: Grid, setup: Setup) -> None:
        sizes = Counter(level.factor for level in grid.levels)
        self._followed = {
            at
            for at, level in enumerate(grid.levels)
            if sizes[level.factor] <= _MOST_LEVELS_OF_A_FACTOR
        }
        self._shared_levels = setup.shared_levels
        self._checked_after: Counter[int] = Counter()
        self._cleared: set[tuple[str, int, bool]] = set()
        self._n_urgent = 0
        self._lock = threading.Lock()

    def followed(self, levels: Iterable[int]) -> set[int]:
        return self._followed.intersection(levels)

    def is_wanted(self, exposure: Exposure) -> bool:
        """Say whether one of its levels has had no check since the worker met other levels."""
        levels = [_ANY_LEVEL, *self.followed(exposure.levels)]
        return any(self._checked_after[level] < exposure.n_levels_run for level in levels)

    def is_urgent(self, exposure: Exposure) -> bool:
        """Say whether it follows a change that is not yet known to be harmless to it."""
        return self._n_urgent < _MOST_URGENT_CHECKS and not self._doubts(exposure) <= self._cleared

    def note_check(self, exposure: Exposure, *, is_over_budget: bool) -> None:
        with self._lock:
            self._n_urgent += is_over_budget
            doubts = self._doubts(exposure)
            self._cleared |= doubts | {(name, level, False) for name, level, _ in doubts}
            for level in [_ANY_LEVEL, *self.followed(exposure.levels)]:
                self._checked_after[level] = max(self._checked_after[level], exposure.n_levels_run)

    def _doubts(self, exposure: Exposure) -> set[tuple[str, int, bool]]:
        doubts = set()
        for changes, is_before in ((exposure.changes, True), (exposure.recent_changes, False)):
            for name, is_overwritten in changes.items():
                level = self._shared_levels.get(name)
                if level is None or level in exposure.levels:
                    # What has only grown is usually a cache, and a level reaches only its own rows.
                    readers = (
                        self.followed(exposure.levels) if is_overwritten and level is None else ()
                    )
                    doubts |= {(name, reader, is_before) for reader in [_ANY_LEVEL, *readers]}
        return doubts
