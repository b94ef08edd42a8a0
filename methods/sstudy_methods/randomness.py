"""Turns the `rng` and `random_state` arguments into generators."""

from typing import TypeAlias

import numpy as np

RngLike: TypeAlias = (
    int | np.integer | np.random.Generator | np.random.RandomState | np.random.SeedSequence | None
)


def as_generator(rng: RngLike) -> np.random.Generator:
    """Return a generator for `rng`.

    None draws a seed from NumPy's global state, so `np.random.seed`, and with it
    a replication of a study, fixes the result.
    """
    if rng is None or isinstance(rng, np.random.RandomState):
        source = np.random if rng is None else rng
        return np.random.default_rng(source.randint(2**32, size=4, dtype=np.uint64))
    return np.random.default_rng(rng)


def draw_seed(rng: np.random.Generator) -> int:
    """Return a seed that scikit-learn, XGBoost and torch all accept."""
    return int(rng.integers(2**31))
