"""Figures 3 and 7-10: random networks, and error against width (thesis, 2.6 and 3.4.3)."""

from __future__ import annotations

import dataclasses
from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd

import sstudy
import sstudy_methods
import sstudy_studies
from sstudy_methods.neural.regressor import NetworkRegressor
from sstudy_methods.neural.settings import BatchGrowth, Recipe, thesis_architecture
from sstudy_studies.experiment import Added, Check, Claim, Experiment, FigureItem, Scale
from sstudy_studies.generators.networks import NOISE_VARIANCE, random_network, waves
from sstudy_studies.summaries import checks

N_ROWS = 1000
WIDTHS = np.linspace(50, 500, 14).astype(int).tolist()
ERRORS = {"train_mse": "Training rows", "test_mse": "Test rows"}


def fit_network(
    width: int, dropout: bool, batch_norm: bool, epochs: int, rng: np.random.Generator, device: str
) -> dict[str, float]:
    train, test = waves(N_ROWS, rng), waves(N_ROWS, rng)
    model = NetworkRegressor(
        architecture=dataclasses.replace(
            thesis_architecture(depth=2, width=width),
            dropout=0.5 * dropout,
            norm="batch" if batch_norm else None,
        ),
        recipe=Recipe(
            rate=0.7,
            batch_size=100,
            optimiser="adamax",
            growth=BatchGrowth(),
            epochs=epochs,
            patience=30,
        ),
        standardise="inputs",
        # As in the authors' code, every data set gets the same initial weights.
        random_state=0,
        device=device,
    ).fit(*train)
    return {
        name: float(np.mean((model.predict(features) - y) ** 2))
        for name, (features, y) in zip(ERRORS, (train, test), strict=True)
    }


def study(scale: Scale, added: Added) -> sstudy.Study:
    widths, epochs, replications = {
        "smoke": ([50, 84], 5, 2),
        "laptop": ([50, 119, 223, 361, 500], 100, 15),
        "full": (WIDTHS, 100, 1200),
    }[scale]
    return sstudy.Study(
        fit_network,
        name="network-width",
        grid={
            "width": widths,
            "dropout": [True, False],
            "batch_norm": [True, False],
            "epochs": [epochs],
        },
        replications=replications,
        paired=["width", "dropout", "batch_norm"],
        depends_on=[sstudy_studies, sstudy_methods],
    )


def draw_random_networks() -> matplotlib.figure.Figure:
    from sstudy.results.plots import new_figure

    figure, ((axes,),) = new_figure()
    inputs, rng = np.linspace(-1, 1, 1001), np.random.default_rng(0)
    for colour in matplotlib.colormaps["tab10"](range(10)):
        axes.plot(inputs, random_network(inputs, rng) / 1e6, color=colour, linewidth=1.2)
    axes.set(xlabel="Input", ylabel="Output (millions)", xlim=(-1, 1))
    return figure


def draw_errors(results: sstudy.Results, **setting: bool) -> matplotlib.figure.Figure:
    from sstudy.results.plots import plot_estimates

    chosen = results.filter(**setting)
    summary = pd.concat(
        chosen.summary(output, confidence=0.9).assign(error=label)
        for output, label in ERRORS.items()
    )
    figure = plot_estimates(
        summary,
        "width",
        hue="error",
        xscale="linear",
        confidence=0.9,
        guide=NOISE_VARIANCE,
        xlabel="Units in each hidden layer",
        ylabel="Mean squared error",
    )
    if summary["estimate"].max() > 5 * NOISE_VARIANCE:
        top = 2 * np.nanmax(summary[["estimate", "ci_high"]])
        figure.axes[0].set(ylim=(0.8 * NOISE_VARIANCE, top), yscale="log")
    return figure


def stays_above_the_noise(results: sstudy.Results, **setting: bool) -> list[Check]:
    errors = results.filter(**setting).summary("test_mse")
    return checks(errors, "test error", low=NOISE_VARIANCE)


def width_figure(number: int, dropout: bool, batch_norm: bool) -> FigureItem:
    first, second = ("with" if used else "without" for used in (dropout, batch_norm))
    return FigureItem(
        id=f"figure-{number}",
        title=f"Error against width, {first} dropout and {second} batch normalisation",
        draw=partial(draw_errors, dropout=dropout, batch_norm=batch_norm),
        note="The horizontal line is the noise variance. At the authors' learning rate of 0.7, "
        "training is stable only with both dropout and batch normalisation; otherwise a few "
        "extreme fits can dominate a mean. The thesis draws no conclusion, so the claim is ours.",
        claims=[
            Claim(
                "The test error stays above the noise variance at every width.",
                partial(stays_above_the_noise, dropout=dropout, batch_norm=batch_norm),
            )
        ],
    )


RANDOM_NETWORKS = Experiment(
    name="random-networks",
    items=[
        FigureItem(
            id="figure-3",
            title="Ten untrained ReLU networks with four hidden layers of 100 units",
            draw=draw_random_networks,
            note="The thesis says three hidden layers; its code has four.",
        )
    ],
)

NETWORK_WIDTH = Experiment(
    name="network-width",
    study=study,
    extras=["torch"],
    cpu_minutes={"smoke": 0.1, "laptop": 5, "full": 800},
    departures={
        "smoke": "2 widths, 5 epochs and 2 data sets.",
        "laptop": "5 of the 14 widths, and 15 data sets instead of 1200.",
    },
    items=[
        width_figure(7, True, True),
        width_figure(8, False, True),
        width_figure(9, True, False),
        width_figure(10, False, False),
    ],
)
