"""Put a test of your own beside the thesis' tests, on the same data sets.

    sstudy reproduce table-2 table-3 figure-6 --add examples/add_a_test.py:lower_tail

If the other tests' results are already in the store, only this one's are computed.
"""

import numpy as np
from scipy import stats


def lower_tail(x: np.ndarray, y: np.ndarray, share: float = 0.05) -> float:
    """Return a p-value for: the lowest `share` of the pooled values come from x and y alike.

    Two required arguments make it a two-sample test. It would get `rng` if it asked for one.
    """
    pooled = np.concatenate([x, y])
    cut = np.quantile(pooled, share)
    count = stats.hypergeom(len(pooled), np.count_nonzero(pooled <= cut), len(x))
    observed = np.count_nonzero(x <= cut)
    return min(1.0, 2 * min(count.cdf(observed), count.sf(observed - 1)))
