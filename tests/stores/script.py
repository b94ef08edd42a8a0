"""A study whose fingerprint later rules take otherwise. script-1.db has its results, from 1.0.0."""

import argparse
import functools
from typing import NamedTuple

import sstudy

args = argparse.Namespace(sigma=2.0, workers=1)
CONFIG = {"shift": 1, "verbose": False}


class Point(NamedTuple):
    x: float
    y: float = 3


@functools.cache
def offset():
    return 0.5


def scale(x):
    return x / 2


@sstudy.study(grid={"formula": ["y ~ scale(x)"], "n": [1.0]}, replications=5)
def script(formula, n, rng):
    return {"x": sum(Point(rng.normal(CONFIG["shift"], args.sigma))) + offset()}
