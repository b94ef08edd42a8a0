"""Pairs of samples that differ in a known way.

Every generator is ``generator(n, effect, rng) -> (x, y)`` with `n` rows a side. The two
samples share one distribution exactly when `effect` is 0.
"""

import numpy as np

Samples = tuple[np.ndarray, np.ndarray]


def lognormal_contrast(n: int, effect: float, rng: np.random.Generator) -> Samples:
    """Figure 14: ten skewed columns that share two terms within a row; y is shifted."""

    def draw() -> np.ndarray:
        own = 2 * rng.lognormal(sigma=np.linspace(0.2, 0.9, 10), size=(n, 10))
        return own - 2 * rng.lognormal(sigma=0.5, size=(n, 1)) + rng.normal(0, 2, size=(n, 1))

    return draw(), draw() + effect


def shifted_mixture(n: int, effect: float, rng: np.random.Generator) -> Samples:
    """Figure 15: an equal mixture of N(-2, 1), N(0, 1) and N(2, 1); y is shifted."""
    x, y = rng.normal(rng.choice([-2, 0, 2], size=(2, n)))
    return x, y + effect


def bimodal(n: int, effect: float, rng: np.random.Generator) -> Samples:
    """N(0, 1) against modes at plus and minus `effect`, with the same mean and variance."""
    x, noise = rng.normal(size=(2, n))
    return x, effect * rng.choice([-1, 1], size=n) + np.sqrt(1 - effect**2) * noise


def shift(n: int, effect: float, rng: np.random.Generator, dimension: int = 10) -> Samples:
    """Independent standard normal columns; every column of y is shifted."""
    x, y = rng.normal(size=(2, n, dimension))
    return x, y + effect


def scale(n: int, effect: float, rng: np.random.Generator, dimension: int = 10) -> Samples:
    """Independent standard normal columns; every column of y is multiplied by 1 + `effect`."""
    x, y = rng.normal(size=(2, n, dimension))
    return x, y * (1 + effect)


def sparse_shift(n: int, effect: float, rng: np.random.Generator, dimension: int = 100) -> Samples:
    """Independent standard normal columns; only the first two of y are shifted."""
    x, y = rng.normal(size=(2, n, dimension))
    y[:, :2] += effect
    return x, y


def correlation(n: int, effect: float, rng: np.random.Generator, dimension: int = 10) -> Samples:
    """Standard normal columns, independent in x and with correlation `effect` in y."""
    x, y = rng.normal(size=(2, n, dimension))
    return x, np.sqrt(1 - effect) * y + np.sqrt(effect) * rng.normal(size=(n, 1))


def blobs(n: int, effect: float, rng: np.random.Generator) -> Samples:
    """A 3 x 3 grid of round normal blobs, against blobs with correlation `effect`."""
    x, y = correlation(n, effect, rng, dimension=2)
    centres = 6 * rng.integers(3, size=(2, n, 2))
    return x + centres[0], y + centres[1]


def surface(n: int, effect: float, rng: np.random.Generator, dimension: int = 30) -> Samples:
    """Points near a curved two-dimensional surface; y's noise is 1 + `effect` times x's."""
    angle = np.linspace(0, 2 * np.pi, dimension, endpoint=False)
    position = rng.normal(size=(2, n, 2))
    x, y = np.sin(position @ [np.cos(angle), np.sin(angle)] + 3 * angle)
    noise = rng.normal(0, 0.2, size=(2, n, dimension))
    return x + noise[0], y + (1 + effect) * noise[1]


def counts(n: int, effect: float, rng: np.random.Generator, dimension: int = 3) -> Samples:
    """Heavily tied Poisson columns with mean 1 in x and 1 + `effect` in y."""
    return rng.poisson(1, size=(n, dimension)), rng.poisson(1 + effect, size=(n, dimension))


def bump(n: int, effect: float, rng: np.random.Generator, dimension: int = 2) -> Samples:
    """Standard normal columns; each row of y lies in one tight cluster with chance `effect`."""
    x, y = rng.normal(size=(2, n, dimension))
    return x, np.where(rng.random((n, 1)) < effect, 0.5 + 0.1 * y, y)


def heavy_tails(n: int, effect: float, rng: np.random.Generator, dimension: int = 5) -> Samples:
    """Independent Cauchy columns; every column of y is shifted."""
    x, y = rng.standard_cauchy((2, n, dimension))
    return x, y + effect
