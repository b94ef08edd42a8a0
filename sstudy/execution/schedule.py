"""Which replications to claim next: of random unfinished configurations, a second's worth."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass

from sstudy.store.ledger import Ledger
from sstudy.store.records import TaskResult

BATCH_SECONDS = 1.0
_SHORTEST_BATCH_SECONDS = 0.02
_MOST_CALLS_PER_BATCH = 25_000
_MOST_TASKS_PER_BATCH = 1_000
# Storing a large result takes longer than making it.
_STORED_BYTES_PER_SECOND = 30e6


@dataclass(slots=True, eq=False)
class ConfigurationState:
    """One configuration as this runner last saw it. Counts are within `start` to `stop`."""

    id: int
    position: int
    """Its place in the grid."""
    fingerprint: str
    lane: float
    start: int
    stop: int
    left: int = 0
    """Replications that nobody has committed."""
    free: int = 0
    mine: int = 0
    seconds: float | None = None
    """What one call costs."""
    failures_in_a_row: int = 0
    family: "list[ConfigurationState] | None" = None
    """The configurations, this one among them, that share steps and so are claimed together."""


Pick = tuple[list[ConfigurationState], int]
"""Configurations, and how many replications to claim of each."""


class Schedule:
    def __init__(
        self, states: Iterable[ConfigurationState], block: int = 1, give_up_after: int = 1
    ) -> None:
        self.give_up_after = give_up_after
        """In replications, and not in calls."""
        self.block = block
        self.states = {state.id: state for state in states}
        self.unfinished: set[int] = set()
        self.abandoned: set[int] = set()
        self.left = 0
        self.planned = sum(state.stop - state.start for state in self.states.values())
        self.free: Counter[float] = Counter()
        self.mine: Counter[float] = Counter()
        self._typical_seconds: dict[float, float] = {}
        self._open: dict[float, list[ConfigurationState]] = defaultdict(list)
        self._listed: set[int] = set()
        self._random = random.Random()

    def see(
        self, state: ConfigurationState, ledger: Ledger, run: int, takeable: Container[int]
    ) -> None:
        left = free = mine = 0
        for start, stop, holder in ledger.ranges:
            size = min(stop, state.stop) - max(start, state.start)
            if size > 0:
                left += size
                free += size * (holder in takeable)
                mine += size * (holder == run)
        # One that keeps failing gets a batch at a time, until it is known to be hopeless or not.
        if state.id in self.abandoned or (mine and state.failures_in_a_row >= self.give_up_after):
            free = 0
        self.left += left - state.left
        self.mine[state.lane] += mine - state.mine
        state.left, state.mine = left, mine
        self._set_free(state, free)
        if left and state.id not in self.abandoned:
            self.unfinished.add(state.id)
        else:
            self.unfinished.discard(state.id)

    def set_stop(self, state: ConfigurationState, stop: int) -> None:
        self.planned += stop - state.stop
        state.stop = stop

    def abandon(self, configurations: Collection[int]) -> None:
        self.abandoned.update(configurations)
        self.unfinished.difference_update(configurations)
        for configuration in configurations:
            self._set_free(self.states[configuration], 0)

    def learn(self, done: TaskResult) -> None:
        state = self.states[done.configuration]
        state.failures_in_a_row = 0 if done.blocks else state.failures_in_a_row + len(done.failures)
        if done.seconds:
            storing = done.n_bytes / _STORED_BYTES_PER_SECOND
            n_calls = math.ceil(done.stop / self.block) - done.start // self.block
            state.seconds = max(done.seconds, storing) / n_calls
            typical = self._typical_seconds.get(state.lane, state.seconds)
            # The geometric mean forgets a first replication that paid for imports.
            self._typical_seconds[state.lane] = (typical * state.seconds) ** 0.5

    def join_families(self, keys: Mapping[int, str]) -> None:
        """Take each configuration's key, in an order that keeps close those that share most."""
        families: dict[tuple[str, float], list[ConfigurationState]] = {}
        for configuration, key in keys.items():
            state = self.states[configuration]
            if len(families.setdefault((key, state.lane), [])) == _MOST_TASKS_PER_BATCH:
                families[key, state.lane] = []
            state.family = families[key, state.lane]
            state.family.append(state)

    def is_quick(self, lane: float) -> bool:
        """Say whether claiming ahead pays. Long replications are left for whoever is free first."""
        return self._typical_seconds.get(lane, BATCH_SECONDS) < BATCH_SECONDS / 4

    def pick(self, lane: float, n_workers: int) -> list[Pick]:
        """Return configurations and counts for one batch, and count them as no longer free."""
        typical = self._typical_seconds.get(lane, BATCH_SECONDS)
        seconds = BATCH_SECONDS
        if n_workers > 1:
            # Towards the end batches shrink, so that the workers finish together.
            share = self.free[lane] / self.block * typical / (2 * n_workers)
            seconds = min(seconds, max(share, _SHORTEST_BATCH_SECONDS))
        picked: list[Pick] = []
        room, n_tasks = _MOST_CALLS_PER_BATCH, 0
        while n_tasks < _MOST_TASKS_PER_BATCH and (state := self._draw(lane)):
            members = (
                [one for one in state.family if one.free and one.family]
                if state.family
                else [state]
            )
            cost = sum([one.seconds or typical for one in members])
            n_free = math.ceil(max([one.free for one in members]) / self.block)
            n_calls = min(n_free, room // len(members), max(int(seconds / cost), not picked))
            if n_calls <= 0:
                break
            picked.append((members, n_calls * self.block))
            for one in members:
                self._set_free(one, max(one.free - n_calls * self.block, 0))
            seconds, room = seconds - n_calls * cost, room - n_calls * len(members)
            n_tasks += len(members)
        return picked

    def _draw(self, lane: float) -> ConfigurationState | None:
        candidates = self._open[lane]
        while candidates:
            at = int(self._random.random() * len(candidates))
            if candidates[at].free:
                return candidates[at]
            self._listed.remove(candidates[at].id)
            candidates[at] = candidates[-1]
            candidates.pop()
        return None

    def _set_free(self, state: ConfigurationState, free: int) -> None:
        self.free[state.lane] += free - state.free
        state.free = free
        if free and state.id not in self._listed:
            self._listed.add(state.id)
            self._open[state.lane].append(state)
