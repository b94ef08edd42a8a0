"""Plots of summaries, and the style that they share. Each returns a Matplotlib figure."""

from sstudy.results.plots.estimates import plot_estimates
from sstudy.results.plots.heatmap import plot_heatmap
from sstudy.results.plots.layout import Facets, Layout
from sstudy.results.plots.lollipop import plot_lollipop
from sstudy.results.plots.nested_loop import plot_nested_loop
from sstudy.results.plots.style import (
    DASHES,
    MARKERS,
    PALETTE,
    Figure,
    literal,
    new_figure,
    save_figure,
)

__all__ = [
    "DASHES",
    "MARKERS",
    "PALETTE",
    "Facets",
    "Figure",
    "Layout",
    "literal",
    "new_figure",
    "plot_estimates",
    "plot_heatmap",
    "plot_lollipop",
    "plot_nested_loop",
    "save_figure",
]
