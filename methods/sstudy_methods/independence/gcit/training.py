"""Trains GCIT's generator against its critic and its information network."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sstudy_methods.independence.gcit.networks import (
    Critic,
    Generator,
    InformationNetwork,
    energy_score,
)
from sstudy_methods.independence.gcit.settings import GAN
from sstudy_methods.neural.data import as_tensor, gather
from sstudy_methods.neural.noise import Noise
from sstudy_methods.neural.optimiser import StackedOptimiser
from sstudy_methods.neural.replay import Replay

_REVIEW_EVERY = 10
_REVIEW_DRAWS = 8
_MOST_VALIDATION_ROWS = 1000


@torch.enable_grad()
def train_generators(
    x: np.ndarray,
    z: np.ndarray,
    member_rows: Sequence[np.ndarray],
    gan: GAN,
    rng: np.random.Generator,
    noise: Noise,
) -> Generator:
    """Return a stack of generators of x given z, one for each set of rows, in random order."""
    n_validation = min(int(gan.validation_share * len(member_rows[0])), _MOST_VALIDATION_ROWS)
    shape = (gan.iterations, gan.critic_steps + 1, gan.batch_size)
    batches = np.stack([rng.choice(rows[n_validation:], shape) for rows in member_rows], axis=2)
    validation = np.stack([rows[:n_validation] for rows in member_rows])
    game = Game(x, z, gan, noise)
    for done, rows in enumerate(torch.as_tensor(batches, device=noise.device)):
        game.play(rows, gan.schedule((done + 0.5) / gan.iterations))
        if n_validation and (gan.iterations - 1 - done) % _REVIEW_EVERY == 0:
            game.review(torch.as_tensor(validation, device=noise.device))
        if gan.tolerance is not None and game.critic_loss.abs().max() < gan.tolerance:
            break
    return game.best if game.best_score.isfinite().all() else game.generator


class Game:
    """The players in training, and the best generator so far of each member."""

    def __init__(self, x: np.ndarray, z: np.ndarray, gan: GAN, noise: Noise) -> None:
        self.generator = Generator(x.shape[1], z.shape[1], gan, noise)
        self.best = copy.deepcopy(self.generator)
        self.best_score = noise.constant(torch.inf)
        self.critic_loss = torch.zeros_like(self.best_score)
        self._gan, self._noise = gan, noise
        self._data = [as_tensor(array, noise.device) for array in (x, z)]
        self._members = torch.arange(noise.size, device=noise.device)
        self._critic = Critic(x.shape[1], z.shape[1], gan, noise)
        self._information = InformationNetwork(x.shape[1], gan, noise)
        adversaries = nn.ModuleList([self._critic, self._information])
        self._adversary_optimiser = StackedOptimiser(adversaries, gan.recipe())
        self._generator_optimiser = StackedOptimiser(self.generator, gan.recipe())
        self._adversary_replay = Replay(noise.generator)
        self._generator_replay = Replay(noise.generator)

    def play(self, batches: Tensor, multiplier: float) -> None:
        """Train the adversaries on all of `batches` but the last, and the generator on that."""
        for rows in batches[:-1]:
            self._adversary_optimiser.advance(multiplier)
            self._adversary_replay(self._train_adversaries, rows)
        self._generator_optimiser.advance(multiplier)
        self._generator_replay(self._train_generator, batches[-1])

    @torch.no_grad()
    def review(self, rows: Tensor) -> None:
        """Keep each generator that has its best energy score so far on `rows`."""
        x, z = gather(self._data, rows, self._members)
        # The same noise at every review, so that scores differ by the generator alone.
        fixed = Noise(self._noise.size, 0, self._noise.device)
        score = energy_score(x, self.generator(z, _REVIEW_DRAWS, fixed))
        improved = score < self.best_score
        self.best_score = score.where(improved, self.best_score)
        for best, current in zip(self.best.parameters(), self.generator.parameters(), strict=True):
            best.copy_(current.where(improved[:, None, None], best))

    def _train_adversaries(self, rows: Tensor) -> None:
        x, z = gather(self._data, rows, self._members)
        with torch.no_grad():
            drawn = self.generator(z, 1, self._noise)[:, 0]
        losses = self._critic.loss(x, drawn, z, self._noise)
        self.critic_loss.copy_(losses.detach())
        if self._gan.information_weight:
            losses = losses - self._information(x, drawn)
        self._adversary_optimiser.descend(losses)

    def _train_generator(self, rows: Tensor) -> None:
        x, z = gather(self._data, rows, self._members)
        drawn = self.generator(z, 2 if self._gan.energy_weight else 1, self._noise)
        losses = -self._critic(drawn[:, 0], z).mean(dim=1)
        if self._gan.energy_weight:
            losses = losses + self._gan.energy_weight * energy_score(x, drawn)
        if self._gan.information_weight:
            losses = losses + self._gan.information_weight * self._information(x, drawn[:, 0])
        self._generator_optimiser.descend(losses)
