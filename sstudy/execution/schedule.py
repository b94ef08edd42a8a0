"""Which replications to claim next: of random unfinished configurations, a second's worth."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass

from sstudy.store.ledger import Ledger
from sstudy.store.records import Span

BATCH_SECONDS = 1.0
_SHORTEST_BATCH_SECONDS = 0.02
_MOST_REPLICATIONS_PER_BATCH = 25_000
_MOST_TASKS_PER_BATCH = 1_000
# Storing a large result takes longer than making it.
_STORED_BYTES_PER_SECOND = 20e6


@dataclass(slots=True, eq=False)
class Work:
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
    """What one replication costs."""
    failures_in_a_row: int = 0


class Schedule:
    def __init__(self, works: Iterable[Work]) -> None:
        self.works = {work.id: work for work in works}
        self.unfinished: set[int] = set()
        self.abandoned: set[int] = set()
        self.left = 0
        self.planned = sum(work.stop - work.start for work in self.works.values())
        self.free: Counter[float] = Counter()
        self.mine: Counter[float] = Counter()
        self._typical_seconds: dict[float, float] = {}
        self._open: dict[float, list[Work]] = defaultdict(list)
        self._listed: set[int] = set()
        self._random = random.Random()

    def see(self, work: Work, ledger: Ledger, run: int, takeable: Container[int]) -> None:
        left = free = mine = 0
        for start, stop, holder in ledger.ranges:
            size = min(stop, work.stop) - max(start, work.start)
            if size > 0:
                left += size
                free += size * (holder in takeable)
                mine += size * (holder == run)
        if work.id in self.abandoned:
            free = 0
        self.left += left - work.left
        self.mine[work.lane] += mine - work.mine
        work.left, work.mine = left, mine
        self._set_free(work, free)
        if left and work.id not in self.abandoned:
            self.unfinished.add(work.id)
        else:
            self.unfinished.discard(work.id)

    def set_stop(self, work: Work, stop: int) -> None:
        self.planned += stop - work.stop
        work.stop = stop

    def abandon(self, configurations: Collection[int]) -> None:
        self.abandoned.update(configurations)
        self.unfinished.difference_update(configurations)
        for configuration in configurations:
            self._set_free(self.works[configuration], 0)

    def learn(self, span: Span) -> None:
        work = self.works[span.configuration]
        work.failures_in_a_row = 0 if span.results else work.failures_in_a_row + len(span.failures)
        if span.seconds:
            storing = len(span.results[-1][2]) / _STORED_BYTES_PER_SECOND if span.results else 0
            work.seconds = max(span.seconds / (span.stop - span.start), storing)
            typical = self._typical_seconds.get(work.lane, work.seconds)
            # The geometric mean forgets a first replication that paid for imports.
            self._typical_seconds[work.lane] = (typical * work.seconds) ** 0.5

    def is_quick(self, lane: float) -> bool:
        """Say whether claiming ahead pays. Long replications are left for whoever is free first."""
        return self._typical_seconds.get(lane, BATCH_SECONDS) < BATCH_SECONDS / 4

    def pick(self, lane: float, n_workers: int) -> list[tuple[Work, int]]:
        """Return configurations and counts for one batch, and count them as no longer free."""
        typical = self._typical_seconds.get(lane, BATCH_SECONDS)
        seconds = BATCH_SECONDS
        if n_workers > 1:
            # Towards the end batches shrink, so that the workers finish together.
            share = self.free[lane] * typical / (2 * n_workers)
            seconds = min(seconds, max(share, _SHORTEST_BATCH_SECONDS))
        picked: list[tuple[Work, int]] = []
        room = _MOST_REPLICATIONS_PER_BATCH
        while len(picked) < _MOST_TASKS_PER_BATCH and (work := self._draw(lane)):
            cost = work.seconds or typical
            count = min(work.free, room, max(int(seconds / cost), not picked))
            if count <= 0:
                break
            picked.append((work, count))
            self._set_free(work, work.free - count)
            seconds, room = seconds - count * cost, room - count
        return picked

    def _draw(self, lane: float) -> Work | None:
        candidates = self._open[lane]
        while candidates:
            at = int(self._random.random() * len(candidates))
            if candidates[at].free:
                return candidates[at]
            self._listed.remove(candidates[at].id)
            candidates[at] = candidates[-1]
            candidates.pop()
        return None

    def _set_free(self, work: Work, free: int) -> None:
        self.free[work.lane] += free - work.free
        work.free = free
        if free and work.id not in self._listed:
            self._listed.add(work.id)
            self._open[work.lane].append(work)
