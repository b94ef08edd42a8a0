"""The look of every figure, and how one is saved."""

from __future__ import annotations

import io
import re
import textwrap
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.mathtext import MathTextParser

from sstudy.errors import StudyError
from sstudy.results.escaping import tex_as_unicode
from sstudy.results.files import PathLike, replacing
from sstudy.results.text import TeX, pieces, with_minus

# Okabe and Ito's colour-blind-safe palette, with its faint yellow last.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
MARKERS = ("o", "s", "^", "D", "v", "P", "<", "h", ">")
DASHES = (
    "-",
    (0, (4, 1.5)),
    (0, (1, 1.2)),
    (0, (5, 1.5, 1, 1.5)),
    (0, (9, 2)),
    (0, (3, 1, 1, 1, 1, 1)),
)
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8, "linestyle": (0, (3, 3)), "zorder": 1}

# A PDF's resolution is that of its dense clouds of points; the rest is drawn as vectors.
_DPI = {".png": 200, ".pdf": 300}
_CHARACTERS_PER_INCH = 12
_FORMULA = "\N{OBJECT REPLACEMENT CHARACTER}"


class Figure(matplotlib.figure.Figure):
    """A figure outside pyplot's global state: it needs no screen, and no closing."""

    def to_png(self, dpi: float = 110) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=dpi, bbox_inches="tight", metadata={"Software": None})
        return image.getvalue()

    def _repr_png_(self) -> bytes:
        return self.to_png()

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot, and show it."""
        from matplotlib import pyplot

        adopt: Any = lambda **_: self  # noqa: E731
        pyplot.figure(FigureClass=adopt)
        pyplot.show()


def restyled(look: Mapping[str, Any], **changes: Any) -> dict[str, Any]:
    return {**look, **changes}


def literal(text: object, inches: float | None = None) -> str:
    """Return a label for Matplotlib, in which only `TeX` is mathematics, broken to this width."""
    words = ""
    formulas: list[str] = []
    for piece in pieces(text):
        if not isinstance(piece, TeX):
            words += with_minus(piece).replace(_FORMULA, "")
            continue
        parts = piece.parts()
        words += _FORMULA.join(map(tex_as_unicode, parts[::2]))
        formulas += map(_formula, parts[1::2])
    if inches is not None:
        width = max(int(inches * _CHARACTERS_PER_INCH), 10)
        # A line never breaks inside "n = 100".
        lines = words.replace(" = ", "\0=\0").split("\n")
        words = "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in lines)
    between = words.replace("\0", " ").replace("$", r"\$").split(_FORMULA)
    return "".join(a + b for a, b in zip(between, [*formulas, ""], strict=True))


@lru_cache(maxsize=1024)
def _formula(source: str) -> str:
    formula = "$" + re.sub(r"\\([lgn]e)(?![a-zA-Z])", r"\\\1q", source) + "$"
    try:
        # Otherwise the fault would show only when the figure is saved.
        MathTextParser("path").parse(formula)
    except ValueError as error:
        reason = str(error).strip().splitlines()[-1]
        raise StudyError(
            f"Matplotlib, which knows a part of TeX, cannot draw ${source}$: {reason}"
        ) from None
    return formula


def new_figure(
    n_rows: int = 1,
    n_columns: int = 1,
    *,
    panel_size: tuple[float, float] | None = None,
    **subplot_options: Any,
) -> tuple[Figure, np.ndarray]:
    """Return a figure and a two-dimensional array of styled axes. Sizes are in inches."""
    width, height = panel_size or ((4.4, 3.2) if n_rows * n_columns == 1 else (2.8, 2.3))
    figure = Figure(figsize=(width * n_columns + 0.5, height * n_rows + 0.5), layout="constrained")
    axes = figure.subplots(n_rows, n_columns, squeeze=False, **subplot_options)
    for ax in axes.flat:
        ax.set_prop_cycle(color=PALETTE)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="0.92", linewidth=0.6)
        ax.set_axisbelow(True)
        ax.tick_params(labelsize=9)
    return figure, axes


def save_figure(figure: matplotlib.figure.Figure, stem: PathLike) -> list[Path]:
    """Write `stem`.png and `stem`.pdf, or one file if `stem` ends in one of these.

    The files carry no date, so the same figure gives the same bytes.
    """
    named = Path(stem).suffix.lower() in _DPI
    paths = [Path(stem)] if named else [Path(f"{stem}{suffix}") for suffix in _DPI]
    for path in paths:
        # Publishers refuse Matplotlib's default Type 3 fonts.
        with replacing(path) as scratch, matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(
                scratch,
                format=path.suffix[1:].lower(),
                dpi=_DPI[path.suffix.lower()],
                bbox_inches="tight",
                metadata={"CreationDate": None},
            )
    return paths
