"""An estimate against a factor: power curves and means."""

from __future__ import annotations

import math
from typing import Literal, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.messages import unknown
from sstudy.results.plots.layout import Facets, Layout
from sstudy.results.plots.marks import dodge, draw_points, summary_note
from sstudy.results.plots.style import GUIDE, PALETTE, Figure, literal, new_figure, restyled

Scale = Literal["linear", "log", "levels"]
_MAX_TICKS = 30


def plot_estimates(
    summary: pd.DataFrame,
    x: str,
    *,
    xscale: Scale | None = None,
    interval: Literal["bars", "band"] | None = "bars",
    guide: float | None = None,
    ylim: tuple[float, float] | None = None,
    confidence: float = 0.95,
    **layout: Unpack[Layout],
) -> Figure:
    """Plot any summary's `estimate`, from `ci_low` to `ci_high`, against the factor `x`.

    `xscale="levels"` spaces the levels evenly; by default numbers get a linear axis, or a
    logarithmic one if that spreads them better. `guide` draws a horizontal line. `confidence`
    is that of the summary's intervals, for the note.
    """
    if interval not in ("bars", "band", None):
        raise unknown("interval", interval, ["bars", "band", None])
    facets = Facets(summary, x, **layout)
    axis = _Axis(facets.frame[x], xscale, facets.labels)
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
        if guide is not None:
            ax.axhline(guide, **GUIDE)
        if ylim:
            ax.set_ylim(*ylim)
    intervals = f"{100 * confidence:g}% Monte Carlo intervals." if interval else ""
    key_look = {} if axis.is_ordered else {"linestyle": ""}
    note = summary_note(summary, intervals)
    return facets.finish(facets.name(x), "estimate", note, **key_look)


def plot_margins(
    summary: pd.DataFrame, factors: list[str], *, ylabel: str, guide: float | None = None
) -> Figure:
    """Plot every estimate against each factor in turn, for a grid too large for lines."""
    n_columns = min(len(factors), 3)
    figure, axes = new_figure(math.ceil(len(factors) / n_columns), n_columns, sharey=True)
    for ax, factor in zip(axes.flat, factors, strict=False):
        axis = _Axis(summary[factor], None, {})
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


class _Axis:
    """Where the levels of a factor lie along the horizontal axis."""

    def __init__(self, column: pd.Series, scale: Scale | None, labels: dict[str, str]) -> None:
        codes, found = levels.encode(column)
        numeric = all(levels.is_number(level) and level == level for level in found)
        values = np.array(found if numeric else range(len(found)), dtype=float)
        finite = numeric and bool(np.isfinite(values).all())
        self.scale = scale or (_best_scale(np.sort(values)) if finite else "levels")
        if self.scale not in ("linear", "log", "levels"):
            raise unknown("xscale", scale, ["linear", "log", "levels"])
        if self.scale != "levels" and not (finite and (self.scale == "linear" or values.min() > 0)):
            raise StudyError(
                f"The levels of {column.name!r} do not fit a {scale} axis; use xscale='levels'."
            )
        self.is_ordered = numeric
        self.ticks = values.argsort().argsort() * 1.0 if self.scale == "levels" else values
        self.positions = self.ticks[codes]
        self.texts = [
            literal(text) for text in levels.label(column.take(levels.first_rows(codes)), labels)
        ]

    def apply(self, ax: Axes) -> None:
        if self.scale == "log":
            ax.set_xscale("log")
        if self.scale == "levels":
            crowded = len(self.texts) * max(map(len, self.texts)) > 30
            slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            some = slice(None, None, math.ceil(len(self.texts) / _MAX_TICKS))
            ax.set_xticks(self.ticks[some], self.texts[some], minor=False, **slant)
            ax.set_xlim(-0.5, len(self.ticks) - 0.5)
        elif _evenness(np.sort(np.log(self.ticks) if self.scale == "log" else self.ticks)) > 0.14:
            ax.set_xticks(self.ticks, self.texts)
            ax.xaxis.set_minor_locator(NullLocator())


def _evenness(ordered: np.ndarray) -> float:
    """Return the smallest gap as a share of the range."""
    return float(np.diff(ordered).min() / np.ptp(ordered)) if len(ordered) > 1 else 1.0


def _best_scale(ordered: np.ndarray) -> Scale:
    wide = ordered[0] > 0 and ordered[-1] >= 10 * ordered[0]
    return "log" if wide and _evenness(np.log(ordered)) > 1.5 * _evenness(ordered) else "linear"
