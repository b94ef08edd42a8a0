"""The GCIT poster's two panels: size and power against the number of columns of z."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import matplotlib.figure
import numpy as np

import sstudy
import sstudy_methods
import sstudy_studies
from sstudy_studies.calls import pvalue_of
from sstudy_studies.experiment import Added, Check, Claim, Experiment, FigureItem, Scale
from sstudy_studies.generators.independence import post_nonlinear
from sstudy_studies.summaries import checks

Links = Literal["linear", "nonlinear"]

ALPHA = 0.05
N_ROWS = 500
EFFECT = 0.25
# The share of true nulls above which a test does not count as holding its level.
TOLERATED_SIZE = 0.1
LABELS = {
    "published.gcit": "GCIT as released",
    "gcit": "GCIT, our defaults",
    "kci": "KCI",
    "rcot": "RCoT",
    "method": "Test",
    "dimension": "Columns of z",
}


def run_test(
    links: Links,
    dimension: int,
    b: float,
    n: int,
    iterations: int,
    method: Callable[..., Any],
    rng: np.random.Generator,
    device: str,
) -> dict[str, float]:
    data_rng, method_rng = rng.spawn(2)
    sample = post_nonlinear(n, b, data_rng, dimension=dimension, links=links)
    if method is sstudy_methods.published.gcit:
        method = partial(method, gan=sstudy_methods.published.GAN(iterations=iterations))
    return {"pvalue": pvalue_of(method, *sample, rng=method_rng, device=device)}


def study(links: Links, scale: Scale, added: Added) -> sstudy.Study:
    def replications(method: str, b: float) -> int:
        if scale == "laptop":
            return {"published.gcit": 8 if b else 12, "gcit": 40}.get(method, 100)
        return 1 if scale == "smoke" else 500

    bundled = {
        "published.gcit": sstudy_methods.published.gcit,
        "gcit": sstudy_methods.gcit,
        "kci": sstudy_methods.kci,
        "rcot": sstudy_methods.rcot,
    }
    dimensions = {"smoke": [5], "laptop": [5, 25, 100], "full": [5, 10, 25, 50, 100, 200]}
    return sstudy.Study(
        run_test,
        name=f"gcit-{links}-study",
        grid={
            "links": [links],
            "dimension": dimensions[scale],
            "b": [0, EFFECT],
            "n": [N_ROWS],
            "iterations": [20 if scale == "smoke" else 1000],
            "method": {**bundled, **added},
        },
        replications=replications,
        paired="method",
        depends_on=[sstudy_studies, sstudy_methods],
    )


def draw(results: sstudy.Results) -> matplotlib.figure.Figure:
    from sstudy.results.plots import plot_estimates

    rates = results.rejection_rate("pvalue", ALPHA)
    rates = rates.assign(b=np.where(rates["b"] == 0, "Size (b = 0)", f"Power (b = {EFFECT})"))
    return plot_estimates(
        rates,
        "dimension",
        hue="method",
        col="b",
        xscale="levels",
        guide=ALPHA,
        ylim=(-0.03, 1.03),
        ylabel="Rejection rate at 5%",
        labels=LABELS,
    )


def holds_its_level(results: sstudy.Results, method: str) -> list[Check]:
    sizes = results.filter(method=method, b=0).rejection_rate("pvalue", ALPHA)
    return checks(sizes, "size", high=TOLERATED_SIZE)


def has_power(results: sstudy.Results, method: str) -> list[Check]:
    power = results.filter(method=method, b=EFFECT).rejection_rate("pvalue", ALPHA)
    return checks(power, "power", low=TOLERATED_SIZE)


def panel(links: Links, title: str) -> Experiment:
    return Experiment(
        name=f"gcit-{links}-study",
        study=partial(study, links),
        accepts="independence",
        extras=["torch"],
        cpu_minutes={"smoke": 0.1, "laptop": 6, "full": 450},
        departures={
            "smoke": "One replication at 5 columns, with 20 iterations of the released GAN.",
            "laptop": "Three dimensions, and 8 to 100 replications instead of 500.",
        },
        items=[
            FigureItem(
                id=f"gcit-{links}",
                title=f"Size and power of GCIT against the columns of z: {title}",
                draw=draw,
                note="The poster prints no sample size, effect, grid or baselines; these are ours.",
                claims=[
                    Claim(
                        "GCIT as released controls its type I error in every dimension.",
                        partial(holds_its_level, method="published.gcit"),
                    ),
                    Claim(
                        "GCIT as released has non-trivial power in every dimension.",
                        partial(has_power, method="published.gcit"),
                    ),
                ],
            )
        ],
    )


EXPERIMENTS = [
    panel("linear", "linear links, Laplace z"),
    panel("nonlinear", "random nonlinear links, normal z"),
]
