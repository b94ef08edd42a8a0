"""Rows of several configurations that are averaged as one.

Each configuration has the same weight, whatever its count. Its levels are fixed, so only the
spread within it is Monte Carlo error, and rows that share their random numbers count as one unit.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from sstudy.results import levels
from sstudy.study_data import StudyData


def groups_of(data: StudyData) -> np.ndarray:
    """Return the summary's row that each configuration goes into."""
    grid = data.configurations
    return levels.group(grid, data.factors) if data.pooled else np.arange(len(grid))


class Units:
    """The independent draws behind some rows, each of which belongs to a configuration.

    Attributes
    ----------
    of_row
        Each row's unit. Units are numbered in the order of their families.
    family, group
        For each unit, the configurations that it spans, and the summary's row that they go into.
    """

    def __init__(self, data: StudyData, configuration: np.ndarray, replication: np.ndarray) -> None:
        groups = groups_of(data)
        unpaired = [factor for factor in data.pooled if factor not in data.paired]
        families = levels.group(data.configurations, [*data.factors, *unpaired])
        numbers, distinct = pd.factorize(replication, sort=True)
        width = max(len(distinct), 1)
        self.of_row, keys = pd.factorize(families[configuration] * width + numbers, sort=True)
        self.family = keys // width
        self.group = groups[levels.first_rows(families)][self.family]
        self._n_groups = groups.max() + 1
        self.count = np.bincount(self.group, minlength=self._n_groups)
        n_families = np.bincount(self.group[levels.first_rows(self.family)], None, self._n_groups)
        self.df = np.where(self.count > n_families, self.count - n_families, self.count - 1).clip(0)

    def error(self, terms: np.ndarray) -> np.ndarray:
        """Return the standard error of each group's sum of these terms, whose mean is zero."""
        squares = np.bincount(self.of_row, terms) ** 2
        return np.sqrt(np.bincount(self.group, squares, self._n_groups))
