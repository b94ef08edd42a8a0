"""The tests and learners of the thesis' chapter 5, which its experiments share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

import sstudy
import sstudy_methods
import sstudy_studies
from sstudy_methods import published
from sstudy_methods.neural.regressor import NetworkRegressor, thesis_regressor
from sstudy_methods.neural.settings import Architecture, Recipe, warm_up_then_decay
from sstudy_studies.calls import pvalue_of
from sstudy_studies.experiment import Added, Check, NotComparable, Scale

ALPHA = 0.05
OWN_LEARNER = "own"
PERMUTATION_TESTS = {"COINP": published.coinp, "ACOINP": published.acoinp}
T_TESTS = {"SCPI": published.scpi, "ASCPI": published.ascpi, "CPI": published.cpi}
TESTS = PERMUTATION_TESTS | T_TESTS
LEARNERS = {"network": "Network", "forest": "Random forest", "linear": "Linear"}
LABELS = LEARNERS | {OWN_LEARNER: "Added test"}

# Each setting is a factor. With None, a tree draws from all rows, and a network is the thesis'.
_LINEAR: dict[str, int | None] = {"permutations": 99}
SETTINGS: dict[Scale, dict[str, dict[str, int | None]]] = {
    "smoke": {
        "network": {"permutations": 1, "width": 4, "steps": 2},
        "forest": {"permutations": 1, "trees": 1, "tree_rows": 50},
        "linear": _LINEAR,
    },
    "laptop": {
        "network": {"permutations": 19, "width": 16, "steps": 120},
        "forest": {"permutations": 19, "trees": 10, "tree_rows": 900},
        "linear": _LINEAR,
    },
    "full": {
        "network": {"permutations": 99, "width": 100, "steps": None},
        "forest": {"permutations": 99, "trees": 300, "tree_rows": None},
        "linear": _LINEAR,
    },
}
REDUCED: dict[Scale, str] = {
    "smoke": "One replication, with token forests and networks.",
    "laptop": "Forests have 10 trees of 900 rows, and networks two layers of 16 units trained for "
    "120 steps; both get 19 permutations.",
}


def chapter_study(
    function: Callable[..., Any],
    scale: Scale,
    added: Added,
    grids: Sequence[Mapping[str, Any]],
    **options: Any,
) -> sstudy.Study:
    """Return a study of every test and learner on the data sets of `grids`, which they share."""
    return sstudy.Study(
        function,
        grid=[{**grid, **part} for grid in grids for part in _method_grids(scale, added)],
        paired={name for part in _method_grids(scale, added) for name in part},
        gpus=lambda learner: int(scale == "full" and learner == "network"),
        gpus_optional=True,
        depends_on=[sstudy_studies, sstudy_methods],
        **options,
    )


def _method_grids(scale: Scale, added: Added) -> Iterator[dict[str, Any]]:
    for learner, settings in SETTINGS[scale].items():
        levels = {name: [value] for name, value in settings.items()}
        yield {"learner": [learner], "method": PERMUTATION_TESTS, **levels}
        del levels["permutations"]
        yield {"learner": [learner], "method": T_TESTS, **levels}
    if added:
        yield {"learner": [OWN_LEARNER], "method": dict(added)}


def run_test(
    method: Callable[..., Any],
    sample: Sequence[Any],
    learner: str,
    rng: np.random.Generator,
    device: str,
    permutations: int | None = None,
    **settings: Any,
) -> dict[str, float]:
    options: dict[str, Any] = {"n_permutations": permutations} if permutations else {}
    if learner != OWN_LEARNER:
        options["learner"] = _regressor(learner, **settings)
    return {"pvalue": pvalue_of(method, *sample, rng=rng, device=device, **options)}


def _regressor(learner: str, **settings: Any) -> Any:
    if learner == "linear":
        return learner
    if learner == "forest":
        from sklearn.ensemble import RandomForestRegressor

        return RandomForestRegressor(settings["trees"], max_samples=settings["tree_rows"])
    if settings["steps"] is None:
        return thesis_regressor(width=settings["width"])
    return NetworkRegressor(
        architecture=Architecture(hidden=(settings["width"],) * 2),
        recipe=Recipe(
            rate=0.03, batch_size=128, schedule=warm_up_then_decay, steps=settings["steps"]
        ),
        shared_noise=False,
    )


def rejections(results: sstudy.Results, alpha: float = ALPHA, **levels: Any) -> pd.Series:
    """Return, for each replication that they all have, the share of configurations that reject.

    Replications are independent of one another, so sums and differences of such series have
    honest errors however their configurations are paired.
    """
    chosen = results.filter(**levels)
    frame = chosen.frame().reindex(columns=["replication", "pvalue"]).dropna()
    shares = (frame["pvalue"] <= alpha).groupby(frame["replication"]).agg(["mean", "size"])
    return shares.loc[shares["size"] == len(chosen.progress()), "mean"]


def mean_check(
    label: str, values: pd.Series, *, low: float = -math.inf, high: float = math.inf
) -> Check:
    values = values.dropna()
    if len(values) < 5:
        raise NotComparable("Fewer than five replications bear on it.")
    # Replications that have all agreed so far may still differ.
    mcse = values.sem() if values.nunique() > 1 else 1 / len(values)
    return Check(label, values.mean(), mcse, low=low, high=high, n=len(values))
