"""What an experiment declares: its study at each scale, and the tables and figures drawn from it.

Every `Experiment` found at the top level of a module in `sstudy_studies.experiments` becomes part
of ``sstudy reproduce``. `experiments/classical_tests.py` is a short and complete example.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import matplotlib.figure

    from sstudy import Results, Study
    from sstudy_methods.registry import Kind

Scale = Literal["smoke", "laptop", "full"]
Added = Mapping[str, Callable[..., Any]]
"""A user's methods by label: tests for `calls.pvalue_of`, or functions that make an estimator."""


class NotComparable(Exception):
    """Raised by a claim's checks when these results cannot speak to it; the message says why."""


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One entry of a table. `row` and `column` also find the printed number in published.csv.

    Attributes
    ----------
    value
        A number, or text such as "E1". None and NaN mean that it has not run.
    mcse, n
        The Monte Carlo standard error, if any, and the number of replications behind it.
    n_missing
        Replications that failed, gave no finite value or have not run.
    not_comparable
        Why `value` cannot be tested against the printed number, if it cannot.
    printed_value, printed_se, note
        What to use in place of a slip in the paper or an error that it does not print, and why.
    """

    row: Mapping[str, Any]
    column: str
    value: float | str | None
    mcse: float | None = None
    n: int | None = None
    n_missing: int = 0
    not_comparable: str | None = None
    printed_value: float | None = None
    printed_se: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Check:
    """Part of a claim: the true value behind `estimate` lies between `low` and `high`.

    With `mcse` 0 it is an exact statement. `n` is the number of replications, for a t reference.
    If `is_rate`, the estimate is a share of them, and is tested exactly.
    """

    label: str
    estimate: float
    mcse: float = 0.0
    low: float = field(default=-math.inf, kw_only=True)
    high: float = field(default=math.inf, kw_only=True)
    n: int | None = field(default=None, kw_only=True)
    is_rate: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Claim:
    """A conclusion that the paper states, and the checks that it implies.

    It agrees if every check holds significantly, differs if any fails significantly (after Holm's
    adjustment), and is otherwise inconclusive. The checks never see a user's added methods.
    """

    text: str
    checks: Callable[[Results], Iterable[Check]]


@dataclass(frozen=True, kw_only=True)
class Item:
    """A table or figure. `id` names it on the command line, and names its files."""

    id: str
    title: str
    claims: Sequence[Claim] = ()
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class TableItem(Item):
    """Rows and columns appear in the order in which `cells` first gives them.

    Attributes
    ----------
    across
        A key of the cells' rows whose levels become columns.
    labels
        Text to show for keys, levels and columns, such as ``{"ks": "Kolmogorov-Smirnov"}``.
    digits
        Decimals shown for floats.
    """

    cells: Callable[[Results], Iterable[Cell]]
    across: str | None = None
    labels: Mapping[Any, str] = field(default_factory=dict)
    digits: int = 3


@dataclass(frozen=True, kw_only=True)
class FigureItem(Item):
    """`draw` takes the results, or nothing if the experiment has no study.

    `title` is the caption, so the figure needs none of its own.
    """

    draw: Callable[..., matplotlib.figure.Figure]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """One study and the items drawn from it.

    Attributes
    ----------
    name
        The study's name in the store, the same at every scale so that results are reused.
        On the command line it selects all the items.
    study
        Builds the study for a scale, with the added methods as further levels of a paired
        factor. It may raise `MissingData`. None if the items need no simulation.
    cpu_minutes
        The time budget of each scale, on one core.
    departures
        How each scale departs from the paper; a scale that is left out does not.
    accepts
        The kind of method that ``--add`` can put into it.
    extras
        Optional dependencies that running it needs, such as "torch".
    in_paper
        False for a study of our own, which runs only when named.
    """

    name: str
    items: Sequence[TableItem | FigureItem]
    study: Callable[[Scale, Added], Study] | None = None
    cpu_minutes: Mapping[Scale, float] = field(default_factory=dict)
    departures: Mapping[Scale, str] = field(default_factory=dict)
    accepts: Kind | None = None
    extras: Sequence[str] = ()
    in_paper: bool = True
