"""Labels that are more than literal text: mathematics, numerals, and mixtures of these."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sstudy.errors import StudyError


class TeX(str):
    r"""A label in LaTeX, for tables and figures: `TeX(r"Bias of $\hat\theta$")`.

    A plain string is always literal text. So is anything made from this one by `+` or a format.
    """

    def __init__(self, source: str) -> None:
        # Each of these would take the rest of a table's row with it.
        bare = re.sub(r"\\.", "", self, flags=re.DOTALL)
        if found := re.search(r"[%&#]", bare):
            raise StudyError(f"In TeX, write \\{found[0]} for {found[0]}; got '{self}'.")
        if bare.count("$") % 2 or bare.count("{") != bare.count("}") or bare.endswith("\\"):
            raise StudyError(f"A $, a brace or a backslash is left open in the TeX '{self}'.")
        if found := re.search(r"[\a\b\f\r\t\v]", self):
            raise StudyError(
                f"The TeX {str(self)!r} holds the character {found[0]!r}. "
                'Write it as a raw string: TeX(r"...").'
            )

    def parts(self) -> list[str]:
        """Split into text and, at the odd positions, mathematics without its dollar signs."""
        return re.split(r"(?<!\\)\$", " ".join(self.split()))


class Numeral(str):
    """A number as text, whose hyphens are minus signs."""


class _Joined(str):
    pieces: list[str]


def join(texts: Iterable[str], separator: str = "") -> str:
    """Join labels so that each keeps its kind."""
    found = [piece for text in texts for piece in (separator, *pieces(text))][1:]
    joined = _Joined("".join(found))
    joined.pieces = found
    return joined


def pieces(text: object) -> list[str]:
    if isinstance(text, _Joined):
        return text.pieces
    return [text if isinstance(text, str) else str(text)]


def with_minus(text: str) -> str:
    return text.replace("-", "\N{MINUS SIGN}") if isinstance(text, Numeral) else text
