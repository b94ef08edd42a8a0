"""Points with intervals, marked where replications are missing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sstudy.results import conventions, levels
from sstudy.results.measures.usable_rows import is_incomplete, n_used, replications_note
from sstudy.results.plots.layout import Facets
from sstudy.results.plots.style import literal, restyled
from sstudy.results.text import join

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
    # Settings that vary are in the layout.
    settings = conventions.settings_notes(
        summary, levels.varying(summary, conventions.settings(summary))
    )
    return " ".join(filter(None, [intervals, counted, *settings]))


def name_incomplete(
    facets: Facets, ax: Axes, panel: pd.DataFrame, inner: Sequence[str] = ()
) -> None:
    """List a panel's incomplete configurations in its corner."""
    partial = panel[is_incomplete(panel)]
    if partial.empty:
        return
    names = facets.line_names(partial.index.to_numpy(), inner)
    lines = [
        join([name, f" ({used:,} of {planned:,})"]) if name else f"{used:,} of {planned:,}"
        for name, used, planned in zip(names, n_used(partial), partial["n_planned"], strict=True)
    ]
    if len(lines) > _NAMED_LINES:
        lines[_NAMED_LINES - 1 :] = [f"and {len(lines) - _NAMED_LINES + 1} more"]
    text = literal(join(["Incomplete:", *lines], "\n"))
    place: dict[str, Any] = {"transform": ax.transAxes, "ha": "right", "va": "bottom"}
    ax.text(0.98, 0.03, text, fontsize=7, gid="incomplete", in_layout=False, **place)


def make_room_for_incomplete(facets: Facets) -> None:
    """Extend the panels downward, so that their lists of incomplete lines hide no data."""
    axes = list(facets.axes.flat)
    lists = [text for ax in axes for text in ax.texts if text.get_gid() == "incomplete"]
    if not lists:
        return
    inches = 0.15 * max(text.get_text().count("\n") + 1 for text in lists)
    share = inches / max(facets.figure.get_figheight() / len(facets.axes) - 0.7 - inches, 0.5)
    # Shared limits are all read before any is changed.
    for ax, (bottom, top) in [(ax, ax.get_ylim()) for ax in axes]:
        ax.set_ylim(bottom - share * (top - bottom), top)


def dodge(number: int, n_lines: int) -> float:
    """Return the offset that sets one of several lines' points beside the others."""
    return 0.6 * (number - (n_lines - 1) / 2) / n_lines
