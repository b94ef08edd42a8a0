"""The options of one run."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from sstudy.definition.design import Design, seconds, whole_number
from sstudy.errors import StudyError
from sstudy.store.registration import OnChange
from sstudy.store.runs import DEFAULT_LEASE_SECONDS

Window = Callable[[Design, int, int], tuple[int, int]]
"""Given a configuration's place in the grid and its count, says which replications to run."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What `run` takes.

    Attributes
    ----------
    workers
        Worker processes. By default, as many as the allotted cores or the Ray cluster hold.
    ray
        The address of a running Ray cluster, or "auto".
    on_change
        What to do where stored results came from other code: "refuse", "keep" or "redo".
    max_time
        Seconds after which nothing more is started.
    shard
        "I/N", with I from 1 to N: run only that share of the replications.
    lease
        Seconds of silence after which other runners take over this one's claims.
    check
        Whether to run a sample of replications again, to see that they repeat.
    progress
        Whether to show progress on standard error.
    """

    workers: int | None = None
    ray: str | None = None
    on_change: OnChange = "refuse"
    max_time: float | None = None
    shard: str | None = None
    lease: float = DEFAULT_LEASE_SECONDS
    check: bool = True
    progress: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole_number(self.workers, "workers", most=100_000)
        if self.max_time is not None:
            seconds(self.max_time, "max_time")
        if not 1 <= seconds(self.lease, "lease") <= 86_400:
            raise StudyError(f"`lease` must be from 1 to 86,400 seconds; got {self.lease!r}.")


def shard_window(design: Design, shard: str | None) -> Window:
    if shard is None:
        return lambda design, position, count: (0, count)
    if design.precision:
        raise StudyError(
            "A study with `precision` cannot be sharded: no shard sees all its results."
        )
    given = re.fullmatch(r"(\d+)/(\d+)", str(shard).strip())
    if not given or not 1 <= int(given[1]) <= int(given[2]):
        raise StudyError(f"`shard` must be I/N with I from 1 to N, such as 3/10; got {shard!r}.")
    number, n_shards = int(given[1]), int(given[2])

    def window(design: Design, position: int, count: int) -> tuple[int, int]:
        # Rotated by the configuration's values, so that remainders spread over the shards.
        key = design.family_key(design.grid.configurations[position])
        turn, block = (number + zlib.crc32(key.encode())) % n_shards, design.block or 1
        start, stop = (-(-count // block) * part // n_shards * block for part in (turn, turn + 1))
        return min(start, count), min(stop, count)

    return window
