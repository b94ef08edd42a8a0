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
from sstudy_methods.independence.projection import NEGLIGIBLE, Projection, squared_lengths
from sstudy_methods.independence.splits import Split

# Prior odds that a term matters. Any choice gives a valid test; these favour the smooth terms.
_LINEAR_ODDS = 0.7
_CURVE_ODDS = (0.25, 0.08, 0.08, 0.04)
_PAIR_ODDS = 0.15
_INTERACTION_ODDS = 0.8
# The prior variance of a term that matters, in squared standard errors.
_SLAB = 8
_MOST_PAIRED_COLUMNS = 6
_MOST_CURVED_MODULATORS = 24
_TINY = np.finfo(float).tiny


class SeriesLearner:
    stacks = True

    def __init__(self, problem: Problem, adjustment: Projection, splits: Sequence[Split]) -> None:
        self._adjustment = adjustment
        self._splits = splits
        self._residuals = adjustment.residuals(problem.y)
        self._curved = np.flatnonzero(~is_binary(problem.x))
        n_columns, n_covariates = problem.x.shape[1], problem.z.shape[1]
        self._pairs = np.triu_indices(n_columns if n_columns <= _MOST_PAIRED_COLUMNS else 0, 1)
        kept = 1 + n_covariates + _MOST_CURVED_MODULATORS
        modulators = adjustment.basis[:, :kept] * np.sqrt(problem.n_rows)
        odds = np.outer(
            self._curve_odds(n_columns), _modulator_odds(modulators.shape[1], n_covariates)
        )
        self._apart = None
        residuals = [self._residuals[split.training] for split in splits]
        if len(splits) == 1:
            # A t-test needs a fit that owes nothing to the holdout, even through the adjustment.
            self._apart = Projection.on(adjustment.basis[splits[0].training])
            residuals = [self._apart.residuals(problem.y[splits[0].training])]
        self._held_modulators = [modulators[split.holdout] for split in splits]
        self._regressions = [
            [_ShrunkenRegression(modulators[split.training], column, odds) for column in left.T]
            for split, left in zip(splits, residuals, strict=True)
        ]

    def fit(self, x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        shared = self._curves(x, self._adjustment)
        coefficients = []
        for split, regressions in zip(self._splits, self._regressions, strict=True):
            if self._apart:
                curves = self._curves(x[:, split.training], self._apart)
            else:
                curves = shared.take(split.training, axis=2)
            coefficients.append([regression.fit(curves) for regression in regressions])

        def errors(scored: np.ndarray) -> np.ndarray:
            curves = shared if scored is x else self._curves(scored, self._adjustment)
            by_split = []
            for number, split in enumerate(self._splits):
                held = curves.take(split.holdout, axis=2), self._held_modulators[number]
                effects = np.stack([_series(*held, fit) for fit in coefficients[number]], axis=2)
                by_split.append(self._residuals[split.holdout] - effects)
            return np.concatenate(by_split, axis=1)

        return errors

    def _curves(self, x: np.ndarray, adjustment: Projection) -> np.ndarray:
        """Return orthonormal functions of each copy's residual, as (copies, curves, rows)."""
        n_copies, n_rows, n_columns = x.shape
        flat = x.transpose(0, 2, 1).reshape(-1, n_rows)
        linear = adjustment.residuals(flat.T).T.reshape(n_copies, -1, n_rows)
        linear /= np.sqrt(np.mean(linear**2, axis=2, keepdims=True)) + _TINY
        bounded = linear / np.sqrt(1 + linear**2)
        odd = bounded[:, self._curved]
        even = odd**2
        first, second = self._pairs
        pairs = bounded[:, first] * bounded[:, second]
        curves = np.concatenate([linear, even, odd, even**2, odd * even, pairs], axis=1)
        curves[:, n_columns:] -= curves[:, n_columns:].mean(axis=2, keepdims=True)
        gram = curves @ curves.mT / n_rows + NEGLIGIBLE * np.eye(curves.shape[1])
        return np.linalg.inv(np.linalg.cholesky(gram)) @ curves

    def _curve_odds(self, n_columns: int) -> np.ndarray:
        n_pairs = len(self._pairs[0])
        return np.concatenate(
            [
                np.full(n_columns, _LINEAR_ODDS / np.sqrt(n_columns)),
                np.repeat(_CURVE_ODDS, len(self._curved)) / n_columns,
                np.full(n_pairs, _PAIR_ODDS / max(n_pairs, 1)),
            ]
        )


class _ShrunkenRegression:
    """Regresses one residual of y on each copy's curves times the modulators."""

    def __init__(self, modulators: np.ndarray, residual: np.ndarray, odds: np.ndarray) -> None:
        self._modulators = modulators
        self._residual = residual
        self._log_odds = np.log(odds)
        self._weighted = modulators * residual[:, None]
        self._squares = np.hstack([modulators, self._weighted]) ** 2

    def fit(self, curves: np.ndarray) -> np.ndarray:
        """Return the posterior mean of each coefficient under a spike-and-slab prior."""
        flat, shape = curves.reshape(-1, curves.shape[2]), (*curves.shape[:2], -1)
        scores = (flat @ self._weighted).reshape(shape)
        information, variances = np.split((flat**2 @ self._squares).reshape(shape), 2, axis=2)
        squared_t = scores**2 / (variances + _TINY)
        shrinkage = _SLAB / (1 + _SLAB)
        inclusion = special.expit(self._log_odds + (shrinkage * squared_t - np.log1p(_SLAB)) / 2)
        coefficients = shrinkage * inclusion * scores / (information + 1)
        # Terms that are correlated after all would overshoot together.
        fitted = _series(curves, self._modulators, coefficients)
        step = (fitted @ self._residual) / (squared_lengths(fitted.T) + _TINY)
        return coefficients * np.minimum(step, 1)[:, None, None]


def _modulator_odds(n_modulators: int, n_covariates: int) -> np.ndarray:
    """Give the constant even odds, z's own columns equal shares, and later terms ever less."""
    weights = np.maximum(np.arange(1.0, n_modulators), n_covariates) ** -2
    return np.concatenate([[1], _INTERACTION_ODDS * weights / weights.sum()])


def _series(curves: np.ndarray, modulators: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    slopes = coefficients.reshape(-1, modulators.shape[1]) @ modulators.T
    return np.einsum("kcn,kcn->kn", curves, slopes.reshape(len(coefficients), *curves.shape[1:]))
