"""Match each configuration, and each replication, with its counterpart at a reference level."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sstudy.columns import GENERATION
from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.measures.generations import of_same_code
from sstudy.results.measures.pooling import groups_of
from sstudy.results.measures.usable_rows import Columns, UsableRows
from sstudy.results.messages import listing
from sstudy.results.tidy import count, owners
from sstudy.study_data import StudyData

Reference = Mapping[str, Any] | str


class Counterparts:
    """For each row of a summary, the one that has the reference levels and is otherwise alike.

    Attributes
    ----------
    of
        That row's number, or -1 if the grid lacks it.
    is_reference, is_compared
        Mark the rows that are their own counterpart, and those that have another.
    are_paired
        Whether counterparts share their random numbers.
    """

    def __init__(self, data: StudyData, reference: Reference) -> None:
        self._data = data
        grid = data.configurations
        wanted = reference if isinstance(reference, Mapping) else _locate(grid, reference)
        if pooled := [factor for factor in wanted if factor in data.pooled]:
            raise StudyError(f"{listing(pooled)} is pooled, so it has no level to compare with.")
        is_reference = levels.matching(grid, wanted)
        references = grid[is_reference]
        if several := levels.varying(references, wanted):
            raise StudyError(f"A reference is one level; got several of {listing(several)}.")
        # In a union of grids, another method's settings do not apply to the reference.
        compared = [f for f in grid.columns if f in wanted or references[f].isna().all()]
        if data.code is not None and GENERATION in grid and set(wanted) != {GENERATION}:
            others = [f for f in grid.columns if f not in (*compared, GENERATION)]
            of = of_same_code(
                data.code, levels.group(grid, others), is_reference, GENERATION in wanted
            )
        else:
            settings = levels.group(grid, [f for f in grid.columns if f not in compared])
            reference_in = np.full(settings.max() + 1, -1)
            reference_in[settings[is_reference]] = np.flatnonzero(is_reference)
            of = reference_in[settings]
        self._of_each, groups = of, groups_of(data)
        self.of = np.full(groups.max() + 1, -1)
        self.of[groups[of >= 0]] = groups[of[of >= 0]]
        self.is_reference = np.bincount(groups, is_reference) > 0
        # Pairing independent replications is harmless, and ignoring a real pairing is not.
        self.are_paired = not set(levels.varying(grid, compared)).isdisjoint(data.paired)
        self.is_compared = (self.of >= 0) & ~self.is_reference
        if not self.is_compared.any():
            raise StudyError(
                f"No other configuration differs from {dict(wanted)!r} in that alone. Give the "
                "reference's level of every factor in which it differs."
            )

    def pick(self, values: np.ndarray, missing: float = np.nan) -> np.ndarray:
        """Return each configuration's counterpart's value."""
        return np.where(self.of >= 0, values[self.of], missing)

    def both_counts(self, sample: UsableRows) -> Columns:
        """Count a configuration's replications together with its counterpart's."""
        return {name: own + self.pick(own, 0) for name, own in sample.counts.items()}

    def partners(self, usable: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions, among these finished rows, of rows and of their partners."""
        owner = owners(self._data.finished)[usable]
        numbers, distinct = pd.factorize(self._data.finished["replication"].to_numpy()[usable])
        rows = pd.Index(owner * len(distinct) + numbers)
        partner = rows.get_indexer(self._of_each[owner] * len(distinct) + numbers)
        own = np.flatnonzero((partner >= 0) & self.are_paired)
        return own, partner[own]

    def pairs(self, rows: np.ndarray) -> StudyData:
        """Return a study of pairs: done if among `rows`, and failed if either side failed."""
        data, of = self._data, self._of_each
        failed = data.failures[["configuration", "replication"]]
        links = pd.DataFrame({"own": np.arange(len(of)), "configuration": of})
        inherited = links.merge(failed).drop(columns="configuration")
        either = pd.concat([failed, inherited.rename(columns={"own": "configuration"})])
        either = either.drop_duplicates()
        n_planned = np.where(
            of >= 0, np.minimum(data.n_planned, data.n_planned[of]), data.n_planned
        )
        n_left_out = data.n_left_out
        if n_left_out is not None:
            # Which replications those were is not known, so this is the most that it can be.
            n_missing = n_planned - count(data, data.finished.take(rows)) - count(data, either)
            n_left_out = np.minimum(n_left_out + n_left_out[of], n_missing.clip(0))
        return replace(
            data,
            n_planned=n_planned,
            n_left_out=n_left_out,
            finished=data.finished.take(rows),
            outputs=data.outputs.take(rows),
            failures=either,
        )


def _locate(grid: pd.DataFrame, level: object) -> dict[str, object]:
    key = levels.level_key(level)
    factors = [f for f in grid.columns if key in map(levels.level_key, levels.encode(grid[f])[1])]
    if len(factors) != 1:
        raise StudyError(
            f"{level!r} is a level of {listing(factors) if factors else 'no factor'}. Give the "
            f"reference as {{factor: level}}; the factors are {listing(grid.columns)}."
        )
    return {factors[0]: level}
