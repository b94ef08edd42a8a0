"""Lollipop plots: each estimate on a stem from its ideal value, with its interval."""

from __future__ import annotations

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sstudy.errors import StudyError
from sstudy.results import conventions, levels
from sstudy.results.naming import nested_order
from sstudy.results.plots import measures as by_measure
from sstudy.results.plots.layout import Facets, Layout
from sstudy.results.plots.marks import dodge, draw_points, summary_note
from sstudy.results.plots.style import GUIDE, Figure, literal

MAX_LINES = 100


def plot_lollipop(
    summary: pd.DataFrame,
    y: levels.Factors,
    *,
    measures: levels.Factors = None,
    guide: by_measure.Guide = None,
    confidence: float | None = None,
    **layout: Unpack[Layout],
) -> Figure:
    """Plot any summary with a line per level of `y`, and a panel per measure.

    Stems start at `guide`: by default at the summary's confidence for coverage, and at zero for
    the rest. `confidence` is for a summary that does not carry its own.
    """
    summary = by_measure.prepared(summary, measures, confidence)
    factors = levels.as_names(y)
    line_of = number_lines(summary, factors)
    origins = np.nan_to_num(by_measure.guides(summary, guide))
    layout = by_measure.with_panel_per_measure(summary, factors, layout, "sharex")
    n_beside = levels.group(summary, levels.as_names(layout.get("hue"))).max() + 1
    height = np.clip(0.12 * n_beside, 0.3, 0.6) * (line_of.max() + 1)
    layout.setdefault("panel_size", (2.9, 0.8 + height))
    facets = Facets(summary, factors, **layout)
    for ax, panel in facets.panels():
        for origin in conventions.distinct(origins[panel.index]):
            ax.axvline(origin, **GUIDE)
        lines = list(facets.lines(panel))
        for number, (rows, look) in enumerate(lines):
            heights = line_of[rows.index] + dodge(number, len(lines))
            stems = heights, origins[rows.index], rows["estimate"]
            ax.hlines(*stems, color=look["color"], linewidth=1.2)
            for limit, bracket in [("ci_low", "$($"), ("ci_high", "$)$")]:
                ax.plot(
                    rows[limit], heights, ls="", marker=bracket, mew=0.2, color=look["color"], ms=8
                )
            draw_points(facets, ax, heights, rows, look, horizontal=True)
        label_lines(facets, ax, line_of, factors)
    intervals = f"Parentheses: {conventions.confidence_text(summary)} Monte Carlo intervals."
    return facets.finish(facets.value_name(), "", summary_note(summary, intervals), linestyle="")


def number_lines(frame: pd.DataFrame, factors: list[str]) -> np.ndarray:
    """Return the line, from the top, on which each row is drawn."""
    levels.require_factors(factors, levels.keys_of(frame))
    line_of = nested_order(frame, factors)
    if line_of.max() >= MAX_LINES:
        raise StudyError(
            f"A plot shows at most {MAX_LINES} levels of `y`; got {line_of.max() + 1:,}."
        )
    return line_of


def label_lines(facets: Facets, ax: Axes, line_of: np.ndarray, factors: list[str]) -> None:
    firsts = levels.first_rows(line_of)
    ax.set_yticks(np.arange(len(firsts)), map(literal, facets.describe(firsts, factors)))
    ax.set_ylim(len(firsts) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=4)
