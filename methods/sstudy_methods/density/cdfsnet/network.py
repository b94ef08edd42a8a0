"""CDFSNet's network and its losses. This module imports torch."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sstudy_methods.density.distributions import FLOOR, trapezoid_weights
from sstudy_methods.density.series import Basis, half_periods, terms_at_nodes
from sstudy_methods.neural.data import as_tensor
from sstudy_methods.neural.layers import StackedMLP
from sstudy_methods.neural.noise import Noise
from sstudy_methods.neural.settings import Architecture
from sstudy_methods.neural.training import Step

# A logistic law of this scale has nearly the quartiles of the standard normal.
_UNIT_SCALE = 0.6
_MOST_LOG_SCALE = 9.0


@dataclass(frozen=True, kw_only=True)
class Head:
    """How a network's outputs become a density: see `CDFSNet` for the options.

    If `adaptive`, the first two outputs give the location and scale of a logistic warp.
    """

    basis: Basis
    n_terms: int
    n_nodes: int
    link: Literal["exp", "softplus"]
    loss: Literal["likelihood", "squared"]
    adaptive: bool
    bounded: bool

    @property
    def n_outputs(self) -> int:
        return self.n_terms + 2 * self.adaptive


class Network(nn.Module):
    """A stack of perceptrons that also see some inputs as ramps, each from one knot to the next.

    Ramps let a smooth network follow a sharp change, such as a price's at exactly one carat.
    `knots` has those of each input, and may have none.
    """

    columns: Tensor
    ramps: Tensor

    def __init__(
        self, knots: list[np.ndarray], n_outputs: int, architecture: Architecture, noise: Noise
    ) -> None:
        super().__init__()
        # Each row is a ramp's column, middle, steepness and height. A column's ramps sum to
        # the weight of one input.
        table = np.array(
            [
                (column, (low + high) / 2, 2 / (high - low), (len(edges) - 1) ** -0.5)
                for column, edges in enumerate(knots)
                for low, high in itertools.pairwise(edges)
            ]
        ).reshape(-1, 4)
        ramps = as_tensor(table.T, noise.device).repeat(noise.size, 1, 1)
        self.register_buffer("columns", ramps[:, 0].long())
        self.register_buffer("ramps", ramps[:, 1:].contiguous())
        self.layers = StackedMLP(len(knots) + len(table), n_outputs, architecture, noise)

    def forward(self, inputs: Tensor, noise: Noise | None = None) -> Tensor:
        middle, steepness, height = self.ramps.split(1, dim=1)
        chosen = inputs.gather(2, self.columns[:, None].expand(-1, inputs.shape[1], -1))
        ramps = chosen.sub_(middle).mul_(steepness).clamp_(-1, 1).mul_(height)
        return self.layers(torch.cat([inputs, ramps], dim=2), noise)


class Decoder:
    """A `Head` with its constants on a device."""

    def __init__(self, head: Head, device: torch.device) -> None:
        self.head = head
        table = terms_at_nodes(head.basis, head.n_terms, head.n_nodes)
        if not head.bounded:
            # Damping makes a step of the optimiser move the slow terms further than the fast.
            table = table / np.sqrt(half_periods(head.basis, head.n_terms))[:, None]
        self.terms = as_tensor(table, device)
        self.weights = as_tensor(trapezoid_weights(head.n_nodes)[:, None], device)

    def heights(self, outputs: Tensor) -> Tensor:
        """Return densities on the unit interval at the nodes, up to a factor for each row."""
        coefficients = outputs[..., -self.head.n_terms :]
        if self.head.bounded:
            coefficients = 2**0.5 * torch.tanh(coefficients)
        series = coefficients @ self.terms
        # The lower limits keep clear of subnormal numbers, which processors handle very slowly.
        if self.head.link == "softplus":
            return functional.softplus(series.clamp(min=-30))
        return (series - series.detach().amax(dim=-1, keepdim=True)).clamp(min=-30).exp()

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Return the heights in NumPy, after the location and scale if there are any."""
        tensor = torch.from_numpy(outputs)
        if not self.head.adaptive:
            return self.heights(tensor).double().numpy()
        location, log_scale = self.location_and_log_scale(tensor)
        return torch.cat([location, log_scale.exp(), self.heights(tensor)], -1).double().numpy()

    def location_and_log_scale(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        log_scale = _MOST_LOG_SCALE * torch.tanh(outputs[..., 1:2] / _MOST_LOG_SCALE)
        return outputs[..., :1], log_scale + float(np.log(_UNIT_SCALE))

    def loss(self, model: Network, batch: tuple[Tensor, ...], step: Step) -> Tensor:
        """Return the loss of each (member, row).

        The batch has common inputs, and for each member the target, the logarithm of its slope
        in the response, and further inputs. The density is the polygon that `Tabulated` draws.
        """
        inputs, own = batch
        target, log_slope = own[..., :1], own[..., 1:2]
        outputs = model(torch.cat([inputs, own[..., 2:]], dim=2), step.noise)
        if self.head.adaptive:
            location, log_scale = self.location_and_log_scale(outputs)
            z = (target - location) * torch.exp(-log_scale)
            target = torch.sigmoid(z)
            log_slope = log_slope - log_scale - z - 2 * functional.softplus(-z)
        heights = self.heights(outputs)
        area = heights @ self.weights
        scaled = target * (self.head.n_nodes - 1)
        cell = scaled.detach().nan_to_num().floor().clamp(0, self.head.n_nodes - 2)
        sides = heights.gather(2, torch.cat([cell, cell + 1], dim=2).long())
        density = torch.lerp(sides[..., :1], sides[..., 1:], scaled - cell) / area
        if self.head.loss == "likelihood":
            return -(torch.log((1 - FLOOR) * density + FLOOR) + log_slope)[..., 0]
        # By convexity the trapezoid rule overstates a polygon's square, so spikes cannot pay.
        return (heights.square() @ self.weights / area.square() - 2 * density)[..., 0]
