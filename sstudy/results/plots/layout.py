"""Share a summary's rows out among panels and lines, with one legend for all."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.conventions import is_rejection_rate
from sstudy.results.messages import listing, unknown
from sstudy.results.naming import Labels, Names
from sstudy.results.plots.style import (
    DASHES,
    MARKERS,
    PALETTE,
    Figure,
    literal,
    new_figure,
    restyled,
)

MAX_PANELS = 100
MAX_HUES = 3 * len(PALETTE)
_PANELS_PER_ROW = 4


class Layout(TypedDict, total=False):
    """Options that every plot takes. The first four name a factor, or a list of factors."""

    hue: levels.Factors
    style: levels.Factors
    row: levels.Factors
    col: levels.Factors
    wrap: int | None
    sharex: bool | Literal["row", "col"]
    sharey: bool | Literal["row", "col"]
    panel_size: tuple[float, float] | None
    labels: Labels
    title: str
    xlabel: str
    ylabel: str
    note: str


class Facets:
    """A figure with a panel per level of `row` and `col`, and a line per `hue` and `style`.

    `frame` has a row per configuration, and `inner` names the factors that vary along a line.
    Any other factor that varies is refused, so that no line mixes configurations.
    """

    def __init__(
        self, frame: pd.DataFrame, inner: levels.Factors = None, **layout: Unpack[Layout]
    ) -> None:
        for option in layout.keys() - Layout.__annotations__.keys():
            raise unknown("plot option", option, Layout.__annotations__)
        if frame.empty:
            raise StudyError("The summary has no rows to plot.")
        self.frame = frame.reset_index(drop=True)
        self._layout = layout
        self.names = Names(self.frame, layout.get("labels"), units=True)
        self._factors = {
            "hue": levels.as_names(layout.get("hue")),
            "style": levels.as_names(layout.get("style")),
            "row": levels.as_names(layout.get("row")),
            "col": levels.as_names(layout.get("col")),
        }
        shown = [factor for factors in self._factors.values() for factor in factors]
        levels.require_separated(
            self.frame, levels.as_names(inner) + shown, "`hue`, `style`, `row` or `col`"
        )
        self._codes = {role: levels.group(self.frame, f) for role, f in self._factors.items()}
        self._require_legible()
        self._keys: dict[str, Artist] = {}
        self._make_panels()

    def _count(self, role: str) -> int:
        return int(self._codes[role].max()) + 1

    def _require_legible(self) -> None:
        for what, found, limit, roles in [
            ("panels", self._count("row") * self._count("col"), MAX_PANELS, ["row", "col"]),
            ("colours", self._count("hue"), MAX_HUES, ["hue"]),
            ("line styles", self._count("style"), len(DASHES), ["style"]),
        ]:
            if found > limit:
                factors = listing(factor for role in roles for factor in self._factors[role])
                raise StudyError(
                    f"A plot shows at most {limit} {what}; {factors} would need {found:,}. "
                    "Keep fewer levels with results.filter(...)."
                )

    def _make_panels(self) -> None:
        n_rows, n_columns = self._count("row"), self._count("col")
        self._panel = self._codes["row"] * n_columns + self._codes["col"]
        if wrap := self._layout.get("wrap"):
            if not isinstance(wrap, int | np.integer) or wrap < 0:
                raise StudyError(f"`wrap` is the number of panels in a row; got {wrap!r}.")
            self._panel = np.unique(self._panel, return_inverse=True)[1]
            n_panels = self._panel.max() + 1
            n_rows, n_columns = math.ceil(n_panels / wrap), min(wrap, n_panels)
        self.figure, self.axes = new_figure(
            n_rows,
            n_columns,
            panel_size=self._layout.get("panel_size"),
            sharex=self._layout.get("sharex", True),
            sharey=self._layout.get("sharey", True),
        )
        firsts = levels.first_rows(self._panel)
        factors = self._factors["row"] + self._factors["col"]
        width = self.figure.get_figwidth() / n_columns
        for first, title in zip(firsts, self.describe(firsts, factors), strict=True):
            self.axes.flat[self._panel[first]].set_title(literal(title, width), fontsize=10)
        for unused in np.setdiff1d(np.arange(self.axes.size), self._panel):
            self.axes.flat[unused].set_visible(False)

    def describe(self, rows: np.ndarray, factors: Sequence[str]) -> list[str]:
        """Name these rows by their levels of these factors."""
        return self.names.describe(self.frame.take(rows), list(dict.fromkeys(factors)))

    def value_name(self, rows: pd.DataFrame | None = None) -> str:
        rows = self.frame if rows is None else rows
        usual = "Rejection rate" if is_rejection_rate(rows) else "estimate"
        return self.names.quantity(rows) or self.names.of(usual)

    def panels(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        """Yield each panel with its rows, whose index is their position in the frame."""
        for panel, rows in self.frame.groupby(self._panel):
            yield self.axes.flat[panel], rows

    def lines(self, rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
        """Split a panel's rows into lines, each with its `color`, `linestyle` and `marker`."""
        codes = [self._codes[role][rows.index] for role in ("hue", "style")]
        for (hue, style), line in rows.groupby(codes):
            yield line, self._look(hue, style)

    def line_names(self, rows: np.ndarray, inner: Sequence[str] = ()) -> list[str]:
        return self.describe(rows, [*inner, *self._factors["hue"], *self._factors["style"]])

    def _look(self, hue: int, style: int) -> dict[str, Any]:
        # Where dashes are free they repeat the colours' meaning, for print without colour.
        dashes = style if self._factors["style"] else hue % len(DASHES)
        return {
            "color": PALETTE[hue % len(PALETTE)],
            "linestyle": DASHES[dashes],
            "marker": MARKERS[hue % len(MARKERS)],
        }

    def add_key(self, text: str, handle: Artist) -> None:
        """Explain a symbol in the legend, once."""
        self._keys[text] = handle

    def finish(self, xlabel: str, ylabel: str, note: str = "", **key_look: Any) -> Figure:
        """Add labels, legend and note, unless the layout gives its own.

        `key_look` overrides the look of the legend's lines, as in `marker=""`.
        """
        visible = np.vectorize(Axes.get_visible)(self.axes)
        width, height = self.figure.get_size_inches() / self.axes.shape[::-1]
        for (row, column), ax in np.ndenumerate(self.axes):
            if not visible[row + 1 :, column].any():
                ax.set_xlabel(literal(self._layout.get("xlabel", xlabel), width))
                ax.tick_params(labelbottom=True)
            if not visible[row, :column].any():
                ax.set_ylabel(literal(self._layout.get("ylabel", ylabel), height))
                ax.tick_params(labelleft=True)
        self._add_legend(key_look)
        width = self.figure.get_figwidth()
        if title := self._layout.get("title"):
            self.figure.suptitle(literal(title, 0.85 * width), fontsize=11)
        if note := self._layout.get("note", note):
            self.figure.supxlabel(literal(note, 1.3 * width), fontsize=8, color="0.3")
        return self.figure

    def _add_legend(self, key_look: dict[str, Any]) -> None:
        entries: list[tuple[str, Artist]] = []
        for role in ("hue", "style"):
            factors = self._factors[role]
            if not factors or (role == "style" and factors == self._factors["hue"]):
                continue
            firsts = levels.first_rows(self._codes[role])
            for code, text in enumerate(self.describe(firsts, factors)):
                if role == "style":
                    look: dict[str, Any] = {"color": "0.2", "linestyle": DASHES[code]}
                else:
                    look = self._look(code, code if factors == self._factors["style"] else 0)
                entries.append((text, Line2D([], [], markersize=4.5, **restyled(look, **key_look))))
        entries += self._keys.items()
        if not entries:
            return
        handles = [handle for _, handle in entries]
        legend = self.figure.legend(
            handles,
            ["label"] * len(entries),
            loc="outside right center",
            frameon=False,
            fontsize=9,
            handlelength=2.8,
            ncols=math.ceil(len(entries) / (4 * self.figure.get_figheight())),
        )
        # Set afterwards, since a legend may drop labels that start with an underscore.
        for artist, (text, _) in zip(legend.get_texts(), entries, strict=True):
            artist.set_text(literal(text, 2.6))
        width = legend.get_window_extent().width / self.figure.dpi
        self.figure.set_figwidth(self.figure.get_figwidth() + width)


def placed(layout: Layout) -> list[str]:
    roles = layout.get("hue"), layout.get("style"), layout.get("row"), layout.get("col")
    return [factor for factors in roles for factor in levels.as_names(factors)]


def with_panel_per_configuration(frame: pd.DataFrame, inner: list[str], layout: Layout) -> Layout:
    """Unless the layout has panels of its own, give one to each level of the factors it leaves."""
    if layout.get("row") or layout.get("col"):
        return layout.copy()
    left = [key for key in levels.keys_of(frame) if key not in inner + placed(layout)]
    factors = levels.varying(frame, left)
    if len(factors) > 1 and "wrap" not in layout:
        sizes = [levels.group(frame, part).max() + 1 for part in (factors[:-1], factors[-1:])]
        is_crossed = sizes[0] * sizes[1] == levels.group(frame, factors).max() + 1
        if is_crossed and sizes[1] <= _PANELS_PER_ROW:
            return {**layout, "row": factors[:-1], "col": factors[-1:]}
    return {"wrap": _PANELS_PER_ROW, **layout, "col": factors}
