"""Whether null p-values are uniform, at every level at once."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats

from sstudy.results.measures.band import GRID, Side, crossing_probability
from sstudy.results.measures.summaries import pvalue_sample
from sstudy.results.measures.usable_rows import UsableRows
from sstudy.results.messages import require_probability
from sstudy.study_data import StudyData


def calibration(data: StudyData, output: str, alpha: float, confidence: float) -> pd.DataFrame:
    require_probability("alpha", alpha)
    sample = pvalue_sample(data, output)
    size = sample.estimate_rate(sample.values <= alpha, confidence)
    liberal, conservative = _band_pvalues(sample)
    risk = (1 - confidence) / 2
    verdict = np.select(
        [sample.n == 0, liberal <= risk, conservative <= risk],
        ["no data", "liberal", "conservative"],
        "consistent",
    )
    return sample.frame(verdict=verdict, p_liberal=liberal, p_conservative=conservative, **size)


def _band_pvalues(sample: UsableRows) -> tuple[np.ndarray, np.ndarray]:
    """Return the chance that uniform p-values stray as far above the diagonal, and as far below.

    An exact discrete test has P(p <= t) = t only at the values that it can take. So the ECDF is
    read at the top of its steps alone, and set against the next point of the grid on the safe side.
    """
    ordered = sample.sort(sample.values)
    tops = np.flatnonzero(_run_ends(sample.owner, ordered))
    owner, values = sample.owner[tops], ordered[tops]
    n, hits = sample.n[owner], tops + 1 - sample.start[owner]

    # Of the steps between two points of the grid, only the last or the first can be the extreme.
    above = np.searchsorted(GRID, values, side="left")
    last = _run_ends(owner, above) & (above < len(GRID))
    too_many = stats.binom.sf(hits[last] - 1, n[last], GRID[above[last]])
    below = np.searchsorted(GRID, values, side="right") - 1
    first = np.roll(_run_ends(owner, below), 1) & (below >= 0)
    too_few = stats.binom.cdf(hits[first], n[first], GRID[below[first]])
    return (
        _simultaneous(sample, "liberal", owner[last], too_many),
        _simultaneous(sample, "conservative", owner[first], too_few),
    )


def _run_ends(owner: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (np.diff(owner, append=-1) != 0) | (np.diff(values, append=np.inf) != 0)


def _simultaneous(
    sample: UsableRows, side: Side, owner: np.ndarray, tails: np.ndarray
) -> np.ndarray:
    smallest = np.ones(len(sample.n))
    np.minimum.at(smallest, owner, tails)
    return np.array(
        [
            crossing_probability(n, side, tail) if n else np.nan
            for n, tail in zip(sample.n.tolist(), smallest.tolist(), strict=True)
        ]
    )
