"""A table as LaTeX that needs only booktabs, and longtable if it runs over a page."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache

from sstudy.results.escaping import latex_text
from sstudy.results.tables.fitting import Panel, Setting, fit, text_ems
from sstudy.results.tables.grid import Cell, Grid, Number, Span, typeset

# Unlike \textbf's, these digits are as wide as the others, so decimal points stay in line.
_BOLD = r"{\fontseries{b}\selectfont %s}"
_LONGEST_UNBROKEN_GROUP = 20


def latex_table(grid: Grid, caption: str, notes: Sequence[str], label: str, width: float) -> str:
    setting = fit(grid, caption, notes, width)
    title = rf"\caption{{{latex_text(caption)}}}" if caption or label else ""
    title += rf"\label{{{label}}}" if label else ""
    if setting.is_long:
        lines = [r"% Needs \usepackage{booktabs,longtable}", r"\begingroup", setting.size.command]
    else:
        lines = [r"% Needs \usepackage{booktabs}", r"\begin{table}[htbp]", r"\centering"]
        # The standard classes leave no space under a caption.
        lines += [r"\setlength{\belowcaptionskip}{6pt}" * bool(title), title, setting.size.command]
    for panel in setting.panels:
        is_first, is_last = panel is setting.panels[0], panel is setting.panels[-1]
        columns = "".join("r" if grid.is_numeric[column] else "l" for column in panel.columns)
        header = [r"\toprule", *_header(grid, panel), r"\midrule"]
        rows = list(_rows(grid, setting, panel))
        foot = [r"\bottomrule", _notes(setting, panel, notes) if is_last and notes else ""]
        lines.append(rf"\setlength{{\tabcolsep}}{{{panel.gap / 2:.2f}em}}")
        if setting.is_long:
            # Every longtable takes a number, which the later panels must give back.
            lines += [r"\addtocounter{table}{-1}" * (not is_first or not title)]
            lines += [rf"\begin{{longtable}}{{@{{}}{columns}@{{}}}}"]
            lines += [title + r" \\" if is_first and title else "", *header, r"\endfirsthead"]
            lines += [*header, r"\endhead", r"\bottomrule", r"\endfoot", *foot, r"\endlastfoot"]
            lines += [*rows, r"\end{longtable}"]
        else:
            lines += [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", *header, *rows, *foot]
            lines += [r"\end{tabular}", r"\par\medskip" * (not is_last)]
    lines.append(r"\endgroup" if setting.is_long else r"\end{table}")
    return "\n".join(filter(None, lines)) + "\n"


def _header(grid: Grid, panel: Panel) -> Iterator[str]:
    def edges(span: Span) -> tuple[bool, bool]:
        return span.start == 0, span.stop == len(panel.columns)

    def heading(span: Span, is_centred: bool) -> str:
        text = _text(span.text, panel.room(span.start, span.stop), "b", is_centred)
        if not text or not is_centred:
            return text
        left, right = ("@{}" * is_edge for is_edge in edges(span))
        return rf"\multicolumn{{{span.stop - span.start}}}{{{left}c{right}}}{{{text}}}"

    def rule(span: Span) -> str:
        trim = "".join(side for side, is_edge in zip("lr", edges(span), strict=True) if not is_edge)
        return rf"\cmidrule({trim}){{{span.start + 1}-{span.stop}}}"

    for level in range(grid.depth):
        spans, is_last = grid.spans(level, panel.columns), level == grid.depth - 1
        cells = [heading(s, not is_last or grid.is_numeric[panel.columns[s.start]]) for s in spans]
        yield " & ".join(cells) + r" \\"
        if not is_last:
            yield " ".join(rule(span) for span in spans if span.text)


def _rows(grid: Grid, setting: Setting, panel: Panel) -> Iterator[str]:
    per_row = setting.body.lines_per_row
    columns = [
        [_cell(cell, room) for cell in setting.body.columns[column]]
        for column, room in zip(panel.columns, panel.widths, strict=True)
    ]
    lines = [" & ".join(line) for line in zip(*columns, strict=True)]
    for start, stop in itertools.pairwise([0, *sorted(grid.group_starts), grid.n_rows]):
        if start:
            yield r"\addlinespace"
        # A group that goes on over a page would leave its label behind.
        is_whole = bool(grid.group_starts) and (stop - start) * per_row <= _LONGEST_UNBROKEN_GROUP
        for line in range(start * per_row, stop * per_row):
            ends_row, ends_group = (line + 1) % per_row == 0, line + 1 == stop * per_row
            may_break = not setting.is_long or ends_group or (ends_row and not is_whole)
            space = "[2pt]" * (per_row > 1 and ends_row and not ends_group)
            yield lines[line] + r" \\" + "*" * (not may_break) + space


def _cell(cell: Cell, room: float) -> str:
    if isinstance(cell, Number):
        return typeset(cell, _numeral, _BOLD, _space)
    return _text(cell, room, "t", is_centred=False)


@lru_cache(maxsize=2**14)
def _numeral(text: str) -> str:
    # A number never starts a line with its star, so that needs no braces.
    return latex_text(text).replace("{*}", "*")


def _space(width: float) -> str:
    return rf"\kern{width:.2f}em{{}}" if width > 0.01 else ""


def _text(text: str, room: float, anchor: str, is_centred: bool) -> str:
    if text_ems(text) <= room + 1e-6:
        return latex_text(text)
    shape = r"\centering" if is_centred else r"\raggedright"
    return rf"\parbox[{anchor}]{{{room:.1f}em}}{{{shape}\strut {latex_text(text)}\strut}}"


def _notes(setting: Setting, panel: Panel, notes: Sequence[str]) -> str:
    text = r"\par ".join(map(latex_text, notes))
    box = rf"\parbox[t]{{{setting.note_width:.1f}em}}{{\footnotesize\raggedright {text}}}"
    if setting.is_long:
        # On its first run longtable would add the note's width to the last column's.
        box = rf"\makebox[0pt][l]{{{box}}}"
    return rf"\addlinespace[2pt]\multicolumn{{{len(panel.columns)}}}{{@{{}}l@{{}}}}{{{box}}} \\"
