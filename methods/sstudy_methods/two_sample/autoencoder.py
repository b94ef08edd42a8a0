"""A stack of variational autoencoders: their networks, their loss and their divergence."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from sstudy_methods.neural.layers import StackedMLP
from sstudy_methods.neural.noise import Noise
from sstudy_methods.neural.settings import Architecture
from sstudy_methods.neural.training import Step


class Gaussian:
    """Independent normal columns. A decoder's output holds their means, then log-variances."""

    outputs_per_column = 2

    def __init__(self, min_variance: float = 0.0) -> None:
        self.min_variance = min_variance

    def moments(self, output: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = output.chunk(2, dim=-1)
        return mean, log_variance.exp() + self.min_variance

    def surprise(self, output: Tensor, rows: Tensor) -> Tensor:
        """Return each row's negative log-likelihood."""
        mean, variance = self.moments(output)
        terms = (rows - mean).square() / variance + variance.log()
        return (terms.sum(dim=-1) + rows.shape[-1] * math.log(2 * math.pi)) / 2

    def sample(self, output: Tensor, noise: Noise) -> Tensor:
        mean, variance = self.moments(output)
        return mean + variance.sqrt() * noise.normal(*mean.shape[1:])

    def divergence(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the Kullback-Leibler divergence, averaged over both directions and columns."""
        (m1, v1), (m2, v2) = self.moments(first.double()), self.moments(second.double())
        terms = ((v1 - v2).square() + (m1 - m2).square() * (v1 + v2)) / (v1 * v2)
        return terms.mean(dim=-1) / 4


class Bernoulli:
    """Independent Bernoulli columns, with the methods of `Gaussian`. Outputs are logits."""

    outputs_per_column = 1

    def moments(self, output: Tensor) -> tuple[Tensor, Tensor]:
        mean = output.sigmoid()
        return mean, mean * (-output).sigmoid()

    def surprise(self, output: Tensor, rows: Tensor) -> Tensor:
        targets = rows.expand_as(output)
        return functional.binary_cross_entropy_with_logits(output, targets, reduction="none").sum(
            -1
        )

    def sample(self, output: Tensor, noise: Noise) -> Tensor:
        return (noise.uniform(*output.shape[1:]) < output.sigmoid()).float()

    def divergence(self, first: Tensor, second: Tensor) -> Tensor:
        return ((first.sigmoid() - second.sigmoid()) * (first - second)).mean(dim=-1) / 2


class StackedVAE(nn.Module):
    """An encoder to a normal posterior, and a decoder to `likelihood`, for each member."""

    def __init__(
        self,
        n_columns: int,
        latent_dim: int,
        likelihood: Gaussian | Bernoulli,
        architecture: Architecture,
        noise: Noise,
    ) -> None:
        super().__init__()
        self.latent_dim, self.likelihood = latent_dim, likelihood
        n_outputs = likelihood.outputs_per_column * n_columns
        self.encoder = StackedMLP(n_columns, 2 * latent_dim, architecture, noise)
        self.decoder = StackedMLP(latent_dim, n_outputs, architecture, noise)

    def forward(self, rows: Tensor) -> Tensor:
        """Return each row's code (its posterior mean), then its standardised residuals."""
        code, _ = self.encoder(rows).chunk(2, dim=-1)
        mean, variance = self.likelihood.moments(self.decoder(code))
        return torch.cat([code, (rows - mean) / variance.sqrt().clamp(min=1e-6)], dim=-1)

    def elbo_terms(self, rows: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
        """Return each row's surprise at one posterior draw, and its posterior's divergence."""
        mean, log_variance = self.encoder(rows, noise).chunk(2, dim=-1)
        deviation = (log_variance / 2).exp()
        latent = torch.addcmul(mean, deviation, noise.normal(*mean.shape[1:]))
        from_prior = (mean.square() + deviation.square() - log_variance - 1).sum(dim=-1) / 2
        return self.likelihood.surprise(self.decoder(latent, noise), rows), from_prior

    def log_likelihood_bound(self, rows: Tensor, normals: Tensor) -> Tensor:
        """Return the importance-weighted bound for each row, given (draws, latent) `normals`."""
        mean, log_variance = self.encoder(rows).chunk(2, dim=-1)
        log_weights = []
        for normal in normals:
            latent = mean + (log_variance / 2).exp() * normal
            prior_over_posterior = (normal.square() + log_variance - latent.square()).sum(-1) / 2
            surprise = self.likelihood.surprise(self.decoder(latent), rows)
            log_weights.append(prior_over_posterior - surprise)
        return torch.stack(log_weights).logsumexp(dim=0) - math.log(len(normals))


def warmed_up_loss(model: StackedVAE, batch: tuple[Tensor, ...], step: Step) -> Tensor:
    """The negative ELBO, whose prior term grows from nothing over the first half of training.

    At full weight from the start, the decoder learns to ignore the latent variable.
    """
    surprise, from_prior = model.elbo_terms(batch[0], step.noise)
    return torch.addcmul(surprise, from_prior, (2 * step.progress).clamp(max=1))


def frugal_loss(model: StackedVAE, batch: tuple[Tensor, ...], step: Step) -> Tensor:
    """The negative ELBO with 15% more on the prior term, which drops needless latents.

    Normal data fit equally well with a latent and a narrow decoder, or with none and a wide one.
    Only the wide decoder gives the divergence of the distributions themselves.
    """
    surprise, from_prior = model.elbo_terms(batch[0], step.noise)
    return surprise + 1.15 * from_prior


def thesis_loss(
    model: StackedVAE, batch: tuple[Tensor, ...], step: Step, *, n_validation_rows: int
) -> Tensor:
    """The authors' loss. The Gaussian one averages the likelihood but sums the prior term."""
    surprise, from_prior = model.elbo_terms(batch[0], step.noise)
    if isinstance(model.likelihood, Bernoulli):
        return surprise + from_prior
    _, n_rows, n_columns = batch[0].shape
    # Validation blocks vary in size with the stack, which must not change a member's loss.
    return surprise / n_columns + (n_rows if model.training else n_validation_rows) * from_prior
