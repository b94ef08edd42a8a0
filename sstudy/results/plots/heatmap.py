"""Heat maps: a summary over two factors, coloured by its distance from the ideal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from sstudy.errors import StudyError
from sstudy.results import conventions, levels
from sstudy.results.measures.usable_rows import is_incomplete
from sstudy.results.naming import Names
from sstudy.results.plots import measures as by_measure
from sstudy.results.plots.axis import LevelAxis
from sstudy.results.plots.layout import Facets, Layout, with_panel_per_configuration
from sstudy.results.plots.marks import summary_note
from sstudy.results.plots.style import Figure, literal, restyled
from sstudy.results.tables.options import require_known
from sstudy.results.tables.pivot import estimates
from sstudy.results.text import Numeral, join

MAX_CELLS = 250_000
# Beyond these the numbers would not be read, and the colours stand alone.
_MAX_NUMBERS, _MAX_NUMBERED_LEVELS = 400, 12
_CHARACTERS_PER_INCH = 12
_ABSENT = "0.7"
_INCOMPLETE: dict[str, Any] = {
    "marker": "o",
    "markerfacecolor": "white",
    "color": "0.15",
    "mew": 0.6,
    "ls": "",
}
_NUMBER: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8, "in_layout": False}
_EMPTY: dict[str, Any] = {"marker": "x", "color": "0.15", "ls": ""}


def plot_heatmap(
    summary: pd.DataFrame,
    x: str,
    y: str,
    *,
    measures: levels.Factors = None,
    guide: float | None = None,
    digits: int | Mapping[str, int] | None = None,
    **layout: Unpack[Layout],
) -> Figure:
    """Plot any summary over the factors `x` and `y`, with a colour scale for each measure.

    Colours diverge from `guide`: by default the measure's ideal value, a rejection rate's `alpha`,
    or zero if the estimates have both signs.
    """
    if not isinstance(x, str) or not isinstance(y, str) or x == y:
        raise StudyError(f"A heat map needs two different factors; got {x!r} and {y!r}.")
    if layout.get("hue") or layout.get("style"):
        raise StudyError("A heat map's colours are its estimates: use `row` and `col`.")
    whole, summary = summary, by_measure.prepared(summary, measures, None)
    require_known(digits, "digits", whole)
    layout = _with_panels(summary, [x, y], layout)
    names = Names(summary, layout.get("labels"))
    across, up = (LevelAxis(summary[factor], "levels", names) for factor in (x, y))
    shape = len(up.ticks), len(across.ticks)
    if shape[0] * shape[1] > MAX_CELLS:
        raise StudyError(
            f"A heat map has at most {MAX_CELLS:,} cells; {y!r} by {x!r} is {shape[0]:,} by "
            f"{shape[1]:,}."
        )
    numbers = [Numeral(cell.rounded(cell.value)) for cell in estimates(summary, digits)]
    has_numbers = len(summary) <= _MAX_NUMBERS and max(shape) <= _MAX_NUMBERED_LEVELS
    cell_width = 0.14 + 0.07 * max(map(len, numbers))
    cell_width = max(cell_width, min(across.longest / _CHARACTERS_PER_INCH, 0.95))
    width = max(cell_width * shape[1] if has_numbers else 3, 1.5)
    layout.setdefault("panel_size", (width + 0.3, np.clip(0.3 * shape[0], 0.9, 3.3) + 0.6))
    facets = Facets(summary, [x, y], **layout)

    values = summary["estimate"].to_numpy(float)
    columns, rows = across.positions.astype(int), up.positions.astype(int)
    scale_of = levels.group(summary, [k for k in by_measure.scales(summary) if k not in (x, y)])
    centres = _centres(summary, guide)
    colours = {s: _Colours(values[scale_of == s], centres[scale_of == s]) for s in set(scale_of)}
    bars: dict[tuple[int, int], list[Axes]] = {}
    for ax, panel in facets.panels():
        own, scale = panel.index.to_numpy(), scale_of[panel.index[0]]
        if len(set(scale_of[own])) > 1:
            raise StudyError("A heat map's panel has one measure: put `measure` in `row` or `col`.")
        image = np.full((*shape, 4), float(_ABSENT))
        image[..., 3] = 1
        image[rows[own], columns[own]] = colours[scale].of(values[own])
        ax.imshow(image, origin="lower", aspect="auto", interpolation="none")
        ax.grid(False)
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        across.apply(ax, n_characters=_CHARACTERS_PER_INCH * width + 0.5)
        up.apply_vertically(ax)
        for row in own[~np.isnan(values[own])] if has_numbers else ():
            is_dark = image[rows[row], columns[row], :3] @ [0.3, 0.59, 0.11] < 0.5
            colour = "white" if is_dark else "black"
            ax.text(columns[row], rows[row], literal(numbers[row]), color=colour, **_NUMBER)
        _mark_gaps(facets, ax, panel, columns[own], rows[own], shape)
        bars.setdefault((scale, np.argwhere(facets.axes == ax)[0, 0]), []).append(ax)
    for (scale, _), axes in bars.items():
        _draw_bar(facets, axes, colours[scale], summary[scale_of == scale])
    facets.figure.set_figwidth(facets.figure.get_figwidth() + len(bars) / len(facets.axes))
    return facets.finish(facets.names.of(x), facets.names.of(y), summary_note(summary, "", "cell"))


def _with_panels(summary: pd.DataFrame, inner: list[str], layout: Layout) -> Layout:
    apart = [key for key in by_measure.scales(summary) if key not in inner]
    levels.require_factors(inner, levels.keys_of(summary) + conventions.settings(summary))
    if apart:
        layout = {"wrap": None, **layout}
    layout = with_panel_per_configuration(summary, inner + apart, layout)
    layout = {"sharey": True, **layout}
    return by_measure.with_panel_per_measure(summary, inner, layout, "sharey")


def _centres(summary: pd.DataFrame, guide: float | None) -> np.ndarray:
    centres = by_measure.guides(summary, guide)
    if guide is None and conventions.is_rejection_rate(summary):
        return np.where(np.isnan(centres), conventions.each_setting(summary, "alpha"), centres)
    return centres


class _Colours:
    """Equal distances on the two sides of the centre are equally dark."""

    def __init__(self, values: np.ndarray, centres: np.ndarray) -> None:
        finite = values[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        found = conventions.distinct(centres) or [0.0] * bool(low < 0 < high)
        self.centre = found[0] if len(found) == 1 else None
        if self.centre is not None:
            low, high = min(low, self.centre), max(high, self.centre)
        if low == high:
            low, high = low - (abs(low) or 1) / 100, high + (abs(high) or 1) / 100
        self.limits = low, high
        if self.centre is None:
            self.mappable = ScalarMappable(Normalize(low, high), colormaps["viridis"])
        else:
            reach = max(high - self.centre, self.centre - low)
            norm = Normalize(self.centre - reach, self.centre + reach)
            self.mappable = ScalarMappable(norm, colormaps["RdBu_r"])

    def of(self, values: np.ndarray) -> np.ndarray:
        colours = self.mappable.to_rgba(values.clip(*self.limits))
        colours[np.isnan(values)] = [*[float(_ABSENT)] * 3, 1]
        return colours


def _mark_gaps(
    facets: Facets,
    ax: Axes,
    panel: pd.DataFrame,
    columns: np.ndarray,
    rows: np.ndarray,
    shape: tuple[int, int],
) -> None:
    empty = panel["estimate"].isna().to_numpy()
    size = np.clip(70 / max(shape), 1, 4)
    for text, look, marked, shift in [
        ("incomplete", _INCOMPLETE, is_incomplete(panel) & ~empty, (0.38, 0.3)),
        ("no estimate", _EMPTY, empty, (0, 0)),
    ]:
        if marked.any():
            place = columns[marked] + shift[0], rows[marked] + shift[1]
            ax.plot(*place, **restyled(look, markersize=size), gid=text, scalex=False, scaley=False)
            facets.add_key(text, Line2D([], [], **restyled(look, markersize=4)))
    if len(panel) < shape[0] * shape[1]:
        facets.add_key("not in the design", Patch(color=_ABSENT))


def _draw_bar(facets: Facets, axes: list[Axes], colours: _Colours, rows: pd.DataFrame) -> None:
    bar = facets.figure.colorbar(colours.mappable, ax=axes, aspect=14, pad=0.02)
    bar.ax.set_ylim(*colours.limits)
    bar.ax.yaxis.set_major_locator(MaxNLocator(4))
    bar.ax.ticklabel_format(useOffset=False)
    bar.ax.tick_params(labelsize=8)
    if colours.centre is not None:
        bar.ax.axhline(colours.centre, color="0.15", linewidth=1)
    # Colours show no uncertainty, so the bar says how much there is.
    error = f"\nMCSE up to {rows['mcse'].max():.2g}" if rows["mcse"].notna().any() else ""
    name = facets.value_name(rows)
    bar.set_label(literal(join([name, error])), fontsize=8)
