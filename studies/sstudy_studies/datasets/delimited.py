"""Read a user's copy of a delimited text file, however it was saved."""

import csv
import io
import itertools
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from sstudy_studies.datasets.sources import MissingData

_SEPARATORS = (",", ";", "\t", "|", " ")
_MOST_TITLE_LINES = 50


def read_table(content: bytes, file: Path, required: Collection[str]) -> pd.DataFrame:
    """Return the table whose header names all of `required`, with names in lower case.

    Lines above the header, empty rows and unnamed columns, such as a saved index, are left out.
    """
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise MissingData(f"{file} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    position, separator, names = _find_header(text, file, required)
    named = [name for name in names if name]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise MissingData(f"{file} has two columns named {repeated[0]!r}.")
    try:
        table = pd.read_csv(
            io.StringIO(text, newline=None),
            sep=separator,
            skiprows=position,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise MissingData(f"{file} is not a table: {str(error).strip()}.") from None
    table = table.set_axis(names, axis=1)[named]
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].astype("string").str.strip().replace("", None)
    table = table.dropna(how="all").reset_index(drop=True)
    if table.empty:
        raise MissingData(f"{file} has a header and no rows.")
    return table


def as_numbers(table: pd.DataFrame, file: Path, *, allow_missing: bool = False) -> pd.DataFrame:
    """Return `table` in floats, or name its first entry that is no number."""
    numbers = table.apply(pd.to_numeric, errors="coerce").astype(float)
    is_bad = ~np.isfinite(numbers) & (table.notna() | (not allow_missing))
    require_none(is_bad, table, file, "a number such as 1234.5")
    return numbers


def require_none(is_bad: pd.DataFrame, table: pd.DataFrame, file: Path, expected: str) -> None:
    """Raise, naming the first entry of `table` at which `is_bad` holds."""
    for row, column in np.argwhere(is_bad.to_numpy(dtype=bool))[:1]:
        value = table.iat[row, column]
        raise MissingData(
            f"{file}: column {table.columns[column]!r} must hold {expected}; "
            f"data row {row + 1} has {'nothing' if pd.isna(value) else repr(str(value))}."
        )


def _find_header(text: str, file: Path, required: Collection[str]) -> tuple[int, str, list[str]]:
    lines = itertools.islice(io.StringIO(text, newline=None), _MOST_TITLE_LINES)
    absent = set(required)
    for (position, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        names = [field.strip().lower() for field in fields]
        absent = min(absent, set(required) - set(names), key=len)
        if not absent:
            return position, separator, names
    raise MissingData(f"{file} has no header line with the columns {', '.join(sorted(absent))}.")
