"""What plots of summaries share: a panel for each measure, and its guide lines."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from sstudy.errors import StudyError
from sstudy.results import conventions, levels
from sstudy.results.measures.outputs import as_floats
from sstudy.results.plots.layout import Layout, placed

Guide = float | str | None
"""Where a line is drawn for comparison: a number, or the factor that holds it."""


def prepared(
    summary: pd.DataFrame, measures: levels.Factors, confidence: float | None
) -> pd.DataFrame:
    summary = conventions.with_confidence(conventions.choose(summary, measures), confidence)
    if summary.empty:
        raise StudyError("The summary has no rows to plot.")
    return summary.reset_index(drop=True)


def scales(summary: pd.DataFrame) -> list[str]:
    """Return the columns across which estimates are not on one scale."""
    return levels.varying(summary, conventions.quantities(summary) + conventions.settings(summary))


def with_panel_per_measure(
    summary: pd.DataFrame,
    inner: list[str],
    layout: Layout,
    value_axis: Literal["sharex", "sharey"],
) -> Layout:
    """Give each measure, output or alpha that the layout leaves mixed its own panels and scale."""
    shown = inner + placed(layout)
    levels.require_factors(shown, levels.keys_of(summary) + conventions.settings(summary))
    apart, n_places = scales(summary), levels.group(summary, shown).max()
    layout = layout.copy()
    if mixed := [key for key in apart if levels.group(summary, [*shown, key]).max() > n_places]:
        if layout.get("col") or value_axis == "sharey":
            layout["row"] = [*mixed, *levels.as_names(layout.get("row"))]
        else:
            layout["col"] = mixed
            layout.setdefault("wrap", None if layout.get("row") else 3)
    if set(apart) & set(levels.as_names(layout.get("row"))):
        layout.setdefault(value_axis, False if layout.get("wrap") else "row")
    elif set(apart) & set(levels.as_names(layout.get("col"))):
        layout.setdefault(value_axis, False if layout.get("wrap") else "col")
    return layout


def guides(summary: pd.DataFrame, guide: Guide) -> np.ndarray:
    """Return each row's guide: by default its measure's ideal value, or NaN."""
    if guide is None:
        return conventions.ideals(summary)
    if isinstance(guide, str):
        levels.require_factors([guide], levels.keys_of(summary) + conventions.settings(summary))
        return as_floats(summary[guide], f"The guide {guide!r}")
    if not levels.is_number(guide):
        raise StudyError(f"`guide` is a number, or the factor that holds it; got {guide!r}.")
    return np.full(len(summary), float(guide))
