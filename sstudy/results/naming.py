"""What tables and plots call factors, levels and measures, and the order in which they come."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sstudy.columns import own_column
from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.conventions import convention, quantities
from sstudy.results.messages import listing
from sstudy.results.text import Numeral, TeX, join

Labels = Mapping[Any, str]
"""New names for factors, for levels, and for `(factor, level)` where factors share a level."""


class _Level(NamedTuple):
    level: object
    text: str
    name: str


class Names:
    """The user's labels, then our readable names, then the names themselves.

    With `units`, a measure that is in percent says so in its name.
    """

    def __init__(self, summary: pd.DataFrame, labels: Labels | None, units: bool = False) -> None:
        if labels is not None and not isinstance(labels, Mapping):
            raise StudyError(f"`labels` maps old names to new ones; got {labels!r}.")
        self._summary, self._units = summary, units
        self._labels: dict[Hashable, str] = {}
        self._known: dict[str, dict[Hashable, _Level]] = {}
        if alpha := own_column(summary.columns, "alpha"):
            shown = TeX(r"$\alpha$") if alpha == "alpha" else "test level"
            self._labels[levels.level_key(alpha)] = shown
        for old, new in (labels or {}).items():
            if not isinstance(new, str) and not levels.is_number(new):
                raise StudyError(
                    f"A label is text; that of {old!r} is {new!r}. To rename one factor's level, "
                    "write {(factor, level): text}."
                )
            self._labels[levels.level_key(old)] = new if isinstance(new, str) else str(new)
        for number in filter(levels.is_number, labels or {}):
            self._require_one_factor(number)

    def _require_one_factor(self, number: float) -> None:
        # A name meant for mu = 0 must not land on rho = 0.
        key = levels.level_key(number)
        factors = [
            factor
            for factor in levels.keys_of(self._summary)
            if any(levels.level_key(one.level) == key for one in self._levels_of(factor).values())
        ]
        if len(factors) > 1:
            raise StudyError(
                f"{number!r} is a level of {listing(factors)}. Say which one `labels` renames, "
                f"as in {{({factors[0]!r}, {number!r}): ...}}."
            )

    def of(self, name: str) -> str:
        """Name a factor or an output."""
        return self._labels.get(levels.level_key(name), name)

    def levels(self, column: pd.Series) -> list[str]:
        """Name each row's level. A number that keeps its name is a `Numeral`."""
        codes, found = levels.encode(column)
        known = self._levels_of(column.name)
        names = [known[levels.level_key(level)].name for level in found]
        return [names[code] for code in codes]

    def _levels_of(self, factor: Any) -> dict[Hashable, _Level]:
        # How a level prints depends on the factor's other levels, so all are named together.
        if factor not in self._known:
            codes, found = levels.encode(self._summary[factor])
            texts = levels.label(self._summary[factor].take(levels.first_rows(codes)))
            self._known[factor] = {}
            for level, text in zip(found, texts, strict=True):
                printed = float(text) if isinstance(level, float) and level == level else level
                named = _Level(printed, text, self._level(factor, printed, text))
                self._known[factor][levels.level_key(level)] = named
        return self._known[factor]

    def _level(self, factor: object, level: object, text: str) -> str:
        for key in map(levels.level_key, [(factor, level), level] if self._labels else []):
            if key in self._labels:
                return self._labels[key]
        if factor == "measure" and (known := convention(level, self._summary)):
            return known.name + " (%)" * (self._units and known.unit == "percent")
        return Numeral(text) if levels.is_number(level) and level == level else text

    def describe(self, rows: pd.DataFrame, factors: Sequence[str]) -> list[str]:
        """Return "n = 100, KS" for each row: levels that are words go without their factor."""
        parts = []
        for factor in factors:
            name, texts = self.of(factor), self.levels(rows[factor])
            is_brief = not name or self._speaks_for_itself(factor)
            parts.append(texts if is_brief else [join([name, text], " = ") for text in texts])
        return [join(row, ", ") for row in zip(*parts, strict=True)] if parts else [""] * len(rows)

    def _speaks_for_itself(self, factor: str) -> bool:
        return all(
            (isinstance(level, str) and _is_word(level)) or (name != text and _is_word(name))
            for level, text, name in self._levels_of(factor).values()
        )

    def quantity(self, rows: pd.DataFrame) -> str:
        """Name what these rows estimate, as far as they all estimate the same."""
        shared = [key for key in quantities(rows) if not levels.varying(rows, [key])]
        return join([self.levels(rows[key].head(1))[0] for key in shared], ", ")


def nested_order(frame: pd.DataFrame, factors: Sequence[str]) -> np.ndarray:
    """Number the combinations of these factors' levels, with the first changing slowest."""
    order = np.zeros(len(frame), dtype=int)
    for factor in factors:
        codes, found = levels.encode(frame[factor])
        order = np.unique(order * len(found) + codes, return_inverse=True)[1]
    return order


def _is_word(text: str) -> bool:
    return any(map(str.isalpha, text))
