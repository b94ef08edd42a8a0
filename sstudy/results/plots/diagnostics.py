"""Plots that find bad fits: estimate against standard error, and method against method."""

from __future__ import annotations

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from sstudy.errors import StudyError
from sstudy.results import conventions, levels
from sstudy.results.measures import outputs
from sstudy.results.measures.pairs import Counterparts, Reference
from sstudy.results.measures.pooling import groups_of
from sstudy.results.measures.usable_rows import UsableRows, critical_value
from sstudy.results.messages import listing
from sstudy.results.naming import Names
from sstudy.results.plots import measures as by_measure
from sstudy.results.plots.clouds import cloud_note, draw_clouds, numbered
from sstudy.results.plots.layout import Facets, Layout, with_panel_per_configuration
from sstudy.results.plots.marks import summary_note
from sstudy.results.plots.style import GUIDE, Figure, restyled
from sstudy.results.text import join
from sstudy.results.tidy import owners
from sstudy.study_data import StudyData

_MEAN = {"linestyle": "-", "linewidth": 1, "zorder": 3}
_LIMITS = restyled(_MEAN, linestyle=(0, (4, 2)))


def plot_estimate_vs_se(
    data: StudyData,
    estimate: str,
    se: str,
    *,
    guide: by_measure.Guide,
    n_labels: int,
    **layout: Unpack[Layout],
) -> Figure:
    sample = numbered(data, outputs.numbers(data, estimate), outputs.numbers(data, se))
    sample.warn_if_incomplete(f"The plot of {estimate!r} and {se!r}")
    frame = sample.frame()
    guides = by_measure.guides(frame, guide)
    facets = Facets(frame, **with_panel_per_configuration(frame, [], layout))
    for ax, panel, _ in draw_clouds(facets, sample, n_labels):
        for value in conventions.distinct(guides[panel.index]):
            ax.axvline(value, **restyled(GUIDE, zorder=3, color="0.15"))
    note = summary_note(frame, cloud_note(sample, n_labels), "configuration")
    return facets.finish(facets.names.of(estimate), facets.names.of(se), note, linestyle="")


def plot_bland_altman(
    data: StudyData,
    output: str,
    reference: Reference,
    *,
    confidence: float,
    n_labels: int,
    **layout: Unpack[Layout],
) -> Figure:
    reach = float(critical_value(confidence))
    counterparts = Counterparts(data, reference)
    values = outputs.numbers(data, output)
    grid = UsableRows(data, values).frame()
    factors = _compared_factors(grid, counterparts)
    if not counterparts.are_paired:
        raise StudyError(
            f"A Bland-Altman plot compares results on the same data, but {listing(factors)} is not "
            f"paired. Run the study with paired={factors[0]!r}, or use plot_distributions."
        )
    is_compared = counterparts.is_compared[groups_of(data)]
    rows = counterparts.partners()
    own, partner = (side[is_compared[owners(data.finished)[rows[0]]]] for side in rows)
    first, second = values[own], values[partner]
    pairs = counterparts.pairs(own).subset(is_compared)
    with np.errstate(invalid="ignore", over="ignore"):
        sample = numbered(pairs, first / 2 + second / 2, first - second)
    sample.warn_if_incomplete(f"The comparison of {output!r}")
    frame = sample.frame()

    facets = Facets(frame, **with_panel_per_configuration(frame, [], layout))
    for ax, _, clouds in draw_clouds(facets, sample, n_labels):
        ax.axhline(0, color="0.6", linewidth=0.8, zorder=1)
        for cloud in (cloud for cloud in clouds if len(cloud.y)):
            color = cloud.look["color"] if len(clouds) > 1 else "0.15"
            ax.axhline(cloud.y.mean(), **restyled(_MEAN, color=color, gid="mean"))
            for side in (-1, 1) if len(cloud.y) > 1 else ():
                limit = cloud.y.mean() + side * reach * cloud.y.std(ddof=1)
                ax.axhline(limit, **restyled(_LIMITS, color=color, gid="limit"))
    facets.add_key("mean difference", Line2D([], [], **restyled(_MEAN, color="0.15")))
    limits = f"{conventions.percentages([confidence])} limits of\nagreement"
    facets.add_key(limits, Line2D([], [], **restyled(_LIMITS, color="0.15")))

    names, base = Names(grid, layout.get("labels")), grid[counterparts.is_reference].head(1)
    [against] = names.describe(base, [f for f in factors if base[f].notna().all()] or factors)
    if levels.varying(frame, factors):
        ylabel = join(["Difference from ", against])
    else:
        ylabel = join([*names.describe(frame.head(1), factors), against], " \N{MINUS SIGN} ")
    note = summary_note(frame, cloud_note(sample, n_labels), "comparison")
    xlabel = join(["Mean of the two values of ", names.of(output)])
    return facets.finish(xlabel, ylabel, note, linestyle="")


def _compared_factors(grid: pd.DataFrame, counterparts: Counterparts) -> list[str]:
    """Return the factors in which configurations differ from their counterparts."""
    codes = {factor: levels.encode(grid[factor])[0] for factor in levels.keys_of(grid)}
    compared = counterparts.is_compared
    return [f for f, own in codes.items() if (own != own[counterparts.of])[compared].any()]
