"""CPU seconds of every analysis, on a small study and on two with a million rows.

    python benchmarks/results.py [FOLDER]

The stores are made by real runs (about a minute), and kept in FOLDER if one is given.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import sstudy
from sstudy.results import Table

METHODS, SHIFTS = ["a", "b", "c", "d"], [0, 0.5, 1, 2, 3]
# Levels of `setting` and replications; each level makes 20 configurations.
SHAPES = {"20 x 100": (1, 100), "20 x 50,000": (1, 50_000), "10,000 x 100": (500, 100)}


def draw(setting: int, shift: float, method: str, rng: np.random.Generator) -> dict[str, float]:
    u, v, w = rng.random(3).tolist()
    # A few missing values make the configurations differ in size, which is the slow case.
    pvalue = u ** (1 + shift) if w > 0.02 else np.nan
    return {
        "pvalue": pvalue,
        "b": shift + v - 0.5 + w * METHODS.index(method) / 9,
        "se": 0.3 + w / 9,
    }


def draw_vector(setting: int, shift: float, method: str, rng: np.random.Generator) -> Any:
    return {"coef": dict(zip("xyz", rng.random(3).tolist(), strict=True))}


def analyses(
    results: sstudy.Results, vectors: sstudy.Results, folder: Path
) -> dict[str, Callable[[], Any]]:
    frame, one = results.frame(), results.filter(setting=0)
    estimator = {"estimate": "b", "truth": "shift", "se": "se"}
    factors = results.factors
    return {
        "frame": results.frame,
        "from_frame": lambda: sstudy.Results.from_frame(frame, factors=factors),
        "filter": lambda: results.filter(method=["a", "b"]),
        "progress, failures, warnings": lambda: (
            results.progress(),
            results.failures(),
            results.warnings(),
        ),
        "summary": results.summary,
        "rejection_rate": lambda: results.rejection_rate("pvalue"),
        "performance": lambda: results.performance(**estimator, reference="a"),
        "differences": lambda: results.differences("b", "a"),
        "size_adjusted_power": lambda: results.size_adjusted_power("pvalue", {"shift": 0}),
        "calibration": lambda: results.calibration("pvalue"),
        "rejection_rate, three alphas": lambda: results.rejection_rate("pvalue", [0.01, 0.05, 0.1]),
        "assign": lambda: results.assign(low=lambda d: d.b - d.se, hit=lambda d: d.pvalue < 0.05),
        "where": lambda: results.where(lambda d: d.se < 0.4),
        "complete": lambda: results.complete("method"),
        "pool": lambda: results.pool("shift"),
        "pool and performance": lambda: results.pool("shift").performance(**estimator),
        "unnest, 3 terms": lambda: vectors.unnest("coef"),
        "statistic (bootstrap)": lambda: results.statistic(lambda d: d.b.sum() / d.se.sum()),
        "table, saved": lambda: results.table("b", columns="method").save(folder / "table"),
        "Table.from_summary": lambda: Table.from_summary(results.summary()).to_html(),
        "export to CSV": lambda: results.export(folder / "rows.csv"),
        "export to Parquet": lambda: results.export(folder / "rows.parquet"),
        "report": lambda: results.report(folder / "report.html"),
        "plot_power": lambda: results.plot_power(
            "pvalue", "setting", hue="method", col="shift"
        ).to_png(),
        "plot_mean": lambda: results.plot_mean("b", "setting", hue="method", col="shift").to_png(),
        "plot_nested_loop": lambda: results.plot_nested_loop(
            "b", hue="method", loops=["setting"], row="shift"
        ).to_png(),
        "plot_pvalues, 20 curves": lambda: one.plot_pvalues(
            "pvalue", hue="method", col="shift", band="null"
        ).to_png(),
        "plot_zip, 20 panels": lambda: one.plot_zip(**estimator).to_png(),
        "plot_estimate_vs_se, 20 panels": lambda: one.plot_estimate_vs_se("b", "se").to_png(),
        "plot_bland_altman, 15 panels": lambda: one.plot_bland_altman("b", "a").to_png(),
        "plot_distributions": lambda: one.plot_distributions("b", "method").to_png(),
        "plot_heatmap": lambda: results.plot_heatmap("b", "setting", "shift").to_png(),
        "plot_lollipop, 20 stems": lambda: one.plot_lollipop("b", "method", col="shift").to_png(),
    }


def cpu_seconds(call: Callable[[], Any]) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


def measure(folder: Path, n_settings: int, replications: int) -> dict[str, float]:
    db = folder / f"{n_settings}-{replications}.db"
    grid = {"setting": list(range(n_settings)), "shift": SHIFTS, "method": METHODS}
    sstudy.Study(draw, grid=grid, replications=replications, paired="method").run(db, workers=1)
    vectors = db.with_suffix(".vectors")
    sstudy.Study(draw_vector, grid=grid, replications=replications).run(vectors, workers=1)
    seconds = {"load(db).frame()": cpu_seconds(lambda: sstudy.load(db).frame())}
    calls = analyses(sstudy.load(db), sstudy.load(vectors), folder)
    return seconds | {name: cpu_seconds(call) for name, call in calls.items()}


def main(folder: Path) -> None:
    warnings.simplefilter("ignore", sstudy.SstudyWarning)
    measure(folder, 1, 5)  # Loads the libraries.
    columns = [measure(folder, *shape) for shape in SHAPES.values()]
    rows = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]]
    print(Table(["Configurations x replications", *SHAPES], rows).to_markdown())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
