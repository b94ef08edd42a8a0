"""Tables for a paper, as CSV, Markdown, LaTeX and HTML."""

from __future__ import annotations

import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from sstudy.errors import StudyError
from sstudy.results.escaping import csv_text, plain_text
from sstudy.results.files import PathLike, suffix_of, write_text
from sstudy.results.tables.cells import Estimate
from sstudy.results.tables.fitting import TEXT_WIDTH
from sstudy.results.tables.formats import flat, html_table, markdown_table, text_table
from sstudy.results.tables.grid import Grid, Heading
from sstudy.results.tables.latex import latex_table

if TYPE_CHECKING:
    import pandas as pd

    from sstudy.results.levels import Factors
    from sstudy.results.naming import Labels

Best = bool | Literal["min", "max"] | float

_SUFFIXES = (".csv", ".md", ".tex")
_NARROWEST_PAGE = 100


@dataclass(frozen=True)
class Table:
    r"""Rows of cells under a header. A cell is text, a number, an `Estimate`, or None for empty.

    Text is literal unless it is `TeX`: it is escaped for each format, and never read as markup or
    a formula. A heading that is a tuple, such as ("Bias", "OLS"), shares its first parts with its
    neighbours. The first `n_stubs` columns label the rows. `label` is the key for LaTeX's \ref.
    """

    header: Sequence[Heading]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    notes: Sequence[str] = ()
    label: str = field(default="", kw_only=True)
    n_stubs: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        for number, row in enumerate(self.rows):
            if len(row) != len(self.header):
                raise StudyError(
                    f"Each row needs {len(self.header)} cells, like the header; "
                    f"row {number} has {len(row)}."
                )
        if not isinstance(self.label, str) or not re.fullmatch(r"[\w:./+-]*", self.label, re.ASCII):
            raise StudyError(
                "`label` is a key such as 'tab:bias', of letters, digits and _:./+-; got "
                f"{self.label!r}. Factors and levels are renamed by `labels`."
            )
        if isinstance(self.notes, str):
            object.__setattr__(self, "notes", [self.notes])

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, *, caption: str = "", notes: Sequence[str] = (), label: str = ""
    ) -> Table:
        """Take a frame's columns as they are, without its index."""
        rows = list(frame.itertuples(index=False, name=None))
        return cls([str(column) for column in frame.columns], rows, caption, notes, label=label)

    @classmethod
    def from_summary(
        cls,
        summary: pd.DataFrame,
        *,
        rows: Factors = None,
        columns: Factors = None,
        measures: Factors = None,
        digits: int | Mapping[str, int] | None = None,
        percent: bool | Sequence[str] = False,
        bold: Best | Sequence[str] | Mapping[str, Best] = False,
        among: Factors = None,
        labels: Labels | None = None,
        caption: str = "",
        notes: Sequence[str] = (),
        label: str = "",
    ) -> Table:
        """Lay out any summary as "0.803 (0.035)" cells, with notes that count the replications.

        Parameters
        ----------
        rows, columns
            Factors, or "output", "measure" or "alpha", from the outermost to the innermost. By
            default the rows are all that vary and are not in `columns`.
        measures
            The measures to keep, in this order.
        digits
            Decimal places, for all or by measure or output. The default is 3, or 1 for a
            percentage, or more where an error would print as zero.
        percent
            The measures or outputs to show as percentages. True leaves out those of our measures
            that have units, such as bias.
        bold
            Mark the best in each row. True judges each performance measure by its own rule; other
            rules are "min", "max" and a target. Give one for all, or one by measure or output.
        among
            The factors whose levels compete for bold, if not those of `columns`.
        labels
            New names for factors, levels, measures and "estimate".
        notes
            Added after the table's own.
        """
        from sstudy.results.tables.pivot import pivot

        header, cells, own_notes, n_stubs = pivot(
            summary,
            rows=rows,
            columns=columns,
            measures=measures,
            digits=digits,
            percent=percent,
            bold=bold,
            among=among,
            labels=labels,
        )
        own_notes += [notes] if isinstance(notes, str) else notes
        return cls(header, cells, caption, own_notes, label=label, n_stubs=n_stubs)

    def to_csv(self) -> str:
        """Return the header and rows. Numbers keep every digit; caption and notes are left out."""

        def written(cell: object) -> str:
            if isinstance(cell, Estimate | numbers.Real):
                return str(cell)
            return "" if cell is None else csv_text(plain_text(cell))

        header = [
            flat(heading) if isinstance(heading, tuple) else heading for heading in self.header
        ]
        return "".join(",".join(map(written, line)) + "\n" for line in [header, *self.rows])

    def to_markdown(self) -> str:
        return markdown_table(self._grid(), self.caption, self.notes)

    def to_latex(self, *, width: float = TEXT_WIDTH) -> str:
        """Return a table that fits text `width` points wide; its first line names its packages.

        A wide table gets smaller type, then errors under their estimates, and then is split.
        """
        if not isinstance(width, numbers.Real) or not _NARROWEST_PAGE <= width < 1e5:
            raise StudyError(
                f"`width` is that of the text in points, at least {_NARROWEST_PAGE}; got {width!r}."
            )
        return latex_table(self._grid(), self.caption, self.notes, self.label, width)

    def to_html(self) -> str:
        return html_table(self._grid(), self.caption, self.notes, self.label)

    def write(self, path: PathLike, *, width: float = TEXT_WIDTH) -> Path:
        """Write one file, in the format that its suffix names: .csv, .md or .tex."""
        formats = self.to_csv, self.to_markdown, lambda: self.to_latex(width=width)
        return write_text(path, formats[_SUFFIXES.index(suffix_of(path, _SUFFIXES))]())

    def save(self, stem: PathLike, *, width: float = TEXT_WIDTH) -> list[Path]:
        """Write `stem`.csv, `stem`.md and `stem`.tex, or one file if `stem` has that suffix."""
        if Path(stem).suffix.lower() in _SUFFIXES:
            return [self.write(stem, width=width)]
        return [self.write(f"{stem}{suffix}", width=width) for suffix in _SUFFIXES]

    def __repr__(self) -> str:
        return text_table(self._grid(), self.caption, self.notes)

    _repr_html_ = to_html

    def _grid(self) -> Grid:
        return Grid(self.header, self.rows, self.n_stubs)
