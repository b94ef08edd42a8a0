"""Trains CDFSNet's networks, and lets its candidate set-ups compete. This module imports torch."""

import copy
import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from sstudy_methods.density.cdfsnet.encodings import Frame
from sstudy_methods.density.cdfsnet.network import Decoder, Head, Network
from sstudy_methods.neural.noise import Noise
from sstudy_methods.neural.settings import Architecture, Recipe, warm_up_then_decay
from sstudy_methods.neural.trainer import fit_chunks, join_fits, predict

_MOST_RAMPS = 512
_RATE = 8e-3
# Weights that the data do not support fade over this many epochs.
_DECAY_EPOCHS = 20
# The log-likelihood a row that the second round must gain to earn the last. Far more is asked
# once it has gone through the rows so often that a longer run would probably only memorise them.
_LEAST_GAIN = 0.02
_LEAST_GAIN_AFTER_MANY_EPOCHS = 0.2
_MANY_EPOCHS = 30


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A set-up, and once trained its stack of networks and their validation loss."""

    frame: Frame
    head: Head
    n_ramps: int = 0
    network: Network | None = None
    loss: float = math.inf

    def parameters(self, features: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        assert self.network is not None
        outputs = predict(self.network, inputs, self.frame.hints(features))
        return self.frame.pool(features, Decoder(self.head, torch.device("cpu")).decode(outputs))


@dataclass(frozen=True, kw_only=True)
class Contest:
    """The data on which candidates train. Each member of a stack has its own split of the rows."""

    features: np.ndarray
    inputs: np.ndarray
    y: np.ndarray
    rows: list[np.ndarray]
    validation_rows: list[np.ndarray]
    architecture: Architecture
    rng: np.random.Generator
    device: torch.device

    def run(self, frames: Sequence[Frame], head: Head, max_steps: int | None) -> Candidate:
        """Give every set-up a short trial, the best two a longer one, and the best the longest."""
        n_rows = len(self.y)
        batch_size = int(np.clip(2 ** round(math.log2(math.sqrt(n_rows))), 64, 512))
        epoch = max(1.0, len(self.rows[0]) / batch_size)
        short = int(np.clip(10 * epoch, 150, 400))
        lengths = [short, 5 * short, int(np.clip(60 * epoch, 15 * short, 70 * short))]
        if max_steps is not None:
            lengths = [min(length, max_steps) for length in lengths[:2]] + [max_steps]
        trial, second, last = (
            Recipe(
                rate=_RATE,
                batch_size=batch_size,
                betas=(0.9, 0.99),
                weight_decay=min(1 / (_RATE * _DECAY_EPOCHS * epoch), 0.3),
                schedule=warm_up_then_decay,
                steps=length,
                max_gradient_norm=1.0,
            )
            for length in lengths
        )
        tried = self._rank([Candidate(frame=frame, head=head) for frame in frames], trial)
        # Columns with few values get the same ramps however many are allowed.
        allowances = (64, 8) if n_rows >= 20_000 else (8,)
        distinct = {sum(map(len, self._knots(n_ramps))): n_ramps for n_ramps in allowances}
        ramped = [
            Candidate(frame=tried[0].frame, head=head, n_ramps=n_ramps)
            for n_knots, n_ramps in distinct.items()
            if n_knots
        ]
        tried = sorted(tried + self._rank(ramped, trial), key=lambda one: one.loss)
        best = self._rank(tried[:2], second)[0]
        has_seen_enough = lengths[1] > _MANY_EPOCHS * epoch
        least_gain = _LEAST_GAIN_AFTER_MANY_EPOCHS if has_seen_enough else _LEAST_GAIN
        return self.train(best, last) if best.loss < tried[0].loss - least_gain else best

    def train(self, candidate: Candidate, recipe: Recipe) -> Candidate:
        """Return the candidate trained further, or as it was if that did not help."""
        frame = candidate.frame
        hints = frame.hints(self.features)
        knots = self._knots(candidate.n_ramps) + [np.empty(0)] * hints.shape[2]

        def build(noise: Noise) -> Network:
            # If only some members start again, after diverging, they start from new weights.
            if candidate.network is not None and noise.size == len(self.rows):
                return copy.deepcopy(candidate.network).to(self.device)
            return Network(knots, candidate.head.n_outputs, self.architecture, noise)

        fit = join_fits(
            fit_chunks(
                build,
                Decoder(candidate.head, self.device).loss,
                [self.inputs, np.concatenate([frame.targets(self.features, self.y), hints], 2)],
                recipe,
                n_members=len(self.rows),
                rows=self.rows,
                validation_rows=self.validation_rows,
                chunk_size=len(self.rows),
                rng=self.rng,
                device=self.device,
            )
        )
        loss = float(fit.validation_loss.mean()) + frame.optimism / len(self.y)
        if loss >= candidate.loss:
            return candidate
        return dataclasses.replace(candidate, network=fit.model.cpu(), loss=loss)

    def _rank(self, candidates: Sequence[Candidate], recipe: Recipe) -> list[Candidate]:
        return sorted((self.train(one, recipe) for one in candidates), key=lambda one: one.loss)

    def _knots(self, n_ramps: int) -> list[np.ndarray]:
        """Return quantiles of each input that has more than two values, within a total budget."""
        sample = self.inputs[self.rows[0][:20_000]]
        is_graded = ((sample > sample.min(axis=0)) & (sample < sample.max(axis=0))).any(axis=0)
        levels = np.linspace(0, 1, min(n_ramps, _MOST_RAMPS // max(is_graded.sum(), 1)) + 1)
        # Rounding keeps apart only knots that float32 can tell apart.
        knots = [
            np.unique(edges.round(4))
            for edges in np.quantile(sample, levels, 0, method="nearest").T
        ]
        return [edges if len(edges) > 2 else edges[:0] for edges in knots]
