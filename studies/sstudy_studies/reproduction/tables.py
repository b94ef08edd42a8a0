"""Lay a table's cells out in rows and columns."""

import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sstudy.errors import StudyError
from sstudy.results import Estimate, Table
from sstudy_studies.experiment import Cell, TableItem


def save_table(table: TableItem, cells: Sequence[Cell], notes: Sequence[str], stem: Path) -> Table:
    """Write the table to be read (.md, .tex) and to be computed with (.csv); return the first."""
    keys = list(dict.fromkeys(key for cell in cells for key in cell.row if key != table.across))
    rows: dict[tuple[Any, ...], dict[tuple[Any, ...], Cell]] = {}
    for cell in cells:
        row = rows.setdefault(tuple(cell.row.get(key) for key in keys), {})
        if row.setdefault(_column_of(cell, table), cell) is not cell:
            raise StudyError(f"{table.id} has two cells for {cell.column} in {dict(cell.row)}.")
    columns = list(dict.fromkeys(_column_of(cell, table) for cell in cells))

    def label(name: Any) -> Any:
        return table.labels.get(name, name)

    def heading(column: tuple[Any, ...]) -> str:
        needs_name = len({name for name, *_ in columns}) > 1 or len(column) == 1
        return ", ".join(str(label(part)) for part in (column if needs_name else column[1:]))

    readable = Table(
        [*(str(label(key)) for key in keys), *map(heading, columns)],
        [
            [*map(label, levels), *(_shown(row.get(column), table.digits) for column in columns)]
            for levels, row in rows.items()
        ],
        caption=table.title,
        notes=[*_legend(cells), *notes],
        label=f"tab:{table.id}",
        n_stubs=len(keys),
    )
    for suffix in ("md", "tex"):
        readable.write(f"{stem}.{suffix}")

    uncertain = {_column_of(cell, table) for cell in cells if cell.mcse is not None}
    fields = [
        (column, field)
        for column in columns
        for field in (("value", "mcse") if column in uncertain else ("value",))
    ]
    Table(
        [*keys, *("_".join(map(str, name)) + "_mcse" * (part == "mcse") for name, part in fields)],
        [
            [*levels, *(_present(getattr(row.get(name), part, None)) for name, part in fields)]
            for levels, row in rows.items()
        ],
    ).write(f"{stem}.csv")
    return readable


def _column_of(cell: Cell, table: TableItem) -> tuple[Any, ...]:
    if table.across is None or table.across not in cell.row:
        return (cell.column,)
    return cell.column, cell.row[table.across]


def _present(value: Any) -> Any:
    return value if value == value else None


def _shown(cell: Cell | None, digits: int) -> object:
    if cell is None:
        return None
    if isinstance(cell.value, str) or (isinstance(cell.value, numbers.Integral) and not cell.mcse):
        return cell.value
    value = float("nan") if cell.value is None else cell.value
    return Estimate(value, _present(cell.mcse), digits, incomplete=cell.n_missing > 0)


def _legend(cells: Sequence[Cell]) -> list[str]:
    notes = []
    if uncertain := [cell for cell in cells if _present(cell.mcse) is not None]:
        counts = sorted({cell.n for cell in uncertain if cell.n})
        extent = " to ".join(f"{count:,}" for count in dict.fromkeys(counts[:1] + counts[-1:]))
        basis = f", from {extent} replications" if counts else ""
        notes.append(f"Monte Carlo standard errors in parentheses{basis}.")
    if any(cell.n_missing for cell in cells):
        notes.append("* Leaves out replications that failed, gave no value or have not run.")
    return notes
