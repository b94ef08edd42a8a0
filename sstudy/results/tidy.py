"""A study's rows as tidy frames, and parts of a study."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from sstudy.columns import DETAIL_COLUMNS
from sstudy.study_data import StudyData


def owners(rows: pd.DataFrame) -> np.ndarray:
    """Return the configuration number of each row."""
    return rows["configuration"].to_numpy(dtype=np.int64)


def side_by_side(*frames: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([frame.reset_index(drop=True) for frame in frames], axis=1)


def with_factors(data: StudyData, rows: pd.DataFrame) -> pd.DataFrame:
    """Replace each row's configuration number by its levels."""
    return side_by_side(data.configurations.take(owners(rows)), rows.drop(columns="configuration"))


def count(data: StudyData, rows: pd.DataFrame) -> np.ndarray:
    return np.bincount(owners(rows), minlength=len(data.configurations))


def progress(data: StudyData) -> pd.DataFrame:
    return data.configurations.assign(
        n_planned=data.n_planned,
        n_done=count(data, data.finished),
        n_failed=count(data, data.failures),
    )


def frame(data: StudyData, details: bool) -> pd.DataFrame:
    identity = with_factors(data, data.finished[["configuration", "replication"]])
    extra = [data.finished[list(DETAIL_COLUMNS)]] if details else []
    return side_by_side(identity, data.outputs, *extra)


def subset(data: StudyData, keep: np.ndarray) -> StudyData:
    """Keep the marked configurations, and number them again."""
    renumbered = np.cumsum(keep) - 1

    def kept(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[keep[owners(rows)]]
        return rows.assign(configuration=renumbered[owners(rows)]).reset_index(drop=True)

    return replace(
        data,
        configurations=data.configurations[keep].reset_index(drop=True),
        n_planned=data.n_planned[keep],
        finished=kept(data.finished),
        outputs=data.outputs.iloc[keep[owners(data.finished)]].reset_index(drop=True),
        failures=kept(data.failures),
        warnings=kept(data.warnings),
    )
