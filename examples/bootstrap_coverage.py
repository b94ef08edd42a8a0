"""How often do 95% intervals for a mean cover it? Run: python bootstrap_coverage.py"""

import numpy as np
from scipy import stats

import sstudy


def bootstrap(method):
    def interval(x, rng):
        found = stats.bootstrap([x], np.mean, n_resamples=499, method=method, rng=rng)
        return found.confidence_interval

    return interval


def student(x, rng):
    return stats.ttest_1samp(x, 0).confidence_interval()


@sstudy.study(
    grid={
        "population": {"normal": stats.norm(), "log-normal": stats.lognorm(1)},
        "n": [10, 30, 100],
        "interval": {"t": student, "percentile": bootstrap("percentile"), "BCa": bootstrap("BCa")},
    },
    replications=300,
    paired="interval",
)
def coverage(population, n, interval, rng):
    low, high = interval(population.rvs(n, random_state=rng), rng)
    return {"covers": low <= population.mean() <= high, "width": high - low}


if __name__ == "__main__":
    results = coverage.run()
    print(results.table("covers", columns="interval"))
    results.plot_mean("covers", x="n", hue="interval", col="population").savefig("coverage.png")
