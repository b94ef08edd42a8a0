"""The thesis' autoencoders and permutation test, at the sizes that each scale can afford."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sstudy_methods import VAE, describe, published
from sstudy_methods.two_sample.distance import permuted_divergences

GPUS = describe("published.vaecompare").gpus


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The defaults are the thesis'. `steps` caps the training, which otherwise stops itself."""

    depth: int = 10
    width: int = 100
    latent_dim: int = 20
    steps: int | None = None
    n_permutations: int = 99
    n_refits: int = 1
    n_draws: int = 10_000

    @property
    def level(self) -> dict[str, "Setting"]:
        """This setting as a factor's only level, under a label that tells it from any other."""
        sizes = (f"{name}={value}" for name, value in vars(self).items() if value is not None)
        return {" ".join(sizes): self}

    def vae(self, likelihood: Literal["gaussian", "bernoulli"]) -> VAE:
        return published.VAE(
            likelihood,
            depth=self.depth,
            width=self.width,
            latent_dim=self.latent_dim,
            steps=self.steps,
        )

    def divergences(
        self,
        x: np.ndarray,
        y: np.ndarray,
        likelihood: Literal["gaussian", "bernoulli"],
        rng: np.random.Generator,
        device: str,
    ) -> np.ndarray:
        """Return (splits, refits, draws) divergences: of x and y, then of their re-splits."""
        return permuted_divergences(
            x,
            y,
            vae=self.vae(likelihood),
            n_permutations=self.n_permutations,
            n_refits=self.n_refits,
            n_draws=self.n_draws,
            rng=rng,
            device=device,
        )


SMOKE = Setting(depth=1, width=8, latent_dim=2, steps=10, n_permutations=4, n_draws=100)
LAPTOP = Setting(depth=1, width=16, latent_dim=2, n_permutations=19, n_draws=500)
