"""Makes frames of a snapshot: of some of its configurations, and some of its outputs."""

import copy
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sstudy.columns import VERSION, free_name
from sstudy.definition.labels import missed_zero
from sstudy.store.database import Row
from sstudy.store.history import PastRun, StudyHistory
from sstudy.store.outcomes import WARNINGS, rows_below
from sstudy.store.records import ELAPSED
from sstudy.store.rows import Ranges, StoredRows
from sstudy.store.snapshot import Snapshot
from sstudy.store.values import ABSENT, Column, as_list, joined, kinds_of
from sstudy.study_data import RunRecord, StudyData
from sstudy.versions import Version

_NUMBERS = {"int", "float", "large", "unsigned", "Absent"}
_SCALARS = _NUMBERS | {"bool", "NoneType"}
_NESTED = {"ndarray", "list", "Named", "Frame", "bytes"}
_ROWS_PER_PORTION, _BYTES_PER_PORTION = 2**20, 2**25


class StoredStudy:
    """A `Source` that reads from a store."""

    def __init__(self, snapshot: Snapshot) -> None:
        database, plan = snapshot.database, snapshot.plan
        self._snapshot = snapshot
        self._rows = rows = StoredRows(snapshot)
        self._positions = np.arange(len(snapshot.targets))
        self.outputs = rows.outputs
        self.n_done = rows.counts
        labels = snapshot.labels()
        factors = dict.fromkeys([*plan.factors, *(factor for row in labels for factor in row)])
        history = StudyHistory(database, plan.study)
        runs = [run for run in history.runs.values() if run.id in rows.runs]
        self._editions = {run.id: history.editions[run.id].number for run in runs}
        self._version_column = free_name(VERSION, [*factors, *self.outputs])
        failures = self._frame(
            snapshot.failures, {"failure_kind": "str", "failure_message": "str", "traceback": "str"}
        )
        self.outline = StudyData(
            name=plan.study,
            configurations=pd.DataFrame(
                {factor: _levels([row.get(factor) for row in labels]) for factor in factors}
            ),
            n_planned=np.fromiter(snapshot.targets.values(), np.int64, len(snapshot.targets)),
            finished=self._finished([], details=True),
            outputs=pd.DataFrame(),
            failures=failures,
            warnings=self._warnings(failures),
            paired=tuple(plan.paired),
            volatile=tuple(plan.volatile),
            unrepeatable=tuple(
                dict.fromkeys(name for one in runs for name in one.notes.unrepeatable)
            ),
            seed=plan.seed,
            runs=tuple(_run_records(runs, self._editions)),
            code=self._code(history),
            n_elsewhere=snapshot.n_elsewhere,
        )
        database.close() if rows.is_in_memory else snapshot.release()

    def numeric_outputs(self) -> list[str]:
        return [name for name in self.outputs if self._rows.kinds(name) <= _SCALARS]

    def nested_outputs(self) -> list[str]:
        return [name for name in self.outputs if self._rows.kinds(name) & _NESTED]

    def column(self, output: str) -> Column:
        try:
            return joined(list(self._rows.pieces(output, self._ranges())) or [[]])
        finally:
            self._snapshot.release()

    def subset(self, keep: np.ndarray) -> Self:
        some = copy.copy(self)
        some._positions, some.n_done = self._positions[keep], self.n_done[keep]
        some.outline = self.outline.subset(keep)
        return some

    def read(
        self,
        outputs: Collection[str] | None = None,
        *,
        details: bool = False,
        most: int | None = None,
    ) -> StudyData:
        return self._read(self._ranges(most), outputs, details)

    def portions(
        self, outputs: Collection[str] | None = None, *, details: bool = False
    ) -> Iterator[StudyData]:
        for ranges in self._rows.split(self._ranges(), _ROWS_PER_PORTION, _BYTES_PER_PORTION):
            yield self._read(ranges, outputs, details)

    def _ranges(self, most: int | None = None) -> Ranges:
        starts = (np.cumsum(self._rows.counts) - self._rows.counts)[self._positions]
        stops = starts + (self.n_done if most is None else np.minimum(self.n_done, most))
        is_apart = starts[1:] != stops[:-1]
        firsts, lasts = starts[np.append(True, is_apart)], stops[np.append(is_apart, True)]
        return list(zip(firsts.tolist(), lasts.tolist(), strict=True))

    def _read(self, ranges: Ranges, outputs: Collection[str] | None, details: bool) -> StudyData:
        rows = self._rows
        try:
            finished = self._finished(ranges, details)
            columns = {
                name: _series(rows.pieces(name, ranges), len(finished), rows.kinds(name))
                for name in self.outputs
                if outputs is None or name in outputs
            }
        finally:
            self._snapshot.release()
        values = pd.DataFrame(columns, index=finished.index, copy=False)
        return replace(self.outline, finished=finished, outputs=values)

    def _finished(self, ranges: Ranges, details: bool) -> pd.DataFrame:
        position, replication, *origin = self._rows.identities(ranges, details)
        if len(self._positions) < len(self._rows.counts):
            position = np.searchsorted(self._positions, position)
        columns: dict[str, Any] = {"configuration": position, "replication": replication}
        for name in dict.fromkeys([ELAPSED, *self._rows.timings]) if details else ():
            pieces = self._rows.pieces(name, ranges, is_timing=True)
            columns[name] = _series(pieces, len(position), {"float"})
        if details:
            columns["ran_on"] = pd.Categorical.from_codes(origin[0], self._rows.devices)
        if details and len(set(self._editions.values())) > 1:
            columns[self._version_column] = pd.Series(self._editions).loc[origin[1]].to_numpy()
        return pd.DataFrame(columns, copy=False)

    def _code(self, history: StudyHistory) -> pd.DataFrame | None:
        ids, lineages = list(self._snapshot.targets), self._snapshot.lineages
        if len(set(self._editions.values())) < 2 and not lineages:
            return None
        made_with: list[set[Version]] = [set() for _ in ids]
        for position, run in self._rows.origins():
            made_with[position].add(history.version(run, ids[position]))
        table = pd.DataFrame(lineages) if lineages else pd.DataFrame()
        return table.assign(made_with=made_with)

    def _warnings(self, failures: pd.DataFrame) -> pd.DataFrame:
        """Leave out those of replications that were stored after the snapshot."""
        snapshot, place = self._snapshot, ["configuration", "replication"]
        rows = rows_below(
            snapshot.database, "replication, message, times", WARNINGS, snapshot.targets
        )
        found = self._frame(rows, {"warning": "str", "n_warnings": "int64"})
        failed = pd.MultiIndex.from_frame(found[place]).isin(
            pd.MultiIndex.from_frame(failures[place])
        )
        is_known = failed | self._rows.has(*found[place].to_numpy().T)
        return found[is_known].reset_index(drop=True)

    def _frame(self, rows: Iterable[Row], columns: dict[str, str]) -> pd.DataFrame:
        dtypes = {"configuration": "int64", "replication": "int64", **columns}
        found = pd.DataFrame(list(rows), columns=list(dtypes)).astype(dtypes)
        ids = pd.Index(np.fromiter(self._snapshot.targets, np.int64))
        found["configuration"] = ids.get_indexer(found["configuration"])
        return found.sort_values(["configuration", "replication"], ignore_index=True)


def _levels(labels: list[Any]) -> pd.Series:
    zero = missed_zero(set(labels))
    labels = labels if zero is None else [0 if label == zero else label for label in labels]
    return _series([labels], len(labels), kinds_of(labels))


def _series(pieces: Iterable[Column], size: int, kinds: set[str]) -> pd.Series:
    """Use a numeric or string dtype only where it changes no value."""
    dtype: Any = object
    if kinds <= {"int", "large"}:
        dtype = np.int64
    elif kinds <= {"int", "float", "Absent"}:
        dtype = np.float64
    elif kinds == {"bool"}:
        dtype = np.bool_
    filler = np.nan if kinds <= _NUMBERS else None
    values, start = np.empty(size, dtype), 0
    for piece in pieces:
        if dtype is object:
            piece = as_list(_writable(piece))
        if isinstance(piece, list):
            items = [filler if x is ABSENT else x for x in piece] if "Absent" in kinds else piece
            piece = np.fromiter(items, dtype, len(piece))
        assert isinstance(piece, np.ndarray)
        values[start : start + len(piece)] = piece
        start += len(piece)
    return pd.Series(values, dtype="str" if kinds == {"str"} else values.dtype, copy=False)


def _writable(column: Column) -> Column:
    """Arrays are decoded in place, as views of bytes."""
    if isinstance(column, list):
        return [item.copy() if type(item) is np.ndarray else item for item in column]
    return column.copy() if isinstance(column, np.ndarray) else column


def _run_records(runs: list[PastRun], editions: dict[int, int]) -> Iterator[RunRecord]:
    """Yield a record for each run, or several if its workers had different versions."""
    for run in runs:
        for variant in range(max(map(len, run.libraries.values()), default=1)):
            yield RunRecord(
                started=run.started,
                host=run.host,
                versions={
                    n: used[min(variant, len(used) - 1)] for n, used in run.libraries.items()
                },
                code_version=editions[run.id],
                commit=run.notes.commit,
                is_kept=run.notes.is_kept,
            )
