"""An axis along which the levels of a factor lie."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.escaping import plain_text
from sstudy.results.messages import unknown
from sstudy.results.naming import Names
from sstudy.results.plots.style import literal
from sstudy.results.text import Numeral

Scale = Literal["linear", "log", "levels"]
_MAX_TICKS, _MAX_NUMBERS = 30, 12


class LevelAxis:
    """`positions` says where each row lies. On the scale "levels" they are 0, 1, 2 and so on."""

    def __init__(self, column: pd.Series, scale: Scale | None, names: Names) -> None:
        codes, found = levels.encode(column)
        numeric = all(levels.is_number(level) and level == level for level in found)
        values = np.array(found if numeric else range(len(found)), dtype=float)
        finite = numeric and bool(np.isfinite(values).all())
        self.scale = scale or (_best_scale(np.sort(values)) if finite else "levels")
        if self.scale not in ("linear", "log", "levels"):
            raise unknown("xscale", scale, ["linear", "log", "levels"])
        if self.scale != "levels" and not (finite and (self.scale == "linear" or values.min() > 0)):
            raise StudyError(
                f"The levels of {column.name!r} do not fit a {scale} axis; use xscale='levels'."
            )
        self.is_ordered = numeric
        order = values.argsort()
        places = order.argsort() * 1.0 if self.scale == "levels" else values
        self.positions, self.ticks = places[codes], places[order]
        self._texts = names.levels(column.take(levels.first_rows(codes)[order]))
        self.longest = max(len(plain_text(text)) for text in self._texts)

    def _some_ticks(self) -> tuple[np.ndarray, list[str]]:
        # A reader can fill in numbers that are left out, but not words.
        most = _MAX_NUMBERS if self.is_ordered else _MAX_TICKS
        some = slice(None, None, math.ceil(len(self.ticks) / most))
        return self.ticks[some], [literal(text) for text in self._texts[some]]

    def apply(self, ax: Axes, n_characters: float = 30) -> None:
        """Make this the horizontal axis. Labels slant if more than `n_characters` long in all."""
        if self.scale == "log":
            ax.set_xscale("log")
        ticks, texts = self._some_ticks()
        if self.scale == "levels":
            crowded = len(ticks) * self.longest > n_characters
            slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            ax.set_xticks(ticks, texts, minor=False, **slant)
            ax.set_xlim(-0.5, len(self.ticks) - 0.5)
            return
        is_renamed = not all(isinstance(text, Numeral) for text in self._texts)
        if (
            is_renamed
            or _evenness(np.log(self.ticks) if self.scale == "log" else self.ticks) > 0.14
        ):
            ax.set_xticks(ticks, texts)
            ax.xaxis.set_minor_locator(NullLocator())

    def apply_vertically(self, ax: Axes) -> None:
        """Numbers rise, and words are read from the top."""
        ax.set_yticks(*self._some_ticks())
        ax.set_ylim(*(-0.5, len(self.ticks) - 0.5)[:: 1 if self.is_ordered else -1])


def _evenness(ordered: np.ndarray) -> float:
    """Return the smallest gap as a share of the range."""
    return float(np.diff(ordered).min() / np.ptp(ordered)) if len(ordered) > 1 else 1.0


def _best_scale(ordered: np.ndarray) -> Scale:
    wide = ordered[0] > 0 and ordered[-1] >= 10 * ordered[0]
    return "log" if wide and _evenness(np.log(ordered)) > 1.5 * _evenness(ordered) else "linear"
