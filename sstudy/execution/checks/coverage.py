"""Which rows the order check wants most: a leak may reach only one level of one factor."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sstudy.definition.grid import Grid
from sstudy.execution.worker.study import Setup

_MOST_LEVELS_OF_A_FACTOR = 12
_MOST_OVER_BUDGET, _SECONDS_OVER_BUDGET = 12, 1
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
        self._evidence: dict[tuple[str, int, bool], float] = defaultdict(float)
        self._n_over_budget, self._over_budget = 0, 0.0
        self._lock = threading.Lock()

    def followed(self, levels: Iterable[int]) -> set[int]:
        return self._followed.intersection(levels)

    def is_wanted(self, exposure: Exposure) -> bool:
        """Say whether one of its levels has had no check since the worker met other levels."""
        levels = [_ANY_LEVEL, *self.followed(exposure.levels)]
        return any(self._checked_after[level] < exposure.n_levels_run for level in levels)

    def is_urgent(self, exposure: Exposure) -> bool:
        """Say whether it follows a change that is not yet known to be harmless to it."""
        has_room = (
            self._n_over_budget < _MOST_OVER_BUDGET or self._over_budget < _SECONDS_OVER_BUDGET
        )
        return has_room and any(self._evidence[doubt] < 1 for doubt in self._doubts(exposure))

    def note_check(self, exposure: Exposure, *, weight: float, seconds_over_budget: float) -> None:
        """Checks of a total weight of 1 clear a doubt."""
        with self._lock:
            self._n_over_budget += bool(seconds_over_budget)
            self._over_budget += seconds_over_budget
            doubts = self._doubts(exposure)
            for doubt in doubts | {(name, level, False) for name, level, _ in doubts}:
                self._evidence[doubt] += weight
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
