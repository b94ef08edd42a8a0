"""Zip plots (Morris, White and Crowther, 2019): every interval, ranked by how nearly it misses."""

from __future__ import annotations

from typing import Unpack

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sstudy.errors import StudyError
from sstudy.results.measures.estimator import Estimator
from sstudy.results.plots.layout import Facets, Layout, with_panel_per_configuration
from sstudy.results.plots.marks import name_incomplete, summary_note
from sstudy.results.plots.style import GUIDE, PALETTE, Figure, restyled

_MAX_INTERVALS = 1000
_COVERS, _MISSES = PALETTE[5], PALETTE[1]


def plot_zip(estimator: Estimator, confidence: float, **layout: Unpack[Layout]) -> Figure:
    if layout.get("hue") or layout.get("style"):
        raise StudyError("A zip plot has a panel per configuration: use `row` and `col`.")
    sample = estimator.sample
    covers = estimator.covers(estimator.truth)
    coverage = sample.frame(**sample.estimate_rate(covers, confidence))
    facets = Facets(coverage, **with_panel_per_configuration(coverage, [], layout))

    assert estimator.interval is not None
    low, high = (limit - estimator.truth for limit in estimator.interval)
    reach = np.where(estimator.error > 0, estimator.error - low, high - estimator.error)
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = np.nan_to_num(np.abs(estimator.error / reach))
    # Unbounded intervals run to the edge of the others.
    finite = np.concatenate([[0], low[np.isfinite(low)], high[np.isfinite(high)]])
    low, high = (limit.clip(finite.min(), finite.max()) for limit in (low, high))

    for ax, panel in facets.panels():
        row = panel.iloc[0]
        own = sample.part(np.arange(len(covers)), panel.index[0])
        ranked = own[np.lexsort((distance[own], ~covers[own]))]
        ranks = np.linspace(0, len(own) - 1, min(len(own), _MAX_INTERVALS)).round().astype(int)
        shown = ranked[ranks]
        ax.hlines(
            100 * (ranks + 0.5) / max(len(own), 1),
            low[shown],
            high[shown],
            colors=np.where(covers[shown], _COVERS, _MISSES).tolist(),
            linewidth=np.clip(150 / max(len(shown), 1), 0.4, 1.5),
        )
        ax.axvline(0, color="0.15", linewidth=0.8)
        ax.axhline(100 * confidence, **restyled(GUIDE, color="0.15", zorder=3))
        if len(own):
            ax.axhspan(100 * row["ci_low"], 100 * row["ci_high"], color="0.8", lw=0, zorder=0.8)
        ax.set_ylim(0, 100)
        name_incomplete(facets, ax, panel)
    facets.add_key("covers", Line2D([], [], color=_COVERS))
    facets.add_key("misses", Line2D([], [], color=_MISSES))
    facets.add_key("nominal", Line2D([], [], **restyled(GUIDE, color="0.15")))
    facets.add_key("coverage", Patch(color="0.8"))
    grey = f"Grey: {100 * confidence:g}% Monte Carlo interval of the coverage."
    note = summary_note(coverage, grey, "panel")
    return facets.finish("Interval \N{MINUS SIGN} true value", "Centile of |z|", note)
