"""Layers that hold one set of weights for each member of a stack.

Every parameter and buffer has the members on its first axis, and no member sees another's rows.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from sstudy_methods.neural.noise import Noise
from sstudy_methods.neural.settings import Architecture, Initialisation

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "elu": functional.elu_,
    "relu": torch.relu_,
    "silu": functional.silu,
    "tanh": torch.tanh_,
}
_EPSILON = 1e-5
_MOMENTUM = 0.1
_FEW_OUTPUTS = 64


class StackedMLP(nn.Module):
    """Maps (members, rows, inputs) to (members, rows, outputs).

    Inputs of shape (rows, inputs) go to every member. `noise` gives the stack's size, its
    device and its initial weights, and is needed again in training if there is dropout.
    """

    def __init__(
        self, n_inputs: int, n_outputs: int, architecture: Architecture, noise: Noise
    ) -> None:
        super().__init__()
        self.architecture = architecture
        widths = (n_inputs, *architecture.hidden)
        self.layers = nn.ModuleList(
            StackedLinear(n_in, n_out, architecture.init, noise)
            for n_in, n_out in zip(widths, architecture.hidden, strict=False)
        )
        norm = {"batch": StackedBatchNorm, "layer": StackedLayerNorm}.get(architecture.norm or "")
        self.norms = nn.ModuleList(
            nn.Identity() if norm is None else norm(width, noise) for width in architecture.hidden
        )
        output_init = architecture.output_init or architecture.init
        self.output = StackedLinear(widths[-1], n_outputs, output_init, noise)

    def forward(self, inputs: Tensor, noise: Noise | None = None) -> Tensor:
        hidden = self.features(inputs, noise)
        # The gradient must come back in the layout of `hidden`, or every pass over it is slow.
        by_rows = hidden.is_contiguous() or self.output.weight.shape[1] > _FEW_OUTPUTS
        outputs = self.output(hidden) if by_rows else self.output.by_columns(hidden.mT).mT
        return outputs.to(self.output.weight.dtype)

    def features(self, inputs: Tensor, noise: Noise | None = None) -> Tensor:
        """Return the last hidden layer, of shape (members, rows, width)."""
        activation = _ACTIVATIONS[self.architecture.activation]
        hidden = inputs.expand(len(self.output.weight), -1, -1)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            if self.architecture.norm == "layer":
                hidden = activation(norm(layer(hidden)))
                hidden = self._drop(hidden, noise)
            else:
                # With rows innermost, batch norm is one call for the whole stack,
                # and narrow layers still fill the processor's vector registers.
                hidden = norm(activation(layer.by_columns(hidden.mT)))  # type: ignore[operator]
                hidden = self._drop(hidden, noise).mT
        return hidden

    def _drop(self, hidden: Tensor, noise: Noise | None) -> Tensor:
        rate = self.architecture.dropout
        if not (self.training and rate):
            return hidden
        if noise is None:
            raise ValueError("Dropout needs `noise` in training. Pass it, or call eval().")
        return hidden * noise.dropout_mask(hidden.shape[1:], rate, hidden.dtype)


class StackedLinear(nn.Module):
    """An affine map, with weights (members, outputs, inputs) and biases (members, outputs, 1)."""

    def __init__(self, n_inputs: int, n_outputs: int, init: Initialisation, noise: Noise) -> None:
        super().__init__()
        bias = noise.constant(0, n_outputs, 1)
        if init == "torch":
            bound = 1 / math.sqrt(max(n_inputs, 1))
            weight = bound * (2 * noise.uniform(n_outputs, n_inputs) - 1)
            bias = bound * (2 * noise.uniform(n_outputs, 1) - 1)
        else:
            variances = {
                "xavier": 4 / (n_inputs + n_outputs),
                "he": 2 / max(n_inputs, 1),
                "zero": 0,
            }
            weight = math.sqrt(variances[init]) * noise.normal(n_outputs, n_inputs)
        self.weight = nn.Parameter(weight.contiguous())
        self.bias = nn.Parameter(bias.contiguous())

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (members, rows, inputs) to (members, rows, outputs)."""
        return torch.baddbmm(self.bias.mT, inputs, self.weight.mT)

    def by_columns(self, inputs: Tensor) -> Tensor:
        """Map (members, inputs, rows) to (members, outputs, rows)."""
        return torch.baddbmm(self.bias, self.weight, inputs)


class StackedBatchNorm(nn.Module):
    """`torch.nn.BatchNorm1d` for each member, on (members, width, rows)."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int, noise: Noise) -> None:
        super().__init__()
        ones = noise.constant(1, width)
        self.weight = nn.Parameter(ones.clone())
        self.bias = nn.Parameter(torch.zeros_like(ones))
        self.register_buffer("running_mean", torch.zeros_like(ones))
        self.register_buffer("running_var", ones)

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:
            scale = self.weight * (self.running_var + _EPSILON).rsqrt()
            shift = self.bias - self.running_mean * scale
            return torch.addcmul(shift[..., None], inputs, scale[..., None])
        n_units, n_rows = self.weight.numel(), inputs.shape[-1]
        weight, bias = (part.flatten().to(inputs.dtype) for part in (self.weight, self.bias))
        # With a group for each unit this is batch norm, by a kernel several times as fast.
        outputs, mean, precision = torch.native_group_norm(
            inputs.reshape(1, n_units, n_rows),
            weight.contiguous(),
            bias.contiguous(),
            1,
            n_units,
            n_rows,
            n_units,
            _EPSILON,
        )
        with torch.no_grad():
            variance = (precision.float().pow(-2) - _EPSILON) * (n_rows / max(n_rows - 1, 1))
            self.running_mean.lerp_(mean.float().view_as(self.bias), _MOMENTUM)
            self.running_var.lerp_(variance.view_as(self.bias), _MOMENTUM)
        return outputs.view(inputs.shape)


class StackedLayerNorm(nn.Module):
    """`torch.nn.LayerNorm` for each member, on (members, rows, width)."""

    def __init__(self, width: int, noise: Noise) -> None:
        super().__init__()
        self.weight = nn.Parameter(noise.constant(1, 1, width))
        self.bias = nn.Parameter(torch.zeros_like(self.weight))

    def forward(self, inputs: Tensor) -> Tensor:
        normalised = functional.layer_norm(inputs, inputs.shape[-1:])
        return torch.addcmul(self.bias.to(inputs.dtype), normalised, self.weight.to(inputs.dtype))
