"""Choose a legible layout for a study whose meaning is not known."""

from __future__ import annotations

from typing import Any

import pandas as pd

from sstudy.results import levels
from sstudy.results.measures.usable_rows import UsableRows
from sstudy.results.plots import (
    PALETTE,
    Figure,
    literal,
    new_figure,
    plot_estimates,
    plot_nested_loop,
)
from sstudy.results.plots.ecdf import plot_ecdf
from sstudy.results.plots.estimates import plot_margins
from sstudy.study_data import StudyData

_MAX_PANELS, _MAX_POINTS, _MAX_NAMED_POINTS, _MAX_STEPS = 12, 200, 12, 400
_N_BINS = 40


class Arrangement:
    """Numbers go along the axis, methods become colours, and the other factors panels."""

    def __init__(self, data: StudyData) -> None:
        self._grid = data.configurations[data.factors]
        self._levels = {factor: levels.encode(self._grid[factor])[1] for factor in self._grid}
        self._varying = [factor for factor, found in self._levels.items() if len(found) > 1]
        self._paired = data.paired

    def _is_numeric(self, factor: str) -> bool:
        return all(map(levels.is_number, self._levels[factor]))

    def _n_combinations(self, factors: list[str]) -> int:
        return int(levels.group(self._grid, factors).max()) + 1

    def _split(self, factors: list[str]) -> tuple[list[str], list[str]]:
        """Return the factor to colour by, if one has few enough levels, and the others."""
        few = [factor for factor in reversed(factors) if len(self._levels[factor]) <= len(PALETTE)]
        hue = sorted(few, key=lambda f: (self._is_numeric(f), f not in self._paired))[:1]
        return hue, [factor for factor in factors if factor not in hue]

    def _panels(self, factors: list[str]) -> dict[str, Any]:
        if len(factors) == 2 and len(self._levels[factors[1]]) <= 4:
            return {"row": factors[0], "col": factors[1]}
        return {"col": factors, "wrap": 2 if self._n_combinations(factors) == 4 else 3}

    def estimates(self, summary: pd.DataFrame, **options: Any) -> Figure | None:
        if not self._varying:
            return None
        x = max(self._varying, key=lambda f: (self._is_numeric(f), len(self._levels[f])))
        hue, rest = self._split([factor for factor in self._varying if factor != x])
        most_points = _MAX_POINTS if self._is_numeric(x) else _MAX_NAMED_POINTS
        if self._n_combinations(rest) <= _MAX_PANELS and len(self._levels[x]) <= most_points:
            return plot_estimates(summary, x, hue=hue, **self._panels(rest), **options)
        hue, rest = self._split(self._varying)
        if rest and self._n_combinations(rest) <= _MAX_STEPS:
            return plot_nested_loop(summary, rest, hue=hue, **options)
        return plot_margins(summary, self._varying[:_MAX_PANELS], **options)

    def values(self, sample: UsableRows, name: str) -> Figure | None:
        """With one configuration there is nothing to compare, so show its values."""
        if self._varying or not len(sample.values):
            return None
        figure, axes = new_figure()
        axes[0, 0].hist(sample.values, bins=_N_BINS)
        axes[0, 0].set(xlabel=literal(name), ylabel="Replications")
        return figure

    def ecdf(self, sample: UsableRows) -> Figure | None:
        hue, rest = self._split(self._varying)
        if self._n_combinations(rest) > 2 * _MAX_PANELS:
            return None
        layout = self._panels(rest)
        return plot_ecdf(sample, band="null", confidence=0.95, up_to=1, hue=hue, **layout)
