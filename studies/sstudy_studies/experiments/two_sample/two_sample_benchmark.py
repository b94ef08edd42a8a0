"""Studies of our own: the power and time of every two-sample test, and the default's size."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np

import sstudy
import sstudy_methods as sm
import sstudy_studies
from sstudy.results.plots import plot_lollipop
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
from sstudy_studies.generators import two_sample as generators
from sstudy_studies.summaries import cells, checks

ALPHA = 0.05
N_ROWS = 1000
N_PERMUTATIONS = 199

Case = Callable[..., generators.Samples]
ONE_COLUMN_TESTS = {"ks": sm.ks, "mann_whitney": sm.mann_whitney, "welch": sm.welch}
TESTS = {
    "vaecompare": sm.vaecompare,
    "mmd_fuse": sm.mmd_fuse,
    "mmd": sm.mmd,
    "energy": sm.energy,
    "c2st": sm.c2st,
}


def unequal_sizes(n: int, rng: np.random.Generator) -> generators.Samples:
    x, y = generators.lognormal_contrast(n, 0, rng)
    return x, y[: n // 10]


# The effects leave the best test short of full power, so that the tests can be told apart.
ONE_COLUMN: dict[str, Case] = {
    "shift, 1 column": partial(generators.shifted_mixture, effect=0.25),
    "shape, 1 column": partial(generators.bimodal, effect=0.75),
}
MANY_COLUMNS: dict[str, Case] = {
    "shift, 10 columns": partial(generators.shift, effect=0.055),
    "scale, 10 columns": partial(generators.scale, effect=0.035),
    "correlation, 10 columns": partial(generators.correlation, effect=0.04),
    "sparse shift, 100 columns": partial(generators.sparse_shift, effect=0.18),
    "noise on a surface, 30 columns": partial(generators.surface, effect=0.025),
    "heavy tails, 5 columns": partial(generators.heavy_tails, effect=0.14),
    "small cluster, 2 columns": partial(generators.bump, effect=0.035),
    "blobs, 2 columns": partial(generators.blobs, effect=0.4),
}
NULLS: dict[str, Case] = {
    "mixture, 1 column": partial(generators.shifted_mixture, effect=0),
    "1000 rows against 100": unequal_sizes,
    "tied counts, 3 columns": partial(generators.counts, effect=0),
    "100 columns": partial(generators.sparse_shift, effect=0),
}
TARGETS: dict[str, Case] = {
    "two modes at 0.9": partial(generators.bimodal, effect=0.9),
    "mixture shifted by 0.25": partial(generators.shifted_mixture, effect=0.25),
}
LABELS = {
    "case": "Case",
    "method": "Test",
    "mmd_fuse": "MMD-FUSE",
    "mmd": "MMD",
    "energy": "Energy",
    "c2st": "C2ST",
    "ks": "KS",
    "mann_whitney": "Mann-Whitney",
    "welch": "Welch",
}


def run_test(
    case: Case,
    method: Callable[..., Any],
    n: int,
    rng: np.random.Generator,
    device: str,
    **options: int,
) -> dict[str, float]:
    data_rng, method_rng = rng.spawn(2)
    x, y = case(n, rng=data_rng)
    began = time.process_time()
    pvalue = pvalue_of(method, x, y, rng=method_rng, device=device, **options)
    return {"pvalue": pvalue, "seconds": time.process_time() - began}


def _study(name: str, scale: Scale, grid: list[dict[str, Any]], replications: int) -> sstudy.Study:
    return sstudy.Study(
        run_test,
        name=name,
        grid=[{"n": [100 if scale == "smoke" else N_ROWS]} | part for part in grid],
        replications={"smoke": 1, "laptop": replications, "full": 2000}[scale],
        paired="method",
        volatile="seconds",
        depends_on=[sstudy_studies, sm],
    )


def benchmark(scale: Scale, added: Added) -> sstudy.Study:
    options = {"n_permutations": [N_PERMUTATIONS]}
    grid: list[dict[str, Any]] = [
        {"case": ONE_COLUMN, "method": {**TESTS, **ONE_COLUMN_TESTS, **added}} | options,
        {"case": MANY_COLUMNS, "method": {**TESTS, **added}} | options,
    ]
    return _study("two-sample-benchmark", scale, grid, 100)


def calibration(scale: Scale, added: Added) -> sstudy.Study:
    grid = [
        {"case": NULLS, "method": {"vaecompare": sm.vaecompare, **added}},
        {"case": TARGETS, "method": {"vaecompare": sm.vaecompare, "ks": sm.ks, **added}},
    ]
    return _study("two-sample-calibration", scale, grid, 300)


def rate_cells(results: sstudy.Results) -> list[Cell]:
    return cells(results.rejection_rate("pvalue", ALPHA), "rate", row=["case", "method"])


def time_cells(results: sstudy.Results) -> Iterator[Cell]:
    # The median leaves out each worker's first call, which imports the libraries.
    medians = results.frame().groupby(["case", "method"], sort=False)["seconds"].median()
    for (case, method), seconds in medians.items():
        yield Cell(row={"case": case, "method": method}, column="seconds", value=seconds)


def draw_lead(results: sstudy.Results) -> matplotlib.figure.Figure:
    lead = results.differences("pvalue", {"method": "mmd_fuse"}, alpha=ALPHA)
    shown = lead[~lead["method"].isin({*TESTS, *ONE_COLUMN_TESTS} - {"vaecompare"})]
    return plot_lollipop(
        shown, "case", hue="method", labels=LABELS, xlabel="Power at 5% less MMD-FUSE's"
    )


def holds_its_level(results: sstudy.Results) -> list[Check]:
    sizes = results.filter(case=list(NULLS)).rejection_rate("pvalue", ALPHA)
    return checks(sizes, "size at 5%", high=2 * ALPHA)


def sees_shape_and_shift(results: sstudy.Results) -> Iterator[Check]:
    shape, shift = TARGETS
    power = results.filter(case=shape, method="vaecompare").rejection_rate("pvalue", ALPHA)
    yield from checks(power, "power on the two modes", low=0.9)
    lead = results.filter(case=shift).differences("pvalue", {"method": "ks"}, alpha=ALPHA)
    yield from checks(lead, "power on the shift less Kolmogorov-Smirnov's", low=0)


_SMOKE = "One replication with 100 rows a side."
_SETTING = f"{N_ROWS} rows a side and {N_PERMUTATIONS} permutations."

EXPERIMENTS = [
    Experiment(
        name="two-sample-benchmark",
        study=benchmark,
        accepts="two-sample",
        extras=["torch"],
        in_paper=False,
        cpu_minutes={"smoke": 0.1, "laptop": 17, "full": 340},
        departures={"smoke": _SMOKE},
        items=[
            TableItem(
                id="two-sample-power",
                title="Power of two-sample tests at 5%",
                note=_SETTING,
                cells=rate_cells,
                across="method",
                labels=LABELS,
                digits=2,
            ),
            TableItem(
                id="two-sample-seconds",
                title="Median CPU seconds of one two-sample test",
                note=_SETTING,
                cells=time_cells,
                across="method",
                labels=LABELS,
            ),
            FigureItem(
                id="two-sample-lead",
                title="Where vaecompare gains on MMD-FUSE and where it loses, on the same data",
                note=_SETTING,
                draw=draw_lead,
            ),
        ],
    ),
    Experiment(
        name="two-sample-calibration",
        study=calibration,
        accepts="two-sample",
        extras=["torch"],
        in_paper=False,
        cpu_minutes={"smoke": 0.1, "laptop": 8, "full": 52},
        departures={"smoke": _SMOKE},
        items=[
            TableItem(
                id="two-sample-rejections",
                title="Rejection rate at 5% with default options: four nulls and two alternatives",
                cells=rate_cells,
                across="method",
                labels=LABELS,
                claims=[
                    Claim("vaecompare holds its level, within 5 points.", holds_its_level),
                    Claim("It sees shape, and beats KS on a shift.", sees_shape_and_shift),
                ],
            )
        ],
    ),
]
