"""Tables for a paper, as CSV, Markdown, LaTeX and HTML."""

from __future__ import annotations

import html
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sstudy.errors import StudyError
from sstudy.results.escaping import csv_text, latex_text, markdown_text
from sstudy.results.files import PathLike, suffix_of, write_text
from sstudy.results.tables.cells import Estimate
from sstudy.results.tables.latex import latex_table

if TYPE_CHECKING:
    import pandas as pd

    from sstudy.results.levels import Factors

_SUFFIXES = (".csv", ".md", ".tex")


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header. A cell is text, a number, an `Estimate`, or None for empty.

    All text is literal: it is escaped for each format, and never read as markup or a formula.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        for number, row in enumerate(self.rows):
            if len(row) != len(self.header):
                raise StudyError(
                    f"Each row needs {len(self.header)} cells, like the header; "
                    f"row {number} has {len(row)}."
                )

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, *, caption: str = "", notes: Sequence[str] = ()
    ) -> Table:
        """Take a frame's columns as they are, without its index."""
        rows = list(frame.itertuples(index=False, name=None))
        return cls([str(column) for column in frame.columns], rows, caption, notes)

    @classmethod
    def from_summary(
        cls,
        summary: pd.DataFrame,
        *,
        rows: Factors = None,
        columns: Factors = None,
        digits: int | None = None,
        labels: Mapping[str, str] | None = None,
        caption: str = "",
    ) -> Table:
        """Lay out any summary as "0.803 (0.035)" cells, with notes that count the replications.

        `rows` and `columns` name factors, or "output" or "measure". By default the rows are all
        that vary and are not in `columns`. `digits` defaults to 3, or more where an error would
        print as zero. `labels` renames factors, levels that are strings, and "estimate".
        """
        from sstudy.results.tables.pivot import pivot

        header, cells, notes = pivot(summary, rows, columns, digits, labels or {})
        return cls(header, cells, caption, notes)

    def to_csv(self) -> str:
        """Return the header and rows. Numbers keep every digit; caption and notes are left out."""
        lines = self._lines(csv_text, lambda text: text, number=str)
        return "".join(",".join(line) + "\n" for line in lines)

    def to_markdown(self) -> str:
        header, *body = self._lines(markdown_text, markdown_text)
        rule = ["--:" if right else ":--" for right in self._right_aligned()]
        grid = "\n".join("| " + " | ".join(line) + " |" for line in [header, rule, *body])
        blocks = [markdown_text(self.caption), grid, *map(markdown_text, self.notes)]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def to_latex(self) -> str:
        r"""Return a `table` environment; the document needs \usepackage{booktabs}.

        A wide table gets smaller type, and a long one goes on over several pages.
        """
        lines = self._lines(latex_text, lambda text: text.replace("-", "$-$"))
        return latex_table(
            lines,
            alignment="".join("r" if right else "l" for right in self._right_aligned()),
            n_characters=sum(self._widths()),
            caption=latex_text(self.caption),
            notes=" ".join(map(latex_text, self.notes)),
        )

    def to_html(self) -> str:
        classes = [' class="number"' if right else "" for right in self._right_aligned()]

        def row(tag: str, line: list[str]) -> str:
            cells = (f"<{tag}{c}>{text}</{tag}>" for c, text in zip(classes, line, strict=True))
            return f"<tr>{''.join(cells)}</tr>\n"

        header, *body = self._lines(html.escape, html.escape)
        caption = f"<caption>{html.escape(self.caption)}</caption>" if self.caption else ""
        notes = "".join(f'<p class="note">{html.escape(note)}</p>' for note in self.notes)
        return (
            f'<div class="table"><table>{caption}<thead>{row("th", header)}</thead>'
            f"<tbody>{''.join(row('td', line) for line in body)}</tbody></table></div>{notes}"
        )

    def write(self, path: PathLike) -> Path:
        """Write one file, in the format that its suffix names: .csv, .md or .tex."""
        render = dict(zip(_SUFFIXES, (self.to_csv, self.to_markdown, self.to_latex), strict=True))
        return write_text(path, render[suffix_of(path, _SUFFIXES)]())

    def save(self, stem: PathLike) -> list[Path]:
        """Write `stem`.csv, `stem`.md and `stem`.tex, or one file if `stem` has that suffix."""
        if Path(stem).suffix.lower() in _SUFFIXES:
            return [self.write(stem)]
        return [self.write(f"{stem}{suffix}") for suffix in _SUFFIXES]

    def __repr__(self) -> str:
        fields = [
            f"{{:{'>' if right else '<'}{width}}}"
            for right, width in zip(self._right_aligned(), self._widths(), strict=True)
        ]
        grid = ["  ".join(fields).format(*line).rstrip() for line in self._lines(str, str)]
        return "\n".join(filter(None, [self.caption, *grid, *self.notes]))

    _repr_html_ = to_html

    def _lines(
        self,
        text: Callable[[str], str],
        numeric: Callable[[str], str],
        number: Callable[[object], str] = "{:.6g}".format,
    ) -> list[list[str]]:
        def render(cell: object) -> str:
            if cell is None:
                return ""
            if isinstance(cell, Estimate | numbers.Integral):
                return numeric(str(cell))
            return numeric(number(cell)) if isinstance(cell, numbers.Real) else text(str(cell))

        return [[render(cell) for cell in line] for line in [self.header, *self.rows]]

    def _widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(*self._lines(str, str), strict=True)]

    def _right_aligned(self) -> list[bool]:
        return [
            all(isinstance(row[column], Estimate | numbers.Real | None) for row in self.rows)
            for column in range(len(self.header))
        ]
