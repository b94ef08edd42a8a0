"""A study's rows as tidy frames, and parts of a study."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sstudy.columns import LEFT_OUT, free_name
from sstudy.store.values import Frame, Named, as_returned
from sstudy.study_data import Source, StudyData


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


def progress(source: Source) -> pd.DataFrame:
    outline = source.outline
    grid = outline.configurations
    counts = {"n_planned": outline.n_planned, "n_done": source.n_done}
    counts |= {"n_failed": count(outline, outline.failures)} | left_out(outline)
    return grid.assign(**counts)


def left_out(data: StudyData) -> dict[str, np.ndarray]:
    name = free_name(LEFT_OUT, data.configurations)
    return {} if data.n_left_out is None else {name: data.n_left_out}


def frame(data: StudyData, details: bool, *, as_stored: bool = False) -> pd.DataFrame:
    """With `as_stored`, a Series, a dict or a DataFrame stays a Named or a Frame."""
    identity = with_factors(data, data.finished[["configuration", "replication"]])
    extra = [data.finished.drop(columns=["configuration", "replication"])] if details else []
    outputs = data.outputs
    if not as_stored:
        nested = {name: column for name, column in outputs.items() if column.dtype == object}
        outputs = outputs.copy(deep=False)
        for name, column in nested.items():
            outputs[name] = _as_returned(column)
    return side_by_side(identity, outputs, *extra)


def _as_returned(column: pd.Series) -> pd.Series:
    values = column.tolist()
    if not {Named, Frame, list} & set(map(type, values)):
        return column
    return pd.Series(
        np.fromiter(map(as_returned, values), object, len(values)), column.index, object
    )
