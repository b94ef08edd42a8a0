"""Draws new values of x given z, each row's from a generator that was fitted on other rows."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy import special

from sstudy_methods.independence.gcit.settings import GAN
from sstudy_methods.independence.gcit.training import train_generators
from sstudy_methods.inputs import normal_scores, standardise
from sstudy_methods.neural.data import as_tensor
from sstudy_methods.neural.members import floats_per_row, memory_budget
from sstudy_methods.neural.noise import Noise
from sstudy_methods.randomness import draw_seed

_N_FOLDS = 3


class Sampler:
    """Splits the rows into thirds. With `cross_fit` it draws for all, and otherwise for one.

    Attributes
    ----------
    rows
        The rows that it draws for, in the order of the draws.
    """

    def __init__(
        self,
        x: np.ndarray,
        z: np.ndarray,
        gan: GAN,
        cross_fit: bool,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        order = rng.permutation(len(x))
        folds = np.array_split(order, _N_FOLDS)[: _N_FOLDS if cross_fit else 1]
        self.rows = np.concatenate(folds)
        self._scale = _Ranks(x, z, rng) if gan.scaling == "ranks" else _Range(x, z)
        self._noise = Noise(len(folds), draw_seed(rng), device)
        others = [rng.permutation(np.setdiff1d(order, fold)) for fold in folds]
        self._generators = train_generators(
            self._scale.x, self._scale.z, others, gan, rng, self._noise
        )
        length = len(folds[0])
        padded = np.stack([np.resize(fold, length) for fold in folds])
        self._z = as_tensor(self._scale.z[padded], device)
        self._unpadded = np.flatnonzero([np.arange(length) < len(fold) for fold in folds])

    def draws(self, n_draws: int) -> Iterator[np.ndarray]:
        """Yield `n_draws` draws in all, as (draws, rows, columns) chunks."""
        row_bytes = 4 * floats_per_row(self._generators) * self._noise.size
        # The statistics need several copies of a chunk on the host, whatever the device holds.
        block_rows = math.ceil(memory_budget(torch.device("cpu")) / row_bytes)
        chunk = math.ceil(block_rows / self._z.shape[1])
        for start in range(0, n_draws, chunk):
            with torch.no_grad():
                blocks = [
                    self._generators(block, min(chunk, n_draws - start), self._noise)
                    for block in self._z.split(block_rows, dim=1)
                ]
            drawn = torch.cat(blocks, dim=2).transpose(0, 1).flatten(1, 2).cpu().numpy()
            if not np.isfinite(drawn).all():
                raise FloatingPointError("The generator diverged. Give the GAN a lower rate.")
            yield self._scale.restore(drawn[:, self._unpadded])


class _Ranks:
    """Normal scores, with x's ties broken: on a few values a generator would drop the rare ones."""

    def __init__(self, x: np.ndarray, z: np.ndarray, rng: np.random.Generator) -> None:
        self.z, scores = normal_scores(z), standardise(normal_scores(x))
        # Ties are ordered as a probit model's latent variable would order them, which leaves
        # a smooth distribution to learn. An order made of z and noise says nothing about y.
        trend = self.z @ np.linalg.lstsq(self.z, scores)[0]
        latent = trend + (scores - trend).std(axis=0) * rng.normal(size=x.shape)
        self.x = normal_scores(np.lexsort([latent, x], axis=0).argsort(axis=0))
        self._sorted = np.sort(x, axis=0)

    def restore(self, drawn: np.ndarray) -> np.ndarray:
        n_rows, n_columns = self._sorted.shape
        ranks = np.minimum(n_rows * special.ndtr(drawn), n_rows - 1).astype(int)
        return self._sorted[ranks, np.arange(n_columns)]


class _Range:
    """Each column from 0 to 1."""

    def __init__(self, x: np.ndarray, z: np.ndarray) -> None:
        self._low, self._span = x.min(axis=0), np.ptp(x, axis=0)
        self.x, self.z = ((part - part.min(axis=0)) / np.ptp(part, axis=0) for part in (x, z))

    def restore(self, drawn: np.ndarray) -> np.ndarray:
        return self._low + self._span * drawn
