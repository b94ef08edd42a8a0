"""A point for each replication, of which there may be millions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sstudy.errors import StudyError
from sstudy.results.measures.usable_rows import UsableRows
from sstudy.results.plots.layout import Facets
from sstudy.results.plots.marks import make_room_for_incomplete, name_incomplete
from sstudy.study_data import StudyData

MAX_VECTOR_POINTS = 3000
_ALWAYS_DRAWN, _CELLS, _TAIL = 2000, 60, 0.002
_MAX_LABELS = 20
_LINE = 8.0  # A label's height, in points.


class Cloud(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    replication: np.ndarray
    look: dict[str, Any]


def numbered(data: StudyData, x: np.ndarray, y: np.ndarray) -> UsableRows:
    """Return the rows in which both are finite, with the replication as a third column."""
    return UsableRows(data, x, y, data.finished["replication"].to_numpy(float))


def draw_clouds(
    facets: Facets, sample: UsableRows, n_labels: int
) -> Iterator[tuple[Axes, pd.DataFrame, list[Cloud]]]:
    """Yield each panel for more to be drawn, and at the end label its most extreme points."""
    if not isinstance(n_labels, int) or not 0 <= n_labels <= _MAX_LABELS:
        raise StudyError(f"`n_labels` is a whole number from 0 to {_MAX_LABELS}; got {n_labels!r}.")
    is_dense = len(sample.values) > MAX_VECTOR_POINTS
    drawn = []
    for ax, panel in facets.panels():
        clouds = []
        for rows, look in facets.lines(panel):
            x, y, replication = (sample.part(column, rows.index[0]) for column in sample.columns)
            clouds.append(Cloud(x, y, replication, look))
            shown = _visible(x, y)
            point = {"color": look["color"], "marker": look["marker"], "ls": "", "mew": 0}
            size, alpha = (4, 0.7) if len(x) <= 200 else (2.6, 0.45)
            ax.plot(x[shown], y[shown], **point, ms=size, alpha=alpha, rasterized=is_dense)
        ax.margins(0.08, 0.1)
        ax.locator_params(nbins=4)
        name_incomplete(facets, ax, panel)
        yield ax, panel, clouds
        drawn.append((ax, clouds))
    make_room_for_incomplete(facets)
    # Labels are placed by the axes' limits, which a later panel may change.
    for ax, clouds in drawn:
        _label_extremes(ax, clouds, n_labels)


def _visible(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mark the points to draw. Only in the crowded middle does a point stand for its neighbours."""
    shown = np.arange(len(x)) < _ALWAYS_DRAWN
    if shown.all():
        return shown
    cells = np.zeros(len(x), dtype=int)
    for values in (x, y):
        tail_low, q1, q3, tail_high = np.quantile(values, [_TAIL, 0.25, 0.75, 1 - _TAIL])
        low, high = max(tail_low, q1 - 3 * (q3 - q1)), min(tail_high, q3 + 3 * (q3 - q1))
        shown |= (values < low) | (values > high)
        steps = (values.clip(low, high) - low) / ((high - low) or 1) * (_CELLS - 1)
        cells = cells * _CELLS + steps.astype(int)
    shown |= ~pd.Series(np.where(shown, -1, cells)).duplicated().to_numpy()
    return shown


def _remoteness(cloud: Cloud) -> np.ndarray:
    """Return each point's distance from the middle, on scales that outliers do not stretch."""

    def standardised(values: np.ndarray) -> np.ndarray:
        q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75])
        # Rounding error must not pass for a spread.
        noise = 1e-9 * max(abs(median), np.median(np.abs(cloud.x)))
        return (values - median) / (max(q3 - q1 or values.std(), noise) or 1)

    return np.hypot(standardised(cloud.x), standardised(cloud.y)) if len(cloud.x) else cloud.x


def _label_extremes(ax: Axes, clouds: list[Cloud], n_labels: int) -> None:
    candidates = []
    for cloud in clouds:
        distances = pd.Series(_remoteness(cloud)).nlargest(n_labels)
        candidates += [
            (distance, cloud, row) for row, distance in distances.items() if distance > 0
        ]
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    chosen = sorted(candidates, key=lambda found: -found[0])[:n_labels]
    spots = [
        ((c.x[row] - left) / (right - left) * width, (c.y[row] - bottom) / (top - bottom) * height)
        for _, c, row in chosen
    ]
    taken = list(spots)
    for (_, cloud, row), (across, up) in zip(chosen, spots, strict=True):
        x, y = cloud.x[row], cloud.y[row]
        # A label goes away from the cloud if there is room, and on until it is clear of others.
        outward = 1 if y >= np.median(cloud.y) else -1
        rises = [side * _LINE * step for side in (outward, -outward) for step in range(1, 9)]
        free = (
            rise
            for rise in rises
            if 0 < up + rise < height
            and not any(abs(across - a) < 30 and abs(up + rise - b) < _LINE - 1 for a, b in taken)
        )
        rise = next(free, rises[0])
        taken.append((across, up + rise))
        look = {"marker": cloud.look["marker"], "color": cloud.look["color"]}
        ax.plot(x, y, **look, ms=4, mec="k", mew=0.5, scalex=False, scaley=False)
        leader = {"arrowstyle": "-", "lw": 0.4, "shrinkA": 4, "patchA": None, "color": "0.4"}
        ax.annotate(
            f"{cloud.replication[row]:.0f}",
            (x, y),
            (0, rise),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=7,
            in_layout=False,
            zorder=5 - abs(rise) / 100,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.3},
            arrowprops=leader if abs(rise) > _LINE else None,
        )


def cloud_note(sample: UsableRows, n_labels: int) -> str:
    sentences = ["Numbers: the most extreme replications."] * bool(n_labels)
    if sample.n.max() > _ALWAYS_DRAWN:
        sentences.append("Crowded middles are thinned.")
    return " ".join(sentences)
