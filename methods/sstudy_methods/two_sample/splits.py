"""Random re-splits of two pooled samples, which every permutation test here shares."""

import math

import numpy as np

from sstudy_methods.inputs import require_count

# Float64 sums that are equal but for their order differ by far less than this.
TIE_TOLERANCE = 1e-9
_BLOCK_ROWS = 2048


def draw_splits(in_x: np.ndarray, n_permutations: int, rng: np.random.Generator) -> np.ndarray:
    """Return masks of the rows given to x: first `in_x` itself, then its permutations."""
    require_count("n_permutations", n_permutations)
    splits = np.tile(in_x, (1 + n_permutations, 1))
    rng.permuted(splits[1:], axis=1, out=splits[1:])
    return splits


def pool(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of both samples in random order, and the mask of those from x.

    The order then says nothing of a row's sample, so whatever is learned from the pooled
    rows alone leaves a permutation test exact.
    """
    order = rng.permutation(len(x) + len(y))
    return np.concatenate([x, y])[order], order < len(x)


def standardised_differences(centred: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Return x's mean less y's, by split and feature, scaled to the feature's own variance."""
    n, n_x = len(centred), np.count_nonzero(splits[0])
    blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, n, _BLOCK_ROWS))
    sums = sum(splits[:, rows].astype(centred.dtype) @ centred[rows] for rows in blocks)
    return np.asarray(sums) * math.sqrt((n - 1) / (n_x * (n - n_x)))
