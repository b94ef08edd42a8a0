"""Size and power of every top-level conditional-independence test, with default arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np

import sstudy
import sstudy_methods
import sstudy_studies
from sstudy_studies.calls import pvalue_of
from sstudy_studies.experiment import (
    Added,
    Cell,
    Check,
    Claim,
    Experiment,
    FigureItem,
    NotComparable,
    Scale,
    TableItem,
)
from sstudy_studies.generators import independence as generators
from sstudy_studies.summaries import cells, checks

Generator = Callable[[int, float, np.random.Generator], generators.Sample]

ALPHA = 0.05
REPLICATIONS = 500
# A test of exact size 5% rejects this often in one cell of 5000.
FAILING_COUNT = 45

NULLS: dict[str, Generator] = {
    **{f"distribution {number}": draw for number, draw in generators.DISTRIBUTIONS.items()},
    "proxy": generators.proxy,
    "binary x": generators.binary,
    "heteroscedastic": generators.heteroscedastic,
    "heavy-tailed": generators.heavy_tailed,
    "interaction": generators.interaction,
    "threshold": generators.threshold,
    "maximum": generators.maximum,
    "linear, 10 columns": partial(generators.post_nonlinear, dimension=10),
    "linear, 100 columns": partial(generators.post_nonlinear, dimension=100),
    "nonlinear, 10 columns": partial(generators.post_nonlinear, dimension=10, links="nonlinear"),
    "nonlinear, 100 columns": partial(generators.post_nonlinear, dimension=100, links="nonlinear"),
}
_PLAIN = {*(f"distribution {number}" for number in generators.DISTRIBUTIONS), "proxy", "binary x"}
_SMOOTH = _PLAIN | {"heteroscedastic", "heavy-tailed", "interaction"}
_SUMS = _SMOOTH | {"threshold", "linear, 10 columns", "linear, 100 columns"}
COVERED = {
    "coinp": _SUMS,
    "cpi": _SUMS,
    "gcit": _PLAIN | {"linear, 10 columns"},
    "gcm": _SUMS,
    "pcm": _SUMS,
    "kci": _SMOOTH,
    "rcot": _SMOOTH,
}
"""The nulls that meet the assumption in each test's docstring."""

_LAPTOP_LARGE_NULLS = {
    *(f"distribution {number}" for number in (1, 3, 4)),
    *("proxy", "binary x", "linear, 10 columns"),
}

ALTERNATIVES = {
    "distribution 3": [0.1, 0.3],
    "distribution 5": [0.1],
    "distribution 6": [0.1, 0.6],
    "binary x": [0.2],
    "heteroscedastic": [0.1],
    "heavy-tailed": [0.1],
}
_LAPTOP_GCIT_POWER = [("distribution 3", 0.1), ("distribution 3", 0.3), ("distribution 6", 0.6)]
POWER_TARGETS = [
    ("coinp", "distribution 3", 0.1, 0.4),
    ("coinp", "distribution 6", 0.6, 0.9),
    ("gcit", "distribution 3", 0.3, 0.8),
]


def under_the_null(
    null: Generator, n: int, method: Callable[..., Any], rng: np.random.Generator, device: str
) -> dict[str, float]:
    return under_an_effect(null, 0, n, method, rng, device)


def under_an_effect(
    model: Generator,
    b: float,
    n: int,
    method: Callable[..., Any],
    rng: np.random.Generator,
    device: str,
) -> dict[str, float]:
    data_rng, method_rng = rng.spawn(2)
    return {"pvalue": pvalue_of(method, *model(n, b, data_rng), rng=method_rng, device=device)}


def _methods(added: Added) -> dict[str, Callable[..., Any]]:
    return {**{name: getattr(sstudy_methods, name) for name in COVERED}, **added}


def _fits_a_laptop(null: str, n: int, method: str) -> bool:
    if method == "gcit":
        return n == 200 and null in COVERED["gcit"]
    return n == 200 or (n == 2000 and method != "kci" and null in _LAPTOP_LARGE_NULLS)


def study(scale: Scale, added: Added) -> sstudy.Study:
    return sstudy.Study(
        under_the_null,
        name="calibration",
        grid={
            "null": NULLS,
            "n": [200] if scale == "smoke" else [200, 500, 1000, 2000],
            "method": _methods(added),
        },
        where=None if scale == "full" else _fits_a_laptop,
        replications=1 if scale == "smoke" else REPLICATIONS,
        paired="method",
        depends_on=[sstudy_studies, sstudy_methods],
    )


def power_study(scale: Scale, added: Added) -> sstudy.Study:
    def replications(method: str) -> int:
        if scale == "smoke":
            return 1
        return 100 if scale == "laptop" and method in ("gcit", "kci") else REPLICATIONS

    return sstudy.Study(
        under_an_effect,
        name="independence-power",
        grid=[
            {"model": {model: NULLS[model]}, "b": effects, "n": [1000], "method": _methods(added)}
            for model, effects in ALTERNATIVES.items()
        ],
        where=lambda method, model, b: (
            scale == "full" or method != "gcit" or (model, b) in _LAPTOP_GCIT_POWER
        ),
        replications=replications,
        paired="method",
        depends_on=[sstudy_studies, sstudy_methods],
    )


def rejection_cells(results: sstudy.Results, row: list[str]) -> list[Cell]:
    return cells(results.rejection_rate("pvalue", ALPHA), "rejected", row=[*row, "method"])


def draw_sizes(results: sstudy.Results) -> matplotlib.figure.Figure:
    return results.plot_lollipop(
        results.rejection_rate("pvalue", ALPHA),
        "null",
        hue="n",
        col="method",
        wrap=4,
        guide=ALPHA,
        xlabel="Rejection rate at 5%",
    )


def holds_its_level(results: sstudy.Results, method: str) -> Iterator[Check]:
    sizes = results.filter(method=method).rejection_rate("pvalue", ALPHA)
    if sizes["n_planned"].min() < REPLICATIONS:
        raise NotComparable(f"The rule needs {REPLICATIONS} replications.")
    for cell in sizes[sizes["null"].isin(COVERED[method])].itertuples():
        count = round(cell.estimate * REPLICATIONS, 6)
        yield Check(f"rejections, {cell.null}, n={cell.n}", count, high=FAILING_COUNT - 1)


def reaches(results: sstudy.Results, method: str, model: str, b: float, low: float) -> list[Check]:
    power = results.filter(method=method, model=model, b=b).rejection_rate("pvalue", ALPHA)
    return checks(power, "power", low=low)


CALIBRATION = Experiment(
    name="calibration",
    study=study,
    accepts="independence",
    extras=["torch"],
    in_paper=False,
    cpu_minutes={"smoke": 0.3, "laptop": 30, "full": 600},
    departures={
        "smoke": "One replication, at n = 200.",
        "laptop": "n = 200, and n = 2000 for six nulls; gcit has only nine nulls.",
    },
    items=[
        TableItem(
            id="calibration-table",
            title="Share of true null hypotheses rejected at 5%, with default arguments",
            cells=partial(rejection_cells, row=["null", "n"]),
            across="method",
            claims=[
                Claim(
                    f"{method} rejects fewer than {FAILING_COUNT} times in {REPLICATIONS} "
                    "wherever its assumption holds.",
                    partial(holds_its_level, method=method),
                )
                for method in COVERED
            ],
        ),
        FigureItem(
            id="calibration-figure",
            title="Size of each test at 5%, on nulls inside and outside its assumption",
            draw=draw_sizes,
        ),
    ],
)

POWER = Experiment(
    name="independence-power",
    study=power_study,
    accepts="independence",
    extras=["torch"],
    in_paper=False,
    cpu_minutes={"smoke": 0.2, "laptop": 5, "full": 45},
    departures={
        "smoke": "One replication.",
        "laptop": "100 replications of kci, and of gcit in three cells.",
    },
    items=[
        TableItem(
            id="independence-power-table",
            title="Power at 5% with 1000 rows and default arguments",
            cells=partial(rejection_cells, row=["model", "b"]),
            across="method",
            claims=[
                Claim(
                    f"{method} has power of at least {low} on {model} with b = {b}.",
                    partial(reaches, method=method, model=model, b=b, low=low),
                )
                for method, model, b, low in POWER_TARGETS
            ],
        )
    ],
)
