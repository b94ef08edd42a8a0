"""The variational autoencoder as a scikit-learn estimator, and as a template for stacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from sstudy_methods.devices import DeviceLike, resolve_device
from sstudy_methods.inputs import (
    Encoding,
    Standardiser,
    require_choice,
    require_count,
    require_rows,
)
from sstudy_methods.neural.settings import (
    Architecture,
    BatchGrowth,
    Recipe,
    thesis_architecture,
    thesis_validation_size,
    warm_up_then_decay,
)
from sstudy_methods.randomness import RngLike, as_generator, draw_seed

if TYPE_CHECKING:
    from sstudy_methods.two_sample.autoencoder import StackedVAE

MIN_ROWS = 5
# Without a floor, the likelihood of a tied column grows without bound.
_MIN_VARIANCE = 1e-3
_SCORE_DRAWS = 64
_BLOCK_ROWS = 2048


class VAE(DensityMixin, BaseEstimator):
    """A variational autoencoder (Kingma and Welling, 2014) of the rows of a table.

    Parameters
    ----------
    likelihood
        "gaussian" for any numbers, or "bernoulli" for values in [0, 1] such as pixels.
    latent_dim
        The size of the latent variable; by default that of a row, up to 10.
    depth, width
        The hidden layers of the encoder, and of the decoder.
    steps
        The number of gradient steps. With the thesis' recipe it is a cap, and may be None.
    early_stopping
        Whether a tenth of the rows is held back to choose the best weights.
    recipe
        "default" standardises Gaussian columns and brings in the prior gradually, so that the
        latent variable is used. "thesis" is the authors' training; see `published.VAE`.
    """

    def __init__(
        self,
        likelihood: Literal["gaussian", "bernoulli"] = "gaussian",
        *,
        latent_dim: int | None = None,
        depth: int = 2,
        width: int = 64,
        steps: int | None = 1500,
        early_stopping: bool = True,
        recipe: Literal["default", "thesis"] = "default",
        random_state: RngLike = None,
        device: DeviceLike = None,
    ) -> None:
        self.likelihood = likelihood
        self.latent_dim = latent_dim
        self.depth = depth
        self.width = width
        self.steps = steps
        self.early_stopping = early_stopping
        self.recipe = recipe
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the distribution of the rows of `X`. A factor becomes one column a level."""
        encoding = Encoding.fit(X, "X")
        rows = encoding.transform(X, "X")
        require_rows(MIN_ROWS, X=rows)
        check_support(self, rows, "X")
        units = fit_units(self, rows)
        rng = as_generator(self.random_state)
        (model,) = fit_stack(self, units.transform(rows), [np.arange(len(rows))], rng, self.device)
        self.encoding_, self.units_, self.model_ = encoding, units, model.cpu()
        self.n_features_in_ = len(encoding.columns)
        self._score_seed = draw_seed(rng)
        return self

    def sample(self, n_samples: int = 1, random_state: RngLike = None) -> np.ndarray | pd.DataFrame:
        """Draw new rows: a DataFrame if `X` was one or had factors, else an array."""
        check_is_fitted(self)
        require_count("n_samples", n_samples)
        import torch

        from sstudy_methods.neural.noise import Noise

        noise = Noise(1, draw_seed(as_generator(random_state)), torch.device("cpu"))
        with torch.no_grad():
            output = self.model_.decoder(noise.normal(n_samples, self.model_.latent_dim))
            drawn = self.model_.likelihood.sample(output, noise)[0].numpy()
        rows = self.units_.inverse_transform(drawn)
        encoding = self.encoding_
        if encoding.is_numeric and not encoding.named:
            return rows
        blocks = np.split(rows, np.flatnonzero(np.diff(encoding.sources)) + 1, axis=1)
        columns = [
            block[:, 0] if levels is None else levels[block.argmax(axis=1)]
            for block, levels in zip(blocks, encoding.levels, strict=True)
        ]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(list(encoding.columns), axis=1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return an estimate of each row's log-density in its own units, biased low.

        It is the importance-weighted bound (Burda et al., 2016) from 64 draws.
        """
        check_is_fitted(self)
        import torch

        from sstudy_methods.neural.noise import Noise

        rows = self.units_.transform(self.encoding_.transform(X, "X"))
        check_support(self, rows, "X")
        noise = Noise(1, self._score_seed, torch.device("cpu"))
        normals = noise.normal(_SCORE_DRAWS, self.model_.latent_dim)[0]
        with torch.no_grad():
            blocks = torch.from_numpy(rows).float().split(_BLOCK_ROWS)
            bounds = torch.cat([self.model_.log_likelihood_bound(b, normals)[0] for b in blocks])
        # Far from the training rows float32 overflows, where the density is as good as zero.
        bounds = bounds.nan_to_num(nan=-np.inf, neginf=-np.inf)
        return bounds.double().numpy() - np.log(self.units_.scale).sum()

    def score(self, X: Any, y: None = None) -> float:
        """Return the mean of `score_samples`; higher is better."""
        return float(self.score_samples(X).mean())


def check_support(vae: VAE, rows: np.ndarray, name: str) -> None:
    """Raise unless the likelihood of `vae` can describe `rows`."""
    require_choice("likelihood", vae.likelihood, ("gaussian", "bernoulli"))
    if vae.likelihood == "bernoulli" and not 0 <= rows.min() <= rows.max() <= 1:
        raise ValueError(
            f"A Bernoulli likelihood needs values in [0, 1]; {name} runs from {rows.min():g} to "
            f"{rows.max():g}. Divide pixels by 255, or use likelihood='gaussian'."
        )


def fit_units(vae: VAE, rows: np.ndarray) -> Standardiser:
    """Return the change of units that `vae` makes before it trains on `rows`."""
    if vae.likelihood == "gaussian" and vae.recipe == "default":
        return Standardiser.fit(rows)
    ones = np.ones(rows.shape[1])
    return Standardiser(mean=0 * ones, scale=ones, varies=ones > 0)


def fit_stack(
    vae: VAE,
    data: np.ndarray,
    member_rows: Sequence[np.ndarray],
    rng: np.random.Generator,
    device: DeviceLike,
    *,
    start: StackedVAE | None = None,
) -> Iterator[StackedVAE]:
    """Train a network like `vae` on each set of rows of `data`, and yield them in chunks.

    Members 2k and 2k + 1 are always in the same chunk. Given `start`, a single fitted network,
    all carry on from it with the same noise, and so differ by their rows alone.
    """
    require_choice("recipe", vae.recipe, ("default", "thesis"))
    require_count("depth", vae.depth)
    latent_dim = min(data.shape[1], 10) if vae.latent_dim is None else vae.latent_dim
    require_count("latent_dim", latent_dim)
    resolved = resolve_device(vae.device if device is None else device)

    from sstudy_methods.neural.members import take_members
    from sstudy_methods.neural.noise import Noise
    from sstudy_methods.neural.trainer import fit_chunks, members_per_chunk
    from sstudy_methods.two_sample import autoencoder

    thesis = vae.recipe == "thesis"
    architecture, recipe = _thesis_settings(vae) if thesis else _default_settings(vae)
    likelihood = (
        autoencoder.Gaussian(0 if thesis else _MIN_VARIANCE)
        if vae.likelihood == "gaussian"
        else autoencoder.Bernoulli()
    )

    def build(noise: Noise) -> StackedVAE:
        if start is not None:
            return take_members(start, [0] * noise.size)
        return autoencoder.StackedVAE(data.shape[1], latent_dim, likelihood, architecture, noise)

    training, validation = (
        _hold_back(member_rows, rng) if vae.early_stopping else (member_rows, None)
    )
    batch_rows = recipe.largest_batch(max(map(len, training)))
    n_pairs = max(1, members_per_chunk(build(Noise(1, 0, resolved)), batch_rows) // 2)
    n_validation_rows = thesis_validation_size(max(map(len, member_rows)))
    thesis_loss = partial(autoencoder.thesis_loss, n_validation_rows=n_validation_rows)
    default_loss = autoencoder.warmed_up_loss if start is None else autoencoder.frugal_loss
    for fit in fit_chunks(
        build,
        thesis_loss if thesis else default_loss,
        [data],
        recipe,
        n_members=len(member_rows),
        rows=training,
        validation_rows=validation,
        shared_noise=start is not None,
        chunk_size=2 * n_pairs,
        rng=rng,
        device=resolved,
    ):
        yield fit.model


def _default_settings(vae: VAE) -> tuple[Architecture, Recipe]:
    require_count("steps", vae.steps)
    return (
        Architecture(hidden=(vae.width,) * vae.depth, activation="silu"),
        Recipe(
            rate=0.01,
            batch_size=128,
            betas=(0.9, 0.99),
            schedule=warm_up_then_decay,
            steps=vae.steps,
            max_gradient_norm=10,
        ),
    )


def _thesis_settings(vae: VAE) -> tuple[Architecture, Recipe]:
    return (
        thesis_architecture(vae.depth, vae.width, output_init="torch"),
        Recipe(
            rate=0.01,
            batch_size=100,
            optimiser="adamax",
            growth=BatchGrowth(),
            steps=vae.steps,
            patience=15 if vae.early_stopping else None,
        ),
    )


def _hold_back(
    member_rows: Sequence[np.ndarray], rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    parts = [
        np.split(rng.permutation(rows), [thesis_validation_size(len(rows))]) for rows in member_rows
    ]
    return [training for _, training in parts], [validation for validation, _ in parts]
