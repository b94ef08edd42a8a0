"""A table as plain text, Markdown and HTML."""

from __future__ import annotations

import html
import unicodedata
from collections.abc import Sequence

from sstudy.results.escaping import html_text, markdown_text, plain_text
from sstudy.results.tables.grid import Cell, Grid, Number, Span, aligned, ems, typeset
from sstudy.results.text import join

_GAP = "  "


def flat(headings: Sequence[str]) -> str:
    """Put a column's headings on one line, for a format that has no spanning cells."""
    return join([heading for heading in headings if heading != ""], ", ")


def text_table(grid: Grid, caption: str, notes: Sequence[str]) -> str:
    columns = [_text_column(column) for column in grid.columns]
    widths = [max(map(_length, column), default=0) for column in columns]
    header = [grid.spans(level, range(len(columns))) for level in range(grid.depth)]

    def room(span: Span) -> int:
        return sum(widths[span.start : span.stop]) + len(_GAP) * (span.stop - span.start - 1)

    for spans in reversed(header):
        for span in spans:
            widths[span.stop - 1] += max(_length(plain_text(span.text)) - room(span), 0)

    def spanning(span: Span) -> str:
        text = plain_text(span.text)
        text = f" {text} " if _length(text) + 2 <= room(span) else text
        return text.center(room(span) + len(text) - _length(text), "-" if span.text else " ")

    def padded(text: str, column: int) -> str:
        space = " " * (widths[column] - _length(text))
        return space + text if grid.is_numeric[column] else text + space

    lines = [list(map(spanning, spans)) for spans in header[:-1]]
    for row in [[plain_text(span.text) for span in header[-1]], *zip(*columns, strict=True)]:
        lines.append([padded(text, column) for column, text in enumerate(row)])
    body = [_GAP.join(line).rstrip() for line in lines]
    return "\n".join(filter(None, [plain_text(caption), *body, *map(plain_text, notes)]))


def _text_column(column: Sequence[Cell]) -> list[str]:
    # Plain text has no bold, and the star is taken.
    marked = [
        Number(f"[{cell.value}]", cell.error) if isinstance(cell, Number) and cell.is_best else cell
        for cell in column
    ]
    return [
        typeset(cell, str, "%s", lambda n: " " * int(n))
        if isinstance(cell, Number)
        else plain_text(cell)
        for cell in aligned(marked, len)
    ]


def _length(text: str) -> int:
    return len(text) - (0 if text.isascii() else sum(map(bool, map(unicodedata.combining, text))))


def markdown_table(grid: Grid, caption: str, notes: Sequence[str]) -> str:
    def written(cell: Cell) -> str:
        if isinstance(cell, Number):
            return typeset(cell, markdown_text, "**%s**", lambda _: "")
        return markdown_text(cell)

    lines = [
        [markdown_text(flat(headings)) for headings in grid.headings],
        ["--:" if is_numeric else ":--" for is_numeric in grid.is_numeric],
        *(map(written, row) for row in zip(*grid.columns, strict=True)),
    ]
    body = "\n".join("| " + " | ".join(line) + " |" for line in lines)
    return (
        "\n\n".join(filter(None, [markdown_text(caption), body, *map(markdown_text, notes)])) + "\n"
    )


def html_table(grid: Grid, caption: str, notes: Sequence[str], label: str) -> str:
    # What carries meaning is styled inline, since a notebook has no style sheet of ours.
    classes = [' class="number"' if is_numeric else "" for is_numeric in grid.is_numeric]

    def heading(span: Span, level: int) -> str:
        attributes = classes[span.start]
        if span.text and level < grid.depth - 1:
            attributes = f' class="span" colspan="{span.stop - span.start}"'
            attributes += ' style="text-align:center"'
        return f"<th{attributes}>{html_text(span.text)}</th>"

    header = "".join(
        f"<tr>{''.join(heading(s, level) for s in grid.spans(level, range(len(classes))))}</tr>\n"
        for level in range(grid.depth)
    )
    columns = [
        [
            f"<td{kind}>{_html_cell(cell)}</td>"
            for cell in (aligned(column, ems) if kind else column)
        ]
        for kind, column in zip(classes, grid.columns, strict=True)
    ]
    body = "".join(
        ('<tr class="group">' if number in grid.group_starts else "<tr>") + "".join(row) + "</tr>\n"
        for number, row in enumerate(zip(*columns, strict=True))
    )
    anchor = f' id="{html.escape(label)}"' if label else ""
    title = f"<caption>{html_text(caption)}</caption>" if caption else ""
    return (
        f'<div class="table"><table{anchor}>{title}<thead>{header}</thead>'
        f"<tbody>{body}</tbody></table></div>"
    ) + "".join(f'<p class="note">{html_text(note)}</p>' for note in notes)


def _html_cell(cell: Cell) -> str:
    def space(width: float) -> str:
        # A digit is half an em in print, and 1ch in any font.
        return f'<span style="margin-left:{2 * width:.1f}ch"></span>' if width > 0.01 else ""

    if isinstance(cell, Number):
        return typeset(cell, html_text, "<b>%s</b>", space)
    return html_text(cell)
