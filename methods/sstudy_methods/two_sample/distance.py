"""The thesis' distance between two samples (Algorithm 2), and its test (Algorithm 3)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from sstudy_methods.devices import DeviceLike
from sstudy_methods.inputs import as_samples, require_choice, require_count
from sstudy_methods.randomness import RngLike, as_generator, draw_seed
from sstudy_methods.result import TestResult
from sstudy_methods.two_sample.splits import draw_splits, pool
from sstudy_methods.two_sample.vae import MIN_ROWS, VAE, check_support, fit_stack, fit_units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from sstudy_methods.two_sample.autoencoder import StackedVAE

AVERAGES: dict[str, Any] = {"mean": np.mean, "median": np.median}


@dataclass(frozen=True, kw_only=True, eq=False)
class VAEDistance:
    """A sample of divergences between two fitted autoencoders.

    Attributes
    ----------
    divergences
        (refits, draws): the symmetric Kullback-Leibler divergence per column.
    baseline
        The same between random re-splits of the pooled rows, which is what no difference
        looks like; None if it was not asked for.
    yardsticks
        The divergences of some known distributions, by name.
    """

    divergences: np.ndarray = field(repr=False)
    baseline: np.ndarray | None = field(repr=False)
    yardsticks: Mapping[str, float] = field(repr=False)

    @property
    def mean(self) -> float:
        return float(self.divergences.mean())

    @property
    def median(self) -> float:
        return float(np.median(self.divergences))

    def __repr__(self) -> str:
        baseline = "" if self.baseline is None else f", baseline={np.median(self.baseline):.3g}"
        return f"VAEDistance(mean={self.mean:.3g}, median={self.median:.3g}{baseline})"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw box plots of the divergences and their baseline, against the yardsticks."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        samples = {"x against y": self.divergences}
        if self.baseline is not None:
            samples["random re-splits"] = self.baseline
        plot_divergences(ax, samples, self.yardsticks)
        ax.set(yscale="log", ylabel="Divergence per column")
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return ax


def vae_distance(
    x: Any,
    y: Any,
    *,
    vae: VAE | None = None,
    n_refits: int = 5,
    n_draws: int = 10_000,
    coupled: bool = True,
    baseline: bool = True,
    rng: RngLike = None,
    device: DeviceLike = None,
) -> VAEDistance:
    """Measure how far apart two samples are, by the divergence between a VAE of each.

    Each refit trains both VAEs anew, decodes `n_draws` latent vectors with each, and takes the
    divergence between each pair of decoded distributions. This describes; `vaecompare` tests.

    Parameters
    ----------
    vae
        An unfitted `VAE` whose settings both get, such as ``VAE("bernoulli")`` for images.
    coupled
        Whether the two VAEs start from one fit to the pooled rows, and share their training
        noise and latent vectors. The mean divergence is then an upper bound on that of the two
        fitted distributions. Without it, as in the thesis, a VAE that uses its latent is far
        even from itself.
    baseline
        Whether to measure random re-splits as well, which takes a little longer.
    """
    if vae is None:
        vae = VAE(width=32, steps=500, early_stopping=False)
    require_count("n_refits", n_refits)
    rng = as_generator(rng)
    data, in_x = _prepare(vae, x, y, n_draws, rng)
    splits = np.array([draw_splits(in_x, 1, rng)[: 1 + baseline] for _ in range(n_refits)])
    # Coupling is within a refit, so then each refit is a stack of its own.
    stacks = splits if coupled else [splits.reshape(-1, len(data))]
    divergences = np.concatenate(
        [_divergences(vae, data, stack, n_draws, rng, device, coupled) for stack in stacks]
    ).reshape(n_refits, -1, n_draws)
    return VAEDistance(
        divergences=divergences[:, 0],
        baseline=divergences[:, 1] if baseline else None,
        yardsticks=yardsticks(vae.likelihood),
    )


def permuted_divergences(
    x: Any,
    y: Any,
    *,
    vae: VAE,
    n_permutations: int,
    n_refits: int,
    n_draws: int,
    rng: RngLike = None,
    device: DeviceLike = None,
) -> np.ndarray:
    """Return (splits, refits, draws) divergences: of x and y, then of random re-splits."""
    require_count("n_refits", n_refits)
    rng = as_generator(rng)
    data, in_x = _prepare(vae, x, y, n_draws, rng)
    splits = np.repeat(draw_splits(in_x, n_permutations, rng), n_refits, axis=0)
    divergences = _divergences(vae, data, splits, n_draws, rng, device, coupled=False)
    return divergences.reshape(-1, n_refits, n_draws)


def divergence_test(divergences: np.ndarray, average: Literal["mean", "median"]) -> TestResult:
    """Return the permutation test of the `average` of `permuted_divergences`."""
    require_choice("average", average, AVERAGES)
    statistics = AVERAGES[average](divergences, axis=(1, 2))
    return TestResult.from_resamples(statistics[0], statistics[1:])


def yardsticks(likelihood: str) -> dict[str, float]:
    """Return the divergences between some known distributions, in any number of columns."""
    if likelihood == "gaussian":
        return {f"N(0, 1) against N({shift}, 1)": shift**2 / 2 for shift in (1, 0.5, 0.1)}
    return {
        f"Bernoulli {p:.2f} against {1 - p:.2f}": (1 - 2 * p) * math.log((1 - p) / p)
        for p in (0.35, 0.40, 0.45, 0.49)
    }


def plot_divergences(
    ax: Axes, samples: Mapping[str, np.ndarray], known: Mapping[str, float]
) -> None:
    """Draw a box for each sample, with whiskers at 2% and 98%, and a line for each of `known`."""
    ax.boxplot(
        [sample.ravel() for sample in samples.values()],
        tick_labels=list(samples),
        whis=(2, 98),
        showfliers=False,
        showmeans=True,
        medianprops={"color": "#D55E00", "linewidth": 1.5},
        meanprops={"marker": "D", "markersize": 3, "markerfacecolor": "k", "markeredgecolor": "k"},
    )
    for (label, value), style in zip(known.items(), ("-", "--", "-.", ":"), strict=False):
        ax.axhline(value, label=label, linestyle=style, color="0.45", linewidth=0.8, zorder=0)


def _prepare(
    vae: VAE, x: Any, y: Any, n_draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(vae, VAE):
        raise TypeError(f"vae must be a VAE, such as VAE('bernoulli'); got {vae!r}.")
    require_count("n_draws", n_draws)
    x, y = as_samples(x, y, min_rows=MIN_ROWS)
    check_support(vae, x, "x")
    check_support(vae, y, "y")
    pooled, in_x = pool(x, y, rng)
    return fit_units(vae, pooled).transform(pooled).astype(np.float32), in_x


def _divergences(
    vae: VAE,
    data: np.ndarray,
    splits: Sequence[np.ndarray] | np.ndarray,
    n_draws: int,
    rng: np.random.Generator,
    device: DeviceLike,
    coupled: bool,
) -> np.ndarray:
    """Return (splits, draws) divergences between VAEs of the two sides of each split."""
    sides = [np.flatnonzero(side) for split in splits for side in (split, ~split)]
    start = next(fit_stack(vae, data, [np.arange(len(data))], rng, device)) if coupled else None
    chunks = fit_stack(vae, data, sides, rng, device, start=start)
    return np.concatenate([_between_pairs(m, n_draws, draw_seed(rng), coupled) for m in chunks])


def _between_pairs(model: StackedVAE, n_draws: int, seed: int, coupled: bool) -> np.ndarray:
    import torch

    from sstudy_methods.neural.members import count_members, floats_per_row, memory_budget
    from sstudy_methods.neural.noise import Noise

    size, device = count_members(model), next(model.parameters()).device
    latents = Noise(size, seed, device, shared=coupled).normal(n_draws, model.latent_dim)
    block_rows = math.ceil(memory_budget(device) / (4 * floats_per_row(model) * size))
    with torch.no_grad():
        outputs = map(model.decoder, latents.split(block_rows, dim=1))
        blocks = [model.likelihood.divergence(output[::2], output[1::2]) for output in outputs]
    return torch.cat(blocks, dim=1).double().cpu().numpy()
