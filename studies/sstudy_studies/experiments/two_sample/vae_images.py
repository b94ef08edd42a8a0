"""Figure 13 and Tables 5-13: vaecompare between CIFAR-10's classes (thesis, 4.2.2 and 4.3.2)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import matplotlib.figure
import numpy as np
import pandas as pd

import sstudy
import sstudy_methods as sm
import sstudy_studies
from sstudy.results.plots import PALETTE, new_figure
from sstudy_methods.two_sample.distance import divergence_test, plot_divergences, yardsticks
from sstudy_studies.calls import pvalue_of
from sstudy_studies.datasets.cifar10 import (
    CIFAR10,
    CLASSES,
    IMAGES_PER_CLASS,
    SIDE,
    is_jpeg,
    load_cifar10,
)
from sstudy_studies.datasets.sources import require_same_data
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
from sstudy_studies.experiments.two_sample.vae_settings import GPUS, LAPTOP, SMOKE, Setting
from sstudy_studies.reproduction.printed import printed_numbers

ALPHA = 0.05
N_IMAGES = 2500
THESIS = "published.vaecompare"
TEST_SETTING = Setting(n_refits=5)
VARIANTS: list[tuple[Literal["mean", "median"], str]] = [
    ("median", "without"),
    ("median", "with"),
    ("mean", "without"),
    ("mean", "with"),
]
# Pooling these over the refits gives the pooled draws' box plot, from a fiftieth of the numbers.
_QUANTILES = (np.arange(200) + 0.5) / 200


def draw_images(
    class_a: int, class_b: int, n: int, side: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return `n` random images of each class, with none in common if it is the same one."""
    order = rng.permutation(IMAGES_PER_CLASS)
    halves = [(class_a, order[:n]), (class_b, order[n : 2 * n])]
    return [load_cifar10(label, side=side, rows=rows) for label, rows in halves]


def measure_distance(
    checksum: str,
    setting: Setting,
    rng: np.random.Generator,
    device: str,
    archive: str,
    **images: int,
) -> dict[str, Any]:
    require_same_data([CIFAR10.locate()], [checksum])
    data_rng, method_rng = rng.spawn(2)
    x, y = draw_images(**images, rng=data_rng)
    vae = setting.vae("bernoulli")
    distance = sm.published.vae_distance(
        x, y, vae=vae, n_refits=1, n_draws=setting.n_draws, rng=method_rng, device=device
    )
    quantiles = np.quantile(distance.divergences, _QUANTILES)
    return {"mean": distance.mean, "median": distance.median, "quantiles": quantiles}


def thesis_pvalues(
    x: np.ndarray, y: np.ndarray, setting: Setting, rng: np.random.Generator, device: str
) -> dict[str, float]:
    """Run all four variants on one set of fits: those without refits take the first."""
    divergences = setting.divergences(x, y, "bernoulli", rng, device)
    by_refits = {"with": divergences, "without": divergences[:, :1]}
    return {
        _output(average, refits): divergence_test(by_refits[refits], average).pvalue
        for average, refits in VARIANTS
    }


def compare_classes(
    checksum: str,
    method: Callable[..., Any],
    rng: np.random.Generator,
    device: str,
    archive: str,
    setting: Setting | None = None,
    **images: int,
) -> dict[str, float]:
    require_same_data([CIFAR10.locate()], [checksum])
    data_rng, method_rng = rng.spawn(2)
    x, y = draw_images(**images, rng=data_rng)
    if setting is not None:
        return method(x, y, setting, method_rng, device)
    return {"pvalue": pvalue_of(method, x, y, rng=method_rng, device=device)}


def _output(average: str, refits: str) -> str:
    return f"pvalue_{average}_{refits}"


def _study(
    function: Callable[..., Any],
    scale: Scale,
    laptop_images: int,
    parts: list[dict[str, Any]],
    **options: Any,
) -> sstudy.Study:
    n, side = {"smoke": (60, 4), "laptop": (laptop_images, 8), "full": (N_IMAGES, SIDE)}[scale]
    classes = range(3 if scale == "smoke" else len(CLASSES))
    images = {
        "archive": ["jpeg" if is_jpeg(CIFAR10.locate()) else "original"],
        "n": [n],
        "side": [side],
        "class_a": classes,
        "class_b": classes,
    }
    return sstudy.Study(
        partial(function, CIFAR10.fingerprint()),
        grid=[images | part for part in parts],
        where=lambda class_a, class_b: class_a <= class_b,
        gpus_optional=True,
        depends_on=[sstudy_studies, sm],
        **options,
    )


def distance_study(scale: Scale, added: Added) -> sstudy.Study:
    laptop = Setting(depth=3, width=32, latent_dim=8, n_draws=2000)
    setting = {"smoke": SMOKE, "laptop": laptop, "full": Setting()}[scale]
    return _study(
        measure_distance,
        scale,
        500,
        [{"setting": setting.level}],
        name="vae-cifar-distances",
        replications={"smoke": 2, "laptop": 4, "full": 90}[scale],
        gpus=GPUS,
    )


def pvalue_study(scale: Scale, added: Added) -> sstudy.Study:
    laptop = replace(LAPTOP, depth=2, latent_dim=4, n_refits=5, n_draws=200)
    setting = {"smoke": replace(SMOKE, n_refits=2), "laptop": laptop, "full": TEST_SETTING}[scale]
    return _study(
        compare_classes,
        scale,
        250,
        [
            {"method": {THESIS: thesis_pvalues}, "setting": setting.level},
            {"method": {"vaecompare": sm.vaecompare, **added}},
        ],
        name="vae-cifar-tests",
        replications=1,
        paired=["method", "setting"],
        gpus=lambda method: GPUS * (method == THESIS),
    )


def _by_anchor(results: sstudy.Results) -> pd.DataFrame:
    """Return the distances with each pair of different classes in both orders."""
    frame = results.frame()
    mirrored = frame.rename(columns={"class_a": "class_b", "class_b": "class_a"})
    return pd.concat([frame, mirrored.query("class_a != class_b")])


def draw_distances(results: sstudy.Results) -> matplotlib.figure.Figure:
    frame = _by_anchor(results)
    n_classes = frame["class_a"].max() + 1
    figure, axes = new_figure(math.ceil(n_classes / 2), 2, panel_size=(3.9, 1.75), sharey=True)
    for anchor, rows in frame.groupby("class_a"):
        ax = axes.flat[anchor]
        samples = {str(k): np.stack(pair["quantiles"]) for k, pair in rows.groupby("class_b")}
        plot_divergences(ax, samples, yardsticks("bernoulli"))
        own = list(samples).index(str(anchor)) + 1
        ax.axvspan(own - 0.5, own + 0.5, color=PALETTE[0], alpha=0.15, lw=0, label="Same class")
        ax.set_yscale("log")
        ax.grid(visible=False)
        ax.set_title(f"Class {anchor}: {CLASSES[anchor]}", fontsize=10)
    for ax in axes.flat[n_classes:]:
        ax.set_visible(False)
    figure.supxlabel("Other class", fontsize=10)
    figure.supylabel("Divergence per pixel value", fontsize=10)
    keys = axes.flat[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return figure


def _mean_check(label: str, values: pd.Series, **limits: Any) -> Check:
    values = values.dropna().astype(float)
    # If every pair agrees, the error is that of one in which they do not.
    mcse = values.sem() or 1 / len(values)
    return Check(label, values.mean(), mcse, n=len(values), **limits)


def closest_to_itself(results: sstudy.Results) -> Iterator[Check]:
    for anchor, rows in _by_anchor(results).groupby("class_a"):
        logs = np.log(rows.pivot(index="replication", columns="class_b", values="median"))
        ratios = logs.drop(columns=anchor).mean(axis=1) - logs[anchor]
        yield _mean_check(f"log divergence, others less own, class {anchor}", ratios, low=0)


def median_is_below_the_mean(results: sstudy.Results) -> Iterator[Check]:
    same = results.frame().query("class_a == class_b")
    yield _mean_check("log of mean over median", np.log(same["mean"] / same["median"]), low=0)


def _thesis_rows(results: sstudy.Results) -> pd.DataFrame:
    return results.filter(method=THESIS).frame()


def _is_same(rows: pd.DataFrame) -> pd.Series:
    return rows["class_a"] == rows["class_b"]


def _errors(rows: pd.DataFrame, output: str) -> pd.Series:
    """Return 1 for each pair on which the test errs, 0 where it is right, and NaN if unknown."""
    pvalues = rows[output]
    return ((pvalues <= ALPHA) == _is_same(rows)).astype(float).where(pvalues.notna())


def _pair_cells(rows: pd.DataFrame, column: str, values: Any, **fields: Any) -> Iterator[Cell]:
    for a, b, value in zip(rows["class_a"], rows["class_b"], values, strict=True):
        yield Cell(row={"class_a": a, "class_b": b}, column=column, value=value, **fields)


def pvalue_cells(results: sstudy.Results, output: str) -> Iterator[Cell]:
    rows = _thesis_rows(results)
    why = "A single p-value, from random images and random fits."
    return _pair_cells(rows, "p_value", rows[output], not_comparable=why)


def outcome_cells(results: sstudy.Results, output: str) -> Iterator[Cell]:
    rows = _thesis_rows(results)
    outcomes = np.where(_errors(rows, output), np.where(_is_same(rows), "E1", "E2"), "G")
    return _pair_cells(rows, "outcome", outcomes.tolist())


def error_cells(results: sstudy.Results) -> Iterator[Cell]:
    for method, rows in results.frame().groupby("method", sort=False):
        if method == THESIS:
            for average, refits in VARIANTS:
                row = {"averaging": average, "refits": refits}
                for cell in _count_errors(rows, _output(average, refits), row):
                    yield _set_against_printed(cell, rows)
        else:
            name = "vaecompare, default" if method == "vaecompare" else method
            yield from _count_errors(rows, "pvalue", {"averaging": name, "refits": ""})


def _count_errors(rows: pd.DataFrame, output: str, row: dict[str, Any]) -> Iterator[Cell]:
    errors = _errors(rows, output)
    for column, chosen in [("type1_errors", _is_same(rows)), ("type2_errors", ~_is_same(rows))]:
        found = errors[chosen]
        yield Cell(
            row=row, column=column, value=int(found.sum()), n_missing=int(found.isna().sum())
        )


def _set_against_printed(cell: Cell, rows: pd.DataFrame) -> Cell:
    (printed,) = (
        number.value
        for number in printed_numbers("table-13")
        if (number.row, number.column) == (cell.row, cell.column)
    )
    n_pairs, note = len(CLASSES), ""
    if cell.column == "type2_errors":
        printed, n_pairs = printed / 2, math.comb(n_pairs, 2)
        note = "The thesis counts each pair twice."
    why = None
    if not rows["setting"].isin(TEST_SETTING.level).all():
        why = "Fewer and smaller images, smaller networks and fewer permutations."
    elif (rows["archive"] == "jpeg").any():
        why = "JPEG-compressed copies stand in for the original images."
    # Both counts are binomial at worst, with one rate if they agree; this is their difference's.
    rate = (printed + float(cell.value or 0) + 1) / (2 * n_pairs + 2)
    error = math.sqrt(2 * n_pairs * rate * (1 - rate))
    return replace(cell, printed_value=printed, printed_se=error, note=note, not_comparable=why)


def few_false_alarms(results: sstudy.Results) -> Iterator[Check]:
    rows = _thesis_rows(results).query("class_a == class_b")
    errors = sum(_errors(rows, _output(*variant)) for variant in VARIANTS) / len(VARIANTS)
    yield _mean_check("share of same-class pairs rejected", errors, high=0.25)


def _misses_saved(rows: pd.DataFrame, worse: str, better: str) -> Check:
    rows = rows[~_is_same(rows)]
    saved = _errors(rows, worse) - _errors(rows, better)
    return _mean_check(f"share of pairs missed, {worse} less {better}", saved, low=0)


def refits_help(results: sstudy.Results) -> Iterator[Check]:
    for average in ("mean", "median"):
        outputs = _output(average, "without"), _output(average, "with")
        yield _misses_saved(_thesis_rows(results), *outputs)


def median_beats_mean(results: sstudy.Results) -> Iterator[Check]:
    for refits in ("without", "with"):
        outputs = _output("mean", refits), _output("median", refits)
        yield _misses_saved(_thesis_rows(results), *outputs)


def _pair_tables(
    first: int, what: str, cells: Callable[..., Iterator[Cell]]
) -> Iterator[TableItem]:
    for number, (average, refits) in enumerate(VARIANTS, first):
        yield TableItem(
            id=f"table-{number}",
            title=f"{what}, by the {average} divergence {refits} refits",
            cells=partial(cells, output=_output(average, refits)),
            across="class_b",
            labels={"class_a": "Class"},
            digits=2,
            note=_CLASS_KEY,
        )


_CLASS_KEY = f"Classes: {', '.join(f'{k} {name}' for k, name in enumerate(CLASSES))}."
_SMOKE = "Three classes, 60 images of 4 x 4 pixels, and tiny, barely trained networks."
_OUTCOMES = "False alarms (E1), misses (E2) and right answers (G) at 5% on CIFAR-10"

EXPERIMENTS = [
    Experiment(
        name="vae-cifar-distances",
        study=distance_study,
        extras=["torch"],
        cpu_minutes={"smoke": 0.2, "laptop": 2.5, "full": 5000},
        departures={
            "smoke": _SMOKE,
            "laptop": "500 images of 8 x 8 pixels a side instead of 2500 of 32 x 32; three layers "
            "of 32 units and 8 latent variables; 4 refits of 2000 draws instead of 90 of 10,000.",
        },
        items=[
            FigureItem(
                id="figure-13",
                title="Divergences between the autoencoders of CIFAR-10's classes",
                note="Boxes show the quartiles and whiskers the 2% and 98% points; the diamond is "
                "the mean. A logarithmic axis replaces the thesis' zoomed panels.",
                draw=draw_distances,
                claims=[
                    Claim(
                        "A class is closer to itself than to the rest, on average.",
                        closest_to_itself,
                    ),
                    Claim(
                        "Within a class, the median is below the mean.", median_is_below_the_mean
                    ),
                ],
            )
        ],
    ),
    Experiment(
        name="vae-cifar-tests",
        study=pvalue_study,
        accepts="two-sample",
        extras=["torch"],
        cpu_minutes={"smoke": 0.2, "laptop": 4, "full": 28_000},
        departures={
            "smoke": _SMOKE,
            "laptop": "250 images of 8 x 8 pixels a side instead of 2500 of 32 x 32. The thesis' "
            "test has two layers of 16 units, 4 latent variables, 200 draws and 19 permutations, "
            "so its smallest p-value is 0.05.",
        },
        items=[
            *_pair_tables(5, "P-values between CIFAR-10's classes", pvalue_cells),
            *_pair_tables(9, _OUTCOMES, outcome_cells),
            TableItem(
                id="table-13",
                title="Errors at 5% on CIFAR-10's pairs of classes",
                cells=error_cells,
                labels={
                    "averaging": "Statistic",
                    "refits": "Refits",
                    "type1_errors": "False alarms on the same class",
                    "type2_errors": "Misses on different classes",
                },
                note="Each pair counts once: of ten classes, there are 10 and 45.",
                claims=[
                    Claim("The test performs well under the null.", few_false_alarms),
                    Claim("Refits raise the power.", refits_help),
                    Claim("The median misses fewer pairs than the mean.", median_beats_mean),
                ],
            ),
        ],
    ),
]
