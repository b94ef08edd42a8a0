"""Times the density estimators, and FlexCode beside PyPI's flexcode.

    OMP_NUM_THREADS=1 python benchmarks/densities.py [peer] [small] [large] [table-4]

Times are CPU seconds. "peer" needs the data sets of Table 17.
"""

import dataclasses
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
import tracemalloc
import venv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import interpolate

import sstudy_methods as sm
from sstudy_methods.inputs import Standardiser
from sstudy_studies.datasets.density_tasks import available_tasks

PEER = Path(__file__).parents[1] / ".peers" / "flexcode"
PEER_ROWS = {"spectroscopic_10000": 5000, "diamonds_blurred": 10_000}
N_GRID = 1000


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return call(), time.process_time() - started


def peer_python() -> Path:
    """Return the interpreter of an environment with flexcode, and with our own other packages."""
    python = PEER / "bin" / "python"
    if not python.exists():
        venv.create(PEER, with_pip=True)
        (site,) = PEER.glob("lib/*/site-packages")
        (site / "main.pth").write_text(sysconfig.get_path("purelib"))
        install = [python, "-m", "pip", "install", "-q", "--no-deps"]
        subprocess.run([*install, "flexcode==0.2.3", "pywavelets"], check=True)
    return python


@dataclasses.dataclass
class StoredDensities:
    """The peer's densities, in the form that `score_density` takes. X holds row numbers."""

    grid: np.ndarray
    densities: np.ndarray

    def pdf(self, X: np.ndarray, grid: np.ndarray) -> np.ndarray:
        lines = interpolate.make_interp_spline(self.grid, self.densities[X], k=1, axis=1)
        return np.nan_to_num(lines(grid, extrapolate=False)).clip(min=0)


def fit_and_predict(model: Any, X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> None:
    model.fit(X, y).pdf(X_test, np.linspace(0, 1, N_GRID))


def peer() -> None:
    import xgboost  # noqa: F401  The peer's imports are not timed either.

    print("| Data | Regressor | flexcode s | score | ours s | score | faster |")
    tasks = available_tasks()
    for name, n_rows in PEER_ROWS.items():
        split = dataclasses.replace(tasks[name], n_rows=n_rows).split(np.random.default_rng(0))
        scaler, y, y_test = Standardiser.fit(split.train_features), split.train_y, split.test_y
        X, X_test = map(scaler.transform, (split.train_features, split.test_features))
        for regressor in ("knn", "forest", "xgboost"):
            with tempfile.TemporaryDirectory() as folder:
                source, target = Path(folder, "in.npz"), Path(folder, "out.npz")
                np.savez(source, X=X, y=y, X_test=X_test, n_held=len(y) // 5, n_grid=N_GRID)
                script = Path(__file__).with_name("flexcode_peer.py")
                command = [peer_python(), "-W", "ignore", script, regressor, source, target]
                subprocess.run(command, check=True)
                theirs = dict(np.load(target))
            stored = StoredDensities(theirs["grid"], theirs["densities"])
            their_score = sm.score_density(stored, np.arange(len(y_test)), y_test, limits=(0, 1))
            model = sm.FlexCode(regressor, random_state=0)
            _, seconds = timed(partial(fit_and_predict, model, X, y, X_test))
            score = sm.score_density(model, X_test, y_test, limits=(0, 1))
            print(
                f"| {name} | {regressor} | {theirs['seconds']:.2f} | {their_score.score:.2f} "
                f"| {seconds:.2f} | {score.score:.2f} | {theirs['seconds'] / seconds:.1f}x |",
                flush=True,
            )


def gaussian_data(n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(n_rows, 5))
    return X, X @ np.linspace(0, 1, 5) + rng.normal(size=n_rows)


def bimodal_data(n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(n_rows, 5))
    return X, np.sin(2 * X[:, 0]) + rng.choice([-1, 1], n_rows) * X[:, 1] + rng.normal(
        0, 0.3, n_rows
    )


def small() -> None:
    print("| 500 rows | Estimator | fit s | score, mean of 3 samples |")
    for draw in (gaussian_data, bimodal_data):
        for make in (sm.GaussianLinear, sm.FlexCode, sm.CDFSNet):
            runs = []
            for seed in range(3):
                np.random.seed(seed)
                rng = np.random.default_rng(seed)
                model, seconds = timed(partial(make().fit, *draw(500, rng)))
                runs.append((seconds, model.score(*draw(2000, rng))))
            seconds, score = np.median(runs, axis=0)[0], np.mean(runs, axis=0)[1]
            print(
                f"| {draw.__name__} | {make.__name__} | {seconds:.2f} | {score:.4f} |", flush=True
            )


def large() -> None:
    rng = np.random.default_rng(0)
    print("| Estimator | pdf, 100,000 rows x 200 points, s | MB beyond the result |")
    (X, y), (X_new, _) = bimodal_data(2000, rng), bimodal_data(100_000, rng)
    for model in (sm.FlexCode("knn"), sm.FlexCode(), sm.CDFSNet(max_steps=300)):
        predict = partial(model.fit(X, y).pdf, X_new, np.linspace(-5, 5, 200))
        tracemalloc.start()
        result, seconds = timed(predict)
        extra = tracemalloc.get_traced_memory()[1] - result.nbytes
        tracemalloc.stop()
        print(f"| {model} | {seconds:.1f} | {extra / 1e6:.0f} |", flush=True)
    print("| Estimator | fit s: 100 rows | 10,000 | 1,000,000 |")
    for make in (sm.KDE, sm.FourierDensity, sm.BayesianFourierDensity):
        times = [timed(partial(make().fit, rng.gamma(3, size=n)))[1] for n in (100, 10**4, 10**6)]
        print(f"| {make.__name__} | {' | '.join(f'{one:.3f}' for one in times)} |", flush=True)


def table_4() -> None:
    with tempfile.TemporaryDirectory() as folder:
        before = os.times()
        command = ["-m", "sstudy", "reproduce", "table-4", "--workers", "1", "--out", folder]
        subprocess.run([sys.executable, *command], check=True)
        print(f"Table 4: {sum(os.times()[2:4]) - sum(before[2:4]):.1f} s")


PARTS = {"peer": peer, "small": small, "large": large, "table-4": table_4}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
