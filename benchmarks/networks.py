"""Times the stacked trainer beside plain `torch.nn` networks, and GCIT.

    python benchmarks/networks.py [step] [test] [gcit] [power] [--device cuda]

Times are CPU time on one thread, or wall time on a GPU. `power` compares the compact and the
published network on the same data sets; the published one takes over an hour on one core.
"""

import argparse
import copy
import dataclasses
import itertools
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

import sstudy
import sstudy_methods as sm
from sstudy_studies.generators.independence import DISTRIBUTIONS, distribution_3, post_nonlinear

THESIS = sm.thesis_regressor().recipe
N_FITS = 100


def seconds(work: Callable[[], object], device: str, repeats: int = 1) -> float:
    clock = time.process_time if device == "cpu" else time.perf_counter
    times = []
    for _ in range(repeats):
        began = clock()
        work()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(clock() - began)
    return statistics.median(times)


def plain_network(device: str) -> tuple[nn.Module, torch.optim.Optimizer]:
    layers: list[nn.Module] = []
    for n_inputs in (2, 100, 100, 100, 100):
        layers += [nn.Linear(n_inputs, 100), nn.ELU(), nn.BatchNorm1d(100), nn.Dropout(0.5)]
    network = nn.Sequential(*layers, nn.Linear(100, 1)).to(device)
    for layer in network[::4]:
        nn.init.xavier_normal_(layer.weight, gain=math.sqrt(2))
        nn.init.zeros_(layer.bias)
    return network, torch.optim.Adamax(network.parameters(), THESIS.rate)


def plain_step(network: nn.Module, optimiser: torch.optim.Optimizer, rows: torch.Tensor) -> None:
    optimiser.zero_grad()
    nn.functional.mse_loss(network(rows[:, :2]), rows[:, 2:]).backward()
    optimiser.step()


def plain_fit(table: torch.Tensor) -> None:
    """Train the thesis' network from three starts, as an ordinary loop would."""
    validation, training = table.tensor_split([len(table) // 10])
    for _ in range(3):
        network, optimiser = plain_network(str(table.device))
        best_loss, best, n_stale = math.inf, {}, 0
        for epoch in itertools.count():
            size = THESIS.batch_rows(epoch, len(training))
            network.train()
            for rows in torch.randperm(len(training)).split(size)[: len(training) // size]:
                plain_step(network, optimiser, training[rows])
            with torch.no_grad():
                loss = nn.functional.mse_loss(network.eval()(validation[:, :2]), validation[:, 2:])
            n_stale += 1
            if loss < best_loss:
                best_loss, best, n_stale = loss.item(), copy.deepcopy(network.state_dict()), 0
            elif n_stale == THESIS.patience:
                break
            elif n_stale % (THESIS.patience // 3) == 0:
                network.load_state_dict(best)
                optimiser.param_groups[0]["lr"] /= 2


def step(device: str) -> None:
    n_steps, n_members = 90, 8 if device == "cpu" else N_FITS
    x, y, z = distribution_3(900, 0, np.random.default_rng(0))
    batch = torch.tensor(np.column_stack([x, z, y])[:300], dtype=torch.float32, device=device)
    plain = plain_network(device)

    def stacked(bfloat16: bool) -> None:
        recipe = dataclasses.replace(
            THESIS, growth=None, patience=None, steps=n_steps, bfloat16=bfloat16
        )
        model = sm.thesis_regressor(n_starts=1, device=device).set_params(recipe=recipe)
        model.fit_variants([np.tile(x[:, None], (n_members, 1, 1)), z], y)

    cases = {
        "eager nn.Module": lambda: [plain_step(*plain, batch) for _ in range(n_steps * n_members)],
        "stacked, float32": partial(stacked, False),
        "stacked, bfloat16": partial(stacked, True),
    }
    # Taking turns spreads any other load on the machine evenly.
    rounds = [[seconds(work, device) for work in cases.values()] for _ in range(5)]
    each = 1000 * np.median(rounds, axis=0) / (n_steps * n_members)
    for name, milliseconds in zip(cases, each, strict=True):
        print(f"5 x 100 step, {name}: {milliseconds:.3f} ms, {each[0] / milliseconds:.1f}x")


def test(device: str) -> None:
    sample = x, y, z = distribution_3(1000, 0.1, np.random.default_rng(0))
    table = torch.tensor(np.column_stack([x, z, y])[:900], dtype=torch.float32, device=device)
    options = {"learner": "network", "rng": 0, "device": device}
    sm.coinp(*sample, n_permutations=1, **options)
    # A CPU gains nothing more from a deeper stack, so a tenth of the fits is timed there.
    n_stacked = 10 if device == "cpu" else N_FITS
    published = partial(sm.published.coinp, *sample, n_permutations=n_stacked - 1, **options)
    single = partial(sm.thesis_regressor(device=device).fit, table[:, :2].cpu(), y[:900])
    plain = N_FITS / 6 * seconds(lambda: [plain_fit(table) for _ in range(6)], device)
    for name, taken in {
        "plain loop of the published fits": plain,
        "this trainer, one at a time": N_FITS * seconds(single, device, 5),
        "published.coinp, stacked": N_FITS / n_stacked * seconds(published, device, 3),
        "coinp, compact networks": seconds(partial(sm.coinp, *sample, **options), device, 3),
    }.items():
        print(f"99 permutations, {name}: {taken:.2f} s, {plain / taken:.1f}x")


def gcit(device: str) -> None:
    rng = np.random.default_rng(0)
    sm.gcit(*distribution_3(100, 0, rng), device=device)
    for n, dimension in [(1000, 1), (1000, 100), (10_000, 10), (100_000, 10)]:
        sample = post_nonlinear(n, 0, rng, dimension=dimension)
        taken = seconds(partial(sm.gcit, *sample, rng=0, device=device), device)
        print(f"gcit, {n} rows, {dimension} columns of z: {taken:.2f} s")
    sample = post_nonlinear(1000, 0, rng)
    taken = seconds(partial(sm.published.gcit, *sample, rng=0, device=device), device)
    print(f"published.gcit, 1000 rows, 10 columns of z: {taken:.2f} s")


def network_pvalue(
    distribution: int,
    b: float,
    test: Callable[..., sm.TestResult],
    rng: np.random.Generator,
    device: str,
) -> dict[str, float]:
    sample = DISTRIBUTIONS[distribution](1000, b, rng)
    result = test(*sample, learner="network", n_permutations=19, rng=rng, device=device)
    return {"pvalue": result.pvalue}


def power(device: str) -> None:
    tests = {"compact": sm.coinp, "published": sm.published.coinp}
    cases = [(2, 0.1), (3, 0.1), (4, 0.1), (5, 0.1), (6, 0.1), (6, 0.6)]
    study = sstudy.Study(
        network_pvalue,
        grid=[{"distribution": [number], "b": [b], "test": tests} for number, b in cases],
        replications=30,
        paired="test",
        gpus=0 if device == "cpu" else 0.125,
    )
    with tempfile.TemporaryDirectory() as folder:
        rates = study.run(f"{folder}/power.db").rejection_rate("pvalue", alpha=0.05)
    print(rates[["distribution", "b", "test", "estimate", "mcse"]].to_string(index=False))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (step, test, gcit, power)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["step", "test", "gcit"])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.parts:
        parts[name](arguments.device)
