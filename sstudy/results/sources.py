"""Rows that are in memory, and summaries that take a few configurations at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from sstudy.results import levels, tidy
from sstudy.results.measures.outputs import holds_numbers
from sstudy.results.measures.pairs import Counterparts, Reference
from sstudy.results.measures.usable_rows import one_warning_for_all
from sstudy.results.messages import unknown
from sstudy.study_data import Source, StudyData

ROWS_AT_ONCE = 2_000_000


class InMemory:
    """A `Source` whose rows are all at hand."""

    def __init__(self, data: StudyData) -> None:
        self.outline = data
        self.outputs = list(data.outputs.columns)
        self.n_done = tidy.count(data, data.finished)

    def numeric_outputs(self) -> list[str]:
        return [name for name, column in self.outline.outputs.items() if holds_numbers(column)]

    def subset(self, keep: np.ndarray) -> InMemory:
        return InMemory(self.outline.subset(keep))

    def read(
        self,
        outputs: Collection[str] | None = None,
        *,
        details: bool = False,
        most: int | None = None,
    ) -> StudyData:
        data = self.outline
        if most is None:
            return data
        first = data.finished.groupby("configuration").cumcount().to_numpy() < most
        return replace(data, finished=data.finished[first], outputs=data.outputs[first])

    def portions(
        self, outputs: Collection[str] | None = None, *, details: bool = False
    ) -> Iterator[StudyData]:
        yield self.outline


def read_named(source: Source, names: Iterable[object]) -> StudyData:
    """Read what an analysis names: outputs, timings, or else factors or numbers."""
    wanted = [name for name in names if isinstance(name, str)]
    timings = {*source.outline.finished.columns} - {"configuration", "replication", "ran_on"}
    for name in wanted:
        if (
            name not in {*source.outputs, *timings, *source.outline.configurations}
            and source.n_done.any()
        ):
            raise unknown("output", name, source.outputs)
    return source.read(wanted, details=not timings.isdisjoint(wanted))


def summarise(
    source: Source,
    names: Collection[object],
    summary: Callable[[StudyData], pd.DataFrame],
    reference: Reference | None = None,
) -> pd.DataFrame:
    """Return the summary of the whole, whose rows are each about one configuration."""
    if source.n_done.sum() <= ROWS_AT_ONCE:
        return summary(read_named(source, names))
    grid, frames = source.outline.configurations, []
    with one_warning_for_all():
        for own, needed in _parts(source, reference):
            frame = summary(read_named(source.subset(needed), names))
            both = pd.concat([grid[needed], frame[grid.columns]])
            frame.index = np.flatnonzero(needed)[levels.group(both, grid.columns)[needed.sum() :]]
            frames.append(frame[own[frame.index]])
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def _parts(source: Source, reference: Reference | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Mark each part's configurations, and those with the counterparts that they need."""
    part_of = (np.cumsum(source.n_done) - source.n_done) // ROWS_AT_ONCE
    counterparts = None if reference is None else Counterparts(source.outline, reference)
    for part in np.unique(part_of):
        own = part_of == part
        needed = own.copy()
        if counterparts:
            # A comparison refuses a part in which nothing is compared.
            needed[counterparts.is_compared.argmax()] |= not counterparts.is_compared[own].any()
            needed[counterparts.of[needed & (counterparts.of >= 0)]] = True
        yield own, needed
