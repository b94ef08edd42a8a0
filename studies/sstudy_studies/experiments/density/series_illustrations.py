"""Figures 32 and 33: terms of the Fourier series, and CDFSNet's links (thesis, chapter 6)."""

import matplotlib.figure
import numpy as np

from sstudy.results.plots import DASHES, new_figure
from sstudy_methods.density import series
from sstudy_studies.experiment import Check, Claim, Experiment, FigureItem

_INPUTS = np.linspace(-2, 7, 901)
_LINKS = {"Softplus": np.logaddexp(0, _INPUTS), "Exponential": np.exp(_INPUTS), "Identity": _INPUTS}


def draw_terms() -> matplotlib.figure.Figure:
    figure, ((ax,),) = new_figure()
    y = np.linspace(0, 1, 501)
    terms = np.column_stack([np.ones_like(y), series.terms("fourier", 6, y)])
    for index, dashes in zip((0, 2, 4, 6), DASHES, strict=False):
        ax.plot(y, terms[:, index], linestyle=dashes, label=rf"$\phi_{index}$")
    ax.set(xlim=(0, 1), xlabel="$y$", ylabel=r"$\phi_i(y)$")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def draw_links() -> matplotlib.figure.Figure:
    figure, ((ax,),) = new_figure(panel_size=(3.4, 3.4))
    for (name, values), dashes in zip(_LINKS.items(), DASHES, strict=False):
        ax.plot(_INPUTS, values, linestyle=dashes, label=name)
    ax.set(xlim=(-2, 7), ylim=(-2, 7), aspect=1, xlabel="Input", ylabel="Output")
    ax.legend(frameon=False, loc="lower right")
    return figure


def softplus_is_closer(_: object = None) -> list[Check]:
    margins = np.abs(_LINKS["Exponential"] - _INPUTS) - np.abs(_LINKS["Softplus"] - _INPUTS)
    return [Check("least margin on [-2, 7]", float(margins.min()), low=0)]


EXPERIMENT = Experiment(
    name="series-illustrations",
    items=[
        FigureItem(id="figure-32", title="Some terms of the Fourier series", draw=draw_terms),
        FigureItem(
            id="figure-33",
            title="The softplus, exponential and identity functions",
            draw=draw_links,
            claims=[
                Claim("Softplus is always closer to the identity than exp is.", softplus_is_closer)
            ],
        ),
    ],
)
