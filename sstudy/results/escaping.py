"""Keep users' text as text in CSV, Markdown and LaTeX."""

from __future__ import annotations

import re
import unicodedata

# Text that already starts with apostrophes gets one more, so that the guard can be undone.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def _greek() -> dict[str, str]:
    """Map Greek letters, which pdfLaTeX cannot read, to their commands."""
    commands = {}
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":
        name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        commands[letter] = f"$\\{name.title() if letter.isupper() else name}$"
    return commands


_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        # After a row's end, "[" and "*" would be read as arguments of \\.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "≠": r"$\neq$",
        "≈": r"$\approx$",
        "∞": r"$\infty$",
        "√": r"$\surd$",
        "\N{MINUS SIGN}": "$-$",
    }
    | {chr(0x2080 + digit): f"$_{digit}$" for digit in range(10)}
    | _greek()
)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x20\x7f]+", " ", text)


def csv_text(text: str) -> str:
    """Quote a field, behind an apostrophe if a spreadsheet would run it as a formula."""
    guard = "'" if _FORMULA.match(text) else ""
    return '"' + guard + text.replace('"', '""') + '"'


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text)).translate(_ENTITIES)


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX))
