"""Tables 2-3 and Figures 5-6: size and power of three classical tests (thesis, section 3.4.2)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np
from scipy import stats

import sstudy
import sstudy_studies
from sstudy_studies.calls import pvalue_of
from sstudy_studies.experiment import (
    Added,
    Cell,
    Check,
    Claim,
    Experiment,
    FigureItem,
    Scale,
    TableItem,
)
from sstudy_studies.generators.introductory import shifted_lognormal
from sstudy_studies.summaries import cells, checks, gap

SHIFT = 0.1
# With the thesis' 1000, even uniform p-values would seldom pass `uniform_under_the_null`.
NULL_REPLICATIONS = 2500
DEPARTURE = f"{NULL_REPLICATIONS:,} replications under the null instead of 1,000."
TESTS = {
    "ks": stats.ks_2samp,
    "mann_whitney": stats.mannwhitneyu,
    "welch": partial(stats.ttest_ind, equal_var=False),
}
LABELS = {
    "method": "Test",
    "ks": "Kolmogorov-Smirnov",
    "mann_whitney": "Mann-Whitney",
    "welch": "Welch",
    "mean_p": "Mean p-value",
    "type1_0.01": "Size at 1%",
    "type1_0.05": "Size at 5%",
    "power_0.01": "Power at 1%",
    "power_0.05": "Power at 5%",
}


def compare_samples(
    shift: float, method: Callable[..., Any], n: int, rng: np.random.Generator
) -> dict[str, float]:
    data_rng, method_rng = rng.spawn(2)
    return {"pvalue": pvalue_of(method, *shifted_lognormal(n, shift, data_rng), rng=method_rng)}


def study(scale: Scale, added: Added) -> sstudy.Study:
    return sstudy.Study(
        compare_samples,
        name="classical-tests",
        grid={"shift": [0, SHIFT], "method": {**TESTS, **added}, "n": [1000, 2000]},
        replications=20 if scale == "smoke" else lambda shift: 1000 if shift else NULL_REPLICATIONS,
        paired="method",
        depends_on=[sstudy_studies],
    )


def rejections(results: sstudy.Results, shift: float, rate: str) -> Iterator[Cell]:
    summaries = {"mean_p": results.summary("pvalue")} | {
        f"{rate}_{alpha}": results.rejection_rate("pvalue", alpha=alpha) for alpha in (0.01, 0.05)
    }
    for column, summary in summaries.items():
        yield from cells(summary[summary["shift"] == shift], column, row=["method", "n"])


def draw_pvalues(results: sstudy.Results, shift: float) -> matplotlib.figure.Figure:
    return results.filter(shift=shift).plot_pvalues(
        "pvalue", hue="method", col="n", band="pointwise" if shift else "null", labels=LABELS
    )


def uniform_under_the_null(results: sstudy.Results) -> Iterator[Check]:
    for alpha, margin in [(0.05, 0.025), (0.25, 0.05), (0.5, 0.05), (0.75, 0.05)]:
        sizes = results.rejection_rate("pvalue", alpha=alpha).query("shift == 0")
        yield from checks(sizes, f"size at {alpha:.0%}", low=alpha - margin, high=alpha + margin)


def power_grows_with_n(results: sstudy.Results) -> list[Check]:
    power = results.rejection_rate("pvalue", alpha=0.05).query("shift > 0")
    return checks(gap(power, "n", 2000, 1000), "power gained from n=1000 to 2000", low=0)


def ranking(results: sstudy.Results) -> Iterator[Check]:
    for better, worse in [("ks", "mann_whitney"), ("mann_whitney", "welch")]:
        pair = results.filter(shift=SHIFT, method=[better, worse])
        lead = pair.differences("pvalue", {"method": worse}, alpha=0.05)
        yield from checks(lead, f"power {better} - {worse}", low=0)


EXPERIMENT = Experiment(
    name="classical-tests",
    study=study,
    accepts="two-sample",
    cpu_minutes={"smoke": 0.02, "laptop": 0.3, "full": 0.3},
    departures={
        "smoke": "20 replications instead of 1,000.",
        "laptop": DEPARTURE,
        "full": DEPARTURE,
    },
    items=[
        TableItem(
            id="table-2",
            title="Type I error of two-sample tests on log-normal samples",
            cells=partial(rejections, shift=0, rate="type1"),
            labels=LABELS,
        ),
        TableItem(
            id="table-3",
            title="Power of two-sample tests on log-normal samples shifted by 0.1",
            cells=partial(rejections, shift=SHIFT, rate="power"),
            labels=LABELS,
        ),
        FigureItem(
            id="figure-5",
            title="Distribution of p-values under the null hypothesis",
            draw=partial(draw_pvalues, shift=0),
            claims=[Claim("Every test's null p-values are uniform.", uniform_under_the_null)],
        ),
        FigureItem(
            id="figure-6",
            title="Distribution of p-values under the alternative: power against the level",
            draw=partial(draw_pvalues, shift=SHIFT),
            claims=[
                Claim("Every test's power grows with the sample size.", power_grows_with_n),
                Claim("Kolmogorov-Smirnov beats Mann-Whitney, which beats Welch.", ranking),
            ],
        ),
    ],
)
