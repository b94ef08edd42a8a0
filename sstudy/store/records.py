"""What workers hand to the store. Workers import this module, so it needs no database."""

import math
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sstudy.store.values import ABSENT, Column, are_same, as_list, joined, sliced

ELAPSED = "elapsed_seconds"
FAILURE_KINDS = ("exception", "crash", "timeout", "output")


class Failure(NamedTuple):
    replication: int
    kind: str
    """One of FAILURE_KINDS."""
    message: str
    traceback: str

    def described(self) -> str:
        if self.kind == "exception":
            return self.traceback.strip() or self.message
        return (
            self.message if self.kind == "output" else f"{self.message}\n{self.traceback}".strip()
        )


@dataclass(slots=True)
class Block:
    """The results of consecutive replications, as columns."""

    start: int
    stop: int
    outputs: dict[str, Column]
    timings: dict[str, Column | float]
    """The seconds of the function and of each step: for each replication, or one for all."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Several times as fast as the default, and a wide grid sends one for each configuration.
        return Block, (self.start, self.stop, self.outputs, self.timings)

    @classmethod
    def of_rows(
        cls, start: int, rows: list[dict[str, Any]], timings: dict[str, Column | float]
    ) -> "Block":
        names = rows[0].keys()
        if not all(row.keys() == names for row in rows):
            names = {name: None for row in rows for name in row}.keys()
        outputs: dict[str, Column] = {n: [row.get(n, ABSENT) for row in rows] for n in names}
        return cls(start, start + len(rows), outputs, timings)

    def rows(self) -> list[dict[str, Any]]:
        columns = {name: as_list(column) for name, column in self.outputs.items()}
        return [
            {name: values[at] for name, values in columns.items() if values[at] is not ABSENT}
            for at in range(self.stop - self.start)
        ]

    def seconds(self) -> float:
        """Return what these replications would cost by themselves, steps included."""
        size = self.stop - self.start
        timings = self.timings.values()
        return float(sum([t * size if isinstance(t, float) else sum(as_list(t)) for t in timings]))

    def differences(self, other: "Block", ignored: Container[str] = ()) -> dict[str, int]:
        """Return the outputs that differ in the same replications, each with the first of those."""
        found, absent = {}, [ABSENT] * (self.stop - self.start)
        for name in {*self.outputs, *other.outputs}:
            mine, theirs = self.outputs.get(name, absent), other.outputs.get(name, absent)
            if name not in ignored and not are_same(mine, theirs):
                pairs = enumerate(zip(as_list(mine), as_list(theirs), strict=True), self.start)
                if (
                    first := next((at for at, pair in pairs if not are_same(*pair)), None)
                ) is not None:
                    found[name] = first
        return found

    def within(self, start: int, stop: int) -> "Block":
        start, stop = max(start, self.start), min(stop, self.stop)
        if (start, stop) == (self.start, self.stop):
            return self
        low, high = start - self.start, stop - self.start
        return Block(
            start,
            stop,
            {name: sliced(column, low, high) for name, column in self.outputs.items()},
            {
                n: t if isinstance(t, float) else sliced(t, low, high)
                for n, t in self.timings.items()
            },
        )


def join_blocks(blocks: list[Block]) -> Block:
    """Join consecutive blocks. A timing that is one for all becomes the mean."""
    if len(blocks) == 1:
        return blocks[0]
    sizes = [block.stop - block.start for block in blocks]
    outputs = {
        name: joined(
            [
                b.outputs[name] if name in b.outputs else [ABSENT] * n
                for b, n in zip(blocks, sizes, strict=True)
            ]
        )
        for name in {name: None for block in blocks for name in block.outputs}
    }
    timings: dict[str, Column | float] = {}
    for name in {name: None for block in blocks for name in block.timings}:
        parts = list(zip((b.timings.get(name, math.nan) for b in blocks), sizes, strict=True))
        if all(isinstance(part, float) for part, _ in parts):
            timings[name] = sum(part * size for part, size in parts) / sum(sizes)  # type: ignore[operator, misc]
        else:
            timings[name] = joined([[t] * n if isinstance(t, float) else t for t, n in parts])
    return Block(blocks[0].start, blocks[-1].stop, outputs, timings)


@dataclass(slots=True)
class TaskResult:
    """Consecutive replications of one configuration that have been run, whatever came of them."""

    configuration: int
    start: int
    stop: int
    device: str
    seconds: float = 0
    n_bytes: int = 0
    blocks: list[Block] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    warnings: list[tuple[int, dict[str, int]]] = field(default_factory=list)
    """(replication, how often each message came)"""

    def __reduce__(self) -> tuple[Any, ...]:
        place = self.configuration, self.start, self.stop, self.device
        return TaskResult, (
            *place,
            self.seconds,
            self.n_bytes,
            self.blocks,
            self.failures,
            self.warnings,
        )

    def within(self, start: int, stop: int) -> "TaskResult":
        if (start, stop) == (self.start, self.stop):
            return self
        part = TaskResult(self.configuration, start, stop, self.device, n_bytes=self.n_bytes)
        part.blocks = [
            b.within(start, stop) for b in self.blocks if b.start < stop and start < b.stop
        ]
        part.failures = [failure for failure in self.failures if start <= failure[0] < stop]
        part.warnings = [warning for warning in self.warnings if start <= warning[0] < stop]
        return part


def failures_of(start: int, stop: int, kind: str, message: str, traceback: str) -> list[Failure]:
    """One call may make many replications. Only the first keeps the traceback."""
    return [Failure(at, kind, message, traceback * (at == start)) for at in range(start, stop)]
