"""Choose how a table is set, so that it fits the page at a readable size.

The sizes are in points, and are the tightest of the article class at 10, 11 and 12 pt.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sstudy.results.escaping import plain_text
from sstudy.results.tables.grid import Cell, Grid, Number, aligned, ems
from sstudy.results.text import TeX, pieces

TEXT_WIDTH, _TEXT_HEIGHT = 345, 545
_WIDEST_GAP, _NARROWEST_NOTE = 1.2, 15
# In ems: text that is wider than one of these breaks into lines.
_WRAPS, _LAST_WRAP = (20, 11), 6.5


class Size(NamedTuple):
    command: str
    em: float
    line_height: float
    least_gap: float


_SIZES = (
    Size("", 10.5, 14.5, 1.0),
    Size(r"\small", 9.7, 13.6, 0.8),
    Size(r"\footnotesize", 8.9, 12, 0.65),
)


def text_ems(text: str) -> float:
    return sum(map(_piece_ems, pieces(text)))


def _piece_ems(piece: str) -> float:
    if not isinstance(piece, TeX):
        return ems(piece)
    # Mathematics is set a little wider than its letters, with space around each sign.
    text = re.sub(r"[_^]", "", plain_text(piece))
    return 1.05 * ems(text) + 0.5 * len(re.findall(r"(?<! )[=<>+≤≥∈≈-]", text))


def _longest_word(text: str) -> float:
    return max(
        (
            word
            for piece in pieces(text)
            for word in ([_piece_ems(piece)] if isinstance(piece, TeX) else map(ems, piece.split()))
        ),
        default=0,
    )


def wrapped(text: str, room: float) -> float:
    """Return the width of text that is broken into lines to fit `room`, as far as it can be."""
    whole = text_ems(text)
    return whole if whole <= room else max(room, _longest_word(text))


def number_ems(number: Number) -> float:
    text = f"{number.value} {number.error}".rstrip()
    return ems(text) + number.after_value + number.after_error


class Body:
    """The cells of each column, line by line. If `is_stacked`, errors go under their values."""

    def __init__(self, grid: Grid, is_stacked: bool) -> None:
        self.lines_per_row = 1 + is_stacked
        self.columns: list[list[Cell]] = []
        for cells, is_numeric in zip(grid.columns, grid.is_numeric, strict=True):
            if is_stacked:
                cells = [line for cell in cells for line in _on_two_lines(cell)]
            self.columns.append(aligned(cells, ems) if is_numeric else cells)
        self._numbers = [
            max((number_ems(cell) for cell in column if isinstance(cell, Number)), default=0)
            for column in self.columns
        ]
        self._texts = [{c for c in column if isinstance(c, str)} for column in self.columns]

    def widths(self, wrap: float) -> list[float]:
        return [
            max([numbers, *(wrapped(text, wrap) for text in texts)])
            for numbers, texts in zip(self._numbers, self._texts, strict=True)
        ]


def _on_two_lines(cell: Cell) -> tuple[Cell, Cell]:
    if isinstance(cell, Number) and cell.error:
        return cell._replace(error=""), Number(cell.error)
    return cell, ""


@dataclass(frozen=True)
class Panel:
    """Columns that are set side by side, with their widths and the gap between them, in ems."""

    columns: Sequence[int]
    widths: Sequence[float]
    gap: float

    def room(self, start: int = 0, stop: int | None = None) -> float:
        widths = self.widths[start:stop]
        return sum(widths) + self.gap * (len(widths) - 1)


@dataclass(frozen=True)
class Setting:
    size: Size
    body: Body
    panels: list[Panel]
    note_width: float
    is_long: bool


def fit(grid: Grid, caption: str, notes: Sequence[str], width: float) -> Setting:
    """Prefer, in this order: one panel, one page, errors beside their values, and large type."""
    has_errors = any(isinstance(c, Number) and c.error for column in grid.columns for c in column)
    everything = [range(len(grid.columns))]
    found: list[Setting] = []
    for is_stacked in (False, True)[: 1 + has_errors]:
        body = Body(grid, is_stacked)
        for wrap in _WRAPS if has_errors and not is_stacked else (*_WRAPS, _LAST_WRAP):
            widths = body.widths(wrap)
            for size in _SIZES:
                panels = _panels(grid, everything, widths, wrap, size, width)
                if _fits(panels, size, width):
                    found.append(_setting(grid, body, panels, size, caption, notes, width))
        if found:
            return next((setting for setting in found if not setting.is_long), found[0])
    size, wrap = _SIZES[-1], _WRAPS[-1]
    panels = _split(grid, body.widths(wrap), wrap, size, width)
    return _setting(grid, body, panels, size, caption, notes, width)


def _fits(panels: Sequence[Panel], size: Size, width: float) -> bool:
    return all(panel.room() * size.em <= width + 1e-6 for panel in panels)


def _panels(
    grid: Grid,
    parts: Sequence[Sequence[int]],
    widths: Sequence[float],
    wrap: float,
    size: Size,
    width: float,
) -> list[Panel]:
    panels = []
    for columns in parts:
        own = [max(widths[c], wrapped(grid.headings[c][-1], wrap)) for c in columns]
        tight = Panel(columns, own, size.least_gap)
        for level in reversed(range(grid.depth - 1)):
            for text, start, stop in grid.spans(level, columns):
                room = tight.room(start, stop)
                own[stop - 1] += max(wrapped(text, room) - room, 0)
        spare = (width / size.em - sum(own)) / max(len(own) - 1, 1)
        panels.append(Panel(columns, own, min(max(spare, size.least_gap), _WIDEST_GAP)))
    return panels


def _split(
    grid: Grid, widths: Sequence[float], wrap: float, size: Size, width: float
) -> list[Panel]:
    """Share the columns evenly among the fewest panels, keeping spans whole if they fit."""
    n_columns = len(grid.columns)
    n_stubs = min(max(grid.n_stubs, 1), n_columns - 1)
    stubs, others = range(n_stubs), range(n_stubs, n_columns)

    def shared(groups: Sequence[range], n: int) -> list[Panel]:
        cuts = [-(-len(groups) * part // n) for part in range(n + 1)]
        parts = [[*stubs, *itertools.chain(*groups[a:b])] for a, b in itertools.pairwise(cuts)]
        return _panels(grid, parts, widths, wrap, size, width)

    for level in range(grid.depth):
        groups = [others[span.start : span.stop] for span in grid.spans(level, others)]
        if _fits(shared(groups, len(groups)), size, width):
            fewest = max(int(sum(widths[n_stubs:]) * size.em / width), 1)
            tries = (shared(groups, n) for n in range(fewest, len(groups) + 1))
            return next(panels for panels in tries if _fits(panels, size, width))
    return shared(groups, len(groups))


def _setting(
    grid: Grid,
    body: Body,
    panels: list[Panel],
    size: Size,
    caption: str,
    notes: Sequence[str],
    width: float,
) -> Setting:
    # The estimate of the table's width errs high, and a wider note would stretch a column.
    note_width = min(max(0.95 * panels[-1].room(), _NARROWEST_NOTE), width / size.em)
    n_lines = text_ems(caption) * size.em / width + 2.5
    n_lines += sum(text_ems(note) // note_width + 1 for note in notes)
    for panel in panels:
        n_lines += 1.2 * grid.depth + 2 + 0.4 * len(grid.group_starts)
        heights = [1.0] * (grid.n_rows * body.lines_per_row)
        for column, room in zip(panel.columns, panel.widths, strict=True):
            for line, cell in enumerate(body.columns[column][:_TEXT_HEIGHT]):
                if isinstance(cell, str) and text_ems(cell) > room:
                    heights[line] = max(heights[line], 1.1 * text_ems(cell) // room + 1)
        n_lines += sum(heights) + 0.2 * grid.n_rows * (body.lines_per_row - 1)
    return Setting(size, body, panels, note_width, n_lines * size.line_height > _TEXT_HEIGHT)
