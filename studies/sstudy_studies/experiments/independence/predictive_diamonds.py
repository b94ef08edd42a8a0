"""Tables 15-16: which features of a diamond matter for its price, given the others (5.3)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import sstudy
from sstudy_studies.datasets import tabular
from sstudy_studies.datasets.sources import require_same_data
from sstudy_studies.experiment import Added, Cell, Check, Claim, Experiment, Scale, TableItem
from sstudy_studies.experiments.independence.predictive_settings import (
    LABELS,
    LEARNERS,
    OWN_LEARNER,
    REDUCED,
    chapter_study,
    mean_check,
    rejections,
    run_test,
)

N_DIAMONDS = 53_940
FEATURES = ["carat", "depth", "table", "x", "y", "z", "cut", "color", "clarity"]
# Each decoy is the sum of these grades' codes and noise, so it adds nothing to them.
DECOYS = {"c+n": ["clarity"], "c+c+n": ["clarity", "color"]}
ROWS: dict[Scale, int] = {"smoke": 200, "laptop": 3000, "full": N_DIAMONDS}
_PRINTED_LEARNERS = {"network": "ann", "forest": "rf", "linear": "linear", OWN_LEARNER: OWN_LEARNER}


@functools.cache
def _diamonds() -> tabular.Dataset:
    return tabular.diamonds()


def assess_feature(
    checksum: str,
    decoy: str,
    feature: str,
    rows: int,
    learner: str,
    method: Callable[..., Any],
    rng: np.random.Generator,
    device: str,
    **settings: Any,
) -> dict[str, float]:
    data_rng, method_rng = rng.spawn(2)
    diamonds = _diamonds()
    require_same_data(diamonds.files, [checksum])
    features = diamonds.features
    codes = sum(pd.factorize(features[grade])[0] for grade in DECOYS[decoy])
    features = features.assign(**{decoy: codes + data_rng.normal(size=len(features))})
    chosen = data_rng.permutation(len(features))[:rows]
    features = features.iloc[chosen]
    x, z = features[[feature]], features.drop(columns=feature)
    if learner == OWN_LEARNER:
        x, z = (pd.get_dummies(part, drop_first=True).to_numpy(float) for part in (x, z))
        x = x[:, 0] if x.shape[1] == 1 else x
    sample = x, diamonds.response[chosen], z
    return run_test(method, sample, learner, method_rng, device, **settings)


def study(scale: Scale, added: Added) -> sstudy.Study:
    def has_its_rows(learner: str, rows: int) -> bool:
        return rows == (N_DIAMONDS if scale == "laptop" and learner == "linear" else ROWS[scale])

    def replications(feature: str) -> int:
        # The tables show the first. A claim about the decoy needs more than one p-value.
        return 15 if feature in DECOYS and scale != "smoke" else 1

    sizes = sorted({ROWS[scale], N_DIAMONDS})
    return chapter_study(
        functools.partial(assess_feature, tabular.DIAMONDS.fingerprint()),
        scale,
        added,
        [{"decoy": [decoy], "feature": [*FEATURES, decoy], "rows": sizes} for decoy in DECOYS],
        name="predictive-tests-diamonds",
        where=has_its_rows,
        replications=replications,
    )


def pvalues(results: sstudy.Results, decoy: str) -> Iterator[Cell]:
    chosen = results.filter(decoy=decoy)
    first = chosen.frame().query("replication == 0").reindex(columns=[*chosen.factors, "pvalue"])
    found = first.set_index(["learner", "method", "feature"])["pvalue"]
    for cell in chosen.progress().itertuples():
        yield Cell(
            row={"regressor": _PRINTED_LEARNERS[cell.learner], "test": cell.method},
            column=cell.feature,
            value=found.get((cell.learner, cell.method, cell.feature)),
            not_comparable="A single p-value, from a random split.",
        )


def coinp_ignores_the_decoy(results: sstudy.Results, decoy: str) -> Iterator[Check]:
    for learner in LEARNERS:
        rate = rejections(results, feature=decoy, learner=learner, method="COINP")
        yield mean_check(f"share rejected, {learner}", rate, high=0.5)


def approximate_tests_are_fooled(results: sstudy.Results, decoy: str) -> Iterator[Check]:
    rate = rejections(results, feature=decoy, method=["ACOINP", "ASCPI"])
    yield mean_check("mean share rejected", rate, low=0.05)


EXPERIMENT = Experiment(
    name="predictive-tests-diamonds",
    study=study,
    accepts="independence",
    extras=["torch"],
    cpu_minutes={"smoke": 0.15, "laptop": 1.6, "full": 24_000},
    departures={
        "smoke": f"{REDUCED['smoke']} 200 diamonds.",
        "laptop": f"{REDUCED['laptop']} Their permutation p-values are therefore at least 0.05. "
        "They see 3000 diamonds; the linear learner sees all.",
    },
    items=[
        TableItem(
            id=f"table-{number}",
            title=f"P-values for each feature of the diamonds, given the others and {decoy}",
            note=f"{decoy} is the sum of the codes of {' and '.join(grades)} and standard normal "
            "noise, so its null hypothesis is true.",
            cells=partial(pvalues, decoy=decoy),
            labels={_PRINTED_LEARNERS[name]: label for name, label in LABELS.items()}
            | {"regressor": "Learner", "test": "Test"},
            digits=2,
            claims=[
                Claim(
                    f"COINP mostly finds {decoy} independent, with every learner.",
                    partial(coinp_ignores_the_decoy, decoy=decoy),
                ),
                Claim(
                    f"The approximate tests reject {decoy} too often.",
                    partial(approximate_tests_are_fooled, decoy=decoy),
                ),
            ],
        )
        for number, (decoy, grades) in enumerate(DECOYS.items(), 15)
    ],
)
