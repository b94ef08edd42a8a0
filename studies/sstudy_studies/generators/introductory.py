"""The data of the introductory examples in section 3.4 of the thesis."""

import numpy as np

N_FEATURES = 10


def linear_model(n: int, n_active: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Table 1: ten N(0, 2^2) features, of which the first `n_active` matter, and N(0, 5^2) noise.

    Each call draws new N(0, 2^2) coefficients, so training and test rows come from one call.
    """
    coefficients = rng.normal(0, 2, size=n_active)
    features = rng.normal(0, 2, size=(n, N_FEATURES))
    return features, features[:, :n_active] @ coefficients + rng.normal(0, 5, size=n)


def shifted_lognormal(
    n: int, shift: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Tables 2 and 3: two standard log-normal samples; `shift` is added to the second."""
    x, y = rng.lognormal(size=(2, n))
    return x, y + shift
