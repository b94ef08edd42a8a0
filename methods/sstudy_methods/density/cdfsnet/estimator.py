"""CDFSNet: a network that predicts the Fourier series of a density (thesis, section 6.2.2)."""

from __future__ import annotations

from typing import Literal

import numpy as np

from sstudy_methods.density import series
from sstudy_methods.density.base import ConditionalDensityEstimator
from sstudy_methods.density.cdfsnet.encodings import AdaptiveFrame, FixedFrame, Frame
from sstudy_methods.density.distributions import Distributions, Normal, Tabulated, area
from sstudy_methods.density.gaussian import LeastSquares
from sstudy_methods.density.transforms import rescaling
from sstudy_methods.density.transforms.warps import warp_around
from sstudy_methods.devices import DeviceLike, resolve_device
from sstudy_methods.inputs import require_choice, require_count
from sstudy_methods.neural.settings import (
    Architecture,
    BatchGrowth,
    Recipe,
    thesis_architecture,
    thesis_validation_size,
)
from sstudy_methods.randomness import RngLike, as_generator

_MOST_ROWS_FOR_FOLDS = 20_000
_N_FOLDS = 5
# The validation log-likelihood by which networks must beat least squares, since they were chosen
# and stopped on those same rows.
_LEAST_EVIDENCE = 10.0


class CDFSNet(ConditionalDensityEstimator):
    """A neural network whose outputs are the Fourier coefficients of a conditional density.

    By default the network also predicts a location and a scale, and the series reshapes that
    logistic law, so a few terms draw a density of any width. Validation rows choose the scale of
    y, the coding of the features and the length of training, and keep `GaussianLinear` where
    that does as well. Under 20,000 rows, the density is a mixture of five networks.

    Parameters
    ----------
    n_terms
        Terms after the constant: by default 32 if `adaptive`, and otherwise 100.
    link, loss
        The density is proportional to "exp" or "softplus" of the series. It is fitted by
        "likelihood", or by the integrated "squared" error.
    adaptive
        If False, one series spans the whole range of y, as in the thesis. `support` and the
        squared loss need that.
    recipe
        "auto", or "thesis" for its layers, optimiser and early stopping, coefficients bounded
        by tanh, and a final cut of low densities. See `published.CDFSNet`.
    depth, width
        The hidden layers. By default 64 units under 3000 rows, and otherwise 128.
    max_steps
        The most steps of any one run of training; by default up to 28,000. More may help
        large data with little noise.
    basis, support
        As for `FourierDensity`.
    device
        Where the networks train. They predict on the CPU.

    Attributes
    ----------
    is_gaussian_
        Whether least squares with normal errors was kept in place of the networks.
    """

    _least_rows = 10

    def __init__(
        self,
        n_terms: int | None = None,
        *,
        basis: series.Basis = "cosine",
        link: Literal["exp", "softplus"] = "exp",
        loss: Literal["likelihood", "squared"] = "likelihood",
        adaptive: bool = True,
        recipe: Literal["auto", "thesis"] = "auto",
        depth: int = 3,
        width: int | None = None,
        max_steps: int | None = None,
        support: tuple[float, float] | None = None,
        random_state: RngLike = None,
        device: DeviceLike = None,
    ) -> None:
        self.n_terms = n_terms
        self.basis = basis
        self.link = link
        self.loss = loss
        self.adaptive = adaptive
        self.recipe = recipe
        self.depth = depth
        self.width = width
        self.max_steps = max_steps
        self.support = support
        self.random_state = random_state
        self.device = device

    def _fit(self, features: np.ndarray, y: np.ndarray) -> None:
        n_terms = (32 if self.adaptive else 100) if self.n_terms is None else self.n_terms
        self._check_options(n_terms)
        device = resolve_device(self.device)
        from sstudy_methods.density.cdfsnet.network import Head
        from sstudy_methods.density.cdfsnet.selection import Candidate, Contest

        rng = as_generator(self.random_state)
        rows, validation_rows = self._splits(rng.permutation(len(y)))
        padding = np.ptp(features, axis=0) / 4
        self.reach_ = features.min(axis=0) - padding, features.max(axis=0) + padding
        self.line_: LeastSquares | None = None
        self.threshold_ = 0.0
        is_thesis = self.recipe == "thesis"
        head = Head(
            basis=self.basis,
            n_terms=n_terms,
            n_nodes=(10 if is_thesis else 4) * max(n_terms, 32) + 1,
            link=self.link,
            loss=self.loss,
            adaptive=self.adaptive,
            bounded=is_thesis,
        )
        contest = Contest(
            features=features,
            inputs=self._inputs(features),
            y=y,
            rows=rows,
            validation_rows=validation_rows,
            architecture=self._architecture(len(y)),
            rng=rng,
            device=device,
        )
        frames = self._frames(features, y, rows)
        held = np.concatenate(validation_rows)
        if is_thesis:
            self.winner_ = contest.train(
                Candidate(frame=frames[0], head=head), self._thesis_recipe()
            )
            self.threshold_ = self._best_threshold(features[held], y[held])
        else:
            self.winner_ = contest.run(frames, head, self.max_steps)
        if self.adaptive:
            self._consider_least_squares(features, y, held)
        self.is_gaussian_ = self.line_ is not None

    def _parameters(self, features: np.ndarray) -> np.ndarray:
        if self.line_ is not None:
            return self.line_.predict(features)
        # A network's extrapolation is arbitrary, so far rows get the density of the nearest edge.
        near = features.clip(*self.reach_)
        parameters = self.winner_.parameters(near, self._inputs(near))
        return _cut(parameters, self.threshold_) if self.threshold_ else parameters

    def _distributions(self, parameters: np.ndarray) -> Distributions:
        if self.line_ is not None:
            return Normal(parameters, self.line_.sd)
        return self.winner_.frame.distributions(parameters)

    def _check_options(self, n_terms: int) -> None:
        series.require_series(self.basis, "n_terms", n_terms)
        require_choice("link", self.link, ("exp", "softplus"))
        require_choice("loss", self.loss, ("likelihood", "squared"))
        require_choice("recipe", self.recipe, ("auto", "thesis"))
        require_count("depth", self.depth)
        if self.max_steps is not None:
            require_count("max_steps", self.max_steps)
        if self.adaptive and (
            self.support is not None or self.loss == "squared" or self.recipe == "thesis"
        ):
            raise ValueError("support, loss='squared' and recipe='thesis' need adaptive=False.")

    def _splits(self, order: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the training rows and the validation rows of each network."""
        if self.recipe == "thesis" or len(order) >= _MOST_ROWS_FOR_FOLDS:
            n_held = thesis_validation_size(len(order))
            return [order[n_held:]], [order[:n_held]]
        folds = np.array_split(order, _N_FOLDS)
        return [order[~np.isin(order, fold)] for fold in folds], folds

    def _inputs(self, features: np.ndarray) -> np.ndarray:
        return (features if self.recipe == "thesis" else np.arcsinh(features)).astype(np.float32)

    def _architecture(self, n_rows: int) -> Architecture:
        width = (64 if n_rows < 3000 else 128) if self.width is None else self.width
        if self.recipe == "thesis":
            return thesis_architecture(self.depth, width)
        return Architecture(hidden=(width,) * self.depth, output_init="zero")

    def _frames(self, features: np.ndarray, y: np.ndarray, rows: list[np.ndarray]) -> list[Frame]:
        if not self.adaptive:
            return [FixedFrame(warp_around(y, self.support), len(rows))]
        rescalings = [rescaling.linear(y), rescaling.unskewed(y), rescaling.levelled(y)]
        return [AdaptiveFrame.fit(one, features, y, rows) for one in rescalings]

    def _thesis_recipe(self) -> Recipe:
        return Recipe(
            rate=0.01,
            batch_size=200,
            optimiser="adamax",
            growth=BatchGrowth(factor=1.1, power=1.4),
            patience=50,
            steps=self.max_steps,
        )

    def _best_threshold(self, features: np.ndarray, y: np.ndarray) -> float:
        """Return the height below which densities are best set to zero."""
        heights = self._parameters(features)
        warp = self.winner_.frame.distributions(heights[:1]).warp
        position = warp.forward(y[:, None])[0]

        def score(threshold: float) -> float:
            laws = Tabulated(_cut(heights, threshold), warp)
            return float(np.mean(2 * laws.at(position) - area(laws.heights**2)))

        return max((10**power - 1 for power in np.linspace(0, 2, 20)), key=score)

    def _consider_least_squares(
        self, features: np.ndarray, y: np.ndarray, held: np.ndarray
    ) -> None:
        if features.shape[1] < len(y) - 2:
            line = LeastSquares(features, y)
            loss = -line.left_out_log_likelihood(features[held], y[held]).mean()
            if (loss - self.winner_.loss) * len(held) < _LEAST_EVIDENCE:
                self.line_ = line


def _cut(heights: np.ndarray, threshold: float) -> np.ndarray:
    """Zero the heights up to `threshold`, in each row that has any above it."""
    is_kept = heights > threshold
    return heights * (is_kept | ~is_kept.any(axis=1, keepdims=True))
