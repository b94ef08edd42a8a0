"""The replications of one configuration that have not been run, and who holds them."""

from bisect import bisect_right
from collections.abc import Container, Iterable

FREE = 0
END = 2**62

Entry = tuple[int, int, int]
"""(start, stop, the run that holds it or FREE)"""


class Ledger:
    """Sorted, disjoint ranges. The last reaches to END, so asking for more needs no write."""

    __slots__ = ("ranges",)

    def __init__(self, ranges: Iterable[Entry] = ()) -> None:
        self.ranges = sorted(ranges) or [(0, END, FREE)]

    def count(self, start: int = 0, stop: int = END, holders: Container[int] | None = None) -> int:
        """Count the replications to run from `start` to `stop`, or only those of `holders`."""
        return sum(
            [
                min(high, stop) - max(low, start)
                for low, high, run in self.ranges
                if low < stop and high > start and (holders is None or run in holders)
            ]
        )

    def stop_after(self, count: int) -> int:
        """Return the lowest number below which `count` replications are still to run."""
        for low, high, _ in self.ranges:
            if count <= high - low:
                return low + count if count > 0 else 0
            count -= high - low
        return END

    def finish(self, start: int, stop: int) -> list[tuple[int, int]]:
        """Strike out replications, whoever holds them; return those that nobody had finished."""
        return self._move(start, stop, None, None, END)

    def hand_over(
        self, start: int, stop: int, holders: Container[int], run: int, most: int = END
    ) -> list[tuple[int, int]]:
        """Give `run` the first `most` replications that `holders` have; return them."""
        return self._move(start, stop, holders, run, most)

    def _move(
        self, start: int, stop: int, holders: Container[int] | None, to: int | None, most: int
    ) -> list[tuple[int, int]]:
        ranges = self.ranges
        first = last = max(0, bisect_right(ranges, (start, END, END)) - 2)
        moved: list[tuple[int, int]] = []
        pieces: list[Entry] = []
        while last < len(ranges) and ranges[last][0] <= stop:
            low, high, run = ranges[last]
            last += 1
            cut_start = max(low, start)
            cut_stop = min(high, stop, cut_start + most)
            if cut_start >= cut_stop or (holders is not None and run not in holders):
                _append(pieces, low, high, run)
                continue
            _append(pieces, low, cut_start, run)
            if to is not None:
                _append(pieces, cut_start, cut_stop, to)
            _append(pieces, cut_stop, high, run)
            most -= cut_stop - cut_start
            if moved and moved[-1][1] == cut_start:
                cut_start = moved.pop()[0]
            moved.append((cut_start, cut_stop))
        ranges[first:last] = pieces
        return moved


def ledger_without(settled: Iterable[tuple[int, int]], held: Iterable[Entry] = ()) -> Ledger:
    """Return the ledger of everything but the sorted ranges `settled`, keeping who `held` what."""
    gaps, start = [], 0
    for low, high in settled:
        if low > start:
            gaps.append((start, low, FREE))
        start = max(start, high)
    ledger = Ledger([*gaps, (start, END, FREE)])
    for low, high, run in held:
        ledger.hand_over(low, high, {FREE}, run)
    return ledger


def _append(ranges: list[Entry], start: int, stop: int, run: int) -> None:
    if start < stop:
        if ranges and ranges[-1][1:] == (start, run):
            start = ranges.pop()[0]
        ranges.append((start, stop, run))
