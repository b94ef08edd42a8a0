"""The power of two tests, each to a standard error of 0.02. Run: python power_to_a_precision.py"""

from scipy import stats

import sstudy


@sstudy.study(
    grid={
        "n": [10, 20, 40, 80, 160],
        "test": {"t": stats.ttest_ind, "Mann-Whitney": stats.mannwhitneyu},
    },
    replications=10_000,
    precision={"pvalue": sstudy.Rate(alpha=0.05, mcse=0.02)},
    paired="test",
)
def heavy_tails(n, test, rng):
    control, treated = rng.standard_t(3, size=(2, n))
    return {"pvalue": test(control, treated + 0.8).pvalue}


if __name__ == "__main__":
    results = heavy_tails.run()
    print(results.table("pvalue", alpha=0.05, columns="test"))
    results.plot_power("pvalue", x="n", hue="test").savefig("power.png")
