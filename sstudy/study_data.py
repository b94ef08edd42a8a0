"""What a store holds for one study, in memory: the input of every analysis."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from datetime import datetime

    import numpy as np
    import pandas as pd

    from sstudy.store.values import Column


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """One start of a runner."""

    started: datetime
    host: str
    versions: dict[str, str]
    code_version: int = 1
    commit: str = ""
    is_kept: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class StudyData:
    """Replications refer to configurations by row number, since True, 1 and "1" are three levels.

    Attributes
    ----------
    configurations
        A column per factor and a row per configuration, in the grid's order. A factor that a
        part of the grid lacks is None there.
    n_planned
        The replications asked of each configuration.
    finished
        A row per finished replication, sorted by `configuration` and `replication`. If details
        were read, it has `elapsed_seconds`, the steps' seconds and the device that it `ran_on`.
    outputs
        A column per output, row by row with `finished`. Those that hold anything but numbers,
        bools or strings of one type have dtype object. A number that is absent is NaN.
    failures
        `configuration`, `replication`, `failure_kind`, `failure_message`, `traceback`.
    warnings
        `configuration`, `replication`, `warning`, `n_warnings`.
    paired
        Factors whose levels share their random numbers, replication by replication.
    unrepeatable
        Outputs that the checks found to differ when a replication is repeated.
    runs
        The runs that made these results, oldest first.
    code
        If the code has had several versions, a row per configuration: the versions that its rows
        were `made_with`, and if there are several generations, the fields of its `Lineage`.
    pooled
        Factors that summaries average over. The configurations of one average are side by side.
    n_left_out
        The finished replications of each configuration that `where` or `complete` has removed.
    flags
        Outputs of zeros and ones that stand for False and True.
    n_elsewhere
        Results that the store also holds, of other configurations or of more replications.
    """

    name: str
    configurations: pd.DataFrame
    n_planned: np.ndarray
    finished: pd.DataFrame
    outputs: pd.DataFrame
    failures: pd.DataFrame
    warnings: pd.DataFrame
    paired: tuple[str, ...] = ()
    volatile: tuple[str, ...] = ()
    unrepeatable: tuple[str, ...] = ()
    seed: int | None = None
    runs: tuple[RunRecord, ...] = ()
    code: pd.DataFrame | None = None
    pooled: tuple[str, ...] = ()
    n_left_out: np.ndarray | None = None
    flags: tuple[str, ...] = ()
    n_elsewhere: int = 0

    @property
    def factors(self) -> list[str]:
        return [name for name in self.configurations.columns if name not in self.pooled]

    def subset(self, keep: np.ndarray) -> StudyData:
        """Keep the marked configurations, and number them again."""
        return self.repeated(keep.nonzero()[0])[0]

    def repeated(self, chosen: np.ndarray) -> tuple[StudyData, np.ndarray]:
        """Take the configurations with these numbers, as often as they are listed.

        Also return the old position of each row of `finished`.
        """
        import numpy as np

        def taken(rows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
            if not rows["configuration"].is_monotonic_increasing:
                rows = rows.sort_values("configuration", kind="stable")
            counts = np.bincount(rows["configuration"], minlength=len(self.configurations))
            sizes = counts[chosen]
            shifts = (np.cumsum(counts) - counts)[chosen] - (np.cumsum(sizes) - sizes)
            positions = shifts.repeat(sizes) + np.arange(sizes.sum())
            owners = np.arange(len(chosen)).repeat(sizes)
            return rows.take(positions).reset_index(drop=True).assign(
                configuration=owners
            ), positions

        finished, positions = taken(self.finished)
        data = replace(
            self,
            configurations=self.configurations.take(chosen).reset_index(drop=True),
            n_planned=self.n_planned[chosen],
            finished=finished,
            outputs=self.outputs.take(positions).reset_index(drop=True),
            failures=taken(self.failures)[0],
            warnings=taken(self.warnings)[0],
            code=None if self.code is None else self.code.take(chosen).reset_index(drop=True),
            n_left_out=None if self.n_left_out is None else self.n_left_out[chosen],
        )
        return data, positions


class Source(Protocol):
    """A study's rows, which may be too many to hold at once."""

    outline: StudyData
    """Right in all but `finished` and `outputs`."""
    outputs: list[str]
    n_done: np.ndarray

    def numeric_outputs(self) -> list[str]: ...

    def nested_outputs(self) -> list[str]:
        """Return those that may hold more than one value a row, and cost more to read."""

    def column(self, output: str) -> Column:
        """Return an output as it is stored, which needs no object for each row."""

    def subset(self, keep: np.ndarray) -> Source: ...

    def read(
        self,
        outputs: Collection[str] | None = None,
        *,
        details: bool = False,
        most: int | None = None,
    ) -> StudyData:
        """Return the rows, or each configuration's first `most`, with these outputs or more."""

    def portions(
        self, outputs: Collection[str] | None = None, *, details: bool = False
    ) -> Iterator[StudyData]:
        """Yield the rows in order, a few tens of megabytes at a time."""
