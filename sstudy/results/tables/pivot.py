"""Arrange a summary's rows as the cells of a table."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sstudy.errors import StudyError
from sstudy.results import conventions, levels
from sstudy.results.measures.usable_rows import Shortfall, is_incomplete, n_used, replications_note
from sstudy.results.messages import listing
from sstudy.results.naming import Labels, Names, nested_order
from sstudy.results.tables.best import mark_best
from sstudy.results.tables.cells import Estimate
from sstudy.results.tables.grid import Heading
from sstudy.results.tables.options import by_name, for_each_row, require_known
from sstudy.results.text import Numeral

MAX_CELLS = 2_000_000
_DIGITS, _PERCENT_DIGITS, _MAX_DIGITS, _MAX_DIGITS_ASKED = 3, 1, 12, 20


def pivot(
    summary: pd.DataFrame,
    *,
    rows: levels.Factors,
    columns: levels.Factors,
    measures: levels.Factors,
    digits: Any,
    percent: Any,
    bold: Any,
    among: levels.Factors,
    labels: Labels | None,
) -> tuple[list[Heading], list[list[object]], list[str], int]:
    """Return a table's header, cells and notes, and how many of its columns label the rows."""
    chosen = conventions.choose(summary, measures)
    percent, bold = by_name([percent] if isinstance(percent, str) else percent), by_name(bold)
    for argument, option in {"digits": digits, "percent": percent, "bold": bold}.items():
        require_known(option, argument, summary)
    if chosen.empty:
        raise StudyError("The summary has no rows to put in a table.")
    summary = chosen.reset_index(drop=True)
    across, down = levels.as_names(columns), levels.as_names(rows)
    if rows is None:
        down = levels.varying(summary, [k for k in levels.keys_of(summary) if k not in across])
    if twice := [factor for factor in down + across if (down + across).count(factor) > 1]:
        raise StudyError(f"`rows` and `columns` name {twice[0]!r} twice; it has one place.")
    levels.require_separated(summary, down + across, "`rows` or `columns`")

    row_of, column_of = nested_order(summary, down), nested_order(summary, across)
    shape = (row_of.max() + 1, column_of.max() + 1)
    if shape[0] * shape[1] > MAX_CELLS:
        raise StudyError(
            f"A table holds at most {MAX_CELLS:,} cells; this one has {shape[0]:,} rows of "
            f"{shape[1]:,}. Keep fewer configurations."
        )
    names, notes = Names(summary, labels), _notes(summary, down + across)
    found = estimates(summary, digits, percent)
    if bold is not None and bold is not False:
        rivals = levels.as_names(among) or across
        levels.require_factors(rivals, down + across)
        judged = conventions.with_confidence(summary, None)
        found, note = mark_best(judged, found, bold, down + across, rivals, names)
        notes[1:1] = [note] * bool(note)
    elif among is not None:
        raise StudyError(
            f"`among` ({listing(levels.as_names(among))}) means nothing without `bold`."
        )
    body = np.full(shape, None, dtype=object)
    body[row_of, column_of] = found

    stubs = [stub(summary[factor].take(levels.first_rows(row_of)), names) for factor in down]
    cells = [[*words, *values] for *words, values in zip(*stubs, body, strict=True)]
    headings = _headings(summary.take(levels.first_rows(column_of)), across, names)
    return [*map(names.of, down), *headings], cells, notes, len(down)


def stub(column: pd.Series, names: Names | None = None) -> list[object]:
    """Return levels as cells: numbers stay numbers, and the rest become text."""

    def number(text: str) -> float:
        value = int(text) if text.lstrip("-").isdigit() else float(text)
        return int(value) if value % 1 == 0 and abs(value) < 1e15 else value

    texts = (names or Names(column.to_frame(), None)).levels(column)
    return [number(text) if isinstance(text, Numeral) else text for text in texts]


def _headings(firsts: pd.DataFrame, across: list[str], names: Names) -> Sequence[Heading]:
    if not across:
        return [names.of("estimate")]
    lines = [names.describe(firsts, [factor]) for factor in across]
    return lines[0] if len(lines) == 1 else list(zip(*lines, strict=True))


def estimates(summary: pd.DataFrame, digits: Any, percent: Any = False) -> list[Estimate]:
    if "mcse" not in summary:
        raise StudyError("The summary has no `mcse` column. Table.from_frame takes any frame.")
    factors, units = [], []
    for asked, known in zip(
        for_each_row(percent, summary), conventions.conventions(summary), strict=True
    ):
        if not isinstance(asked, bool | None):
            raise StudyError(f"`percent` takes True or a list of measures; got {percent!r}.")
        unit = known.unit if known else "share"
        # True for a whole table means its shares: a bias or an MSE has units of its own.
        is_scaled = bool(asked) and unit != "percent" and (percent is not True or unit == "share")
        factors.append(100 if is_scaled else 1)
        units.append("%" if is_scaled or unit == "percent" else "")
    value = summary["estimate"].to_numpy(float, na_value=np.nan) * factors
    mcse = summary["mcse"].to_numpy(float, na_value=np.nan) * factors
    places = _digits(summary, mcse, np.array(units) == "%", digits)
    columns = value.tolist(), mcse.tolist(), places, is_incomplete(summary).tolist(), units
    return [Estimate(*cell) for cell in zip(*columns, strict=True)]


def _digits(
    summary: pd.DataFrame, mcse: np.ndarray, is_percent: np.ndarray, asked: Any
) -> list[int]:
    """Where no digits are asked for, show enough that a typical error is not zero."""
    scales = levels.group(summary, conventions.quantities(summary))
    typical = pd.Series(mcse).where(mcse > 0).groupby(scales).transform("median").fillna(1)
    fewest = np.where(is_percent, _PERCENT_DIGITS, _DIGITS)
    enough = np.ceil(-np.log10(typical.to_numpy())).clip(fewest, _MAX_DIGITS).astype(int).tolist()
    choices = for_each_row(asked, summary)
    for choice in choices:
        is_whole = isinstance(choice, numbers.Integral) and not isinstance(choice, bool)
        if choice is not None and not (is_whole and 0 <= choice <= _MAX_DIGITS_ASKED):
            raise StudyError(
                f"`digits` takes a whole number from 0 to {_MAX_DIGITS_ASKED}, or one for each "
                f"measure; got {choice!r}."
            )
    return [own if own is not None else usual for own, usual in zip(choices, enough, strict=True)]


def _notes(summary: pd.DataFrame, shown: Sequence[str]) -> list[str]:
    sentences = ["Monte Carlo standard errors in parentheses."]
    if "n_planned" in summary:
        sentences.append(replications_note(summary, "cell"))
    notes = [" ".join([*sentences, *conventions.settings_notes(summary, shown)])]
    if (incomplete := is_incomplete(summary)).any():
        worst = summary[incomplete].iloc[[n_used(summary[incomplete]).argmin()]]
        notes.append(
            f"* Incomplete. The starred cell with fewest has {n_used(worst).item():,} of "
            f"{worst['n_planned'].item():,} replications ({Shortfall.of(worst)})."
        )
    return notes
