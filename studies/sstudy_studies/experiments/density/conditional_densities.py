"""Table 17 and Figure 34: CDFSNet against FlexCode on real data (thesis, section 6.3).

The methods form three groups. "published" has the thesis' settings. "equal" gives FlexCode the
50 frequencies and scaled features that the thesis gave CDFSNet. "default" is this package's own.
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import sstudy
import sstudy_methods
import sstudy_studies
from sstudy.results.plots import DASHES, new_figure
from sstudy.results.plots.style import GUIDE, literal
from sstudy_methods import density
from sstudy_methods.density.distributions import FLOOR
from sstudy_methods.density.regressors import Forest
from sstudy_methods.published import density as published
from sstudy_studies.datasets import MissingData
from sstudy_studies.datasets.density_tasks import DensityTask, available_tasks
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

UNIT = (0.0, 1.0)
CURVE = np.linspace(*UNIT, 4001)
REGRESSORS = {"fc_knn": "knn", "fc_xgb": "xgboost", "fc_rf": "forest"}
# A label ends in this and the scale's name where the scale cuts its method down.
REDUCED = " @ "
NAMES = {
    "fc_knn": "FlexCode-KNN",
    "fc_xgb": "FlexCode-XGB",
    "fc_rf": "FlexCode-RF",
    "cdfsnet": "CDFSNet",
    "gaussian": "Gaussian linear",
}
GROUPS = {"": "published", "equal_": "equal terms", "default_": "defaults"}
LABELS = {
    **{group + key: f"{name}, {GROUPS[group]}" for group in GROUPS for key, name in NAMES.items()},
    "spectroscopic_10000": "Spectroscopic",
    "spectroscopic_100000": "Spectroscopic, large",
    "pnad": "PNAD",
    "sgemm": "SGEMM",
    "diamonds": "Diamonds",
    "diamonds_blurred": "Diamonds, blurred",
    "dataset": "Data set",
    "method": "Method",
    "source": "Data",
    "sample_size": "Rows",
    "n_attributes": "Attributes",
    "score": "Score",
    "crps": "1000 CRPS",
}
SLIPS = {
    ("diamonds", "sample_size"): (53_940, "The paper's size leaves out the test rows."),
    ("sgemm", "n_attributes"): (14, "The paper's count includes the response."),
}


def fit_and_score(
    dataset: DensityTask, method: Callable[[], Any], subset: int | None, rng: np.random.Generator
) -> dict[str, Any]:
    split = replace(dataset, n_rows=subset or dataset.n_rows).split(rng)
    train, test, model = split.train_features, split.test_features, method()
    if dataset.whiten and getattr(model, "recipe", None) == "thesis":
        train, test = map(PCA(whiten=True).fit(train).transform, (train, test))
    started = time.process_time()
    model.fit(train, split.train_y)
    seconds = time.process_time() - started
    scored = density.score_density(model, test, split.test_y, limits=UNIT)
    return {
        "score": scored.score,
        "crps": scored.crps,
        "row_scores": scored.scores.astype(np.float32),
        "grid_change": scored.change,
        "fit_seconds": seconds,
        "first_density": np.asarray(model.pdf(test[:1], CURVE), dtype=np.float32)[0],
        "first_response": split.test_y[0],
        "sample_size": len(train) + len(test),
        "n_attributes": train.shape[1],
        "is_substitute": dataset.is_substitute,
    }


def thesis_flexcode(regressor: Any, n_rounds: int | None = None, **options: Any) -> Any:
    model = published.FlexCode(regressor, support=UNIT, **options)
    return model if n_rounds is None else model.set_params(regressor__n_estimators=n_rounds)


def thesis_methods(scale: Scale) -> dict[str, Callable[[], Any]]:
    suffix = "" if scale == "full" else REDUCED + scale
    regressors: dict[str, tuple[Any, ...]] = {key: (name,) for key, name in REGRESSORS.items()}
    network = partial(published.CDFSNet, support=UNIT)
    if scale != "full":
        regressors["fc_xgb"] = ("xgboost", 3 if scale == "smoke" else 60)
        regressors["fc_rf"] = (Forest(n_trees=20, max_features=1.0),)
        network = partial(network, depth=3, width=256, max_steps=30 if scale == "smoke" else 5000)
    methods: dict[str, Callable[[], Any]] = {}
    for group, options in [("", {}), ("equal_", {"max_terms": 100, "standardise": True})]:
        for key, arguments in regressors.items():
            label = group + key + suffix * (key != "fc_knn")
            methods[label] = partial(thesis_flexcode, *arguments, **options)
        methods.setdefault(f"cdfsnet{suffix}", network)
    return methods


def default_methods(scale: Scale) -> dict[str, Callable[[], Any]]:
    methods: dict[str, Callable[[], Any]] = {"default_gaussian": density.GaussianLinear}
    for key, name in REGRESSORS.items():
        methods[f"default_{key}"] = partial(density.FlexCode, name)
    if scale == "smoke":
        return methods | {f"default_cdfsnet{REDUCED}smoke": partial(density.CDFSNet, max_steps=20)}
    return methods | {"default_cdfsnet": density.CDFSNet}


def study(scale: Scale, added: Added) -> sstudy.Study:
    thesis = thesis_methods(scale)

    def replications(method: str) -> int:
        return {"smoke": 1, "laptop": 1 if method in thesis else 3, "full": 5}[scale]

    def is_wanted(dataset: str, method: str) -> bool:
        is_sharp = method in added or method.startswith(("default_cdfsnet", "default_fc_rf"))
        return dataset != "diamonds_blurred" or is_sharp

    def gpus(method: str) -> int:
        return sstudy_methods.describe("published.CDFSNet").gpus if method == "cdfsnet" else 0

    return sstudy.Study(
        fit_and_score,
        name="conditional-densities",
        grid={
            "dataset": available_tasks(),
            "method": {**thesis, **default_methods(scale), **added},
            "subset": [500 if scale == "smoke" else None],
        },
        where=is_wanted,
        replications=replications,
        paired="method",
        gpus=gpus,
        gpus_optional=True,
        volatile="fit_seconds",
        depends_on=[sstudy_studies, sstudy_methods],
    )


def finished(results: sstudy.Results) -> pd.DataFrame:
    """Return a row for each fit, with the scale's mark moved from `method` to `is_reduced`."""
    frame = results.frame()
    parts = frame["method"].astype(str).str.partition(REDUCED)
    return frame.assign(method=parts[0], is_reduced=parts[1] != "")


def standard_error(values: Any) -> float:
    return float(np.std(values, ddof=1) / math.sqrt(len(values))) if len(values) > 1 else math.nan


def scores(results: sstudy.Results) -> Iterator[Cell]:
    failures = results.failures()
    for dataset, fits in finished(results).groupby("dataset", sort=False, observed=True):
        first = fits.iloc[0]
        source = "substitute" if first["is_substitute"] else "original"
        yield Cell(row={"dataset": dataset}, column="source", value=source)
        for column in ("sample_size", "n_attributes"):
            corrected, note = SLIPS.get((str(dataset), column), (None, ""))
            yield Cell(
                row={"dataset": dataset},
                column=column,
                value=int(first[column]),
                printed_value=corrected,
                note=note,
                not_comparable=why_data_differs(first),
            )
        for method, splits in fits.groupby("method", sort=False):
            # The paper's single split has the error of one set of test rows.
            row_error = standard_error(splits["row_scores"].iloc[0])
            has_failed = failures["method"].astype(str).str.split(REDUCED).str[0] == method
            score = Cell(
                row={"dataset": dataset, "method": method},
                column="score",
                value=splits["score"].mean(),
                mcse=standard_error(splits["score"]) if len(splits) > 1 else row_error,
                n=len(splits) if len(splits) > 1 else None,
                n_missing=int((has_failed & (failures["dataset"] == dataset)).sum()),
                printed_se=row_error,
                not_comparable=why_data_differs(first)
                or ("A reduced setting." if splits["is_reduced"].any() else None),
            )
            yield score
            crps = 1000 * splits["crps"]
            yield replace(score, column="crps", value=crps.mean(), mcse=standard_error(crps))


def why_data_differs(fit: pd.Series) -> str | None:
    if fit["is_substitute"]:
        return "Substitute data."
    if pd.notna(fit["subset"]):
        return "A subset of the rows."
    return "The features are coded by our own rule." if fit["dataset"] == "pnad" else None


def network_wins(results: sstudy.Results, network: str, rivals: str) -> Iterator[Check]:
    fits = finished(results)
    compared = fits[fits["method"].isin([network, *(rivals + key for key in REGRESSORS)])]
    if compared["is_reduced"].any():
        raise NotComparable("This scale cuts down the network and the regressors.")
    pairs = compared[compared["method"] == network].merge(
        compared[compared["method"] != network], on=["dataset", "replication"]
    )
    for (dataset, rival), splits in pairs.groupby(["dataset", "method_y"], observed=True):
        gains = np.stack(list(splits["row_scores_x"])) - np.stack(list(splits["row_scores_y"]))
        # Three splits may agree by chance, so the error is never less than the test rows' own.
        error = np.fmax(standard_error(gains.mean(axis=1)), standard_error(gains.ravel()))
        yield Check(f"{network} - {rival}, {dataset}", float(gains.mean()), float(error), low=0)


def first_sgemm_split(results: sstudy.Results) -> pd.DataFrame:
    fits = finished(results)
    return fits[(fits["dataset"] == "sgemm") & (fits["replication"] == 0)].set_index("method")


def draw_densities(results: sstudy.Results) -> matplotlib.figure.Figure:
    fits = first_sgemm_split(results)
    if fits.empty:
        raise MissingData("Figure 34 needs results for the SGEMM data set.")
    added = [method for method in fits.index if method not in LABELS]
    figure, (axes,) = new_figure(1, 2, panel_size=(3.6, 2.9), sharey=True)
    for ax, group, others in zip(axes, ("", "default_"), ([], added), strict=True):
        methods, observed = [f"{group}cdfsnet", f"{group}fc_rf", *others], fits["first_response"]
        curves = np.stack(list(fits.loc[methods, "first_density"]))
        for method, curve, dashes in zip(methods, curves, itertools.cycle(DASHES)):
            name = NAMES.get(method.removeprefix(group), literal(method))
            ax.plot(CURVE, curve, linestyle=dashes, linewidth=1.2, label=name)
        ax.axvline(observed.iloc[0], **GUIDE, label="Observed")
        ax.set_title("Published settings" if group == "" else "Defaults", fontsize=10)
        shown = np.append(CURVE[curves.max(axis=0) > 0.05], observed.iloc[0])
        limits = np.clip([shown.min() - 0.02, shown.max() + 0.02], *UNIT)
        ax.set(xlim=limits, yscale="symlog", xlabel="Scaled logarithm of the run time")
    axes[0].set(ylim=(-0.05, None), ylabel="Conditional density")
    figure.legend(
        *axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return figure


def flexcode_is_mostly_zero(results: sstudy.Results) -> list[Check]:
    fits = first_sgemm_split(results)
    if "fc_rf" not in fits.index:
        return []
    share = np.mean(np.asarray(fits.at["fc_rf", "first_density"]) < 2 * FLOOR)
    return [Check("share of [0, 1] where FlexCode-RF is zeroed", float(share), low=0.25)]


EXPERIMENT = Experiment(
    name="conditional-densities",
    study=study,
    accepts="conditional-density",
    extras=["torch", "xgboost"],
    cpu_minutes={"smoke": 0.3, "laptop": 25, "full": 20_000},
    departures={
        "smoke": "500 rows of each data set, one split, and a few steps of training.",
        "laptop": "Published and equal-terms rows: one split; a 3 x 256 network for 5000 steps, "
        "not 10 x 2500 until it stops; 60 rounds of XGBoost, not 500; one forest for all terms, "
        "not one for each. Defaults: three splits.",
        "full": "Five splits instead of one.",
    },
    items=[
        TableItem(
            id="table-17",
            title="Score (higher is better) and CRPS (lower is better) of conditional densities",
            cells=scores,
            labels=LABELS,
            digits=2,
            note="On equal terms FlexCode has the published CDFSNet's 50 frequencies and scaled "
            "features. Tied responses are spread alike for all methods. Blurred prices are changed "
            "at random by up to 1%, which hides their exact repeats. A single split's error is "
            "that of its test rows.",
            claims=[
                Claim(
                    "CDFSNet beats every FlexCode, with the published settings.",
                    partial(network_wins, network="cdfsnet", rivals=""),
                ),
                Claim(
                    "CDFSNet beats every FlexCode, on equal terms.",
                    partial(network_wins, network="cdfsnet", rivals="equal_"),
                ),
                Claim(
                    "CDFSNet beats every FlexCode, with this package's defaults for both.",
                    partial(network_wins, network="default_cdfsnet", rivals="default_"),
                ),
            ],
        ),
        FigureItem(
            id="figure-34",
            title="Estimated densities of the first SGEMM test row, on a symmetric-log scale",
            draw=draw_densities,
            claims=[Claim("Much of FlexCode's density is zeroed.", flexcode_is_mostly_zero)],
        ),
    ],
)
