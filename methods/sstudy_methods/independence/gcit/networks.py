"""The three networks of GCIT, each a stack with a member for each fold of the rows."""

import math

import torch
from torch import Tensor, nn

from sstudy_methods.independence.gcit.settings import GAN
from sstudy_methods.neural.layers import StackedLinear, StackedMLP
from sstudy_methods.neural.noise import Noise

_NOISE_VARIANCE = 1 / 3
_PENALTY_WEIGHT = 10


class Generator(nn.Module):
    """Draws x given z."""

    def __init__(self, n_columns: int, n_covariates: int, gan: GAN, noise: Noise) -> None:
        super().__init__()
        self.bounded = gan.scaling == "range"
        self.n_noise = gan.noise_inputs(n_covariates)
        architecture = gan.architecture(n_covariates, gan.activation)
        self.network = StackedMLP(n_covariates + self.n_noise, n_columns, architecture, noise)

    def forward(self, z: Tensor, n_draws: int, noise: Noise) -> Tensor:
        """Return (members, draws, rows, columns), given z of (members, rows, covariates)."""
        n_rows = z.shape[1]
        seeds = math.sqrt(_NOISE_VARIANCE) * noise.normal(n_draws, n_rows, self.n_noise)
        inputs = torch.cat([z[:, None].expand(-1, n_draws, -1, -1), seeds], dim=3)
        drawn = self.network(inputs.flatten(1, 2)).unflatten(1, (n_draws, n_rows))
        return drawn.sigmoid() if self.bounded else drawn


class Critic(nn.Module):
    """Scores (x, z) higher the more it looks like a real row."""

    def __init__(self, n_columns: int, n_covariates: int, gan: GAN, noise: Noise) -> None:
        super().__init__()
        self.two_sided = gan.penalty == "two-sided"
        architecture = gan.architecture(n_covariates, "relu")
        self.network = StackedMLP(n_columns + n_covariates, 1, architecture, noise)

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        return self.network(torch.cat([x, z], dim=2)).squeeze(2)

    def loss(self, x: Tensor, drawn: Tensor, z: Tensor, noise: Noise) -> Tensor:
        """Return each member's Wasserstein loss, with the penalty on its slope in x."""
        between = torch.lerp(x, drawn, noise.uniform(x.shape[1], 1)).requires_grad_()
        (slope,) = torch.autograd.grad(self(between, z).sum(), between, create_graph=True)
        excess = torch.linalg.vector_norm(slope, dim=2) - 1
        penalty = (excess if self.two_sided else excess.relu()).square()
        on_drawn, on_real = self(torch.cat([drawn, x], dim=1), z.repeat(1, 2, 1)).chunk(2, dim=1)
        return (on_drawn - on_real + _PENALTY_WEIGHT * penalty).mean(dim=1)


class InformationNetwork(nn.Module):
    """Bounds the mutual information of x and its draws from below (Donsker and Varadhan)."""

    def __init__(self, n_columns: int, gan: GAN, noise: Noise) -> None:
        super().__init__()
        self.hidden = StackedLinear(2 * n_columns, 2, gan.init, noise)
        self.output = StackedLinear(1, 1, gan.init, noise)

    def forward(self, x: Tensor, drawn: Tensor) -> Tensor:
        """Return each member's bound, from rows that are in random order."""
        pairs = torch.cat([torch.cat([x, x.roll(1, dims=1)], dim=1), drawn.repeat(1, 2, 1)], dim=2)
        scores = self.output(self.hidden(pairs).tanh().sum(dim=2, keepdim=True)).squeeze(2)
        matched, shuffled = scores.chunk(2, dim=1)
        return matched.mean(dim=1) - shuffled.logsumexp(dim=1) + math.log(x.shape[1])


def energy_score(x: Tensor, drawn: Tensor) -> Tensor:
    """Return each member's mean energy score, given two or more draws for each row of x."""
    distances = torch.linalg.vector_norm(drawn - x[:, None], dim=3)
    spreads = torch.linalg.vector_norm(drawn - drawn.roll(1, dims=1), dim=3)
    return (distances - spreads / 2).mean(dim=(1, 2))
