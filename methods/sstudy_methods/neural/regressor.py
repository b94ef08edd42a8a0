"""Least-squares regression by a network, or by a stack of them on variants of the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from sstudy_methods.devices import DeviceLike, resolve_device
from sstudy_methods.inputs import (
    Encoding,
    Standardiser,
    as_vector,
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
from sstudy_methods.randomness import RngLike, as_generator

if TYPE_CHECKING:
    from torch import Tensor

    from sstudy_methods.neural.layers import StackedMLP
    from sstudy_methods.neural.training import Step

COMPACT = Architecture(hidden=(24, 24))
MIN_ROWS = 4


class NetworkRegressor(RegressorMixin, BaseEstimator):
    """A multilayer perceptron fitted by least squares; small and quick by default.

    Parameters
    ----------
    architecture
        The network's shape. By default, two hidden layers of 24 units.
    recipe
        How it is trained. By default, AdamW for a number of steps that follows the rows.
    standardise
        Whether inputs and response are scaled to variance 1, only the inputs, or neither.
    n_starts
        The number of initial weights to try. The best on the validation rows is kept.
    shared_noise
        Whether the networks of `fit_variants` share their initial weights and dropout,
        so that they differ by their data alone.
    """

    def __init__(
        self,
        *,
        architecture: Architecture = COMPACT,
        recipe: Recipe | None = None,
        standardise: Literal["both", "inputs", "neither"] = "both",
        n_starts: int = 1,
        shared_noise: bool = True,
        random_state: RngLike = None,
        device: DeviceLike = None,
    ) -> None:
        self.architecture = architecture
        self.recipe = recipe
        self.standardise = standardise
        self.n_starts = n_starts
        self.shared_noise = shared_noise
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        self.encoding_ = Encoding.fit(X, "X")
        self.n_features_in_ = len(self.encoding_.columns)
        features, response = self.encoding_.transform(X, "X"), as_vector(y, "y")
        require_rows(MIN_ROWS, X=features, y=response)
        self.networks_ = self.fit_variants([features], response)
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.networks_.predict([self.encoding_.transform(X, "X")])[0]

    def fit_variants(self, blocks: Sequence[np.ndarray], y: np.ndarray) -> "FittedNetworks":
        """Fit a network to each variant of the data, all at once and all alike.

        The inputs are `blocks` side by side. A block is (rows, columns) if it is common
        to all variants, and otherwise (variants, rows, columns).
        """
        require_choice("standardise", self.standardise, ("both", "inputs", "neither"))
        require_count("n_starts", self.n_starts)
        device = resolve_device(self.device)

        from sstudy_methods.neural.layers import StackedMLP
        from sstudy_methods.neural.members import join_members, take_members
        from sstudy_methods.neural.trainer import fit_chunks, join_fits

        rng = as_generator(self.random_state)
        n_variants = max(len(block) if block.ndim == 3 else 1 for block in blocks)
        scalers = [_scaler(block, self.standardise != "neither") for block in blocks]
        scalers.append(_scaler(y[:, None], self.standardise == "both"))
        data = _scaled([*blocks, y[:, None]], scalers)
        n_inputs = sum(block.shape[-1] for block in blocks)
        recipe = self.recipe or _compact_recipe(len(y))
        validates = recipe.patience is not None or self.n_starts > 1
        validation, training = np.split(
            rng.permutation(len(y)), [thesis_validation_size(len(y)) if validates else 0]
        )
        starts = [
            join_fits(
                fit_chunks(
                    partial(StackedMLP, n_inputs, 1, self.architecture),
                    _squared_error,
                    data,
                    recipe,
                    n_members=n_variants,
                    rows=training,
                    validation_rows=validation if validates else None,
                    shared_noise=self.shared_noise,
                    rng=rng,
                    device=device,
                )
            )
            for _ in range(self.n_starts)
        ]
        best = np.argmin([start.validation_loss for start in starts], axis=0)
        every = join_members([start.model for start in starts])
        model = take_members(every, (best * n_variants + np.arange(n_variants)).tolist())
        return FittedNetworks(model, scalers[:-1], scalers[-1])


@dataclass(frozen=True)
class FittedNetworks:
    """One fitted network for each variant of the data."""

    model: "StackedMLP"
    input_scalers: Sequence[Standardiser]
    response_scaler: Standardiser

    def predict(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        """Return (variants, rows) predictions, for blocks laid out as in `fit_variants`."""
        from sstudy_methods.neural.trainer import predict

        outputs = predict(self.model, *_scaled(blocks, self.input_scalers))
        return self.response_scaler.inverse_transform(outputs.astype(float))[..., 0]


def thesis_regressor(
    *,
    depth: int = 5,
    width: int = 100,
    n_starts: int = 3,
    epochs: int | None = None,
    bfloat16: bool = False,
    random_state: RngLike = None,
    device: DeviceLike = None,
) -> NetworkRegressor:
    """Return the network of the thesis' chapter 5. `epochs` cuts its early stopping short."""
    return NetworkRegressor(
        architecture=thesis_architecture(depth, width),
        recipe=Recipe(
            rate=0.1,
            batch_size=300,
            optimiser="adamax",
            growth=BatchGrowth(cap=800),
            epochs=epochs,
            patience=30,
            bfloat16=bfloat16,
        ),
        standardise="neither",
        n_starts=n_starts,
        shared_noise=False,
        random_state=random_state,
        device=device,
    )


def _compact_recipe(n_rows: int) -> Recipe:
    return Recipe(
        rate=0.02,
        batch_size=128,
        betas=(0.9, 0.99),
        weight_decay=min(7 / math.sqrt(n_rows), 0.5),
        schedule=warm_up_then_decay,
        steps=max(round(7 * math.sqrt(n_rows)), 100),
    )


def _scaler(block: np.ndarray, standardise: bool) -> Standardiser:
    """Return one scaling for all variants of `block`, to which each contributes alike."""
    width = block.shape[-1]
    if standardise and width:
        return Standardiser.fit(block.reshape(-1, width))
    return Standardiser(np.zeros(width), np.ones(width), np.ones(width, dtype=bool))


def _scaled(blocks: Sequence[np.ndarray], scalers: Sequence[Standardiser]) -> list[np.ndarray]:
    return [
        scaler.transform(block).astype(np.float32)
        for block, scaler in zip(blocks, scalers, strict=True)
    ]


def _squared_error(model: "StackedMLP", batch: tuple["Tensor", ...], step: "Step") -> "Tensor":
    import torch

    *blocks, response = batch
    return (model(torch.cat(blocks, dim=2), step.noise) - response).square().squeeze(2)
