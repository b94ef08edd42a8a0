"""What plots of several performance measures share."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from sstudy.results import levels
from sstudy.results.plots.layout import Layout


def choose(summary: pd.DataFrame, measures: levels.Factors) -> pd.DataFrame:
    if measures is None:
        return summary
    wanted = levels.as_names(measures)
    chosen = summary[levels.matching(summary, {"measure": wanted})]
    return chosen.iloc[np.argsort(chosen["measure"].map(wanted.index).to_numpy(), kind="stable")]


def named(layout: Layout) -> list[str]:
    roles = layout.get("hue"), layout.get("style"), layout.get("row"), layout.get("col")
    return [factor for factors in roles for factor in levels.as_names(factors)]


def with_panel_per_measure(
    summary: pd.DataFrame, layout: Layout, value_axis: Literal["sharex", "sharey"]
) -> Layout:
    """Give each measure or output that the layout leaves out its own panels, on its own scale."""
    scales = levels.varying(summary, [key for key in ("output", "measure") if key in summary])
    layout = layout.copy()
    if unnamed := [key for key in scales if key not in named(layout)]:
        if layout.get("col") or value_axis == "sharey":
            layout["row"] = [*unnamed, *levels.as_names(layout.get("row"))]
        else:
            layout["col"] = unnamed
            layout.setdefault("wrap", None if layout.get("row") else 3)
    if set(scales) & set(levels.as_names(layout.get("row"))):
        layout.setdefault(value_axis, False if layout.get("wrap") else "row")
    elif set(scales) & set(levels.as_names(layout.get("col"))):
        layout.setdefault(value_axis, False if layout.get("wrap") else "col")
    return layout


def ideal(rows: pd.DataFrame, confidence: float) -> float | None:
    """Return the value that a perfect estimator has on these rows' measure, if there is one."""
    ideals = dict.fromkeys(["bias", "relative_bias", "relative_error", "relative_precision"], 0.0)
    ideals |= dict.fromkeys(["coverage", "bias_eliminated_coverage"], confidence)
    return ideals.get(_only(rows, "measure"))


def value_name(summary: pd.DataFrame, labels: dict[str, str]) -> str:
    name = _only(summary, "measure") or _only(summary, "output") or "estimate"
    return labels.get(name, name)


def _only(rows: pd.DataFrame, column: str) -> str:
    return rows[column].iloc[0] if column in rows and rows[column].nunique() == 1 else ""
