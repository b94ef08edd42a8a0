"""A study with one of everything. `python specimen.py FILE` makes a fixture of today's format."""

import math
import random
import sys
import warnings

import numpy as np

import sstudy

OFFSET = 0.5


def shifted(x):
    return x + OFFSET


@sstudy.study(
    grid={"n": [1, 2.5], "method": {"shifted": shifted, "数据": abs}},
    replications=lambda n: 12 if n == 1 else 6,
    paired="method",
    seed=7,
)
def specimen(n, method, rng):
    draw = rng.random()
    if draw < 0.15:
        raise ValueError("too small")
    if draw > 0.8:
        warnings.warn("too large", stacklevel=1)
    return {
        "draw": method(draw),
        "global": [np.random.random(), random.random()],
        "odd": [math.nan, -math.inf, None, True, 2**63 - 1, "it's"],
        "array": np.arange(4000 if draw > 0.9 else 3, dtype=float),
    }


def fill(db):
    specimen.replace(seed=6, replications=2).run(db, workers=1)
    specimen.run(db, workers=1, on_change="redo")


if __name__ == "__main__":
    fill(sys.argv[1])
