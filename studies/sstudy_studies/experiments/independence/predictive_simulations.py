"""Figures 18-31: size and power of five predictive tests of conditional independence (5.2)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np

import sstudy
from sstudy_studies.experiment import (
    Added,
    Check,
    Claim,
    Experiment,
    FigureItem,
    NotComparable,
    Scale,
)
from sstudy_studies.experiments.independence.predictive_settings import (
    LABELS,
    LEARNERS,
    REDUCED,
    TESTS,
    chapter_study,
    mean_check,
    rejections,
    run_test,
)
from sstudy_studies.generators.independence import DISTRIBUTIONS

SIZES = [1000, 10_000]
EFFECTS = [0.1, 0.6]
# How far a rejection rate may lie from another, and still count as close to it.
MARGIN = 0.05
_LABELS = LABELS | {"distribution": "Distribution"}


def simulate(
    distribution: int,
    b: float,
    n: int,
    learner: str,
    method: Callable[..., Any],
    rng: np.random.Generator,
    device: str,
    **settings: Any,
) -> dict[str, float]:
    data_rng, method_rng = rng.spawn(2)
    sample = DISTRIBUTIONS[distribution](n, b, data_rng)
    return run_test(method, sample, learner, method_rng, device, **settings)


def study(
    scale: Scale, added: Added, *, name: str, distributions: list[int], effects: list[float]
) -> sstudy.Study:
    def replications(learner: str, n: int, b: float) -> int:
        if scale != "laptop":
            return 1 if scale == "smoke" else 1000 if learner == "linear" else 200
        if learner in ("forest", "network"):
            return (40 if b else 60) if n == 1000 else (15 if b else 30)
        return 100 if n > 1000 else 500 if learner == "linear" else 200

    def is_run(method: str, distribution: int, b: float) -> bool:
        # No figure shows the approximate tests anywhere else.
        return method not in ("ACOINP", "ASCPI") or (b == 0 and distribution <= 4)

    grid = {"distribution": distributions, "b": [0, *effects], "n": SIZES}
    return chapter_study(
        simulate, scale, added, [grid], name=name, where=is_run, replications=replications
    )


def _showing(results: sstudy.Results, tests: list[str], **levels: Any) -> sstudy.Results:
    """Keep these of the thesis' tests, and every added one."""
    return results.filter(method=lambda name: name in tests or name not in TESTS, **levels)


def draw_null(results: sstudy.Results, n: int) -> matplotlib.figure.Figure:
    return results.filter(n=n, b=0).plot_pvalues(
        "pvalue", hue="method", row="distribution", col="learner", band="null", labels=_LABELS
    )


def draw_power(results: sstudy.Results, n: int, rival: str) -> matplotlib.figure.Figure:
    return _showing(results, ["COINP", rival], n=n).plot_power(
        "pvalue",
        "b",
        hue="learner",
        style="method",
        col="distribution",
        wrap=2,
        xscale="levels",
        labels=_LABELS | {"b": "Effect b"},
        panel_size=(3.4, 2.6),
    )


def draw_both(
    results: sstudy.Results, n: int, distribution: int, b: float
) -> matplotlib.figure.Figure:
    shown = _showing(results, ["COINP", "SCPI", "CPI"], n=n, distribution=distribution, b=[0, b])
    return shown.plot_pvalues(
        "pvalue", hue="method", style="b", col="learner", band=None, labels=_LABELS
    )


def near_nominal(
    results: sstudy.Results, n: int, tests: list[str], distributions: list[int]
) -> Iterator[Check]:
    for learner in LEARNERS:
        sizes = rejections(
            results, n=n, b=0, learner=learner, method=tests, distribution=distributions
        )
        yield mean_check(f"mean size, {learner}", sizes, high=0.05 + MARGIN)


def approximate_tests_are_liberal(results: sstudy.Results, n: int) -> Iterator[Check]:
    for test in ("ACOINP", "ASCPI"):
        sizes = rejections(results, n=n, b=0, method=test, distribution=[3, 4])
        yield mean_check(f"mean size of {test}", sizes, low=0.05)


def linear_tests_fail(results: sstudy.Results, n: int) -> list[Check]:
    sizes = rejections(results, n=n, b=0, learner="linear", method="COINP", distribution=4)
    raise NotComparable(
        "The authors' code left distribution 4 without noise. With the printed noise, linear "
        f"COINP rejected {sizes.sum():.0f} of {len(sizes)} true nulls."
    )


def power_grows_with_b(results: sstudy.Results, n: int, rival: str) -> Iterator[Check]:
    for learner in LEARNERS:
        rate = partial(rejections, results, n=n, learner=learner, method=["COINP", rival])
        for smaller, larger in [(0, 0.1), (0.1, 0.6)]:
            label = f"mean power gained from b={smaller} to {larger}, {learner}"
            yield mean_check(label, rate(b=larger) - rate(b=smaller), low=0)


def coinp_leads(results: sstudy.Results, n: int, rival: str, low: float) -> Iterator[Check]:
    rate = partial(rejections, results, n=n, b=EFFECTS)
    gains = rate(method="COINP") - rate(method=rival)
    yield mean_check(f"mean power of COINP - {rival}", gains, low=low)


def linear_coinp_leads(results: sstudy.Results, n: int) -> Iterator[Check]:
    rate = partial(rejections, results, n=n, b=EFFECTS, method="COINP")
    for other in ("forest", "network"):
        gains = rate(learner="linear") - rate(learner=other)
        yield mean_check(f"mean power of linear - {other}", gains, low=0)


def power_grows_with_n(results: sstudy.Results, rival: str) -> Iterator[Check]:
    rate = partial(rejections, results, b=EFFECTS, method=["COINP", rival])
    yield mean_check("mean power gained from n=1000 to 10000", rate(n=10_000) - rate(n=1000), low=0)


def forests_are_conservative(results: sstudy.Results, n: int, b: float) -> Iterator[Check]:
    tests = ["COINP", "SCPI", "CPI"]
    below = rejections(results, 0.25, n=n, b=0, distribution=5, learner="forest", method=tests)
    yield mean_check("share of null p-values up to 0.25", below, high=0.25)


def linear_has_power(results: sstudy.Results, n: int, b: float) -> Iterator[Check]:
    rate = partial(rejections, results, n=n, distribution=5, learner="linear", method="COINP")
    yield mean_check("linear COINP's power less its size", rate(b=b) - rate(b=0), low=MARGIN)


def linear_has_no_power(results: sstudy.Results, n: int, b: float) -> Iterator[Check]:
    tests = ["COINP", "SCPI", "CPI"]
    power = rejections(results, n=n, b=b, distribution=6, learner="linear", method=tests)
    yield mean_check("mean power of the linear tests", power, high=0.05 + MARGIN)


def networks_lead(results: sstudy.Results, n: int, b: float) -> Iterator[Check]:
    rate = partial(rejections, results, n=n, b=b, distribution=6, method=["COINP", "SCPI", "CPI"])
    gains = rate(learner="network") - rate(learner="forest")
    yield mean_check("mean power of network - forest", gains, low=0)


def near_linear_figures(n: int, first: int) -> Iterator[FigureItem]:
    yield FigureItem(
        id=f"figure-{first}",
        title=f"Distribution of p-values under the null hypothesis, n = {n:,}",
        draw=partial(draw_null, n=n),
        claims=[
            Claim(
                "Under distributions 1 and 2, the tests are close to their level.",
                partial(near_nominal, n=n, tests=list(TESTS), distributions=[1, 2]),
            ),
            Claim(
                "Under distributions 3 and 4, COINP and CPI are close to their level.",
                partial(near_nominal, n=n, tests=["COINP", "CPI"], distributions=[3, 4]),
            ),
            Claim(
                "Under distributions 3 and 4, the approximate tests exceed their level.",
                partial(approximate_tests_are_liberal, n=n),
            ),
            Claim(
                "Under distribution 4, no linear test holds its level.",
                partial(linear_tests_fail, n=n),
            ),
        ],
    )
    comparisons = {
        "CPI": [
            Claim(
                "COINP's power is competitive with CPI's.",
                partial(coinp_leads, n=n, rival="CPI", low=-MARGIN),
            )
        ],
        "SCPI": [
            Claim(
                "COINP mostly has more power than SCPI.",
                partial(coinp_leads, n=n, rival="SCPI", low=0),
            ),
            Claim(
                "COINP has most power with the linear learner.", partial(linear_coinp_leads, n=n)
            ),
        ],
    }
    for number, (rival, claims) in enumerate(comparisons.items(), first + 1):
        claims.append(Claim("Power grows with b.", partial(power_grows_with_b, n=n, rival=rival)))
        if n > SIZES[0]:
            claims.append(Claim("Power grows with n.", partial(power_grows_with_n, rival=rival)))
        yield FigureItem(
            id=f"figure-{number}",
            title=f"Power of COINP and {rival} at 5%, n = {n:,}",
            note="A p-value of exactly 0.05 rejects here, and did not in the thesis.",
            draw=partial(draw_power, n=n, rival=rival),
            claims=claims,
        )


def nonlinear_figures(n: int, first: int) -> Iterator[FigureItem]:
    claims = {
        5: {
            "Tests with forests are conservative.": forests_are_conservative,
            "The linear learner has power.": linear_has_power,
        },
        6: {
            "The linear learner has no power.": linear_has_no_power,
            "Networks have more power than forests.": networks_lead,
        },
    }
    cases = [(distribution, b) for distribution in claims for b in EFFECTS]
    for number, (distribution, b) in enumerate(cases, first):
        yield FigureItem(
            id=f"figure-{number}",
            title=f"Distribution of p-values for distribution {distribution}, with no effect and "
            f"with b = {b}, n = {n:,}",
            draw=partial(draw_both, n=n, distribution=distribution, b=b),
            claims=[
                Claim(text, partial(checks, n=n, b=b))
                for text, checks in claims[distribution].items()
            ],
        )


def _experiment(
    name: str, items: list[FigureItem], cpu_minutes: dict[Scale, float], **design: Any
) -> Experiment:
    return Experiment(
        name=name,
        items=items,
        study=partial(study, name=name, **design),
        accepts="independence",
        extras=["torch"],
        cpu_minutes=cpu_minutes,
        departures={
            "smoke": REDUCED["smoke"],
            "laptop": f"{REDUCED['laptop']} They have 15 to 60 replications "
            "instead of 200. The linear learner has 500 (100 at n = 10,000) instead of 1000.",
        },
    )


EXPERIMENTS = [
    _experiment(
        "predictive-tests",
        [*near_linear_figures(1000, first=18), *near_linear_figures(10_000, first=25)],
        {"smoke": 0.15, "laptop": 10, "full": 185_000},
        distributions=[1, 2, 3, 4],
        effects=[0.01, *EFFECTS],
    ),
    _experiment(
        "predictive-tests-nonlinear",
        [*nonlinear_figures(1000, first=21), *nonlinear_figures(10_000, first=28)],
        {"smoke": 0.1, "laptop": 4, "full": 70_000},
        distributions=[5, 6],
        effects=EFFECTS,
    ),
]
