"""Chapter 4 of the thesis, as the authors' code ran it.

Two slips are corrected: the Gaussian divergence divides the squared difference of means by the
variances, and the p-value is (1 + count) / (1 + permutations).
"""

from functools import partial
from typing import Any, Literal

from sstudy_methods import two_sample
from sstudy_methods.devices import DeviceLike
from sstudy_methods.inputs import require_choice
from sstudy_methods.randomness import RngLike
from sstudy_methods.registry import add_bundled
from sstudy_methods.result import TestResult
from sstudy_methods.two_sample.distance import AVERAGES, divergence_test, permuted_divergences

__all__ = ["VAE", "vae_distance", "vaecompare"]

VAE = partial(two_sample.VAE, latent_dim=20, depth=10, width=100, steps=None, recipe="thesis")
VAE.__doc__ = """The thesis' autoencoder: ten layers of 100 units a side, on unscaled columns.

Its Gaussian loss weighs the prior so heavily that the decoder ignores the latent variable.
"""

vae_distance = partial(two_sample.vae_distance, vae=VAE(), coupled=False, baseline=False)
vae_distance.__doc__ = "Algorithm 2: divergences between independently trained autoencoders."


def vaecompare(
    x: Any,
    y: Any,
    *,
    vae: two_sample.VAE | None = None,
    average: Literal["mean", "median"] = "median",
    n_refits: int = 1,
    n_permutations: int = 99,
    n_draws: int = 10_000,
    rng: RngLike = None,
    device: DeviceLike = None,
) -> TestResult:
    """Algorithm 3: refit a VAE to each side of every permutation, and average their divergence.

    The test is exact for independent rows, but takes 2 `n_refits` (1 + `n_permutations`) fits,
    and with a Gaussian likelihood sees little but the columns' means and variances. `vae`
    replaces `published.VAE()`; for images, pass ``published.VAE("bernoulli")``.
    """
    require_choice("average", average, AVERAGES)
    divergences = permuted_divergences(
        x,
        y,
        vae=VAE() if vae is None else vae,
        n_permutations=n_permutations,
        n_refits=n_refits,
        n_draws=n_draws,
        rng=rng,
        device=device,
    )
    return divergence_test(divergences, average)


add_bundled("published.vaecompare", vaecompare, kind="two-sample", device="cuda", extra="torch")
