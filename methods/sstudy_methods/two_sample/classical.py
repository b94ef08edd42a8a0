"""SciPy's two-sided tests for one column, with this package's checks and result."""

from typing import Any

import numpy as np
from scipy import stats

from sstudy_methods.inputs import Standardiser, as_vector, require_rows
from sstudy_methods.randomness import RngLike
from sstudy_methods.result import TestResult


def ks(x: Any, y: Any, *, rng: RngLike = None) -> TestResult:
    """Kolmogorov-Smirnov test that two samples of one variable share a distribution.

    It is conservative on tied data. `rng` is unused; every two-sample test accepts it.
    """
    result = stats.ks_2samp(*_vectors(x, y))
    return TestResult(statistic=result.statistic, pvalue=result.pvalue)


def mann_whitney(x: Any, y: Any, *, rng: RngLike = None) -> TestResult:
    """Mann-Whitney rank test, which detects that one sample tends to be larger.

    `rng` is unused; every two-sample test accepts it.
    """
    x, y = _vectors(x, y)
    if np.ptp(np.concatenate([x, y])) == 0:
        return TestResult(statistic=len(x) * len(y) / 2, pvalue=1)
    result = stats.mannwhitneyu(x, y)
    return TestResult(statistic=result.statistic, pvalue=result.pvalue)


def welch(x: Any, y: Any, *, rng: RngLike = None) -> TestResult:
    """Welch's t-test that two samples of one variable have the same mean.

    `rng` is unused; every two-sample test accepts it.
    """
    x, y = _vectors(x, y)
    units = Standardiser.fit(np.concatenate([x, y]))
    if not units.varies:
        return TestResult(statistic=0, pvalue=1)
    x, y = units.transform(x), units.transform(y)
    result = stats.ttest_ind_from_stats(
        x.mean(), x.std(ddof=1), len(x), y.mean(), y.std(ddof=1), len(y), equal_var=False
    )
    return TestResult(statistic=result.statistic, pvalue=result.pvalue)


def _vectors(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    x, y = as_vector(x, "x"), as_vector(y, "y")
    require_rows(2, x=x)
    require_rows(2, y=y)
    return x, y
