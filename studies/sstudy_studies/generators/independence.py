"""Data for tests of whether x is independent of y given z.

Every generator is called as ``generator(n, b, rng)``, and the null hypothesis holds exactly
when the effect `b` is zero. Distributions 1-6 are those of chapter 5 of Inácio (2020), as the
authors' code drew them.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import special, stats


class Sample(NamedTuple):
    """The tested `x` (n,), the response `y` (n,) and the covariates `z` (n, columns).

    The fields are in the tests' argument order: ``sm.coinp(*sample)``.
    """

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray


def distribution_1(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw distribution 2 and hide every covariate but W3."""
    x, y, z = distribution_2(n, b, rng)
    return Sample(x, y, z[:, [2]])


def distribution_2(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw five independent skew-normal features, of which W4 acts through log|W4|."""
    w1, w2, w3, w4, w5 = stats.skewnorm.rvs(2, scale=0.1, size=(5, n), random_state=rng)
    signal = (
        0.7056 * np.abs(w1) ** 1.3
        + 0.1601 * np.cos(w2)
        + 0.3915 * np.log(np.abs(w1 * w3))
        + b * np.log(np.abs(w4))
        + 0.7470 * np.sqrt(np.abs(w5))
    )
    noise = stats.skewnorm.rvs(4, loc=-0.3, scale=1.1, size=n, random_state=rng)
    return Sample(w4, 2 * signal + noise, np.column_stack([w1, w2, w3, w5]))


def distribution_3(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw standard normal x and z with correlation 0.9, and y = 3z + bx + N(0, 0.5^2)."""
    z = rng.normal(size=n)
    x = 0.9 * z + np.sqrt(1 - 0.9**2) * rng.normal(size=n)
    return Sample(x, 3 * z + b * x + rng.normal(scale=0.5, size=n), z[:, None])


def distribution_4(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw x and z as uniforms plus one shared N(-0.5, 1), and y = 3z + bx + Beta(2, 2).

    The noise is independent between rows, as printed. The authors' code drew one value per
    data set, which left y without noise.
    """
    z, x = rng.uniform(size=(2, n)) + rng.normal(-0.5, size=n)
    return Sample(x, 3 * z + b * x + rng.beta(2, 2, size=n), z[:, None])


def distribution_5(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw standard normal x, z = x^2 and y = bx + z + N(0, 1): z leaves only x's sign open."""
    x = rng.normal(size=n)
    z = x**2
    return Sample(x, b * x + z + rng.normal(size=n), z[:, None])


def distribution_6(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw independent standard normal x and z, and y = bxz + z^2 + N(0, 1)."""
    x, z = rng.normal(size=(2, n))
    return Sample(x, b * x * z + z**2 + rng.normal(size=n), z[:, None])


def proxy(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw x = z^2 + N(0, 0.5^2) and y = z^2 + bx + N(0, 1).

    A linear learner gains from x under the null, because x stands in for z^2.
    """
    z = rng.normal(size=n)
    x = z**2 + rng.normal(scale=0.5, size=n)
    return Sample(x, z**2 + b * x + rng.normal(size=n), z[:, None])


def heteroscedastic(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw x = z + s e1 and y = z + bx + s e2, with the shared noise scale s = 0.5 + |z|."""
    z, x_noise, y_noise = rng.normal(size=(3, n))
    scale = 0.5 + np.abs(z)
    x = z + scale * x_noise
    return Sample(x, z + b * x + scale * y_noise, z[:, None])


def heavy_tailed(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw x = z + e1 and y = z + bx + e2, where z, e1 and e2 are t with 3 degrees of freedom."""
    z, x_noise, y_noise = rng.standard_t(3, size=(3, n))
    x = z + x_noise
    return Sample(x, z + b * x + y_noise, z[:, None])


def binary(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw x as 0 or 1 with log odds 2z, and y = z + z^2 / 2 + bx + N(0, 1)."""
    z = rng.normal(size=n)
    x = rng.binomial(1, special.expit(2 * z)).astype(float)
    return Sample(x, z + z**2 / 2 + b * x + rng.normal(size=n), z[:, None])


def interaction(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw x = z1 z2 + N(0, 1) and y = z1 z2 + bx + N(0, 1), beside three idle columns of z.

    No additive model of z sees this confounder.
    """
    z = rng.normal(size=(n, 5))
    return _confounded(z[:, 0] * z[:, 1], z, b, rng)


def threshold(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw x and y that both jump by 2 where z1 > 0.5 and z2 < 0, beside an idle column of z."""
    z = rng.normal(size=(n, 3))
    return _confounded(2.0 * (z[:, 0] > 0.5) * (z[:, 1] < 0), z, b, rng)


def maximum(n: int, b: float, rng: np.random.Generator) -> Sample:
    """Draw x and y that both follow twice the largest of five columns: no sum of simple terms."""
    z = rng.normal(size=(n, 5))
    return _confounded(2 * z.max(axis=1), z, b, rng)


def _confounded(
    confounder: np.ndarray, z: np.ndarray, b: float, rng: np.random.Generator
) -> Sample:
    x = confounder + rng.normal(size=len(z))
    return Sample(x, confounder + b * x + rng.normal(size=len(z)), z)


_LINKS: dict[str, list[Callable[[np.ndarray], np.ndarray]]] = {
    "linear": [lambda t: t],
    "nonlinear": [lambda t: t**3, np.tanh, lambda t: np.exp(-t)],
}


def post_nonlinear(
    n: int,
    b: float,
    rng: np.random.Generator,
    *,
    dimension: int = 10,
    links: Literal["linear", "nonlinear"] = "linear",
) -> Sample:
    """Draw the post-nonlinear model of the GCIT poster (Bellot and van der Schaar, 2019).

    Under the null, x = f(z.a + s e1) and y = g(z.c + s e2). Otherwise x is drawn apart from
    z, and y = g(z.c + bx + s e2). With linear links, z and that x are Laplace. With nonlinear
    links they are normal, and f and g are each drawn from t^3, tanh(t) and exp(-t).

    The poster leaves the rest open, so it follows the released code: the weights a and c are
    uniform and sum to one, s is the mean of |z.a|, and a normal z has mean 1. That mean makes
    the nonlinear null weakly confounded; the linear null has a correlation near 0.46.
    """
    if links == "linear":
        z, unconfounded_x = rng.laplace(size=(n, dimension)), rng.laplace(size=n)
    elif links == "nonlinear":
        z, unconfounded_x = rng.normal(1, size=(n, dimension)), rng.normal(size=n)
    else:
        raise ValueError(f"links must be 'linear' or 'nonlinear'; got {links!r}.")
    f, g = (_LINKS[links][i] for i in rng.integers(len(_LINKS[links]), size=2))
    weights = rng.uniform(size=(2, dimension))
    x_index, y_index = weights / weights.sum(axis=1, keepdims=True) @ z.T
    x_noise, y_noise = rng.normal(scale=np.abs(x_index).mean(), size=(2, n))
    x = unconfounded_x if b else f(x_index + x_noise)
    return Sample(x, g(y_index + b * x + y_noise), z)


DISTRIBUTIONS: dict[int, Callable[[int, float, np.random.Generator], Sample]] = {
    1: distribution_1,
    2: distribution_2,
    3: distribution_3,
    4: distribution_4,
    5: distribution_5,
    6: distribution_6,
}
