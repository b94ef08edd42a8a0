"""Find the best of the cells that compete with each other."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pandas as pd

from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.conventions import Convention, conventions, each_setting, quantities, settings
from sstudy.results.naming import Names
from sstudy.results.tables.cells import Estimate
from sstudy.results.tables.options import for_each_row
from sstudy.results.text import Numeral, join

Rule = str | Decimal
""""min", "max", or a target in the units that are printed."""


def mark_best(
    summary: pd.DataFrame,
    cells: list[Estimate],
    bold: Any,
    shown: Sequence[str],
    among: Sequence[str],
    names: Names,
) -> tuple[list[Estimate], str]:
    """Return the cells, with the best across `among` marked, and a note that gives the rules."""
    # Neither two measures nor two levels of a test are rivals.
    apart = [*quantities(summary), *settings(summary)]
    among = [factor for factor in among if factor not in apart]
    contests = levels.group(summary, [*(f for f in shown if f not in among), *apart])
    if contests.max() + 1 == len(summary):
        raise StudyError(
            "`bold` has nothing to compare: no row has two cells of one measure. Put the methods "
            "in `columns`, or name their factor in `among`."
        )
    choices = for_each_row(bold, summary)
    confidences = each_setting(summary, "confidence").tolist()
    rules = list(map(_rule, choices, conventions(summary), confidences, cells))
    for position, (choice, rule) in enumerate(zip(choices, rules, strict=True)):
        if choice is True and rule is None and (isinstance(bold, Mapping) or not _any(rules)):
            raise StudyError(
                f"Say which {names.quantity(summary.iloc[[position]]) or 'estimate'} is best: "
                "`bold` takes 'min', 'max' or a target such as 0.05, or one for each measure."
            )

    losses: dict[int, dict[int, Decimal]] = defaultdict(dict)
    for position, (cell, rule) in enumerate(zip(cells, rules, strict=True)):
        if rule is not None and not math.isnan(cell.value):
            losses[contests[position]][position] = _loss(cell, rule)
    marked = list(cells)
    for rivals in losses.values():
        least = min(rivals.values())
        for position, loss in rivals.items():
            if loss == least and len(rivals) > 1:
                marked[position] = replace(cells[position], is_best=True)
    return marked, _note(summary, cells, rules, among, names)


def _any(rules: Sequence[Rule | None]) -> bool:
    return any(rule is not None for rule in rules)


def _rule(choice: Any, known: Convention | None, confidence: float, cell: Estimate) -> Rule | None:
    if choice is True:
        choice = known and (confidence if known.best == "nominal" else known.best)
    if choice is None or choice is False:
        return None
    if isinstance(choice, str) and choice in ("min", "max"):
        return choice
    if not levels.is_number(choice) or not math.isfinite(choice):
        raise StudyError(
            "`bold` takes True, 'min', 'max' or a target, a list of measures, or a mapping from "
            f"measures to rules; got {choice!r}."
        )
    is_scaled = cell.unit == "%" and not (known and known.unit == "percent")
    return Decimal(f"{choice * (100 if is_scaled else 1):.12g}")


def _loss(cell: Estimate, rule: Rule) -> Decimal:
    # What is printed decides, and in decimals, so that 94.5 and 95.5 tie.
    value = Decimal(cell.rounded(cell.value))
    if isinstance(rule, Decimal):
        return abs(value - rule)
    return value if rule == "min" else -value


def _note(
    summary: pd.DataFrame,
    cells: Sequence[Estimate],
    rules: Sequence[Rule | None],
    among: Sequence[str],
    names: Names,
) -> str:
    subjects: dict[str, dict[str, None]] = defaultdict(dict)
    firsts = levels.first_rows(levels.group(summary, [*quantities(summary), *settings(summary)]))
    described = names.describe(summary.take(firsts), levels.varying(summary, quantities(summary)))
    for position, subject in zip(firsts, described, strict=True):
        rule = rules[position]
        if isinstance(rule, Decimal):
            subjects[join(["nearest", Numeral(f"{rule}{cells[position].unit}")], " ")][subject] = (
                None
            )
        elif rule:
            subjects["smallest" if rule == "min" else "largest"][subject] = None
    clauses = [
        join([rule, " (", join(names_, ", "), ")"]) if any(names_) else rule
        for rule, names_ in subjects.items()
    ]
    rivals = join([names.of(factor) or factor for factor in among], " and ")
    return join(["Bold marks the best ", rivals, ": ", join(clauses, ", "), "."]) if clauses else ""
