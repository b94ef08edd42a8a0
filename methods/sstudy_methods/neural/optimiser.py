"""AdamW and Adamax with a rate for each member of a stack, which `torch.optim` cannot give."""

import math

import torch
from torch import Tensor, nn

from sstudy_methods.neural.settings import Recipe

_EPSILON = 1e-8


class StackedOptimiser:
    """Holds a model's parameters as one (members, weights) matrix, and updates it as a whole.

    A step has two halves, so that a CUDA graph can replay the second: `advance` sets the
    numbers that change with time, and `descend` touches only tensors.
    """

    def __init__(self, model: nn.Module, recipe: Recipe) -> None:
        self.recipe = recipe
        self._bind(model)
        self.rates = torch.full_like(self.weights[:, :1], recipe.rate)
        self._mean = torch.zeros_like(self.weights)
        self._spread = torch.zeros_like(self.weights)
        self._n_steps = 0

    def advance(self, multiplier: float = 1.0) -> None:
        """Prepare a step at `multiplier` times each member's rate."""
        self._n_steps += 1
        first, second = (1 - beta**self._n_steps for beta in self.recipe.betas)
        correction = math.sqrt(second) if self.recipe.optimiser == "adamw" else 1.0
        self._epsilon.fill_(_EPSILON * correction)
        torch.mul(self.rates, multiplier * correction / first, out=self._step_sizes)
        if self.recipe.weight_decay:
            torch.mul(self.rates, multiplier * self.recipe.weight_decay, out=self._decays)

    def descend(self, losses: Tensor) -> None:
        """Step down the gradient of `losses`, which holds one number for each member."""
        parts = torch.autograd.grad(losses.sum(), self.parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten(1) for part in parts], dim=1)
        if (limit := self.recipe.max_gradient_norm) is not None:
            gradient.mul_(limit / gradient.norm(dim=1, keepdim=True).clamp_(min=limit))
        first, second = self.recipe.betas
        self._mean.lerp_(gradient, 1 - first)
        if self.recipe.optimiser == "adamw":
            self._spread.lerp_(gradient.square_(), 1 - second)
            divisor = torch.sqrt(self._spread, out=gradient).add_(self._epsilon)
        else:
            gradient.abs_().add_(self._epsilon)
            divisor = torch.maximum(self._spread.mul_(second), gradient, out=self._spread)
        direction = torch.div(self._mean, divisor, out=gradient)
        if self.recipe.weight_decay:
            self.weights.mul_(1 - self._decays)
        self.weights.addcmul_(direction, self._step_sizes, value=-1)

    def keep(self, model: nn.Module, members: Tensor) -> None:
        """Carry on with `model`, which holds only `members` of the stack so far."""
        self._bind(model)
        self.rates = self.rates[members]
        self._mean, self._spread = self._mean[members], self._spread[members]

    def _bind(self, model: nn.Module) -> None:
        self.parameters = [tensor for tensor in model.parameters() if tensor.requires_grad]
        self.weights = torch.cat([tensor.detach().flatten(1) for tensor in self.parameters], dim=1)
        sizes = [tensor[0].numel() for tensor in self.parameters]
        for tensor, block in zip(self.parameters, self.weights.split(sizes, dim=1), strict=True):
            tensor.data = block.view(tensor.shape)
        self._step_sizes = self.weights.new_zeros(len(self.weights), 1)
        self._decays = torch.zeros_like(self._step_sizes)
        self._epsilon = self.weights.new_zeros(())
