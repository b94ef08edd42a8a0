"""The data and the untrained networks of the thesis' examples of neural networks."""

import itertools

import numpy as np

NOISE_VARIANCE = 1.0


def waves(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Figures 7-10: two standard normal features, and y = cos(x1) + sin(x2) + N(0, 1)."""
    features = rng.normal(size=(n, 2))
    noise = rng.normal(scale=NOISE_VARIANCE**0.5, size=n)
    return features, np.cos(features[:, 0]) + np.sin(features[:, 1]) + noise


def random_network(inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Figure 3: the outputs of a 4 x 100 ReLU network, weights U(-5, 5) and biases N(0, 5^2)."""
    values = inputs[:, None]
    for layer, shape in enumerate(itertools.pairwise((1, 100, 100, 100, 100, 1))):
        values = np.maximum(values, 0) if layer else values
        values = values @ rng.uniform(-5, 5, size=shape) + rng.normal(scale=5, size=shape[1])
    return values[:, 0]
