"""The default learner: y's fit on z, plus a shrunken series in x's residual and z.

Each term of the series is a curve in the residual times one of the adjustment's terms. These are
nearly orthogonal, so each is estimated by itself, and refitting on every copy of x takes a few
matrix products. No term can stand in for a function of z, which is what makes tests with this
learner hold their level when only one of the two regressions on z is good.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from sstudy_methods.independence.problem import Problem, is_binary
from sstudy_methods.independence.projection import NEGLIGIBLE, Projection
from sstudy_methods.independence.splits import Split

# Prior odds that a term matters. Any choice gives a valid test; these favour the smooth terms.
_LINEAR_ODDS = 0.7
_CURVE_ODDS = (0.25, 0.08, 0.08, 0.04)
_PAIR_ODDS = 0.15
_INTERACTION_ODDS = 0.8
# The prior variance of a term that matters, in squared standard errors.
_SLAB = 8
_MOST_PAIRED_COLUMNS = 6


class SeriesLearner:
    stacks = True

    def __init__(self, problem: Problem, adjustment: Projection, splits: Sequence[Split]) -> None:
        self._adjustment = adjustment
        self._splits = splits
        self._y = problem.y
        self._residuals = adjustment.residuals(problem.y)
        self._curved = np.flatnonzero(~is_binary(problem.x))
        n_columns = problem.x.shape[1]
        self._pairs = np.triu_indices(n_columns if n_columns <= _MOST_PAIRED_COLUMNS else 0, 1)
        self._modulators = adjustment.basis * np.sqrt(problem.n_rows)
        self._log_odds = np.log(
            np.outer(self._curve_odds(n_columns), self._modulator_odds(problem.z.shape[1]))
        )
        # A t-test needs a fit that owes nothing to the holdout, not even through the adjustment.
        training = adjustment.basis[splits[0].training]
        self._apart = Projection.on(training) if len(splits) == 1 else None

    def fit(self, x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        shared = self._curves(x, self._adjustment)
        coefficients = []
        for split in self._splits:
            rows = split.training
            if self._apart:
                curves = self._curves(x[:, rows], self._apart)
                residuals = self._apart.residuals(self._y[rows])
            else:
                curves, residuals = shared.take(rows, axis=2), self._residuals[rows]
            modulators = self._modulators[rows]
            coefficients.append([self._shrunken_fit(curves, modulators, e) for e in residuals.T])

        def errors(scored: np.ndarray) -> np.ndarray:
            curves = shared if scored is x else self._curves(scored, self._adjustment)
            by_split = []
            for split, fits in zip(self._splits, coefficients, strict=True):
                held = curves.take(split.holdout, axis=2), self._modulators[split.holdout]
                effects = np.stack([_series(*held, fit) for fit in fits], axis=2)
                by_split.append(self._residuals[split.holdout] - effects)
            return np.concatenate(by_split, axis=1)

        return errors

    def _curves(self, x: np.ndarray, adjustment: Projection) -> np.ndarray:
        """Return orthonormal functions of each copy's residual, as (copies, curves, rows)."""
        n_copies, n_rows, n_columns = x.shape
        flat = x.transpose(0, 2, 1).reshape(-1, n_rows)
        linear = np.ascontiguousarray(adjustment.residuals(flat.T).T).reshape(n_copies, -1, n_rows)
        linear /= np.sqrt(np.mean(linear**2, axis=2, keepdims=True)) + NEGLIGIBLE**2
        bounded = linear / np.sqrt(1 + linear**2)
        odd = bounded[:, self._curved]
        even = odd**2
        first, second = self._pairs
        pairs = bounded[:, first] * bounded[:, second]
        curves = np.concatenate([linear, even, odd, even**2, odd * even, pairs], axis=1)
        curves[:, n_columns:] -= curves[:, n_columns:].mean(axis=2, keepdims=True)
        gram = curves @ curves.mT / n_rows + NEGLIGIBLE * np.eye(curves.shape[1])
        return np.linalg.inv(np.linalg.cholesky(gram)) @ curves

    def _shrunken_fit(
        self, curves: np.ndarray, modulators: np.ndarray, residual: np.ndarray
    ) -> np.ndarray:
        """Return the posterior mean of each coefficient under a spike-and-slab prior."""
        flat = curves.reshape(-1, len(residual))
        squares, weighted = flat**2, modulators * residual[:, None]
        shape = (len(curves), *self._log_odds.shape)
        scores = (flat @ weighted).reshape(shape)
        information = (squares @ modulators**2).reshape(shape) + 1
        squared_t = scores**2 / ((squares @ weighted**2).reshape(shape) + NEGLIGIBLE**4)
        shrinkage = _SLAB / (1 + _SLAB)
        inclusion = special.expit(self._log_odds + (shrinkage * squared_t - np.log1p(_SLAB)) / 2)
        coefficients = shrinkage * inclusion * scores / information
        # Terms that are correlated after all would overshoot together.
        fitted = _series(curves, modulators, coefficients)
        step = (fitted @ residual) / (np.einsum("ij,ij->i", fitted, fitted) + NEGLIGIBLE**8)
        return coefficients * np.minimum(step, 1)[:, None, None]

    def _curve_odds(self, n_columns: int) -> np.ndarray:
        n_pairs = len(self._pairs[0])
        return np.concatenate(
            [
                np.full(n_columns, _LINEAR_ODDS / np.sqrt(n_columns)),
                np.repeat(_CURVE_ODDS, len(self._curved)) / n_columns,
                np.full(n_pairs, _PAIR_ODDS / max(n_pairs, 1)),
            ]
        )

    def _modulator_odds(self, n_covariates: int) -> np.ndarray:
        """Give z's own columns equal odds, and later terms ever less."""
        weights = np.maximum(np.arange(1.0, self._adjustment.rank), n_covariates) ** -2
        return np.concatenate([[1], _INTERACTION_ODDS * weights / weights.sum()])


def _series(curves: np.ndarray, modulators: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    slopes = coefficients.reshape(-1, modulators.shape[1]) @ modulators.T
    return np.einsum("kcn,kcn->kn", curves, slopes.reshape(len(coefficients), *curves.shape[1:]))
