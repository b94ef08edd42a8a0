"""Compare, group and name factor levels. Unlike in pandas, True, 1 and "1" are three."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sstudy.columns import LEFT_OUT, SETTINGS, SUMMARY_COLUMNS, free_name, own_column
from sstudy.definition.labels import canonical, to_json
from sstudy.errors import StudyError
from sstudy.results.messages import listing, unknown

Factors = str | Sequence[str] | None


def as_names(factors: Factors) -> list[str]:
    return [factors] if isinstance(factors, str) else list(factors or ())


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)


def level_key(level: Any) -> Hashable:
    """Return a value that is equal for two spellings of one level, and for no others."""
    try:
        return to_json(canonical(level))
    except TypeError:
        # A frame made elsewhere may have other levels, such as dates, and NaN for None.
        return to_json(None) if pd.isna(level) is True else level


def encode(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's level number, and the levels in order of first appearance."""
    if column.dtype == object:
        # Rows share their level's object, so that few keys need to be made.
        values = column.tolist()
        positions = pd.factorize(np.fromiter(map(id, values), np.uint64, len(values)))[0]
        values = [values[row] for row in first_rows(positions)]
    else:
        positions, distinct = pd.factorize(column, use_na_sentinel=False)
        values = distinct.tolist()
    numbers: dict[Hashable, int] = {}
    codes = np.array([numbers.setdefault(level_key(v), len(numbers)) for v in values], dtype=int)
    return codes[positions], [values[row] for row in first_rows(codes)]


def first_rows(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_index=True)[1]


def group(frame: pd.DataFrame, factors: Iterable[str]) -> np.ndarray:
    """Number the combinations of these factors' levels, in order of first appearance."""
    groups = np.zeros(len(frame), dtype=int)
    for factor in factors:
        codes, levels = encode(frame[factor])
        groups = pd.factorize(groups * len(levels) + codes)[0]
    return groups


def label(column: pd.Series, labels: Mapping[str, str] | None = None) -> list[str]:
    """Return each row's level as text. Strings are quoted where two levels would read alike."""
    codes, levels = encode(column)
    texts = [_text(level) for level in levels]
    uses = Counter(texts)
    texts = [
        repr(level) if uses[text] > 1 and isinstance(level, str) else text
        for level, text in zip(levels, texts, strict=True)
    ]
    renamed = [
        (labels or {}).get(level, text) if isinstance(level, str) else text
        for level, text in zip(levels, texts, strict=True)
    ]
    return [renamed[code] for code in codes]


def _text(level: object) -> str:
    if pd.isna(level) is True:
        return "None"
    return f"{level:.12g}" if isinstance(level, float) else str(level)


def describe(
    frame: pd.DataFrame, factors: Sequence[str], labels: Mapping[str, str] | None = None
) -> list[str]:
    """Return "n = 100, test = KS" for each row. A factor labelled "" gives its level alone."""
    parts = []
    for factor in factors:
        name = (labels or {}).get(factor, factor)
        texts = label(frame[factor], labels)
        parts.append([f"{name} = {text}" if name else text for text in texts])
    return [", ".join(row) for row in zip(*parts, strict=True)] if parts else [""] * len(frame)


def brief(frame: pd.DataFrame, factors: Sequence[str], labels: Mapping[str, str]) -> dict[str, str]:
    """Add to `labels` that a factor whose levels are words goes without its name."""
    return dict(labels) | {
        factor: ""
        for factor in factors
        if all(isinstance(v, str) and any(map(str.isalpha, v)) for v in encode(frame[factor])[1])
    }


def keys_of(summary: pd.DataFrame) -> list[str]:
    """Return the columns that say what a summary's row is about."""
    settings = _settings(summary)
    others = {*SUMMARY_COLUMNS, *settings, own_column(summary.columns, LEFT_OUT)}
    keys = [c for c in summary.columns if c not in others or c in ("output", "measure")]
    return keys + varying(summary, settings)


def _settings(summary: pd.DataFrame) -> list[str]:
    return [column for name in SETTINGS if (column := own_column(summary.columns, name))]


def setting(summary: pd.DataFrame, name: str) -> float | None:
    """Return the `alpha` or the `confidence` of these rows of a summary, if they have just one."""
    column = own_column(summary.columns, name)
    found = summary[column].dropna().unique() if column else []
    return float(found[0]) if len(found) == 1 and is_number(found[0]) else None


def with_settings(summary: pd.DataFrame, **settings: float | None) -> pd.DataFrame:
    given = {name: value for name, value in settings.items() if value is not None}
    return summary.assign(**{free_name(name, summary): value for name, value in given.items()})


def varying(frame: pd.DataFrame, factors: Iterable[str]) -> list[str]:
    return [factor for factor in factors if len(encode(frame[factor])[1]) > 1]


def require_factors(names: Iterable[str], known: Iterable[str]) -> None:
    factors = list(known)
    for name in names:
        if name not in factors:
            raise unknown("factor", name, factors)


def require_separated(summary: pd.DataFrame, shown: Sequence[str], arguments: str) -> None:
    """Refuse a layout that would put two rows of a summary in one place."""
    keys = keys_of(summary)
    require_factors(shown, dict.fromkeys(keys + _settings(summary)))
    places = group(summary, shown)
    n_places = len(first_rows(places))
    if n_places < len(summary):
        hidden = [key for key in keys if group(summary, [*shown, key]).max() >= n_places]
        if not hidden:
            raise StudyError("The summary holds the same configuration more than once.")
        raise StudyError(
            f"Results that differ in {listing(hidden)} would be mixed together. Name each in "
            f"{arguments}, or keep one level, as in results.filter({hidden[0]}=...)."
        )


def _is_rounded_zero(level: object, levels: list[Any]) -> bool:
    """Results hold the 5.55e-17 of `np.arange(-0.3, 0.31, 0.1)` as 0, and it can be asked for."""
    sizes = [abs(other) for other in levels if is_number(other)]
    return (
        isinstance(level, float)
        and 0 in sizes
        and abs(level) < 1e-13
        and float(f"{level:.6g}") != level
    )


def matching(configurations: pd.DataFrame, wanted: Mapping[str, Any]) -> np.ndarray:
    """Mark the rows at the wanted level, one of a list of levels, or a level that passes a test."""
    require_factors(wanted, configurations.columns)
    keep = np.ones(len(configurations), dtype=bool)
    for factor, choice in wanted.items():
        codes, levels = encode(configurations[factor])
        if callable(choice):
            chosen = [code for code, level in enumerate(levels) if choice(level)]
        else:
            numbers = {level_key(level): code for code, level in enumerate(levels)}
            several = isinstance(choice, list | set | range | np.ndarray | pd.Series)
            chosen = []
            for level in choice if several else [choice]:
                if level_key(level) not in numbers and _is_rounded_zero(level, levels):
                    level = 0
                if level_key(level) not in numbers:
                    raise unknown(f"level of {factor!r} equal to", level, levels)
                chosen.append(numbers[level_key(level)])
        keep &= np.isin(codes, chosen)
    if not keep.any():
        raise StudyError(f"No configuration matches {dict(wanted)!r}.")
    return keep
