"""Keep users' text as text in CSV, Markdown, HTML and LaTeX, and show `TeX` as each allows."""

from __future__ import annotations

import html
import re
from functools import cache, lru_cache

from sstudy.results.text import TeX, pieces, with_minus

# Text that already starts with apostrophes gets one more, so that the guard can be undone.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_MARKDOWN_MATH = str.maketrans({"|": r"\vert{}", "<": r"\lt{}", ">": r"\gt{}"})
_GREEK = range(0x391, 0x3CA)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x20\x7f]+", " ", text)


def csv_text(text: str) -> str:
    """Quote a field, behind an apostrophe if a spreadsheet would run it as a formula."""
    guard = "'" if _FORMULA.match(text) else ""
    return '"' + guard + text.replace('"', '""') + '"'


@lru_cache(maxsize=1024)
def tex_as_unicode(source: str) -> str:
    from pylatexenc.latex2text import LatexNodes2Text

    # The converter would drop the wide accents, and an estimate would read as its target.
    narrow = re.sub(r"\\wide(?=hat|tilde)", r"\\", source).replace(r"\overline", r"\bar")
    return LatexNodes2Text(keep_braced_groups=False).latex_to_text(narrow)


def plain_text(text: object) -> str:
    return "".join(tex_as_unicode(p) if isinstance(p, TeX) else p for p in pieces(text))


def html_text(text: object) -> str:
    return html.escape("".join(plain_text(with_minus(piece)) for piece in pieces(text)))


def markdown_text(text: object) -> str:
    return "".join(map(_markdown_piece, pieces(text)))


def _markdown_piece(piece: str) -> str:
    if not isinstance(piece, TeX):
        return _MARKDOWN.sub(r"\\\g<0>", _one_line(piece)).translate(_ENTITIES)
    return "".join(
        "$" + part.strip().replace(r"\|", r"\Vert{}").translate(_MARKDOWN_MATH) + "$"
        if position % 2
        else _markdown_piece(tex_as_unicode(part))
        for position, part in enumerate(piece.parts())
    )


def latex_text(text: object) -> str:
    return "".join(map(_latex_piece, pieces(text)))


def _latex_piece(piece: str) -> str:
    if isinstance(piece, TeX):
        return "{" + _one_line(piece) + "}"
    return re.sub("-(?=-)", "-{}", _one_line(with_minus(piece)).translate(_latex_commands()))


@cache
def _latex_commands() -> dict[int, str]:
    from pylatexenc.latexencode import get_builtin_uni2latex_dict

    # LaTeX reads accented letters itself, and commands for other scripts would need packages.
    commands = {
        code: command + "{}" * command[-1].isalpha()
        for code, command in get_builtin_uni2latex_dict().items()
        if code < 128 or code in _GREEK or r"\ensuremath" in command
    }
    # The default font has other signs in the first three places. After a row's end, "[" and "*"
    # would be read as arguments of \\.
    ours = {"|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
    ours |= {"[": "{[}", "]": "{]}", "*": "{*}", "\N{MINUS SIGN}": "$-$"}
    return commands | str.maketrans(ours)
