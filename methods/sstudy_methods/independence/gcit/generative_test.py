"""The generative conditional independence test (Bellot and van der Schaar, 2019)."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from sstudy_methods.devices import DeviceLike, resolve_device
from sstudy_methods.independence.gcit.settings import GAN
from sstudy_methods.independence.gcit.statistics import (
    Measure,
    ResidualDependence,
    largest_correlation,
    randomised_dependence,
    response_residuals,
)
from sstudy_methods.independence.problem import Problem
from sstudy_methods.inputs import normal_scores, require_choice, require_count
from sstudy_methods.randomness import RngLike, as_generator
from sstudy_methods.result import TestResult

Statistic = Callable[[np.ndarray, np.ndarray, np.ndarray], float]

_CENTRING_DRAWS = 64


def gcit(
    x: Any,
    y: Any,
    z: Any,
    *,
    statistic: Literal["residual", "rdc", "pearson"] | Statistic = "residual",
    gan: GAN | None = None,
    cross_fit: bool = True,
    n_permutations: int = 499,
    rng: RngLike = None,
    device: DeviceLike = None,
) -> TestResult:
    """Test that x is independent of y given z, against draws of x from a conditional GAN.

    A GAN learns to draw x given z, and the dependence of y on x is ranked among its dependence
    on the draws. Each row's draws come from a generator that was trained on other rows.

    The test is approximate. With the default statistic it assumes independent rows, and that
    z's effect on x (its mean and spread) or on y can be learnt from this many rows: by the GAN
    for x, or by smooth terms and pairwise interactions for y. The bias is the product of the two
    errors. A rare value of x should be seen some 20 times. With any other statistic the GAN must
    learn all of x's distribution given z almost exactly; it seldom does, and the test then
    rejects too often.

    Parameters
    ----------
    x, y, z
        A row per observation. x may be a block of columns or a factor.
    statistic
        "residual" relates x's residual given z to y's, by mean, spread and interaction with z.
        "rdc" (the randomised dependence coefficient) and "pearson" ignore z, as in the paper.
        A function gets (x, y, z) as standardised matrices, and is large under dependence.
    gan
        The networks and their training, with the weight of the information network.
    cross_fit
        Whether each third of the rows is tested in turn. Otherwise only one third is.
    n_permutations
        The number of draws of x.
    """
    problem = Problem.of(x, y, z)
    require_count("n_permutations", n_permutations)
    if not callable(statistic):
        require_choice("statistic", statistic, ("residual", "rdc", "pearson"))
    if not isinstance(gan, GAN | None):
        raise TypeError(f"gan must be a sstudy_methods.GAN; got {gan!r}.")
    resolved, rng = resolve_device(device), as_generator(rng)
    if problem.is_trivial:
        return TestResult.from_resamples(0, np.zeros(n_permutations))

    from sstudy_methods.independence.gcit.sampler import Sampler

    x = problem.x
    if statistic == "residual":
        x = normal_scores(x)
        residuals, weights = response_residuals(problem.y, problem.z)
    sampler = Sampler(x, problem.z, gan or GAN(), cross_fit, rng, resolved)
    x, y, z = x[sampler.rows], problem.y[sampler.rows], problem.z[sampler.rows]
    measure: Measure
    if callable(statistic):
        measure = partial(_one_by_one, statistic, y=y, z=z)
    elif statistic == "residual":
        measure = ResidualDependence(
            sampler.draws(_CENTRING_DRAWS), residuals[sampler.rows], weights
        )
    elif statistic == "rdc":
        measure = partial(randomised_dependence, y=y, rng=rng)
    else:
        measure = partial(largest_correlation, y=y)
    drawn = np.concatenate([measure(chunk) for chunk in sampler.draws(n_permutations)])
    observe = measure.cautiously if isinstance(measure, ResidualDependence) else measure
    return TestResult.from_resamples(observe(x[None])[0], drawn)


def _one_by_one(
    statistic: Statistic, versions: np.ndarray, y: np.ndarray, z: np.ndarray
) -> np.ndarray:
    return np.array([float(statistic(x, y, z)) for x in versions])
