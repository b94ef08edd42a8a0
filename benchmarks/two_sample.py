"""Time vaecompare beside its authors' package, and measure its memory on CIFAR-10.

    python benchmarks/two_sample.py [peer] [sizes] [memory]

Times are CPU seconds on one thread. `memory` needs the CIFAR-10 data.
"""

import argparse
import json
import resource
import site
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import sstudy_methods as sm
from sstudy_methods.neural.settings import BatchGrowth, Recipe
from sstudy_studies.experiments.two_sample.vae_images import N_IMAGES, draw_images
from sstudy_studies.generators.two_sample import shift, shifted_mixture

N_ROWS = 1000
N_EPOCHS = 40
_ENVIRONMENT = Path(__file__).parents[1] / ".peers" / "vaecompare"

_PEER = """
import json, sys, time
import numpy as np, torch, vaecompare

np.infty = np.inf  # NumPy 2 dropped this name.
torch.set_num_threads(1)
rows, depth, epochs = json.load(sys.stdin)

def fit(**options):
    vae = vaecompare.VAE(
        num_layers_encoder=depth, num_layers_decoder=depth,
        gpu=False, dataloader_workers=0, verbose=0, **options,
    )
    began = time.process_time()
    vae.fit(np.array(rows)[:, None], nepoch=epochs)
    return time.process_time() - began

print(json.dumps([[fit(es=False) for _ in range(3)], [fit() for _ in range(3)]]))
"""


def seconds(call: Callable[[], Any], repeats: int = 3) -> float:
    """Return the median time of `call`."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    return statistics.median(times)


def time_peer(rows: np.ndarray, depth: int) -> list[float]:
    """Return the median time of `N_EPOCHS` epochs, and of a fit that stops by itself."""
    python = _ENVIRONMENT / "bin" / "python"
    if not python.exists():
        venv.create(_ENVIRONMENT, with_pip=True)
        install = [python, "-m", "pip", "install", "-q", "--no-deps", "vaecompare==1.0"]
        subprocess.run(install, check=True)
        # Both sides then run on the same torch.
        (packages,) = _ENVIRONMENT.glob("lib/*/site-packages")
        (packages / "main.pth").write_text("\n".join(site.getsitepackages()))
    request = json.dumps([rows.tolist(), depth, N_EPOCHS])
    reply = subprocess.check_output([python, "-I", "-c", _PEER], input=request, text=True)
    return [statistics.median(times) for times in json.loads(reply)]


def peer() -> None:
    x, y = shifted_mixture(N_ROWS, 0.25, np.random.default_rng(0))
    ours = seconds(partial(sm.vaecompare, x, y, n_permutations=99), repeats=5)
    print(f"sm.vaecompare, 99 permutations: {ours:.2f} s")
    recipe = Recipe(rate=1, batch_size=100, growth=BatchGrowth(), epochs=N_EPOCHS)
    steps = sum(N_ROWS // recipe.batch_rows(epoch, N_ROWS) for epoch in range(N_EPOCHS))
    for depth in (5, 10):
        epochs, fit = time_peer(x, depth)
        vae = sm.published.VAE(depth=depth, steps=steps, early_stopping=False)
        alone = seconds(partial(vae.fit, x))
        test = partial(sm.published.vaecompare, x, y, vae=vae, n_permutations=2, n_draws=10)
        stacked = seconds(test, repeats=1) / 6
        print(
            f"{depth} layers: their fit {fit:.2f} s, so their test {200 * fit:.0f} s, "
            f"{200 * fit / ours:.0f} times ours. An epoch: theirs {1000 * epochs / N_EPOCHS:.1f} "
            f"ms, ours {1000 * alone / N_EPOCHS:.1f} ms ({epochs / alone:.1f}x), "
            f"in a test {1000 * stacked / N_EPOCHS:.1f} ms ({epochs / stacked:.1f}x)."
        )


def sizes() -> None:
    for n, n_columns in [(100, 1), (1000, 10), (1000, 100), (1000, 1000), (5000, 10), (50_000, 10)]:
        x, y = shift(n, 0, np.random.default_rng(0), n_columns)
        tests = ["vaecompare", "mmd_fuse"] if n <= 1000 else ["vaecompare"]
        repeats = 3 if n * n_columns <= 10_000 else 1
        times = [f"{name} {seconds(partial(sm.get(name), x, y), repeats):.2f} s" for name in tests]
        print(f"{n} rows a side, {n_columns} columns: {', '.join(times)}")


def _peak_memory(name: str, options: dict[str, Any]) -> tuple[float, float]:
    _use_one_thread()
    x, y = draw_images(3, 5, N_IMAGES, 32, np.random.default_rng(0))
    taken = seconds(partial(sm.get(name), x, y, **options), repeats=1)
    unit = 1 if sys.platform == "darwin" else 1024
    return taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def memory() -> None:
    # More steps and permutations would add time alone: the batch is at its cap after 25 epochs.
    brief = {"vae": sm.published.VAE("bernoulli", steps=250), "n_permutations": 1}
    for name, options in [("vaecompare", {}), ("published.vaecompare", brief)]:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            taken, peak = fresh.submit(_peak_memory, name, options).result()
        print(f"{name} on {N_IMAGES} images a side: {taken:.1f} s, at most {peak:.2f} GB")


def _use_one_thread() -> None:
    threadpool_limits(1)
    torch.set_num_threads(1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, sizes, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    _use_one_thread()
    for name in parser.parse_args().parts:
        parts[name]()
