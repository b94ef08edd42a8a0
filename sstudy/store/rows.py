"""A snapshot's results as one long table, whose long columns are read only on request."""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sstudy.store.outcomes import results_of
from sstudy.store.results import Apart, StoredBlock
from sstudy.store.snapshot import Snapshot
from sstudy.store.values import ABSENT, Column, kinds_of, sliced

Ranges = Sequence[tuple[int, int]]
"""Sorted (start, stop) of rows in the table."""

# With no more than this, the store is not needed again.
_READ_AT_ONCE_BYTES = 2**24


@dataclass
class _Pieces:
    """One column. Rows that no piece covers lack it; a float stands for all its rows."""

    starts: list[int] = field(default_factory=list)
    stops: list[int] = field(default_factory=list)
    pieces: list[Any] = field(default_factory=list)

    def add(self, start: int, size: int, piece: Any) -> None:
        if type(piece) is list:
            if self.stops and self.stops[-1] == start and type(self.pieces[-1]) is list:
                self.pieces[-1] += piece[:size]
                self.stops[-1] += size
                return
            piece = piece[:size]
        self.starts.append(start)
        self.stops.append(start + size)
        self.pieces.append(piece)

    def covering(self, start: int, stop: int) -> Iterator[tuple[int | None, int, int]]:
        """Yield (a piece's number or None, and the part of it) for consecutive rows."""
        at = bisect_right(self.stops, start)
        while start < stop:
            first = self.starts[at] if at < len(self.starts) else stop
            if start < first:
                yield None, 0, min(first, stop) - start
                start = first
            else:
                yield at, start - first, min(self.stops[at], stop) - first
                start, at = self.stops[at], at + 1


class StoredRows:
    """Rows are in the order of the grid, and within a configuration in that of the replications."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._table = results_of(snapshot.database)
        self._lock = threading.Lock()
        self._outputs: dict[str, _Pieces] = {}
        self._timings: dict[str, _Pieces] = {}
        self._kinds: dict[str, set[str]] = {}
        devices: dict[str, int] = {}
        blocks, n_rows = [], 0
        for position, found in self._in_order():
            block = found.block
            size = min(block.stop, snapshot.targets[found.configuration]) - block.start
            device = devices.setdefault(found.origin.device, len(devices))
            blocks.append(
                (position, block.start, size, device, found.n_bytes_apart, found.origin.run)
            )
            for table, columns in ((self._outputs, block.outputs), (self._timings, block.timings)):
                for name, piece in columns.items():
                    (table.get(name) or table.setdefault(name, _Pieces())).add(n_rows, size, piece)
            n_rows += size
        self.devices = list(devices)
        self.n_rows = n_rows
        index = np.array(blocks, np.int64).reshape(-1, 6).T
        self._position, self._first_replication, self._size, self._device, self._n_bytes = index[:5]
        self._run = index[5]
        self.runs: set[int] = set(self._run.tolist())
        self._stop = np.cumsum(self._size)
        self.counts = np.bincount(self._position, self._size, len(snapshot.targets)).astype(
            np.int64
        )
        self.is_in_memory = self._read_if_small()

    @property
    def outputs(self) -> list[str]:
        return list(self._outputs)

    @property
    def timings(self) -> list[str]:
        return list(self._timings)

    def kinds(self, output: str) -> set[str]:
        """Name the types that the output has in any row."""
        if output not in self._kinds:
            column = self._outputs[output]
            kinds = [set(p.kinds) if type(p) is Apart else kinds_of(p) for p in column.pieces]
            has_gaps = sum(column.stops) - sum(column.starts) < self.n_rows
            self._kinds[output] = set().union(*kinds, ["Absent"] * has_gaps)
        return self._kinds[output]

    def identities(self, ranges: Ranges, details: bool) -> tuple[np.ndarray, ...]:
        """Return each row's place in the grid and its replication.

        With `details`, its device's number and its run follow.
        """
        low, high = np.array(ranges, np.int64).reshape(-1, 2).T
        firsts, lasts = np.searchsorted(self._stop, low, "right"), np.searchsorted(self._stop, high)
        n_blocks = np.where(low < high, lasts - firsts + 1, 0)
        block, owner = _counting(firsts, n_blocks), np.repeat(np.arange(len(low)), n_blocks)
        first_row = self._stop[block] - self._size[block]
        start = np.maximum(first_row, low[owner])
        size = np.minimum(self._stop[block], high[owner]) - start
        return (
            np.repeat(self._position[block], size),
            _counting(self._first_replication[block] + start - first_row, size),
            *(np.repeat(of[block], size) for of in (self._device, self._run) if details),
        )

    def origins(self) -> set[tuple[int, int]]:
        """Return each (place in the grid, run) that has rows."""
        return set(zip(self._position.tolist(), self._run.tolist(), strict=True))

    def has(self, positions: np.ndarray, replications: np.ndarray) -> np.ndarray:
        """Say for each of these replications whether it is among the rows."""
        if not len(self._position):
            return np.zeros(len(positions), bool)
        # Complex numbers sort by their real part first.
        firsts = self._position + 1j * self._first_replication
        block = np.searchsorted(firsts, positions + 1j * replications, "right") - 1
        offset = replications - self._first_replication[block]
        return (self._position[block] == positions) & (offset >= 0) & (offset < self._size[block])

    def pieces(self, name: str, ranges: Ranges, *, is_timing: bool = False) -> Iterator[Column]:
        """Yield a column's values for these rows."""
        column = (self._timings if is_timing else self._outputs).get(name, _Pieces())
        parts = [part for start, stop in ranges for part in column.covering(start, stop)]
        numbers = dict.fromkeys(at for at, _, _ in parts if at is not None)
        with self._lock:
            apart = [column.pieces[at] for at in numbers if type(column.pieces[at]) is Apart]
            loaded, previous = self._table.load(apart), None
            piece: Any = None
            for at, start, stop in parts:
                if at is None:
                    yield np.full(stop, np.nan) if is_timing else [ABSENT] * stop
                    continue
                if at != previous:
                    piece, previous = column.pieces[at], at
                    piece = next(loaded) if type(piece) is Apart else piece
                yield (
                    np.full(stop - start, piece)
                    if type(piece) is float
                    else sliced(piece, start, stop)
                )

    def split(self, ranges: Ranges, most_rows: int, most_bytes: int) -> Iterator[Ranges]:
        """Cut the rows into portions of about that size, between blocks."""
        load = np.cumsum(self._size / most_rows + self._n_bytes / most_bytes).astype(int)
        cuts = [*self._stop[np.flatnonzero(np.diff(load, prepend=0))].tolist(), self.n_rows]
        portions: dict[int, list[tuple[int, int]]] = {}
        for start, stop in ranges:
            while start < stop:
                at = bisect_right(cuts, start)
                portions.setdefault(at, []).append((start, min(stop, cuts[at])))
                start = cuts[at]
        yield from portions.values() if portions else [[]]

    def _in_order(self) -> Iterator[tuple[int, StoredBlock]]:
        snapshot = self._snapshot
        blocks: dict[int, list[StoredBlock]] = {at: [] for at in snapshot.targets}
        for found in self._table.scan(snapshot.targets):
            if found.origin.step <= snapshot.steps.get(found.origin.run, -1):
                blocks[found.configuration].append(found)
        for position, at in enumerate(snapshot.targets):
            yield from ((position, found) for found in blocks.pop(at))

    def _read_if_small(self) -> bool:
        columns = [*self._outputs.values(), *self._timings.values()]
        apart = [(c, at) for c in columns for at, p in enumerate(c.pieces) if type(p) is Apart]
        wanted = [column.pieces[at] for column, at in apart]
        if sum(piece.n_bytes for piece in wanted) > _READ_AT_ONCE_BYTES:
            return False
        for (column, at), piece in zip(apart, self._table.load(wanted), strict=True):
            column.pieces[at] = piece
        return True


def _counting(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the ranges from each start, of each size, end to end."""
    numbers = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    numbers += np.arange(len(numbers))
    return numbers
