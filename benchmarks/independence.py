"""Times the conditional-independence tests beside nnperm and causal-learn, and compares answers.

Usage: python benchmarks/independence.py [speed] [agreement] [growth]
Times are CPU time on one thread.
"""

import contextlib
import io
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import sstudy_methods as sm
from sstudy_studies.generators import independence as generators

_PEERS = Path(__file__).parents[1] / ".peers" / "independence"
_PACKAGES = ["nnperm==0.0.1", "causal-learn==0.1.4.8", "momentchi2==0.1.8"]


def install_peers() -> None:
    if not _PEERS.exists():
        options = ["-q", "--no-deps", "--target", str(_PEERS)]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *_PACKAGES], check=True)
    sys.path.append(str(_PEERS))


def nnperm_linear(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> float:
    from nnperm import NNPTest

    # Its count of permutations includes the real data.
    with contextlib.redirect_stdout(io.StringIO()):
        return NNPTest(z, y, x[:, None], nperm=100, estimator="linear").pvalue


def peer_kci(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[float, float]:
    from causallearn.utils.KCI.KCI import KCI_CInd

    return KCI_CInd().compute_pvalue(x[:, None], y[:, None], z)


def peer_rcot(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[float, float]:
    from causallearn.utils.RCIT.RCIT import RCIT

    return RCIT(rcit=False).compute_pvalue(x[:, None], y[:, None], z)


def milliseconds(test: Callable[..., Any], sample: generators.Sample) -> float:
    """Return the median of calls that take about a second, after one to warm up."""
    test(*sample)
    times: list[float] = []
    while sum(times) < 1 or len(times) < 3:
        began = time.process_time()
        test(*sample)
        times.append(time.process_time() - began)
    return 1000 * float(np.median(times))


def speed() -> None:
    rng = np.random.default_rng(0)
    samples = [generators.distribution_3(1000, 0.1, rng), generators.post_nonlinear(1000, 0, rng)]
    rows = {
        'published.coinp, learner="linear"': (sm.published.coinp, nnperm_linear),
        'coinp, learner="linear"': (partial(sm.coinp, learner="linear"), nnperm_linear),
        **{name: (sm.get(name), None) for name in ("coinp", "cpi", "gcm", "pcm")},
        'coinp, learner="network"': (partial(sm.coinp, learner="network"), None),
        "kci": (sm.kci, peer_kci),
        "rcot": (sm.rcot, peer_rcot),
    }
    print("| Test | 1 column of z | Peer | 10 columns | Peer |\n|---|--:|--:|--:|--:|")
    for name, (ours, peer) in rows.items():
        cells = []
        for sample in samples:
            own = milliseconds(ours, sample)
            theirs = peer and milliseconds(peer, sample)
            cells += [f"{own:.1f} ms", f"{theirs:.0f} ms ({theirs / own:.0f}x)" if theirs else ""]
        print(f"| {' | '.join([name, *cells])} |", flush=True)


def agreement() -> None:
    rng = np.random.default_rng(1)
    draws = [generators.distribution_3, generators.proxy, generators.interaction]
    gaps = []
    for sample in (draw(n, b, rng) for draw in draws for n in (150, 400) for b in (0, 0.2)):
        ours, (pvalue, statistic) = sm.kci(*sample, correct_leverage=False), peer_kci(*sample)
        gaps.append([abs(ours.statistic / statistic - 1), abs(ours.pvalue - pvalue)])
    print("kci: largest relative gap in the statistic {:.1e}, in p {:.1e}".format(*np.max(gaps, 0)))
    # RCoT's features are random, so only its rejection rates can be compared.
    np.random.seed(1)
    for draw, n, b in [(draws[1], 500, 0), (draws[1], 500, 0.3), (draws[2], 500, 0)]:
        samples = [draw(n, b, rng) for _ in range(300)]
        pvalues = np.array([[sm.rcot(*one).pvalue, peer_rcot(*one)[0]] for one in samples])
        rates = np.mean(pvalues <= 0.05, axis=0)
        print(f"rcot on {draw.__name__}, n={n}, b={b}: rejects {rates[0]:.3f}, peer {rates[1]:.3f}")


def growth() -> None:
    sizes = [1000, 10_000, 100_000]
    rng = np.random.default_rng(2)
    samples = [generators.post_nonlinear(n, 0, rng, links="nonlinear") for n in sizes]
    print(f"| Test | {' | '.join(f'n = {n:,}' for n in sizes)} |\n|---|--:|--:|--:|")
    for name in ("coinp", "cpi", "gcm", "pcm", "rcot", "published.coinp"):
        cells = []
        for sample in samples:
            tracemalloc.start()
            sm.get(name)(*sample, rng=0)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            began = time.process_time()
            sm.get(name)(*sample, rng=0)
            cells.append(f"{time.process_time() - began:.3f} s, {peak / 1e6:.0f} MB")
        print(f"| {' | '.join([name, *cells])} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, agreement, growth)}
    install_peers()
    import torch

    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
