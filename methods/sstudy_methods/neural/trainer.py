"""Fits a stack of independent networks, in chunks of a fixed memory budget."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sstudy_methods.devices import DeviceLike, resolve_device
from sstudy_methods.neural.data import Array, Rows, RowSets, as_tensor
from sstudy_methods.neural.members import (
    Model,
    count_members,
    floats_per_row,
    join_members,
    memory_budget,
    take_members,
)
from sstudy_methods.neural.noise import Noise
from sstudy_methods.neural.settings import Recipe
from sstudy_methods.neural.training import Fit, Loss, Training, TrainingJob
from sstudy_methods.randomness import RngLike, as_generator, draw_seed

_MOST_RESTARTS = 8


def fit_chunks(
    build: Callable[[Noise], Model],
    loss: Loss,
    data: Sequence[Array],
    recipe: Recipe,
    *,
    n_members: int,
    rows: Rows | None = None,
    validation_rows: Rows | None = None,
    shared_noise: bool = False,
    chunk_size: int | None = None,
    rng: RngLike = None,
    device: DeviceLike = None,
) -> Iterator[Fit[Model]]:
    """Train `n_members` networks, and yield them in order, one chunk at a time.

    A member's place in the stack has no bearing on how it is trained. All members shuffle
    their rows alike, and one that diverges starts again from new weights at half the rate.

    Parameters
    ----------
    build
        Returns a module of stacked layers, drawn from the `Noise` that it is given.
        Each of its parameters and buffers must have the members on its first axis.
    loss
        `loss(model, batch, step)` returns the loss of each (member, row). The batch has a
        (members, rows, columns) tensor for each array of `data`. It may hold any subset of
        the members, so whatever differs between them belongs in `data` or in the model.
        A GPU replays it as a graph, so it must not copy tensors to or from the host.
    data
        Arrays that are common to all, (rows, columns), or (members, rows, columns).
    rows, validation_rows
        Row numbers: one vector for all members, or a vector for each, of any lengths.
        By default every row trains and none validates.
    shared_noise
        Whether all members get the same initial weights, dropout and other noise.
    chunk_size
        The number of members in a chunk, in place of what the memory budget allows.
    """
    resolved = resolve_device(device)
    generator = as_generator(rng)
    task = _define_task(
        loss, data, n_members, rows, validation_rows, draw_seed(generator), resolved
    )
    if recipe.patience is not None and validation_rows is None:
        raise ValueError("A recipe with patience needs validation_rows.")
    if chunk_size is None:
        probe = build(Noise(1, 0, resolved))
        chunk_size = members_per_chunk(probe, recipe.largest_batch(task.rows.length))
        chunk_size = math.ceil(n_members / math.ceil(n_members / chunk_size))
    shared_seed = draw_seed(generator)
    _keep_freed_memory()

    def fit(members: np.ndarray, n_restarts: int) -> Fit[Model]:
        seed = shared_seed + n_restarts if shared_noise else draw_seed(generator)
        noise = Noise(len(members), seed, resolved, shared_noise)
        slowed = dataclasses.replace(recipe, rate=recipe.rate / 2**n_restarts)
        with torch.enable_grad():
            training = Training(build(noise), members, task, slowed, noise)
            fitted = training.run()
        if not training.diverged.any():
            return fitted
        if n_restarts == _MOST_RESTARTS:
            raise FloatingPointError(
                f"The loss was NaN or infinite at every rate from {recipe.rate:g} down to "
                f"{slowed.rate:g}. Check the data for extreme values, or standardise it."
            )
        sound = _take(fitted, np.flatnonzero(~training.diverged))
        joined = join_fits([sound, fit(members[training.diverged], n_restarts + 1)])
        return _take(joined, np.argsort(joined.members))

    for start in range(0, n_members, chunk_size):
        yield fit(np.arange(start, min(start + chunk_size, n_members)), 0)


def join_fits(fits: Iterator[Fit[Model]] | Sequence[Fit[Model]]) -> Fit[Model]:
    """Return chunks as one stack."""
    chunks = list(fits)
    return Fit(
        members=np.concatenate([chunk.members for chunk in chunks]),
        model=join_members([chunk.model for chunk in chunks]),
        validation_loss=np.concatenate([chunk.validation_loss for chunk in chunks]),
        n_epochs=np.concatenate([chunk.n_epochs for chunk in chunks]),
    )


@torch.no_grad()
def predict(model: nn.Module, *inputs: Array) -> np.ndarray:
    """Return a fitted stack's outputs, (members, rows, outputs), within the memory budget.

    The inputs are (rows, columns) or (members, rows, columns), and are put side by side.
    """
    device = next(model.parameters()).device
    size = count_members(model)
    block_rows = math.ceil(memory_budget(device) / (4 * floats_per_row(model) * size))
    outputs = []
    for start in range(0, max(inputs[0].shape[-2], 1), block_rows):
        blocks = [as_tensor(part[..., start : start + block_rows, :], device) for part in inputs]
        outputs.append(model(torch.cat([block.expand(size, -1, -1) for block in blocks], 2)).cpu())
    return torch.cat(outputs, dim=1).numpy()


def members_per_chunk(model: nn.Module, batch_rows: int) -> int:
    """Return how many networks like those of `model` can train at once on its device."""
    # Weights, best weights, two moments, and the gradient both in parts and whole.
    floats = 6 * sum(tensor[0].numel() for tensor in model.parameters())
    floats += batch_rows * floats_per_row(model)
    return max(1, memory_budget(next(model.parameters()).device) // (4 * floats))


def _keep_freed_memory() -> None:
    """Save the tenth of a step that goes on faulting in pages that the last step gave back.

    glibc holds on to free memory in proportion to the largest block it has freed, up to 32 MiB.
    """
    np.empty(31 * 2**20, dtype=np.uint8)


def _define_task(
    loss: Loss,
    data: Sequence[Array],
    n_members: int,
    rows: Rows | None,
    validation_rows: Rows | None,
    order_seed: int,
    device: torch.device,
) -> TrainingJob:
    tensors: tuple[Tensor, ...] = tuple(as_tensor(array, device).contiguous() for array in data)
    shapes = [tuple(tensor.shape) for tensor in tensors]
    n_rows = shapes[0][-2] if len(shapes[0]) > 1 else 0
    if any(shape[:-1] not in ((n_rows,), (n_members, n_rows)) for shape in shapes):
        raise ValueError(
            f"Each array must be (rows, columns) or ({n_members}, rows, columns), "
            f"with the same rows; got {shapes}."
        )
    return TrainingJob(
        loss=loss,
        data=tensors,
        rows=RowSets.of(np.arange(n_rows) if rows is None else rows, n_members, n_rows),
        validation_rows=(
            None if validation_rows is None else RowSets.of(validation_rows, n_members, n_rows)
        ),
        order_seed=order_seed,
    )


def _take(fit: Fit[Model], positions: np.ndarray) -> Fit[Model]:
    return Fit(
        members=fit.members[positions],
        model=take_members(fit.model, positions.tolist()),
        validation_loss=fit.validation_loss[positions],
        n_epochs=fit.n_epochs[positions],
    )
