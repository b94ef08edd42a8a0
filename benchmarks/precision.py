"""What stopping at a precision saves, and the bias that it brings: python benchmarks/precision.py

The bias of a rate is exact: a sum over every path through the checkpoints. That of a mean is
simulated, on skewed outputs, where the estimate and its error are correlated.
"""

import numpy as np
from scipy import stats

import sstudy
from sstudy.definition.precision import Tally, checkpoints

RATE, CAP = sstudy.Rate(mcse=0.005), 10_000


def stopped_rate(power: float) -> tuple[float, float]:
    """Return the expected number of replications, and the expected estimate."""
    going, before, count_mean, estimate_mean = np.ones(1), 0, 0.0, 0.0
    for checkpoint in checkpoints({"pvalue": RATE}):
        count = min(checkpoint, CAP)
        added = stats.binom.pmf(np.arange(count - before + 1), count - before, power)
        going, before = np.convolve(going, added), count
        for rejections in np.flatnonzero(going > 1e-12):
            if count == CAP or RATE.is_met(Tally(n=count, n_hits=rejections)):
                count_mean += going[rejections] * count
                estimate_mean += going[rejections] * rejections / count
                going[rejections] = 0
        if count == CAP:
            return count_mean, estimate_mean
    raise AssertionError


def stopped_mean(rule: sstudy.Mean, rng: np.random.Generator) -> float:
    tally = Tally()
    for count in checkpoints({"x": rule}):
        rule.add(tally, rng.exponential(size=count - tally.n))
        if rule.is_met(tally):
            break
    return tally.mean


if __name__ == "__main__":
    powers = [0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 0.8, 0.9, 0.95, 0.99, 0.999]
    counts = []
    for power in powers:
        count, estimate = stopped_rate(power)
        counts.append(count)
        bias = (estimate - power) / RATE.mcse
        print(f"rate {power}: {count:,.0f} replications, bias {bias:+.2f} mcse")
    print(f"against {CAP:,} each, the saving is {1 - np.mean(counts) / CAP:.0%}")
    rng = np.random.default_rng(0)
    for mcse in (0.1, 0.05, 0.02):
        errors = np.array([stopped_mean(sstudy.Mean(mcse=mcse), rng) - 1 for _ in range(2000)])
        bias, spread = errors.mean() / mcse, stats.sem(errors) / mcse
        print(f"exponential mean to {mcse}: bias {bias:+.2f} ({spread:.2f}) mcse")
