"""Picks, joins and measures the members of stacked models."""

import copy
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from sstudy_methods.neural.layers import StackedLinear

Model = TypeVar("Model", bound=nn.Module)

# What a chunk of members may occupy while it trains. On a CPU, more would only miss the cache.
MEMORY_BUDGET = {"cpu": 32 * 2**20, "cuda": 4 * 2**30}


def tensors_of(model: nn.Module) -> list[Tensor]:
    return [*model.parameters(), *model.buffers()]


def count_members(model: nn.Module) -> int:
    return len(next(model.parameters()))


def take_members(model: Model, members: Sequence[int] | Tensor) -> Model:
    """Return a copy of `model` that holds only `members`, in that order."""
    index = torch.as_tensor(members, dtype=torch.int64, device=next(model.parameters()).device)
    return _with_tensors(model, [tensor.detach()[index] for tensor in tensors_of(model)])


def join_members(models: Sequence[Model]) -> Model:
    """Return one stack with the members of all `models`, which are alike but for their size."""
    groups = zip(*map(tensors_of, models), strict=True)
    return _with_tensors(models[0], [torch.cat(group).detach() for group in groups])


def floats_per_row(model: nn.Module) -> int:
    """Return about how many numbers one member keeps for each row of a training batch."""
    shapes = [layer.weight.shape for layer in model.modules() if isinstance(layer, StackedLinear)]
    return sum(n_inputs + 4 * n_outputs for _, n_outputs, n_inputs in shapes)


def memory_budget(device: torch.device) -> int:
    return MEMORY_BUDGET.get(device.type, MEMORY_BUDGET["cpu"])


def _with_tensors(model: Model, tensors: list[Tensor]) -> Model:
    # `deepcopy` takes whatever its memo holds for an object in place of a copy.
    memo = {
        id(old): nn.Parameter(new, old.requires_grad) if isinstance(old, nn.Parameter) else new
        for old, new in zip(tensors_of(model), tensors, strict=True)
    }
    return copy.deepcopy(model, memo)
