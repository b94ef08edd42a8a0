"""An estimate against a factor: power curves and means."""

from __future__ import annotations

import math
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from sstudy.results import conventions, levels
from sstudy.results.messages import unknown
from sstudy.results.naming import Names
from sstudy.results.plots import measures as by_measure
from sstudy.results.plots.axis import LevelAxis, Scale
from sstudy.results.plots.layout import Facets, Layout
from sstudy.results.plots.marks import dodge, draw_points, summary_note
from sstudy.results.plots.style import GUIDE, PALETTE, Figure, literal, new_figure, restyled


def plot_estimates(
    summary: pd.DataFrame,
    x: str,
    *,
    xscale: Scale | None = None,
    interval: Literal["bars", "band"] | None = "bars",
    measures: levels.Factors = None,
    guide: by_measure.Guide = None,
    ylim: tuple[float, float] | None = None,
    confidence: float | None = None,
    **layout: Unpack[Layout],
) -> Figure:
    """Plot any summary's `estimate`, from `ci_low` to `ci_high`, against the factor `x`.

    `xscale="levels"` spaces the levels evenly; by default numbers get a linear axis, or a
    logarithmic one if that spreads them better. `guide` draws a horizontal line, by default at
    the measure's ideal value. `confidence` is for a summary that does not carry its own.
    """
    if interval not in ("bars", "band", None):
        raise unknown("interval", interval, ["bars", "band", None])
    summary = by_measure.prepared(summary, measures, confidence)
    guides = by_measure.guides(summary, guide)
    facets = Facets(summary, x, **by_measure.with_panel_per_measure(summary, [x], layout, "sharey"))
    axis = LevelAxis(summary[x], xscale, facets.names)
    for ax, panel in facets.panels():
        lines = list(facets.lines(panel))
        for number, (rows, look) in enumerate(lines):
            rows = rows.iloc[np.argsort(axis.positions[rows.index])]
            positions = axis.positions[rows.index]
            if not axis.is_ordered:
                positions = positions + dodge(number, len(lines))
            else:
                ax.plot(positions, rows["estimate"], **restyled(look, marker=""), linewidth=1.3)
            if interval:
                limits = positions, rows["ci_low"], rows["ci_high"]
                if interval == "band" and axis.is_ordered:
                    ax.fill_between(*limits, color=look["color"], alpha=0.18, linewidth=0)
                else:
                    ax.vlines(*limits, color=look["color"], linewidth=1)
            draw_points(facets, ax, positions, rows, look)
        axis.apply(ax)
        for value in conventions.distinct(guides[panel.index]):
            ax.axhline(value, **GUIDE)
        if ylim:
            ax.set_ylim(*ylim)
    intervals = f"{conventions.confidence_text(summary)} Monte Carlo intervals." if interval else ""
    key_look = {} if axis.is_ordered else {"linestyle": ""}
    note = summary_note(summary, intervals)
    return facets.finish(facets.names.of(x), facets.value_name(), note, **key_look)


def plot_margins(
    summary: pd.DataFrame, factors: list[str], *, ylabel: str, guide: float | None = None
) -> Figure:
    """Plot every estimate against each factor in turn, for a grid too large for lines."""
    n_columns = min(len(factors), 3)
    figure, axes = new_figure(math.ceil(len(factors) / n_columns), n_columns, sharey=True)
    for ax, factor in zip(axes.flat, factors, strict=False):
        axis = LevelAxis(summary[factor], None, Names(summary, None))
        ax.plot(axis.positions, summary["estimate"], ".", markersize=3, alpha=0.3)
        means = summary["estimate"].groupby(axis.positions).mean()
        ax.plot(means, "_", color=PALETTE[1], markersize=min(14, 150 / len(means) + 1), mew=2)
        axis.apply(ax)
        ax.set_xlabel(literal(factor))
        if guide is not None:
            ax.axhline(guide, **GUIDE)
    for ax in axes.flat[len(factors) :]:
        ax.set_visible(False)
    axes[0, 0].set_ylabel(literal(ylabel))
    figure.supxlabel("Dots: configurations. Bars: their mean.", fontsize=8, color="0.3")
    return figure
