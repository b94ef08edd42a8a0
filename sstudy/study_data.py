"""What a store holds for one study, in memory: the input of every analysis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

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
        A row per finished replication, sorted by `configuration` and `replication`, with its
        `elapsed_seconds` and the device it `ran_on`.
    outputs
        A column per output, row by row with `finished`. Columns that hold None, lists, arrays or
        mixed types have dtype object. A number that a replication did not return is NaN.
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
