"""Match each configuration, and each replication, with its counterpart at a reference level."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.measures.usable_rows import Columns, UsableRows
from sstudy.results.messages import listing
from sstudy.results.tidy import owners
from sstudy.study_data import StudyData

Reference = Mapping[str, Any] | str


class Counterparts:
    """For each configuration, the one that has the reference levels and is otherwise the same.

    Attributes
    ----------
    of
        That configuration's number, or -1 if the grid lacks it.
    is_reference, is_compared
        Mark the configurations that are their own counterpart, and those that have another.
    are_paired
        Whether counterparts share their random numbers.
    """

    def __init__(self, data: StudyData, reference: Reference) -> None:
        self._data = data
        grid = data.configurations
        wanted = reference if isinstance(reference, Mapping) else _locate(grid, reference)
        self.is_reference = levels.matching(grid, wanted)
        references = grid[self.is_reference]
        if several := levels.varying(references, wanted):
            raise StudyError(f"A reference is one level; got several of {listing(several)}.")
        # In a union of grids, another method's settings do not apply to the reference.
        compared = [f for f in grid.columns if f in wanted or references[f].isna().all()]
        settings = levels.group(grid, [f for f in grid.columns if f not in compared])
        reference_in = np.full(settings.max() + 1, -1)
        reference_in[settings[self.is_reference]] = np.flatnonzero(self.is_reference)
        self.of = reference_in[settings]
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
        partner = rows.get_indexer(self.of[owner] * len(distinct) + numbers)
        own = np.flatnonzero((partner >= 0) & self.are_paired)
        return own, partner[own]

    def pairs(self, rows: np.ndarray) -> StudyData:
        """Return a study of pairs: done if among `rows`, and failed if either side failed."""
        data = self._data
        failed = data.failures[["configuration", "replication"]]
        links = pd.DataFrame({"own": np.arange(len(self.of)), "configuration": self.of})
        inherited = links.merge(failed).drop(columns="configuration")
        either = pd.concat([failed, inherited.rename(columns={"own": "configuration"})])
        return replace(
            data,
            n_planned=np.minimum(data.n_planned, self.pick(data.n_planned, np.inf)).astype(int),
            finished=data.finished.take(rows),
            outputs=data.outputs.take(rows),
            failures=either.drop_duplicates(),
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
