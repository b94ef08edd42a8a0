"""The shape of a network and the way it is trained, as plain data that needs no torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from sstudy_methods.inputs import require_choice, require_count

Activation = Literal["elu", "relu", "silu", "tanh"]
Initialisation = Literal["torch", "xavier", "he", "zero"]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """A multilayer perceptron.

    Attributes
    ----------
    hidden
        The width of each hidden layer.
    norm
        "batch" follows the activation, as in the thesis; "layer" precedes it.
    dropout
        The share of hidden units that are dropped, rounded to a multiple of 1/256.
    init, output_init
        "torch" is `torch.nn.Linear`'s default. "xavier" (normal, gain sqrt(2)) and "he"
        (normal, variance 2 / inputs) have zero biases. `output_init` defaults to `init`.
    """

    hidden: tuple[int, ...]
    activation: Activation = "silu"
    norm: Literal["batch", "layer"] | None = None
    dropout: float = 0.0
    init: Initialisation = "torch"
    output_init: Initialisation | None = None

    def __post_init__(self) -> None:
        for width in self.hidden:
            require_count("A hidden layer's width", width)
        require_choice("activation", self.activation, get_args(Activation))
        require_choice("norm", self.norm, ("batch", "layer", None))
        require_choice("init", self.init, get_args(Initialisation))
        require_choice("output_init", self.output_init, (*get_args(Initialisation), None))
        if not 0 <= self.dropout <= 0.99:
            raise ValueError(f"dropout must lie in [0, 0.99]; got {self.dropout}.")


def thesis_architecture(
    depth: int, width: int, *, output_init: Initialisation | None = None
) -> Architecture:
    """Return the thesis' blocks: linear, ELU, batch norm, then dropout of one half."""
    return Architecture(
        hidden=(width,) * depth,
        activation="elu",
        norm="batch",
        dropout=0.5,
        init="xavier",
        output_init=output_init,
    )


def constant(progress: float) -> float:
    return 1.0


def warm_up_then_decay(progress: float) -> float:
    """Rise over the first tenth of training, then fall in a straight line to zero."""
    return min(progress / 0.1, (1 - progress) / 0.9)


@dataclass(frozen=True, kw_only=True)
class BatchGrowth:
    """Adds `factor * epoch ** power` rows to the batch, which stops growing at `cap` rows."""

    factor: float = 1.4
    power: float = 2.0
    cap: int = 1000


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How each network of a stack is trained.

    Training ends after `steps` steps, after `epochs` epochs or when `patience` runs out,
    whichever is first. Given validation rows, each network ends with its best weights.

    Attributes
    ----------
    schedule
        Multiplies the rate. Its argument is the share of `steps`, or else of `epochs`,
        that has passed at the middle of the step; with neither it is 1.
    patience
        A network stops after this many epochs without a better validation loss. After one
        and after two thirds of them, its rate is halved and its best weights are reloaded.
    max_gradient_norm
        Each network's gradient is scaled down to at most this length.
    bfloat16
        Whether training multiplies matrices in bfloat16. Weights, validation and
        predictions stay in float32. It is slower on processors without such instructions.
    """

    rate: float
    batch_size: int
    optimiser: Literal["adamw", "adamax"] = "adamw"
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    schedule: Callable[[float], float] = constant
    growth: BatchGrowth | None = None
    steps: int | None = None
    epochs: int | None = None
    patience: int | None = None
    max_gradient_norm: float | None = None
    bfloat16: bool = False

    def __post_init__(self) -> None:
        require_choice("optimiser", self.optimiser, ("adamw", "adamax"))
        require_count("batch_size", self.batch_size)
        if not 0 < self.rate < math.inf:
            raise ValueError(f"rate must be positive; got {self.rate}.")
        limits = {"steps": self.steps, "epochs": self.epochs, "patience": self.patience}
        if all(limit is None for limit in limits.values()):
            raise ValueError("Training would never end: set steps, epochs or patience.")
        for name, limit in limits.items():
            if limit is not None:
                require_count(name, limit)

    def batch_rows(self, epoch: int, n_rows: int) -> int:
        """Return the batch size in an epoch, counted from 0, given `n_rows` training rows."""
        if self.growth is None:
            return min(self.batch_size, n_rows)
        grown = self.batch_size + self.growth.factor * epoch**self.growth.power
        return int(min(grown, self.growth.cap, n_rows))

    def largest_batch(self, n_rows: int) -> int:
        return min(self.batch_size if self.growth is None else self.growth.cap, n_rows)


def thesis_validation_size(n_rows: int) -> int:
    """Return how many rows the thesis holds back: a tenth, and at most 5000."""
    return max(1, min(n_rows // 10, 5000))
