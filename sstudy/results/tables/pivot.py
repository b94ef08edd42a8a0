"""Arrange a summary's rows as the cells of a table."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.measures.usable_rows import Shortfall, is_incomplete, n_used, replications_note
from sstudy.results.tables.cells import Estimate

MAX_CELLS = 2_000_000
_DIGITS, _MAX_DIGITS = 3, 12


def pivot(
    summary: pd.DataFrame,
    rows: levels.Factors,
    columns: levels.Factors,
    digits: int | None,
    labels: Mapping[str, str],
) -> tuple[list[str], list[list[object]], list[str]]:
    """Return a table's header, cells and notes."""
    if summary.empty:
        raise StudyError("The summary has no rows to put in a table.")
    across = levels.as_names(columns)
    down = levels.as_names(rows)
    if rows is None:
        down = levels.varying(summary, [k for k in levels.keys_of(summary) if k not in across])
    levels.require_separated(summary, down + across, "`rows` or `columns`")

    row_of, column_of = levels.group(summary, down), levels.group(summary, across)
    shape = (row_of.max() + 1, column_of.max() + 1)
    if shape[0] * shape[1] > MAX_CELLS:
        raise StudyError(
            f"A table holds at most {MAX_CELLS:,} cells; this one has {shape[0]:,} rows of "
            f"{shape[1]:,}. Keep fewer configurations."
        )
    body = np.full(shape, None, dtype=object)
    body[row_of, column_of] = estimates(summary, digits)

    stubs = [stub(summary[factor].take(levels.first_rows(row_of)), labels) for factor in down]
    cells = [[*names, *values] for *names, values in zip(*stubs, body, strict=True)]
    header = [labels.get(factor, factor) for factor in down]
    header += _headings(summary.take(levels.first_rows(column_of)), across, labels)
    return header, cells, _notes(summary)


def stub(column: pd.Series, labels: Mapping[str, str] | None = None) -> list[object]:
    """Return levels as cells: numbers stay numbers, and the rest become text."""
    return [
        (int(level) if level % 1 == 0 and abs(level) < 1e15 else level)
        if levels.is_number(level) and level == level
        else text
        for level, text in zip(column.tolist(), levels.label(column, labels), strict=True)
    ]


def _headings(firsts: pd.DataFrame, across: list[str], labels: Mapping[str, str]) -> list[str]:
    if not across:
        return [labels.get("estimate", "estimate")]
    return levels.describe(firsts, across, levels.brief(firsts, across, labels))


def estimates(summary: pd.DataFrame, digits: int | None) -> list[Estimate]:
    if digits is None:
        # Outputs and measures have scales of their own.
        scales = levels.group(summary, [key for key in ("output", "measure") if key in summary])
        typical = summary["mcse"].where(summary["mcse"] > 0).groupby(scales).transform("median")
        places = np.ceil(-np.log10(typical.fillna(1))).clip(_DIGITS, _MAX_DIGITS).astype(int)
    else:
        places = np.full(len(summary), digits)
    columns = summary["estimate"], summary["mcse"], places, is_incomplete(summary)
    return [Estimate(*cell) for cell in zip(*(column.tolist() for column in columns), strict=True)]


def _notes(summary: pd.DataFrame) -> list[str]:
    note = "Monte Carlo standard errors in parentheses."
    if "n_planned" not in summary:
        return [note]
    notes = [f"{note} {replications_note(summary, 'cell')}"]
    if (incomplete := is_incomplete(summary)).any():
        worst = summary[incomplete].iloc[[n_used(summary[incomplete]).argmin()]]
        notes.append(
            f"* Incomplete. The starred cell with fewest has {n_used(worst).item():,} of "
            f"{worst['n_planned'].item():,} replications ({Shortfall.of(worst)})."
        )
    return notes
