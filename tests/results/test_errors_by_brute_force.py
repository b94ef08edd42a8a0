"""Each Monte Carlo error, against the spread of its estimate over many repetitions of a study."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from sstudy import Results

pytestmark = pytest.mark.filterwarnings("ignore::sstudy.IncompleteWarning")

N_STUDIES, N = 400, 300


def repeated_study(draw, paired):
    """Two levels of `rho` with very different means and counts, and two methods on each."""
    rng = np.random.default_rng(0)
    size, frames = N_STUDIES * N, []
    common = draw(rng, size)
    for rho in (0, 1):
        shared = common if "rho" in paired else draw(rng, size)
        for method, noise in [("reference", 0.6), ("new", 0.3)]:
            b = 1 + 2 * rho + (1 + rho) * shared + noise * rng.normal(size=size)
            frame = pd.DataFrame(
                {
                    "study": np.repeat(np.arange(N_STUDIES), N),
                    "replication": np.tile(np.arange(N), N_STUDIES),
                    "rho": rho,
                    "method": method,
                    "b": b,
                    "se": (1 + rho) * np.sqrt(rng.chisquare(30, size) / 30),
                    "pvalue": special.ndtr(-b),
                }
            )
            frames.append(frame[rng.random(size) > 0.3 * rho * (method == "new")])
    factors = ["study", "rho", "method"]
    return Results.from_frame(pd.concat(frames), factors=factors, paired=paired)


def normal(rng, size):
    return rng.normal(size=size)


def assert_honest(summary, n_estimates):
    keys = [key for key in ("rho", "method", "measure", "alpha") if key in summary]
    groups = summary[summary["mcse"] > 0].groupby(keys)
    ratios = groups["estimate"].var() / groups["mcse"].apply(lambda se: np.mean(se**2))
    assert len(ratios) == n_estimates
    # Correct code fails one seed in a million.
    low, high = np.divide(stats.chi2.interval(1 - 1e-6 / len(ratios), N_STUDIES - 1), N_STUDIES - 1)
    assert ratios.between(low, high).all(), ratios[~ratios.between(low, high)]


def performance(results):
    found = results.performance(
        "b", lambda rho: 1 + 2 * rho, se="se", reference="reference", quantiles=[0.1, 0.9]
    )
    return found[found["method"] == "new"]


@pytest.mark.parametrize("draw", [normal, lambda rng, size: rng.laplace(size=size)])
def test_performance_measures(draw):
    assert_honest(performance(repeated_study(draw, ["method"])), 2 * 19)


@pytest.mark.parametrize("paired", [["method"], ["method", "rho"]])
def test_averages_over_a_factor(paired):
    results = repeated_study(normal, paired)
    pooled = results.pool("rho")
    assert_honest(performance(pooled), 19)
    assert_honest(pooled.rejection_rate("pvalue", [0.01, 0.1]), 4)
    assert_honest(pooled.differences("b", "reference"), 1)
    assert_honest(results.pool("method").summary("b"), 2)
    assert_honest(results.pool("method").differences("b", {"rho": 0}), 1)
    adjusted = results.pool("method").size_adjusted_power("pvalue", {"rho": 0}, alpha=0.1)
    assert_honest(adjusted.assign(method="both"), 1)


@pytest.mark.parametrize("paired", [["method"], ["method", "rho"]])
def test_the_bootstrap(paired):
    def statistics(d):
        return {"ratio": d.b.sum() / d.se.sum(), "spread": d.b.std()}

    results = repeated_study(normal, paired).filter(method="reference")
    assert_honest(results.pool("rho").statistic(statistics, resamples=50), 2)
    assert_honest(results.filter(rho=1).statistic(statistics, resamples=50), 2)
