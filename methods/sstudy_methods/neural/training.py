"""Trains one chunk of a stack: the epochs, and each member's own early stopping."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias

import numpy as np
import torch
from torch import Tensor

from sstudy_methods.neural.data import RowSets, gather
from sstudy_methods.neural.members import (
    Model,
    floats_per_row,
    memory_budget,
    take_members,
    tensors_of,
)
from sstudy_methods.neural.noise import Noise
from sstudy_methods.neural.optimiser import StackedOptimiser
from sstudy_methods.neural.replay import Replay
from sstudy_methods.neural.settings import Recipe


@dataclass(frozen=True)
class Step:
    """What a loss may use besides the model and the batch.

    `progress` is a scalar tensor that rises from 0 to 1 in training, and is 1 in validation.
    """

    noise: Noise
    progress: Tensor


Loss: TypeAlias = Callable[[Any, tuple[Tensor, ...], Step], Tensor]


@dataclass(frozen=True, kw_only=True)
class Fit(Generic[Model]):
    """Trained members of a stack.

    Attributes
    ----------
    members
        Their numbers in the whole stack.
    model
        Their networks, in evaluation mode.
    validation_loss
        The best of each, or NaN if there were no validation rows.
    n_epochs
        How long each trained.
    """

    members: np.ndarray
    model: Model
    validation_loss: np.ndarray
    n_epochs: np.ndarray


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """What all the chunks of a stack have in common."""

    loss: Loss
    data: tuple[Tensor, ...]
    rows: RowSets
    validation_rows: RowSets | None
    order_seed: int


class Training(Generic[Model]):
    """The state of a chunk in training. Members that have stopped leave the working stack."""

    def __init__(
        self, model: Model, members: np.ndarray, task: TrainingJob, recipe: Recipe, noise: Noise
    ) -> None:
        self.members, self.task, self.recipe, self.noise = members, task, recipe, noise
        self.best = model
        self.best_loss = np.full(len(members), np.inf)
        self.n_epochs = np.zeros(len(members), dtype=int)
        self.diverged = np.zeros(len(members), dtype=bool)
        self._n_stale = np.zeros(len(members), dtype=int)
        self._running = np.ones(len(members), dtype=bool)
        # Positions in the chunk of the members that `_model` still holds.
        self._held = np.arange(len(members))
        self._held_members = self._on_device(members)
        self._model = take_members(model, range(len(members)))
        self._optimiser = StackedOptimiser(self._model, recipe)
        self._step = Step(noise, self._optimiser.weights.new_zeros(()))
        self._replay = Replay(noise.generator)

    def run(self) -> Fit[Model]:
        rng = np.random.default_rng(self.task.order_seed)
        for batch_rows, progresses in self._epochs():
            order = self.task.rows.take(self.members[self._held]).shuffled(rng)
            batches = self._on_device(order).split(batch_rows, dim=1)
            self._model.train()
            for rows, progress in zip(batches, progresses, strict=False):
                self._step.progress.fill_(progress)
                self._optimiser.advance(self.recipe.schedule(progress))
                self._replay(self._descend, rows)
            self.n_epochs += self._running
            if self.task.validation_rows is not None:
                self._review(self._validate(self.task.validation_rows))
                if not self._running.any():
                    break
                self._drop_stopped()
        if self.task.validation_rows is None:
            self._copy_to_best(self._held)
            self.diverged = ~self._optimiser.weights.sum(dim=1).isfinite().cpu().numpy()
            self.best_loss[:] = np.nan
        return Fit(
            members=self.members,
            model=self.best.eval(),
            validation_loss=self.best_loss,
            n_epochs=self.n_epochs,
        )

    def _epochs(self) -> Iterator[tuple[int, list[float]]]:
        """Yield each epoch's batch size, and the progress at the middle of each of its steps."""
        steps, epochs = self.recipe.steps, self.recipe.epochs
        n_done = 0
        for epoch in itertools.islice(itertools.count(), epochs):
            batch_rows = self.recipe.batch_rows(epoch, self.task.rows.length)
            middles = np.arange(self.task.rows.length // batch_rows) + 0.5
            if steps is not None:
                progresses = (n_done + middles[: steps - n_done]) / steps
            elif epochs is not None:
                progresses = (epoch + middles / len(middles)) / epochs
            else:
                progresses = np.ones_like(middles)
            yield batch_rows, progresses.tolist()
            n_done += len(progresses)
            if n_done == steps:
                return

    def _descend(self, rows: Tensor) -> None:
        batch = gather(self.task.data, rows, self._held_members)
        with torch.autocast(
            self.noise.device.type, torch.bfloat16, self.recipe.bfloat16, cache_enabled=False
        ):
            losses = self.task.loss(self._model, batch, self._step)
        self._optimiser.descend(losses.mean(dim=1))

    @torch.no_grad()
    def _validate(self, rows: RowSets) -> np.ndarray:
        self._model.eval()
        self._step.progress.fill_(1.0)
        rows = rows.take(self.members[self._held])
        row_bytes = 4 * floats_per_row(self._model) * len(self._held)
        blocks = self._on_device(rows.table).split(
            math.ceil(memory_budget(self.noise.device) / row_bytes), dim=1
        )
        batches = (gather(self.task.data, block, self._held_members) for block in blocks)
        losses = torch.cat([self.task.loss(self._model, batch, self._step) for batch in batches], 1)
        is_padding = np.arange(rows.length) >= rows.counts[:, None]
        with np.errstate(invalid="ignore"):
            return np.where(is_padding, 0, losses.cpu().double().numpy()).sum(axis=1) / rows.counts

    def _review(self, losses: np.ndarray) -> None:
        """Save, slow down or stop each held member, given its validation loss."""
        held = self._held
        self.diverged[held] |= self._running[held] & ~np.isfinite(losses)
        self._running &= ~self.diverged
        improved = self._running[held] & (losses < self.best_loss[held])
        self._copy_to_best(np.flatnonzero(improved))
        self.best_loss[held[improved]] = losses[improved]
        self._n_stale[held] = np.where(improved, 0, self._n_stale[held] + 1)
        if (patience := self.recipe.patience) is not None:
            third = patience // 3
            self._slow_down(
                np.flatnonzero(~improved & np.isin(self._n_stale[held], (third, 2 * third)))
            )
            self._running &= self._n_stale < patience

    @torch.no_grad()
    def _copy_to_best(self, positions: np.ndarray) -> None:
        if len(positions):
            source, target = self._on_device(positions), self._on_device(self._held[positions])
            for best, current in zip(tensors_of(self.best), tensors_of(self._model), strict=True):
                best.index_copy_(0, target, current.index_select(0, source))

    @torch.no_grad()
    def _slow_down(self, positions: np.ndarray) -> None:
        if len(positions):
            target, source = self._on_device(positions), self._on_device(self._held[positions])
            self._optimiser.rates[target] /= 2
            for best, current in zip(tensors_of(self.best), tensors_of(self._model), strict=True):
                current.index_copy_(0, target, best.index_select(0, source))

    def _drop_stopped(self) -> None:
        running = self._running[self._held]
        # Rebuilding costs more than carrying a few stopped members, or on a GPU, a good many.
        if running.mean() > (0.9 if self.noise.device.type == "cpu" else 0.25):
            return
        positions = self._on_device(np.flatnonzero(running))
        self._model = take_members(self._model, positions)
        self._optimiser.keep(self._model, positions)
        self._held = self._held[running]
        self._held_members = self._on_device(self.members[self._held])
        self.noise.size = len(self._held)
        self._replay = Replay(self.noise.generator)

    def _on_device(self, index: np.ndarray) -> Tensor:
        return torch.as_tensor(index, device=self.noise.device)
