"""Write comparison.csv and index.html."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path

from sstudy.results import Estimate, Table
from sstudy.results.files import write_text
from sstudy.results.report.page import render
from sstudy_studies.reproduction.catalogue import position
from sstudy_studies.reproduction.items import Made
from sstudy_studies.reproduction.request import Request
from sstudy_studies.reproduction.verdicts import Comparison, Verdict


def tally(comparisons: Sequence[Comparison]) -> str:
    """Return text such as "agrees 17, differs 1"."""
    counts = Counter(comparison.verdict for comparison in comparisons)
    return ", ".join(f"{verdict} {counts[verdict]}" for verdict in Verdict if counts[verdict])


def write_report(made: Sequence[Made], request: Request) -> Path:
    """Write both files for these items, and return the page's path."""
    made = sorted(made, key=lambda one: position(one.item))
    fields = [field.name for field in dataclasses.fields(Comparison)]
    Table(
        ["item", *fields, "scale", "departure"],
        [
            [
                one.item.id,
                *(value if value == value else None for value in dataclasses.astuple(comparison)),
                request.scale,
                one.departure,
            ]
            for one in made
            for comparison in one.comparisons or [_without_comparison(one)]
        ],
    ).write(request.out / "comparison.csv")
    page = render(
        resources.files(__package__).joinpath("index.html").read_text(encoding="utf-8"),
        title="Reproduction of Inácio (2020)",
        made=made,
        request=request,
        version=metadata.version("sstudy"),
        tally=tally,
        numbers=_numbers,
    )
    return write_text(request.out / "index.html", page)


def _without_comparison(made: Made) -> Comparison:
    """Every item has a line, so that none seems forgotten."""
    if not made.is_written:
        return Comparison(verdict=Verdict.NOT_RUN, reason=made.problem)
    why = "No printed number or stated conclusion is at hand for this item."
    return Comparison(verdict=Verdict.NOT_COMPARABLE, reason=why)


def _numbers(comparisons: Sequence[Comparison]) -> Table:
    def shown(value: float | str | None, se: float | None) -> object:
        if value is None or isinstance(value, str) or (se is None and value % 1 == 0):
            return int(value) if isinstance(value, float) else value
        return Estimate(value, se)

    return Table(
        ["Row", "Column", "Printed", "Ours", "Verdict", "Reason"],
        [
            [
                one.row,
                one.column,
                shown(one.printed, one.printed_se),
                shown(one.ours, one.ours_mcse),
                one.verdict,
                one.reason,
            ]
            for one in comparisons
        ],
    )
