"""Orthonormal series on the unit interval, and the repair of their negative parts."""

import functools
import math
from typing import Literal, get_args

import numpy as np

from sstudy_methods.density.distributions import trapezoid_weights
from sstudy_methods.inputs import require_choice, require_count

Basis = Literal["cosine", "fourier"]


def half_periods(basis: Basis, n_terms: int) -> np.ndarray:
    """Return how many half-periods each term after the constant has in the unit interval."""
    index = np.arange(1, n_terms + 1)
    return index if basis == "cosine" else index + index % 2


def terms(basis: Basis, n_terms: int, position: np.ndarray, first: int = 0) -> np.ndarray:
    """Return the terms after the constant, from index `first` on, as (positions, terms).

    "fourier" alternates sines and cosines of whole periods, as the thesis does, and so has
    equal values at 0 and 1. "cosine" has cosines of half-periods, and no such bond.
    """
    angles = np.multiply.outer(math.pi * position, half_periods(basis, n_terms)[first:])
    if basis == "fourier":
        angles[:, first % 2 :: 2] -= math.pi / 2
    return math.sqrt(2) * np.cos(angles, out=angles)


@functools.lru_cache(maxsize=8)
def terms_at_nodes(basis: Basis, n_terms: int, n_nodes: int) -> np.ndarray:
    """Return the terms at even nodes, as (terms, nodes). The array is shared and read-only."""
    table = np.ascontiguousarray(terms(basis, n_terms, np.linspace(0, 1, n_nodes)).T)
    table.flags.writeable = False
    return table


def count_nodes(n_terms: int) -> int:
    """Return enough nodes to draw the fastest of `n_terms` terms with eight lines a period."""
    return max(512, 4 * n_terms) + 1


def repaired(coefficients: np.ndarray, basis: Basis, n_nodes: int) -> np.ndarray:
    """Return, at even nodes, the density nearest to 1 + each row's series in squared distance.

    That is the positive part of the series after it is lowered until that part has area 1
    (Glad, Hjort and Ushakov, 2003).
    """
    heights = coefficients @ terms_at_nodes(basis, coefficients.shape[1], n_nodes) + 1
    weights = trapezoid_weights(n_nodes)
    # Newton's method on a convex, piecewise-linear function never overshoots, and ends exactly.
    while True:
        np.maximum(heights, 0, out=heights)
        excess = heights @ weights - 1
        if excess.max() < 1e-6:
            return heights
        heights -= (np.maximum(excess, 0) / ((heights > 0) @ weights))[:, None]


def require_series(basis: str, name: str, n_terms: int, most: int = 2000) -> None:
    """Raise unless `basis` is known and the option `name` is a number of terms within reach."""
    require_choice("basis", basis, get_args(Basis))
    require_count(name, n_terms)
    if n_terms > most:
        raise ValueError(f"{name} must be at most {most}; got {n_terms}.")


def mean_terms(basis: Basis, n_terms: int, position: np.ndarray) -> np.ndarray:
    """Return the mean of each term over `position`, without holding them all at once."""
    angles = math.pi * (1 if basis == "cosine" else 2) * position
    turn = np.exp(1j * angles)
    power = np.ones_like(turn)
    count = n_terms if basis == "cosine" else math.ceil(n_terms / 2)
    means = np.array([np.multiply(power, turn, out=power).mean() for _ in range(count)])
    parts = means.real if basis == "cosine" else np.column_stack([means.imag, means.real]).ravel()
    return math.sqrt(2) * parts[:n_terms]
