"""Fit a table on LaTeX's page, with no package but booktabs."""

from __future__ import annotations

from collections.abc import Sequence

# In points, for the article class at 10pt: the text's width, and for each size of type its
# command, the width of an average character and the space beside a column.
_TEXT_WIDTH = 345
_SIZES = (
    ("", 4.9, 6),
    (r"\small", 4.55, 4),
    (r"\footnotesize", 4.2, 3),
    (r"\scriptsize", 3.9, 2),
    (r"\tiny", 3.35, 1.5),
)
_ROWS_PER_PAGE = 36


def latex_table(
    lines: Sequence[Sequence[str]], *, alignment: str, n_characters: int, caption: str, notes: str
) -> str:
    """Lay out a header and rows whose text is escaped, and is `n_characters` wide."""
    header, *body = (" & ".join(line) + r" \\" for line in lines)
    size = _size(n_characters, len(alignment))
    starts = range(0, len(body) or 1, _ROWS_PER_PAGE)
    pages = []
    for start in starts:
        title = rf"\caption{{{caption}}}" if caption else ""
        page = [
            r"\begin{table}[htbp]",
            r"\centering",
            r"(continued)\par\smallskip" if start else title,
            size,
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body[start : start + _ROWS_PER_PAGE],
            r"\bottomrule",
            r"\end{tabular}",
            rf"\par\smallskip{{\footnotesize {notes}\par}}" * bool(notes and start == starts[-1]),
            r"\end{table}",
        ]
        pages.append("\n".join(filter(None, page)) + "\n")
    # LaTeX holds only so many floats at once.
    return "% Needs \\usepackage{booktabs}\n" + "\\clearpage\n".join(pages)


def _size(n_characters: int, n_columns: int) -> str:
    fitting = (s for s in _SIZES if n_characters * s[1] + 2 * n_columns * s[2] <= _TEXT_WIDTH)
    command, _, space = next(fitting, _SIZES[-1])
    return command and rf"{command}\setlength{{\tabcolsep}}{{{space}pt}}"
