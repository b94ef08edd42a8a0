"""What a store holds for one study, in memory: the input of every analysis."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from datetime import datetime

    import numpy as np
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """One start of a runner."""

    started: datetime
    host: str
    versions: dict[str, str]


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

    def subset(self, keep: np.ndarray) -> StudyData:
        """Keep the marked configurations, and number them again."""
        renumbered = keep.cumsum() - 1

        def is_kept(rows: pd.DataFrame) -> np.ndarray:
            return keep[rows["configuration"].to_numpy("int64")]

        def kept(rows: pd.DataFrame) -> pd.DataFrame:
            rows = rows[is_kept(rows)].reset_index(drop=True)
            return rows.assign(configuration=renumbered[rows["configuration"].to_numpy("int64")])

        return replace(
            self,
            configurations=self.configurations[keep].reset_index(drop=True),
            n_planned=self.n_planned[keep],
            finished=kept(self.finished),
            outputs=self.outputs.iloc[is_kept(self.finished)].reset_index(drop=True),
            failures=kept(self.failures),
            warnings=kept(self.warnings),
        )


class Source(Protocol):
    """A study's rows, which may be too many to hold at once."""

    outline: StudyData
    """Right in all but `finished` and `outputs`."""
    outputs: list[str]
    n_done: np.ndarray

    def numeric_outputs(self) -> list[str]: ...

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
