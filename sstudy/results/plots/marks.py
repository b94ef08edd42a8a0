"""Points with intervals, marked where replications are missing."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sstudy.results.measures.usable_rows import is_incomplete, n_used, replications_note
from sstudy.results.plots.layout import Facets
from sstudy.results.plots.style import literal, restyled

_SIZE = 4.5
_NAMED_LINES = 4


def draw_points(
    facets: Facets,
    ax: Axes,
    positions: np.ndarray,
    rows: pd.DataFrame,
    look: dict[str, Any],
    *,
    horizontal: bool = False,
) -> None:
    """Draw a filled point if complete, a hollow one if not, and a cross on the axis if empty."""
    estimate = rows["estimate"].to_numpy(dtype=float)
    empty = np.isnan(estimate)
    partial = is_incomplete(rows) & ~empty
    order = slice(None, None, -1 if horizontal else 1)
    point = {"color": look["color"], "marker": look["marker"], "markersize": _SIZE, "ls": ""}

    full = ~empty & ~partial
    ax.plot(*(positions[full], estimate[full])[order], **point)
    if partial.any():
        point |= {"markerfacecolor": "white", "markersize": _SIZE + 1.5, "zorder": 2.5}
        ax.plot(*(positions[partial], estimate[partial])[order], **point, gid="incomplete")
        facets.add_key("incomplete", Line2D([], [], **restyled(point, color="0.3", marker="o")))
    if empty.any():
        point |= {"marker": "x", "markersize": _SIZE + 1}
        edge = ax.get_yaxis_transform() if horizontal else ax.get_xaxis_transform()
        place = (positions[empty], np.full(empty.sum(), 0.03))[order]
        ax.plot(*place, **point, transform=edge, gid="empty")
        facets.add_key("no estimate", Line2D([], [], **restyled(point, color="0.3")))


def summary_note(summary: pd.DataFrame, intervals: str, unit: str = "point") -> str:
    counted = replications_note(summary, unit) if "n_planned" in summary else ""
    return f"{intervals} {counted}".strip()


def name_incomplete(facets: Facets, ax: Axes, panel: pd.DataFrame) -> None:
    """List a panel's incomplete configurations in its corner."""
    partial = panel[is_incomplete(panel)]
    if partial.empty:
        return
    lines = [
        f"{facets.line_name(position)} ({used:,} of {planned:,})".strip()
        for position, used, planned in zip(
            partial.index, n_used(partial), partial["n_planned"], strict=True
        )
    ]
    if len(lines) > _NAMED_LINES:
        lines[_NAMED_LINES - 1 :] = [f"and {len(lines) - _NAMED_LINES + 1} more"]
    text = literal("\n".join(["Incomplete:", *lines]))
    place: dict[str, Any] = {"transform": ax.transAxes, "ha": "right", "va": "bottom"}
    ax.text(0.98, 0.03, text, fontsize=7, gid="incomplete", in_layout=False, **place)


def dodge(number: int, n_lines: int) -> float:
    """Return the offset that sets one of several lines' points beside the others."""
    return 0.6 * (number - (n_lines - 1) / 2) / n_lines
