"""The mixture of beta laws in section 3.4.4 of the thesis."""

import numpy as np
from scipy import stats

# The thesis prints Beta(5, 1.0) for the third; its numbers come from Beta(5, 1.1).
_SHAPES = np.array([(1.3, 1.3), (1.1, 3.0), (5.0, 1.1), (1.5, 4.0)])
_WEIGHTS = np.array([0.2, 0.25, 0.35, 0.2])


def beta_mixture(n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.beta(*rng.choice(_SHAPES, size=n, p=_WEIGHTS).T)


def beta_mixture_pdf(y: np.ndarray) -> np.ndarray:
    return stats.beta.pdf(y[:, None], *_SHAPES.T) @ _WEIGHTS
