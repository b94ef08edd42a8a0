"""Finds thresholds in z's columns, which smooth terms approximate too slowly."""

import numpy as np

from sstudy_methods.independence.projection import NEGLIGIBLE


class Jumps:
    def __init__(self, columns: np.ndarray) -> None:
        self._columns = columns.T
        self._orders = np.argsort(self._columns, axis=1)
        self._sorted = np.take_along_axis(self._columns, self._orders, axis=1)
        # A threshold cannot part equal values.
        self._is_gap = np.diff(self._sorted, axis=1) > NEGLIGIBLE

    @property
    def count(self) -> int:
        return int(self._is_gap.sum())

    def promising(
        self, parents: np.ndarray, residuals: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return up to `count` terms, each a parent cut off at a threshold, and their indicators.

        What a smooth fit leaves of a jump has a running sum that peaks at the jump itself.
        """
        weighted = (parents[:, :, None] * residuals[:, None, :]).reshape(len(parents), -1).T
        weighted = weighted - weighted.mean(axis=1, keepdims=True)
        weighted /= np.linalg.norm(weighted, axis=1, keepdims=True) + NEGLIGIBLE
        places = np.empty((len(self._orders), len(weighted)), dtype=np.intp)
        peaks = np.empty(places.shape)
        for column, (order, is_gap) in enumerate(zip(self._orders, self._is_gap, strict=True)):
            sums = np.abs(weighted.take(order[:-1], axis=1).cumsum(axis=1)) * is_gap
            places[column], peaks[column] = sums.argmax(axis=1), sums.max(axis=1)
        columns, pairs = np.unravel_index(np.argsort(-peaks, axis=None)[:count], peaks.shape)
        thresholds = self._sorted[columns, places[columns, pairs]]
        indicators = (thresholds < self._columns[columns].T).astype(float)
        return parents[:, pairs // residuals.shape[1]] * indicators, indicators
