"""Which rows a learner is fitted on, and which rows score it."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

MIN_PART = 5


@dataclass(frozen=True)
class Split:
    training: np.ndarray
    holdout: np.ndarray


def require_holdout(holdout: float) -> None:
    if isinstance(holdout, bool) or not isinstance(holdout, Real) or not 0 < holdout < 1:
        raise ValueError(f"holdout must be a share of the rows, between 0 and 1; got {holdout!r}.")


def single_split(n_rows: int, holdout: float, rng: np.random.Generator, reserved: int = 0) -> Split:
    """Hold out a share of the rows that remain after `reserved` of them are kept for training."""
    size = round(holdout * (n_rows - reserved))
    if min(size, n_rows - reserved - size) < MIN_PART:
        raise ValueError(
            f"holdout={holdout} leaves {size} of {n_rows} rows to test on and {n_rows - size} to "
            f"train on; they need at least {MIN_PART} and {MIN_PART + reserved}. "
            "Use more rows, or a holdout nearer 0.5."
        )
    order = rng.permutation(n_rows)
    return Split(order[size:], order[:size])


def folds(n_rows: int, holdout: float, rng: np.random.Generator) -> list[Split]:
    """Hold out every row once, about the share `holdout` at a time."""
    if holdout > 0.5:
        raise ValueError(
            f"To hold out every row in turn, holdout must be at most 0.5; got {holdout}. "
            "Pass cross_fit=False for a single split."
        )
    order = rng.permutation(n_rows)
    n_folds = min(round(1 / holdout), n_rows)
    return [
        Split(np.delete(order, positions), order[positions])
        for positions in np.array_split(np.arange(n_rows), n_folds)
    ]
