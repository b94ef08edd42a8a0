"""Turns the elements of vector outputs into the levels of a new factor."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sstudy.columns import FRAME_COLUMNS, free_name
from sstudy.definition.grid import MAX_CONFIGURATIONS, require_factor_name
from sstudy.errors import StudyError
from sstudy.results import tidy
from sstudy.results.column_types import as_output
from sstudy.results.messages import listing, unknown
from sstudy.results.reshaping.rows import in_groups
from sstudy.results.sources import InMemory
from sstudy.store.values import ABSENT, Column, Frame, Named, as_list, joined, tightened

MAX_ROWS = 200_000_000


@dataclass
class _Elements:
    """The elements of one new output: each one's row, the number of its label, and its value."""

    rows: np.ndarray
    labels: np.ndarray
    values: Column


def unnest(source: InMemory, outputs: list[str], into: list[str]) -> InMemory:
    data = source.outline
    _check_names(source, outputs, into)
    numbers: dict[Any, int] = {}
    taken = {*data.configurations, *into, *FRAME_COLUMNS, *source.outputs} - {*outputs}
    elements: dict[str, _Elements] = {}
    for output in outputs if len(data.finished) else ():
        for column, found in _elements(source.column(output), output, numbers):
            name = output if column is None else str(column)
            if name in taken or (column is not None and len(outputs) > 1):
                name = free_name(f"{output}_{column}", taken)
            elements[name] = found
            taken.add(name)
    labels = list(numbers) or [None]
    if len(data.configurations) * len(labels) > 10 * MAX_CONFIGURATIONS:
        raise _too_many(outputs, labels)

    owner = tidy.owners(data.finished)
    has = np.zeros((len(data.configurations), len(labels)), bool)
    for found in elements.values():
        has[owner[found.rows], found.labels] = True
    # A configuration with no result still has its failures to show.
    has[~has.any(axis=1)] = True
    parents, label_of = np.nonzero(has)
    sizes = source.n_done[parents]
    if sizes.sum() > MAX_ROWS:
        raise _too_many(outputs, labels)
    # For each configuration and label, how far its rows move.
    shift = np.zeros(has.shape, np.int64)
    shift[has] = np.cumsum(sizes) - sizes - (np.cumsum(source.n_done) - source.n_done)[parents]

    rest = source.without_outputs(outputs).repeated(parents)
    columns = {
        name: _placed(one.values, one.rows + shift[owner[one.rows], one.labels], sizes.sum())
        for name, one in elements.items()
    }
    factors = _factors(labels, into).take(label_of)
    unnested = replace(
        rest.outline,
        configurations=tidy.side_by_side(rest.outline.configurations, factors),
        outputs=rest.outline.outputs.assign(**columns),
        paired=(*data.paired, *into),
    )
    return in_groups(rest.with_outline(unnested)) if data.pooled else rest.with_outline(unnested)


def _check_names(source: InMemory, outputs: list[str], into: list[str]) -> None:
    if not outputs or not into:
        raise StudyError('Name an output and a new factor, as in unnest("coef", into="term").')
    for output in outputs:
        if output not in source.outputs and source.n_done.any():
            raise unknown("output", output, source.outputs)
    for name in into:
        require_factor_name(name)
        if name in source.outline.configurations or name in source.outputs or into.count(name) > 1:
            raise StudyError(
                f"{name!r} is in use already. Outputs with the same labels are unnested together, "
                'as in unnest(["coef", "se"], into="term").'
            )


def _too_many(outputs: list[str], labels: list[Any]) -> StudyError:
    return StudyError(
        f"Unnesting {listing(outputs)} gives {len(labels):,} labels, too many for these results: "
        f"the limit is {MAX_ROWS:,} rows. Filter first, or return the same labels each time."
    )


def _elements(
    column: Column, output: str, numbers: dict[Any, int]
) -> Iterator[tuple[Any, _Elements]]:
    """Yield those of each column of a DataFrame, or else all of them under None."""
    known: dict[Any, np.ndarray] = {}

    def numbered(labels: Any) -> np.ndarray:
        if labels not in known:
            if len(set(labels)) < len(labels):
                raise StudyError(f"The labels of {output!r} must differ; got {listing(labels)}.")
            known[labels] = np.array([numbers.setdefault(x, len(numbers)) for x in labels], int)
        return known[labels]

    column = tightened(column)
    matrix = column.values if isinstance(column, Named) else column
    if isinstance(matrix, np.ndarray) and matrix.ndim > 1:
        n_rows, width, *inner = matrix.shape
        labels = numbered(column.names if isinstance(column, Named) else range(width))
        values = matrix.reshape(n_rows * width, *inner)
        yield None, _Elements(np.arange(n_rows).repeat(width), np.tile(labels, n_rows), values)
        return
    pieces: dict[Any, list[tuple[int, np.ndarray, Column]]] = {}
    for row, value in enumerate(as_list(column)):
        if type(value) is Frame:
            for name, cells in zip(value.names, value.columns, strict=True):
                pieces.setdefault(name, []).append((row, numbered(value.index), cells))
        elif type(value) is Named:
            pieces.setdefault(None, []).append((row, numbered(value.names), value.values))
        elif isinstance(value, np.ndarray | list):
            pieces.setdefault(None, []).append((row, numbered(range(len(value))), value))
        elif not (value is None or value is ABSENT or value != value):
            raise StudyError(
                f"{output!r} must hold arrays, lists, dicts, Series or DataFrames to be unnested; "
                f"it holds {value!r:.60}."
            )
    for name, found in pieces.items():
        rows, each, parts = zip(*found, strict=True)
        filled = [part for part, own in zip(parts, each, strict=True) if len(own)] or [[]]
        positions = np.repeat(rows, list(map(len, each)))
        yield name, _Elements(positions, np.concatenate(each), tightened(joined(filled)))


def _placed(values: Column, places: np.ndarray, size: int) -> pd.Series:
    """A replication that lacks a label has no value for it."""
    if not (isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf"):
        values = np.fromiter(as_list(values), object, len(places))
    if len(places) == size:
        whole = np.empty(size, values.dtype)
    else:
        whole = np.full(size, np.nan if values.dtype.kind in "iuf" else None)
    whole[places] = values
    return as_output(pd.Series(whole, copy=False))


def _factors(labels: list[Any], into: list[str]) -> pd.DataFrame:
    parts = [(label,) if len(into) == 1 else label or (None,) * len(into) for label in labels]
    if not all(isinstance(part, tuple) and len(part) == len(into) for part in parts):
        raise StudyError(
            f"`into` names {len(into)} factors, which needs an index with as many levels; one "
            f"label is {labels[0]!r}. For a matrix, unnest once for each axis."
        )
    columns = (np.fromiter(column, object) for column in zip(*parts, strict=True))
    return pd.DataFrame(dict(zip(into, columns, strict=True))).infer_objects()
