"""Least squares on fixed columns, for many responses at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

# A column whose residual is this small a share of it lies in the span, but for rounding.
NEGLIGIBLE = 1e-8
_SIGNIFICANT_SQUARED_T = 4


@dataclass(frozen=True)
class Projection:
    """Projects the columns of (rows, columns) matrices on an orthonormal `basis`."""

    basis: np.ndarray

    @classmethod
    def on(cls, columns: np.ndarray) -> Self:
        """Return the projection on a constant and `columns`."""
        n_rows = len(columns)
        return cls(np.full((n_rows, 1), n_rows**-0.5)).extended(columns)

    def extended(self, columns: np.ndarray) -> Self:
        """Return the projection with these columns added in order, less any that add nothing."""
        basis = np.empty((len(columns), self.rank + columns.shape[1]), order="F")
        basis[:, : self.rank] = self.basis
        rank = self.rank
        for column in columns.T:
            known = basis[:, :rank]
            new = column - known @ (column @ known)
            # The second pass restores the orthogonality that cancellation took from the first.
            new -= known @ (new @ known)
            if (length := np.sqrt(new @ new)) > NEGLIGIBLE * np.sqrt(column @ column):
                basis[:, rank] = new / length
                rank += 1
        return type(self)(basis[:, :rank])

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    @property
    def freedom(self) -> int:
        """The residuals' degrees of freedom."""
        return len(self.basis) - self.rank

    @cached_property
    def leverage(self) -> np.ndarray:
        return np.minimum(squared_lengths(self.basis.T), 1 - NEGLIGIBLE)

    def fitted(self, values: np.ndarray) -> np.ndarray:
        return self.basis @ (self.basis.T @ values)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Return what is left of each column: exactly zero, if only rounding error is."""
        # In the transposed product, many columns keep their own layout and need no copy.
        left = values - ((values.T @ self.basis) @ self.basis.T).T
        left *= squared_lengths(left) > NEGLIGIBLE**2 * squared_lengths(values)
        return left

    def signal(self, values: np.ndarray) -> np.ndarray:
        """Return the fitted values from only the terms that stand out from the noise."""
        coefficients = self.basis.T @ values
        noise = squared_lengths(self.residuals(values)) / self.freedom
        stands_out = coefficients**2 > _SIGNIFICANT_SQUARED_T * noise
        stands_out[0] = True
        return self.basis @ (coefficients * stands_out)


def squared_lengths(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns)
