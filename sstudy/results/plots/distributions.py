"""The distribution of an output in each configuration, one under another."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sstudy.results import conventions, levels
from sstudy.results.measures import outputs
from sstudy.results.measures.usable_rows import UsableRows
from sstudy.results.plots import measures as by_measure
from sstudy.results.plots.clouds import MAX_VECTOR_POINTS
from sstudy.results.plots.layout import Facets, Layout, with_panel_per_configuration
from sstudy.results.plots.lollipop import label_lines, number_lines
from sstudy.results.plots.marks import make_room_for_incomplete, name_incomplete, summary_note
from sstudy.results.plots.style import GUIDE, Figure, restyled
from sstudy.study_data import StudyData

_MAX_BINS, _FEWEST_FOR_HISTOGRAM = 50, 20
_MEAN = {"marker": "D", "ms": 3.5, "mfc": "white", "mec": "k", "mew": 0.7, "ls": "", "zorder": 4}
_BOX = {"linewidth": 3.5, "solid_capstyle": "butt"}
_OUTLIER = {"marker": "o", "ms": 2.5, "mew": 0, "alpha": 0.6, "ls": "", "zorder": 2.5}


def plot_distributions(
    data: StudyData,
    output: str,
    y: levels.Factors,
    *,
    guide: by_measure.Guide,
    **layout: Unpack[Layout],
) -> Figure:
    sample = UsableRows(data, outputs.numbers(data, output))
    sample.warn_if_incomplete(f"The distribution of {output!r}")
    frame, factors = sample.frame(), levels.as_names(y)
    line_of = number_lines(frame, factors)
    layout = with_panel_per_configuration(frame, factors, layout)
    roles = levels.as_names(layout.get("hue")) + levels.as_names(layout.get("style"))
    levels.require_factors(roles, levels.keys_of(frame))
    slot_of = levels.group(frame, [factor for factor in roles if factor not in factors])
    n_slots = slot_of.max() + 1
    layout.setdefault("panel_size", (3.2, 0.8 + (0.15 + 0.3 * n_slots) * (line_of.max() + 1)))
    guides = by_measure.guides(frame, guide)
    facets = Facets(frame, factors, **layout)

    height = 0.9 / n_slots
    is_dense = len(sample.values) > 10 * MAX_VECTOR_POINTS
    for ax, panel in facets.panels():
        for rows, look in facets.lines(panel):
            for row in rows.index[sample.n[rows.index] > 0]:
                base = line_of[row] - 0.45 + height * (slot_of[row] + 0.85)
                _draw_one(ax, sample.part(sample.values, row), base, height, look, is_dense)
        for value in conventions.distinct(guides[panel.index]):
            ax.axvline(value, **restyled(GUIDE, zorder=3, color="0.15"))
        label_lines(facets, ax, line_of, factors)
        ax.grid(False, axis="y")
        name_incomplete(facets, ax, panel, factors)
    make_room_for_incomplete(facets)
    facets.add_key("mean", Line2D([], [], **restyled(_MEAN)))
    facets.add_key("middle half", Line2D([], [], **restyled(_BOX, color="0.3")))
    facets.add_key("outlier", Line2D([], [], **restyled(_OUTLIER, color="0.3")))
    note = summary_note(frame, "Outliers: over 1.5 IQR beyond a quartile.", "distribution")
    return facets.finish(facets.names.of(output), "", note, marker="", linestyle="-")


def _draw_one(
    ax: Axes, values: np.ndarray, base: float, height: float, look: dict[str, Any], is_dense: bool
) -> None:
    """Draw a histogram that stands on a box plot. The vertical axis points down."""
    tail_low, q1, q3, tail_high = np.quantile(values, [0.01, 0.25, 0.75, 0.99])
    low, high = q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)
    is_outlier = (values < low) | (values > high)
    # A few wild values would leave all the others in one bin.
    bulk = values[(values >= min(low, tail_low)) & (values <= max(high, tail_high))]
    color = look["color"]
    if len(values) < _FEWEST_FOR_HISTOGRAM:
        ax.vlines(values, base, base - 0.4 * height, color=color, linewidth=0.8, alpha=0.7)
    elif np.ptp(bulk) > 1e-12 * np.abs(bulk).max():
        counts, edges = np.histogram(bulk, _edges(bulk))
        tops = base - 0.75 * height * counts / counts.max()
        ax.fill_between(edges.repeat(2)[1:-1], base, tops.repeat(2), color=color, alpha=0.4, lw=0)
    inside = values[~is_outlier]
    ax.plot([inside.min(), inside.max()], [base, base], color=color, linewidth=0.8)
    ax.plot([q1, q3], [base, base], **restyled(_BOX, color=color, gid="quartiles"))
    outliers = np.unique(values[is_outlier])
    look = restyled(_OUTLIER, color=color, rasterized=is_dense, gid="outliers")
    ax.plot(outliers, np.full(len(outliers), base), **look)
    ax.plot(values.mean(), base, **restyled(_MEAN, gid="mean"))


def _edges(values: np.ndarray) -> np.ndarray:
    n_bins = min(round(2 * len(values) ** (1 / 3)), _MAX_BINS)
    if (values % 1 == 0).all() and np.abs(values).max() < 1e15:
        # Bins that held unequal numbers of whole values would show false teeth.
        step = np.ceil((np.ptp(values) + 1) / max(n_bins, 20))
        return np.arange(values.min() - 0.5, values.max() + step, step)
    return np.linspace(values.min(), values.max(), n_bins + 1)
