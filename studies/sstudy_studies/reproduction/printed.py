"""The numbers printed in the thesis' tables.

`published.csv` transcribes them from M. H. de A. Inácio (2020), *Conditional independence testing,
two sample comparison and density estimation using neural networks*, doctoral thesis, UFSCar-USP.
"""

import csv
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Printed:
    """A printed number, which is within `rounding` of the one that its author computed."""

    row: Mapping[str, str]
    column: str
    value: float
    se: float | None
    rounding: float


def printed_numbers(item_id: str) -> list[Printed]:
    """Return the numbers of a table such as "table-2"; other items have none."""
    return [
        Printed(
            row=dict(pair.split("=") for pair in line["row_keys"].split(";")),
            column=line["column"],
            value=math.nan if line["value"] == "NA" else float(line["value"]),
            se=float(line["se"]) if line["se"] else None,
            rounding=_rounding(line["value"]),
        )
        for line in _lines()
        if f"table-{line['table']}" == item_id
    ]


def address(row: Mapping[str, Any], column: str) -> tuple[frozenset[tuple[str, str]], str]:
    """Return what identifies a cell, whatever the order and types of its keys."""
    return frozenset((key, str(level)) for key, level in row.items()), column


@functools.cache
def _lines() -> list[dict[str, str]]:
    text = resources.files(__package__).joinpath("published.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))


def _rounding(text: str) -> float:
    decimals = len(text.partition(".")[2])
    # The thesis' whole numbers are counts, and exact.
    return 0.5 * 10**-decimals if decimals else 0.0
