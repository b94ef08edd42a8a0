"""Plots of densities and of their calibration."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from sstudy_methods.inputs import require_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS = np.linspace(0.002, 0.998, 400)
# Okabe and Ito's colour-blind-safe palette.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
MOST_CURVES = len(_COLOURS)


def grid_through(quantiles: np.ndarray) -> np.ndarray:
    """Return an even grid over the quantiles' range, with the quantiles added for narrow peaks."""
    padding = 0.08 * np.ptp(quantiles)
    return np.union1d(
        np.linspace(quantiles.min() - padding, quantiles.max() + padding, 1000), quantiles
    )


def plot_density(
    grid: np.ndarray, density: np.ndarray, sample: np.ndarray | None, ax: Axes | None
) -> Axes:
    ax = _axes(ax, "Response", "Density")
    if sample is not None:
        edges = np.linspace(grid[0], grid[-1], int(min(2.5 * len(sample) ** (1 / 3), 100)) + 2)
        counts = np.histogram(sample, edges)[0]
        ax.stairs(counts / (len(sample) * np.diff(edges)), edges, fill=True, color="0.85")
    ax.plot(grid, density, color=_COLOURS[0])
    return ax


def plot_densities(
    grid: np.ndarray,
    densities: np.ndarray,
    names: Sequence[Hashable],
    observed: np.ndarray | None,
    ax: Axes | None,
) -> Axes:
    ax = _axes(ax, "Response", "Conditional density")
    for row, (density, name) in enumerate(zip(densities, names, strict=True)):
        ax.plot(grid, density, color=_COLOURS[row], label=f"Row {name}".replace("$", r"\$"))
        if observed is not None:
            ax.axvline(observed[row], color=_COLOURS[row], linestyle=":", linewidth=1)
    ax.legend(frameon=False)
    return ax


def plot_pit(values: np.ndarray, bins: int, ax: Axes | None) -> Axes:
    require_count("bins", bins, 2)
    ax = _axes(ax, "Probability integral transform", "Density")
    counts, edges = np.histogram(values, bins, (0, 1))
    unit = bins / len(values)
    ax.stairs(counts * unit, edges, fill=True, color=_COLOURS[5])
    # Bonferroni's correction lets the band hold for all the bars at once.
    low, high = stats.binom.interval(1 - 0.05 / bins, len(values), 1 / bins)
    ax.axhspan(low * unit, high * unit, color="0.3", alpha=0.2, lw=0, label="95% if calibrated")
    ax.axhline(1, color="0.3", linewidth=0.8)
    ax.set(xlim=(0, 1), ylim=(0, 1.2 * unit * max(high, counts.max())))
    ax.legend(frameon=False, loc="upper center")
    return ax


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(5, 3.5), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax
