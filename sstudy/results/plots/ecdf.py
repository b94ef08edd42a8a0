"""The distribution of p-values: the rejection rate at every level."""

from __future__ import annotations

from typing import Literal, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from sstudy.errors import StudyError
from sstudy.results.measures.band import GRID, null_band
from sstudy.results.measures.usable_rows import UsableRows, wilson
from sstudy.results.messages import require_probability, unknown
from sstudy.results.plots.layout import Facets, Layout
from sstudy.results.plots.marks import name_incomplete, summary_note
from sstudy.results.plots.style import GUIDE, Figure, restyled

Band = Literal["pointwise", "null"] | None
_MAX_STEPS = 2000


def plot_ecdf(
    sample: UsableRows, *, band: Band, confidence: float, up_to: float, **layout: Unpack[Layout]
) -> Figure:
    if band not in ("pointwise", "null", None):
        raise unknown("band", band, ["pointwise", "null", None])
    if not 0 < up_to <= 1:
        raise StudyError(f"`up_to` must be above 0 and at most 1; got {up_to!r}.")
    require_probability("confidence", confidence)
    facets = Facets(sample.frame(), **layout)
    ordered = sample.sort(sample.values.clip(0, 1))
    for ax, panel in facets.panels():
        ax.plot([0, up_to], [0, up_to], **GUIDE)
        for rows, look in facets.lines(panel):
            pvalues = sample.part(ordered, rows.index[0])
            if not len(pvalues):
                continue
            levels, rates = _steps(pvalues, up_to)
            ax.step(levels, rates, where="post", **restyled(look, marker=""), linewidth=1.3)
            if band == "pointwise":
                low, high = wilson(rates, np.array(len(pvalues)), confidence)
                ax.fill_between(
                    levels, low, high, step="post", color=look["color"], alpha=0.15, lw=0
                )
        if band == "null":
            _draw_null_band(facets, ax, sample.n[panel.index], confidence, up_to)
        name_incomplete(facets, ax, panel)
        ax.set_xlim(0, up_to)
        ax.margins(y=0.02)
    percent = f"{100 * confidence:g}%"
    notes = {
        "pointwise": f"Bands: pointwise {percent} intervals.",
        "null": f"Grey: simultaneous {percent} band for uniform p-values, at the fewest "
        "replications in the panel.",
        None: "",
    }
    if band == "null" and len(set(sample.n)) == 1:
        notes["null"] = f"Grey: simultaneous {percent} band for uniform p-values."
    note = summary_note(facets.frame, notes[band], "curve")
    return facets.finish("p-value", "Cumulative probability", note, marker="")


def _steps(ordered: np.ndarray, up_to: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the ECDF's corners, thinned to what can be seen."""
    shown = ordered[ordered <= up_to]
    corners = shown[:: len(shown) // _MAX_STEPS + 1]
    levels = np.unique(np.concatenate([[0, up_to], corners, shown[-1:]]))
    rates = np.searchsorted(ordered, levels, side="right") / len(ordered)
    return levels, rates


def _draw_null_band(
    facets: Facets, ax: Axes, sizes: np.ndarray, confidence: float, up_to: float
) -> None:
    if sizes.any():
        low, high = null_band(int(sizes[sizes > 0].min()), confidence)
        grid = np.concatenate([[0], GRID, [1]])
        levels = np.append(grid[grid < up_to], up_to)
        limits = (np.interp(levels, grid, np.concatenate([[0], y, [1]])) for y in (low, high))
        ax.fill_between(levels, *limits, color="0.85", linewidth=0, zorder=0.8)
        facets.add_key("uniform", Patch(color="0.85"))
