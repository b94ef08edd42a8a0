"""Table 1: least squares against the lasso (thesis, section 3.4.1)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import Lasso, LinearRegression

import sstudy
import sstudy_studies
from sstudy_studies.experiment import Added, Cell, Experiment, Scale, TableItem
from sstudy_studies.generators.introductory import linear_model
from sstudy_studies.summaries import cells

N_TEST_ROWS = 10_000
REPLICATIONS: dict[Scale, int] = {"smoke": 5, "laptop": 200, "full": 1000}


def fit_and_score(
    distribution: int, n: int, method: Callable[[], Any], rng: np.random.Generator
) -> dict[str, float]:
    features, response = linear_model(n + N_TEST_ROWS, distribution, rng)
    model = method().fit(features[:n], response[:n])
    errors = response[n:] - np.ravel(model.predict(features[n:]))
    return {"score": 1 - np.mean(errors**2) / response[n:].var()}


def study(scale: Scale, added: Added) -> sstudy.Study:
    return sstudy.Study(
        fit_and_score,
        name="linear-regression",
        grid={
            "distribution": {"complete": 10, "sparse": 5},
            "n": [100, 1000, 10_000],
            "method": {"lasso": partial(Lasso, alpha=0.1), "ols": LinearRegression, **added},
        },
        replications=REPLICATIONS[scale],
        paired="method",
        depends_on=[sstudy_studies],
    )


def scores(results: sstudy.Results) -> list[Cell]:
    return cells(results.summary("score"), "score", row=["distribution", "n", "method"])


EXPERIMENT = Experiment(
    name="linear-regression",
    study=study,
    accepts="regression",
    cpu_minutes={"smoke": 0.02, "laptop": 0.2, "full": 1},
    departures={
        scale: f"{count} replications, on the same data sets for every method. The thesis does "
        "not print its counts; its script has 10."
        for scale, count in REPLICATIONS.items()
    },
    items=[
        TableItem(
            id="table-1",
            title="Test R² of linear regressions, with 10 (complete) or 5 (sparse) active features",
            cells=scores,
            labels={
                "distribution": "Model",
                "method": "Method",
                "score": "R²",
                "lasso": "Lasso",
                "ols": "Least squares",
            },
            note="The thesis' caption says mean squared error, but its numbers are R².",
        )
    ],
)
