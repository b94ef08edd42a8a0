"""Figures 14-16: vaecompare on simulated data (thesis, sections 4.3.1 and 4.3.3)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from scipy import stats

import sstudy
import sstudy_methods as sm
import sstudy_studies
from sstudy.results.plots import plot_estimates
from sstudy_methods.two_sample.distance import divergence_test
from sstudy_studies.calls import pvalue_of
from sstudy_studies.experiment import (
    Added,
    Check,
    Claim,
    Experiment,
    FigureItem,
    NotComparable,
    Scale,
)
from sstudy_studies.experiments.two_sample.vae_settings import GPUS, LAPTOP, SMOKE, Setting
from sstudy_studies.generators.two_sample import Samples, lognormal_contrast, shifted_mixture
from sstudy_studies.summaries import checks, gap

THESIS, ASYMPTOTIC = "published.vaecompare", "asymptotic"
CLASSICAL = {"ks": sm.ks, "mann_whitney": sm.mann_whitney, "welch": sm.welch}
MIXTURE_SETTING = Setting(depth=5, n_refits=10)
LABELS = {
    THESIS: "Thesis' test",
    ASYMPTOTIC: "Asymptotic test",
    "vaecompare": "vaecompare, default",
    "ks": "Kolmogorov-Smirnov",
    "mann_whitney": "Mann-Whitney",
    "welch": "Welch",
}


def permutation_test(
    x: np.ndarray, y: np.ndarray, *, setting: Setting, rng: np.random.Generator, device: str
) -> float:
    return divergence_test(setting.divergences(x, y, "gaussian", rng, device), "median").pvalue


def asymptotic_test(
    x: np.ndarray, y: np.ndarray, *, setting: Setting, rng: np.random.Generator, device: str
) -> float:
    """The authors' t-test between the divergences of the samples and of one re-split.

    It is no valid test: draws from one pair of fits are not replicates, and it rejects when
    the samples are the closer pair.
    """
    both = replace(setting, n_permutations=1).divergences(x, y, "gaussian", rng, device)
    return stats.ttest_rel(both[0].ravel(), both[1].ravel(), alternative="less").pvalue


def compare_samples(
    generator: Callable[[int, float, np.random.Generator], Samples],
    n: int,
    shift: float,
    method: Callable[..., Any],
    rng: np.random.Generator,
    device: str,
    setting: Setting | None = None,
) -> dict[str, float]:
    data_rng, method_rng = rng.spawn(2)
    test = method if setting is None else partial(method, setting=setting)
    x, y = generator(n, shift, data_rng)
    return {"pvalue": pvalue_of(test, x, y, rng=method_rng, device=device)}


def _study(name: str, generator: Callable[..., Samples], **options: Any) -> sstudy.Study:
    return sstudy.Study(
        partial(compare_samples, generator),
        name=name,
        paired=["method", "setting"],
        gpus=lambda method: GPUS * (method in (THESIS, ASYMPTOTIC)),
        gpus_optional=True,
        depends_on=[sstudy_studies, sm],
        **options,
    )


def lognormal_study(scale: Scale, added: Added) -> sstudy.Study:
    shifts = [0, 0.01, 0.1, 0.2] if scale == "full" else [0, 0.1, 1, 2]
    data = {"n": [{"smoke": 200, "laptop": 1000, "full": 10_000}[scale]], "shift": shifts}
    setting = {"smoke": SMOKE, "laptop": LAPTOP, "full": Setting()}[scale]
    thesis = {THESIS: permutation_test, ASYMPTOTIC: asymptotic_test}
    return _study(
        "vae-lognormal",
        lognormal_contrast,
        grid=[
            data | {"method": thesis, "setting": setting.level},
            data | {"method": {"vaecompare": sm.vaecompare, **added}},
        ],
        replications=lambda shift: {"smoke": 2, "laptop": 30 if shift else 80, "full": 200}[scale],
    )


def mixture_study(scale: Scale, added: Added) -> sstudy.Study:
    def replications(method: str) -> int:
        if scale == "smoke":
            return 5
        if method in CLASSICAL:
            return 10_000
        return 60 if (scale, method) == ("laptop", THESIS) else 500

    data = {"n": [1000], "shift": [0.1]}
    setting = {"smoke": SMOKE, "laptop": LAPTOP, "full": MIXTURE_SETTING}[scale]
    return _study(
        "vae-mixture",
        shifted_mixture,
        grid=[
            data | {"method": {THESIS: permutation_test}, "setting": setting.level},
            data | {"method": {"vaecompare": sm.vaecompare, **CLASSICAL, **added}},
        ],
        replications=replications,
    )


def draw_pvalues(results: sstudy.Results) -> matplotlib.figure.Figure:
    return results.plot_pvalues(
        "pvalue", hue="shift", col="method", wrap=3, labels=_labels(results)
    )


def draw_power_steps(results: sstudy.Results) -> matplotlib.figure.Figure:
    return results.plot_pvalues(
        "pvalue", hue="method", up_to=0.2, labels=_labels(results), xlabel="Level", ylabel="Power"
    )


def draw_power_lines(results: sstudy.Results) -> matplotlib.figure.Figure:
    """Join the power at the levels that every test can attain."""

    spacing = 0.01 if _has_thesis_setting(results) else 0.05
    power = pd.concat(
        results.rejection_rate("pvalue", alpha=level).assign(level=level)
        for level in np.arange(spacing, 0.201, spacing).round(2)
    )
    return plot_estimates(
        power,
        "level",
        hue="method",
        interval="band",
        labels=_labels(results),
        xlabel="Level",
        ylabel="Power",
    )


def _has_thesis_setting(results: sstudy.Results) -> bool:
    return bool(results.progress()["setting"].isin(Setting().level | MIXTURE_SETTING.level).any())


def _labels(results: sstudy.Results) -> dict[str, str]:
    if _has_thesis_setting(results):
        return LABELS
    return LABELS | {name: f"{LABELS[name]} (reduced)" for name in (THESIS, ASYMPTOTIC)}


def holds_its_level(results: sstudy.Results) -> Iterator[Check]:
    null = results.filter(method=THESIS, shift=0)
    for alpha, margin in [(0.05, 0.075), (0.25, 0.15), (0.5, 0.15)]:
        sizes = null.rejection_rate("pvalue", alpha=alpha)
        yield from checks(sizes, f"size at {alpha:.0%}", high=alpha + margin)


def power_grows_with_the_shift(results: sstudy.Results) -> Iterator[Check]:
    # The mean p-value is the area above the ECDF, which is what the figure shows.
    pvalues = results.filter(method=THESIS).summary("pvalue")
    null, _, middle, largest = sorted(pvalues["shift"])
    for smaller, larger in [(null, middle), (middle, largest)]:
        fall = gap(pvalues, "shift", smaller, larger)
        yield from checks(fall, f"fall in the mean p-value from shift {smaller} to {larger}", low=0)


def asymptotic_test_fails(results: sstudy.Results) -> list[Check]:
    size = results.filter(method=ASYMPTOTIC, shift=0).rejection_rate("pvalue", alpha=0.05)
    return checks(size, "size at 5%", low=0.1)


def is_competitive(results: sstudy.Results) -> Iterator[Check]:
    if not _has_thesis_setting(results):
        raise NotComparable("Its power rests on the networks' size and the refits, reduced here.")
    for alpha in (0.05, 0.1):
        power = results.rejection_rate("pvalue", alpha=alpha).drop(columns="setting")
        lead = gap(power, "method", THESIS, "ks")
        yield from checks(lead, f"power at {alpha:.0%} less Kolmogorov-Smirnov's", low=-0.05)


_SMALL_NETWORKS = "one layer of 16 units, 2 latent variables, 500 draws and 19 permutations"
_SMOKE = "A few replications with tiny, barely trained networks and 4 permutations."
_MIXTURE_NOTE = (
    "The p-value is (1 + count) / (1 + permutations). The authors' formula gave about half of "
    "that, so the thesis' curve is probably too high."
)

EXPERIMENTS = [
    Experiment(
        name="vae-lognormal",
        study=lognormal_study,
        accepts="two-sample",
        extras=["torch"],
        cpu_minutes={"smoke": 0.1, "laptop": 5, "full": 55_000},
        departures={
            "smoke": _SMOKE,
            "laptop": f"1000 rows a side instead of 10,000, and the thesis' test has "
            f"{_SMALL_NETWORKS}. The shifts are ten times the paper's, to stand out from the noise "
            "of such fits. 80 replications under the null and 30 otherwise, instead of 200.",
        },
        items=[
            FigureItem(
                id="figure-14",
                title="Distribution of vaecompare's p-values on ten skewed columns, by shift",
                note="The first two panels are the thesis' (a) and (b), with the median and the "
                "corrected Gaussian divergence.",
                draw=draw_pvalues,
                claims=[
                    Claim("The permutation test roughly holds its level.", holds_its_level),
                    Claim("Its power grows with the shift.", power_grows_with_the_shift),
                    Claim("The asymptotic test performs poorly.", asymptotic_test_fails),
                ],
            )
        ],
    ),
    Experiment(
        name="vae-mixture",
        study=mixture_study,
        accepts="two-sample",
        extras=["torch"],
        cpu_minutes={"smoke": 0.05, "laptop": 4, "full": 13_000},
        departures={
            "smoke": _SMOKE,
            "laptop": f"The thesis' test has {_SMALL_NETWORKS}, and one fit instead of ten. It has "
            "60 replications instead of 500.",
        },
        items=[
            FigureItem(
                id="figure-15",
                title="Power against the level, for a mixture of three normals shifted by 0.1",
                note=_MIXTURE_NOTE,
                draw=draw_power_steps,
                claims=[Claim("vaecompare competes with the classical tests.", is_competitive)],
            ),
            FigureItem(
                id="figure-16",
                title="The power of Figure 15, joined by straight lines",
                note=_MIXTURE_NOTE,
                draw=draw_power_lines,
            ),
        ],
    ),
]
