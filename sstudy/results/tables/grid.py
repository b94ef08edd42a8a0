"""A table as every format prints it: spanning headings, row groups and aligned numbers."""

from __future__ import annotations

import itertools
import numbers
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from sstudy.results.tables.cells import Estimate
from sstudy.results.text import Numeral

Heading = str | tuple[str, ...]
"""A column's heading. A tuple has the headings that span it first, and its own last."""

_WHOLE_PART = re.compile(r"[(\[]?-?(\d*)")
# In ems of Computer Modern. Other characters count as wide as most of their kind.
_WIDTHS = {
    character: width
    for characters, width in [
        (".,:;!'[]il|", 0.278),
        (" fj", 0.333),
        ("()rstI", 0.389),
        ("0123456789*/acegoz", 0.5),
        ("-+=<>w\N{MINUS SIGN}", 0.778),
        ("%m#", 0.833),
        ("MW", 1.03),
    ]
    for character in characters
}


class Number(NamedTuple):
    """A printed number, and the space after its two parts that lines it up with its column."""

    value: str
    error: str = ""
    is_best: bool = False
    after_value: float = 0
    after_error: float = 0


Cell = Number | str


class Span(NamedTuple):
    text: str
    start: int
    stop: int


class Grid:
    """Headings from the top down, and cells, for each column. An empty cell is "".

    The first `n_stubs` columns label the rows, and their labels are not repeated.
    """

    def __init__(
        self, header: Sequence[Heading], rows: Sequence[Sequence[object]], n_stubs: int
    ) -> None:
        paths = [heading if isinstance(heading, tuple) else (heading,) for heading in header]
        self.depth = max(map(len, paths), default=1)
        self.headings = [("",) * (self.depth - len(path)) + path for path in paths]
        self.n_rows, self.n_stubs = len(rows), n_stubs
        self.is_numeric: list[bool] = []
        self.columns: list[list[Cell]] = []
        for number in range(len(header)):
            # Two levels may differ in a late digit, and must not read alike.
            digits = 12 if number < n_stubs else 6
            column = [_printed(row[number], digits) for row in rows]
            self.is_numeric.append(all(isinstance(cell, Number) or not cell for cell in column))
            self.columns.append(column)
        self.group_starts = self._hide_repeated_labels()

    def _hide_repeated_labels(self) -> set[int]:
        """Return the rows at which a new group of rows begins."""
        outer = self.columns[: max(self.n_stubs - 1, 0)]
        starts, has_groups = set(), False
        for row, (above, own) in enumerate(itertools.pairwise(list(zip(*outer, strict=True))), 1):
            if own != above:
                starts.add(row)
            has_groups |= own == above
            for column, old, new in zip(outer, above, own, strict=True):
                if old != new:
                    break
                column[row] = ""
        return starts if has_groups else set()

    def spans(self, level: int, columns: Sequence[int]) -> list[Span]:
        """Return the headings at this level, each with its positions among `columns`."""

        def path(position: int) -> object:
            headings = self.headings[columns[position]]
            return headings[: level + 1] if level < self.depth - 1 and headings[level] else position

        runs = [list(run) for _, run in itertools.groupby(range(len(columns)), path)]
        return [Span(self.headings[columns[run[0]]][level], run[0], run[-1] + 1) for run in runs]


def _printed(cell: object, digits: int) -> Cell:
    if isinstance(cell, Estimate):
        return Number(*cell.parts(), cell.is_best)
    if isinstance(cell, str):
        return cell
    if isinstance(cell, numbers.Real):
        return Number(str(cell) if isinstance(cell, numbers.Integral) else f"{cell:.{digits}g}")
    return "" if cell is None else str(cell)


def aligned(column: Sequence[Cell], width: Callable[[str], float]) -> list[Cell]:
    """Pad numbers so that, set flush right, their decimal points and their errors line up."""
    found = [cell for cell in column if isinstance(cell, Number)]
    tails = {cell.value: width(_after_the_point(cell.value)) for cell in found}
    errors = {cell.error: width(f" {cell.error}") if cell.error else 0 for cell in found}
    tail, error = max(tails.values(), default=0), max(errors.values(), default=0)
    return [
        Number(*cell[:3], tail - tails[cell.value], error - errors[cell.error])
        if isinstance(cell, Number)
        else cell
        for cell in column
    ]


def _after_the_point(value: str) -> str:
    whole = _WHOLE_PART.match(value)
    return value[whole.end() :] if whole and whole[1] else ""


@lru_cache(maxsize=2**14)
def ems(text: str) -> float:
    """Estimate how wide text is in print."""
    return sum(_WIDTHS.get(character) or _ems_of_its_kind(character) for character in text)


def _ems_of_its_kind(character: str) -> float:
    if character.isascii():
        return 0.76 if character.isupper() else 0.556
    if unicodedata.combining(character):
        return 0
    return 1 if unicodedata.east_asian_width(character) in "WF" else 0.7


def typeset(
    number: Number, escape: Callable[[str], str], bold: str, space: Callable[[float], str]
) -> str:
    """Write a number in a format: `bold` wraps a %s, and `space` makes padding."""
    value = escape(Numeral(number.value))
    value = bold % value if number.is_best else value
    if not number.error:
        return value + space(number.after_value + number.after_error)
    error = escape(Numeral(number.error))
    return f"{value}{space(number.after_value)} {error}{space(number.after_error)}"
