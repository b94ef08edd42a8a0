"""Nested-loop plots (Rücker and Schwarzer, 2014): a whole grid along one axis."""

from __future__ import annotations

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import BboxTransformTo, ScaledTranslation, blended_transform_factory

from sstudy.errors import StudyError
from sstudy.results import conventions, levels
from sstudy.results.escaping import plain_text
from sstudy.results.measures.usable_rows import is_incomplete
from sstudy.results.plots import measures as by_measure
from sstudy.results.plots.layout import Facets, Layout, placed
from sstudy.results.plots.marks import draw_points, summary_note
from sstudy.results.plots.style import GUIDE, Figure, literal, restyled
from sstudy.results.text import join

MAX_STEPS = 2000
_PLOT_HEIGHT, _LOOP_HEIGHT = 2.4, 0.38
_LISTED_CHARACTERS = 80


def plot_nested_loop(
    summary: pd.DataFrame,
    loops: levels.Factors = None,
    *,
    measures: levels.Factors = None,
    guide: by_measure.Guide = None,
    confidence: float | None = None,
    **layout: Unpack[Layout],
) -> Figure:
    """Plot any summary as a step per configuration, with the factors' own steps below.

    `loops` lists factors from the slowest to the fastest; by default, all that the layout leaves.
    """
    summary = by_measure.prepared(summary, measures, confidence)
    factors = levels.as_names(loops)
    if loops is None:
        taken = placed(layout) + by_measure.scales(summary)
        factors = levels.varying(summary, [k for k in levels.keys_of(summary) if k not in taken])
    if not factors:
        raise StudyError(
            "A nested-loop plot needs a factor to loop over; none is left that varies."
        )
    layout = by_measure.with_panel_per_measure(summary, factors, layout, "sharey")
    guides = by_measure.guides(summary, guide)
    codes = np.column_stack([levels.encode(summary[factor])[0] for factor in factors])
    steps, step_of = np.unique(codes, axis=0, return_inverse=True)
    if len(steps) > MAX_STEPS:
        raise StudyError(f"A nested-loop plot has at most {MAX_STEPS:,} steps; got {len(steps):,}.")

    layout.setdefault("panel_size", (6.5, _PLOT_HEIGHT + _LOOP_HEIGHT * len(factors)))
    facets = Facets(summary, factors, **layout)
    edges = np.arange(len(steps) + 1)
    for ax, panel in facets.panels():
        for rows, look in facets.lines(panel):
            at = step_of.ravel()[rows.index]
            values = np.full((3, len(steps)), np.nan)
            values[:, at] = rows[["estimate", "ci_low", "ci_high"]].to_numpy().T
            estimate, low, high = values.repeat(2, axis=1)
            corners = edges.repeat(2)[1:-1]
            ax.plot(corners, estimate, **restyled(look, marker=""), linewidth=1.2)
            ax.fill_between(corners, low, high, color=look["color"], alpha=0.15, linewidth=0)
            partial = is_incomplete(rows)
            draw_points(facets, ax, at[partial] + 0.5, rows[partial], look)
        for value in conventions.distinct(guides[panel.index]):
            ax.axhline(value, **GUIDE)
        ax.set(xlim=(0, len(steps)), xticks=[])
        _draw_loops(facets, ax, factors, steps)
    bands = f"Bands: {conventions.confidence_text(summary)} Monte Carlo intervals."
    return facets.finish("", facets.value_name(), summary_note(summary, bands, "step"), marker="")


def _draw_loops(facets: Facets, ax: Axes, factors: list[str], steps: np.ndarray) -> None:
    # The height is in inches, so that the layout can make room for it in one pass.
    height = _LOOP_HEIGHT * len(factors)
    inches = facets.figure.dpi_scale_trans + ScaledTranslation(0, 0, BboxTransformTo(ax.bbox))
    strip = ax.inset_axes(
        (0, -height, 1, height),
        transform=blended_transform_factory(ax.transAxes, inches),
        xlim=ax.get_xlim(),
        ylim=(-len(factors), 0),
    )
    strip.set_axis_off()
    for depth, (factor, codes) in enumerate(zip(factors, steps.T, strict=True)):
        column = facets.frame[factor]
        firsts = levels.first_rows(levels.encode(column)[0])
        names = facets.names.levels(column.take(firsts))
        lengths = np.cumsum([len(plain_text(name)) + 2 for name in names])
        n_listed = max(int(np.sum(lengths <= _LISTED_CHARACTERS)), 1)
        listed = join(names[:n_listed] + ["…"] * bool(n_listed < len(names)), ", ")
        text = join([facets.names.of(factor), listed], ": ")
        strip.text(0, -depth - 0.12, literal(text), fontsize=8, va="top")
        rise = 0.42 * codes / max(codes.max(), 1)
        strip.stairs(rise - depth - 0.97, baseline=None, color="0.3", linewidth=0.8)
