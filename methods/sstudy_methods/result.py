"""What every hypothesis test returns, and the p-value of a resampling test."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, kw_only=True, eq=False)
class TestResult:
    """The outcome of a hypothesis test.

    Attributes
    ----------
    statistic
        The test statistic on the data as given.
    pvalue
        The probability under the null hypothesis of a statistic at least as extreme.
    null_distribution
        The statistic on each resample (read-only), or None if the test draws none.
    """

    __test__ = False  # Its name would make pytest collect it.

    statistic: float
    pvalue: float
    null_distribution: np.ndarray | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "statistic", float(self.statistic))
        object.__setattr__(self, "pvalue", float(self.pvalue))
        if not 0 <= self.pvalue <= 1:
            raise ValueError(f"A p-value must lie in [0, 1]; got {self.pvalue}.")
        if self.null_distribution is not None:
            draws = np.array(self.null_distribution, dtype=float)
            draws.flags.writeable = False
            object.__setattr__(self, "null_distribution", draws)

    @classmethod
    def from_resamples(cls, observed: float, resampled: ArrayLike, *, rtol: float = 1e-12) -> Self:
        """Return the result of a resampling test that rejects for large statistics."""
        draws = np.asarray(resampled)
        pvalue = permutation_pvalue(observed, draws, rtol=rtol)
        return cls(statistic=observed, pvalue=pvalue, null_distribution=draws)


def permutation_pvalue(observed: float, permuted: ArrayLike, *, rtol: float = 1e-12) -> float:
    """Return the upper-tail p-value (1 + count) / (1 + draws), with ties counted.

    The observed statistic counts as one more draw, so P(p <= alpha) <= alpha under
    exchangeability. Gaps up to `rtol` times the typical magnitude are ties; the default
    suits float64, and about 1e-6 suits float32.

    >>> permutation_pvalue(2.0, [0.5, 2.0, 1.0])
    0.5
    """
    statistics = np.append(np.asarray(permuted, dtype=float), observed)
    if n_bad := np.count_nonzero(~np.isfinite(statistics)):
        raise ValueError(
            f"Statistics must be finite; got NaN or infinity in {n_bad} of {statistics.size}. "
            "Check for a constant sample or a fit that diverged."
        )
    # Reordering a sum can split a true tie, which would understate p. The median keeps
    # one wild draw from turning all the others into ties.
    slack = rtol * max(abs(statistics[-1]), float(np.median(np.abs(statistics))))
    return float(np.mean(statistics >= statistics[-1] - slack))
