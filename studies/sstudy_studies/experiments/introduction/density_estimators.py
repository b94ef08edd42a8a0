"""Table 4: a kernel estimate against the Bayesian sieve (thesis, section 3.4.4)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import sstudy
import sstudy_methods
import sstudy_studies
from sstudy_methods.published import density as published
from sstudy_studies.experiment import Added, Cell, Check, Claim, Experiment, Scale, TableItem
from sstudy_studies.generators.density import beta_mixture, beta_mixture_pdf
from sstudy_studies.summaries import cells, checks, gap

ESTIMATORS = {
    "kde": published.KDE,
    "npcompare": partial(published.BayesianFourierDensity, support=(0, 1)),
}


def estimate_density(
    n: int, method: Callable[[], Any], rng: np.random.Generator
) -> dict[str, float]:
    model = method()
    model.fit(beta_mixture(n, rng))
    grid = np.arange(1, 10_000) / 10_000
    errors = np.reshape(model.pdf(grid), grid.shape) - beta_mixture_pdf(grid)
    outputs = {"loss": float(np.mean(errors**2))}
    if hasattr(model, "effective_sample_size_"):
        outputs["effective_draws"] = model.effective_sample_size_
    return outputs


def study(scale: Scale, added: Added) -> sstudy.Study:
    def replications(method: str) -> int:
        return 10 if scale == "smoke" else 30 if method == "npcompare" else 500

    return sstudy.Study(
        estimate_density,
        name="density-estimators",
        grid={"n": [100, 200], "method": {**ESTIMATORS, **added}},
        replications=replications,
        paired="method",
        depends_on=[sstudy_studies, sstudy_methods],
    )


def losses(results: sstudy.Results) -> Iterator[Cell]:
    for cell in cells(results.summary("loss"), "loss", row=["n", "method"]):
        yield cell
        yield Cell(row=cell.row, column="replications", value=cell.n)


def sieve_wins(results: sstudy.Results) -> list[Check]:
    losses = results.summary("loss")
    return checks(gap(losses, "method", "kde", "npcompare"), "loss of kde - npcompare", low=0)


EXPERIMENT = Experiment(
    name="density-estimators",
    study=study,
    accepts="density",
    cpu_minutes={"smoke": 0.02, "laptop": 0.4, "full": 0.4},
    departures={"smoke": "10 replications instead of 500 and 30."},
    items=[
        TableItem(
            id="table-4",
            title="Integrated squared error of density estimates of a beta mixture",
            cells=losses,
            labels={
                "kde": "Kernel",
                "npcompare": "Bayesian sieve (npcompare)",
                "loss": "Loss",
                "replications": "Replications",
            },
            note="The sieve's posterior mean comes from importance sampling, not MCMC.",
            claims=[Claim("npcompare beats the kernel estimate at both sizes.", sieve_wins)],
        )
    ],
)
