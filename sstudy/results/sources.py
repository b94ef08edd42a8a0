"""Rows that are in memory, and summaries that take a few configurations at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from sstudy.results import levels, tidy
from sstudy.results.measures.outputs import holds_numbers
from sstudy.results.measures.pairs import Counterparts, Reference
from sstudy.results.measures.usable_rows import one_warning_for_all
from sstudy.results.messages import unknown
from sstudy.store.values import ABSENT, Column, as_list, taken
from sstudy.study_data import Source, StudyData

ROWS_AT_ONCE = 2_000_000


class InMemory:
    """A `Source` whose rows are at hand. `nested` outputs are read when they are asked for."""

    def __init__(
        self,
        data: StudyData,
        nested: Mapping[str, Callable[[], Column]] | None = None,
        order: Iterable[str] = (),
    ) -> None:
        self.outline = data
        self._nested = {n: read for n, read in (nested or {}).items() if n not in data.outputs}
        known = [*data.outputs.columns, *self._nested]
        self.outputs = [name for name in dict.fromkeys([*order, *known]) if name in known]
        self.n_done = tidy.count(data, data.finished)

    @classmethod
    def of(cls, source: Source) -> InMemory:
        if isinstance(source, InMemory):
            return source
        nested = {name: partial(source.column, name) for name in source.nested_outputs()}
        flat = [name for name in source.outputs if name not in nested]
        return cls(source.read(flat, details=True), nested, source.outputs)

    def numeric_outputs(self) -> list[str]:
        return [name for name, column in self.outline.outputs.items() if holds_numbers(column)]

    def nested_outputs(self) -> list[str]:
        return list(self._nested)

    def column(self, output: str) -> Column:
        if output in self._nested:
            return self._nested[output]()
        return self.outline.outputs[output].tolist()

    def with_outline(self, data: StudyData) -> InMemory:
        return InMemory(data, self._nested, self.outputs)

    def without_outputs(self, names: Collection[str]) -> InMemory:
        flat = self.outline.outputs.drop(columns=list(names), errors="ignore")
        nested = {name: read for name, read in self._nested.items() if name not in names}
        return InMemory(replace(self.outline, outputs=flat), nested, self.outputs)

    def taken(self, data: StudyData, rows: np.ndarray) -> InMemory:
        finished, outputs = (
            part.take(rows).reset_index(drop=True) for part in (data.finished, data.outputs)
        )
        return self._moved(replace(data, finished=finished, outputs=outputs), rows)

    def repeated(self, configurations: np.ndarray) -> InMemory:
        return self._moved(*self.outline.repeated(configurations))

    def subset(self, keep: np.ndarray) -> InMemory:
        return self.repeated(np.flatnonzero(keep))

    def _moved(self, data: StudyData, rows: np.ndarray) -> InMemory:
        nested = {name: partial(_read_rows, read, rows) for name, read in self._nested.items()}
        return InMemory(data, nested, self.outputs)

    def read(
        self,
        outputs: Collection[str] | None = None,
        *,
        details: bool = False,
        most: int | None = None,
    ) -> StudyData:
        data = self.outline
        if most is not None:
            first = data.finished.groupby("configuration").cumcount().to_numpy() < most
            return self.taken(data, np.flatnonzero(first)).read(outputs)
        nested = {
            name: pd.Series(np.fromiter(_present(read()), object), dtype=object)
            for name, read in self._nested.items()
            if outputs is None or name in outputs
        }
        values = data.outputs.assign(**nested)
        return replace(data, outputs=values[[name for name in self.outputs if name in values]])

    def portions(
        self, outputs: Collection[str] | None = None, *, details: bool = False
    ) -> Iterator[StudyData]:
        yield self.read(outputs)


def _read_rows(read: Callable[[], Column], rows: np.ndarray) -> Column:
    return taken(read(), rows)


def _present(column: Column) -> Iterator[object]:
    return (None if value is ABSENT else value for value in as_list(column))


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
    if isinstance(source, InMemory) or source.n_done.sum() <= ROWS_AT_ONCE:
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
