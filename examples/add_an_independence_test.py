"""Put a conditional independence test of your own into chapter 5's comparison.

sstudy reproduce figure-20 table-15 \\
    --add examples/add_an_independence_test.py:partial_rank_correlation
"""

import numpy as np
from scipy import stats


def partial_rank_correlation(x, y, z):
    """Return the p-value of an F-test: do x's ranks add to z's in a linear fit of y's ranks?"""
    x, y, z = (stats.rankdata(v, axis=0).reshape(len(v), -1) for v in (x, y, z))
    without = np.column_stack([np.ones(len(y)), z])
    errors, ranks = [], []
    for design in (without, np.column_stack([without, x])):
        coefficients, _, rank, _ = np.linalg.lstsq(design, y)
        errors.append(np.sum((y - design @ coefficients) ** 2))
        ranks.append(rank)
    added, left = ranks[1] - ranks[0], len(y) - ranks[1]
    return stats.f.sf((errors[0] - errors[1]) / added / (errors[1] / left), added, left)
