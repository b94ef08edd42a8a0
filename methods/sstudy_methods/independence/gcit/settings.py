"""The settings of GCIT's conditional GAN, as plain data that needs no torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sstudy_methods.inputs import require_choice, require_count
from sstudy_methods.neural.settings import (
    Activation,
    Architecture,
    Initialisation,
    Recipe,
    warm_up_then_decay,
)


@dataclass(frozen=True, kw_only=True)
class GAN:
    """A Wasserstein GAN with a gradient penalty, which learns to draw x given z.

    Attributes
    ----------
    scaling
        "ranks" learns normal scores and draws only values that x takes, so it suits discrete
        and heavy-tailed x. "range" scales the data to [0, 1] and ends in a sigmoid.
    width, n_noise
        The units in a hidden layer, and the generator's noise inputs. None is the paper's
        rule: 3 for up to 20 columns of z, and otherwise a tenth of the columns.
    activation
        The generator's. The critic's is ReLU.
    iterations, critic_steps
        The generator's steps, and those of the critic and the information network before each.
    penalty
        Whether the critic's slope in x is held below 1 or at 1. Held at 1, it cannot change
        sign where x is one column, and may push the generator the wrong way for good.
    energy_weight
        The weight of the energy score in the generator's loss. It is least at the true
        distribution, and gets there in far fewer steps than the critic alone.
    information_weight
        The weight of the information network's estimate of the mutual information between x
        and its draws. That is positive for a correct generator whenever x depends on z, so
        any weight above 0 pulls the draws away from the null hypothesis.
    validation_share
        The share of training rows that choose, by energy score, which generator to keep.
        With 0 it is the last.
    tolerance
        Training stops once the critic's loss is closer to 0 than this.
    """

    scaling: Literal["ranks", "range"] = "ranks"
    depth: int = 2
    width: int | None = 32
    n_noise: int | None = 4
    activation: Activation = "relu"
    init: Initialisation = "torch"
    iterations: int = 150
    critic_steps: int = 1
    batch_size: int = 96
    rate: float = 0.01
    betas: tuple[float, float] = (0.8, 0.99)
    schedule: Callable[[float], float] = warm_up_then_decay
    penalty: Literal["one-sided", "two-sided"] = "one-sided"
    energy_weight: float = 10.0
    information_weight: float = 0.0
    validation_share: float = 0.15
    tolerance: float | None = None

    def __post_init__(self) -> None:
        require_choice("scaling", self.scaling, ("ranks", "range"))
        require_choice("penalty", self.penalty, ("one-sided", "two-sided"))
        for name in ("depth", "iterations", "critic_steps", "width", "n_noise"):
            if (count := getattr(self, name)) is not None:
                require_count(name, count)
        for name in ("energy_weight", "information_weight"):
            if not 0 <= (weight := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} must be 0 or more; got {weight}.")
        if not 0 <= self.validation_share <= 0.5:
            raise ValueError(f"validation_share must lie in [0, 0.5]; got {self.validation_share}.")

    def architecture(self, n_covariates: int, activation: Activation) -> Architecture:
        hidden = (self.width or _papers_size(n_covariates),) * self.depth
        return Architecture(hidden=hidden, activation=activation, init=self.init)

    def noise_inputs(self, n_covariates: int) -> int:
        return self.n_noise or _papers_size(n_covariates)

    def recipe(self) -> Recipe:
        return Recipe(
            rate=self.rate, batch_size=self.batch_size, betas=self.betas, steps=self.iterations
        )


def _papers_size(n_covariates: int) -> int:
    return 3 if n_covariates <= 20 else n_covariates // 10
