"""Lollipop plots: each estimate on a stem from its ideal value, with its interval."""

from __future__ import annotations

from typing import Unpack

import numpy as np
import pandas as pd

from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.plots import measures as by_measure
from sstudy.results.plots.layout import Facets, Layout
from sstudy.results.plots.marks import dodge, draw_points, summary_note
from sstudy.results.plots.style import GUIDE, Figure, literal

MAX_STEMS = 100


def plot_lollipop(
    summary: pd.DataFrame,
    y: levels.Factors,
    *,
    measures: levels.Factors = None,
    guide: float | None = None,
    confidence: float = 0.95,
    **layout: Unpack[Layout],
) -> Figure:
    """Plot any summary with a line per level of `y`, and a panel per measure.

    Stems start at `guide`: by default at `confidence` for coverage, and at zero for the rest.
    """
    summary = by_measure.choose(summary, measures)
    factors = levels.as_names(y)
    levels.require_factors(factors, levels.keys_of(summary))
    line_of = levels.group(summary, factors)
    firsts = levels.first_rows(line_of)
    if len(firsts) > MAX_STEMS:
        raise StudyError(
            f"A lollipop plot shows at most {MAX_STEMS} levels of `y`; got {len(firsts):,}."
        )
    layout = by_measure.with_panel_per_measure(summary, layout, "sharex")
    layout.setdefault("panel_size", (2.9, 0.8 + 0.3 * len(firsts)))
    facets = Facets(summary, factors, **layout)
    for ax, panel in facets.panels():
        origin = (by_measure.ideal(panel, confidence) or 0) if guide is None else guide
        ax.axvline(origin, **GUIDE)
        lines = list(facets.lines(panel))
        for number, (rows, look) in enumerate(lines):
            heights = line_of[rows.index] + dodge(number, len(lines))
            ax.hlines(heights, origin, rows["estimate"], color=look["color"], linewidth=1.2)
            for limit, bracket in [("ci_low", "$($"), ("ci_high", "$)$")]:
                ax.plot(
                    rows[limit], heights, ls="", marker=bracket, mew=0.2, color=look["color"], ms=8
                )
            draw_points(facets, ax, heights, rows, look, horizontal=True)
        ax.set_yticks(np.arange(len(firsts)), map(literal, facets.describe(firsts, factors)))
        ax.set_ylim(len(firsts) - 0.5, -0.5)
        ax.locator_params(axis="x", nbins=4)
    note = summary_note(summary, f"Parentheses: {100 * confidence:g}% Monte Carlo intervals.")
    return facets.finish(by_measure.value_name(summary, facets.labels), "", note, linestyle="")
