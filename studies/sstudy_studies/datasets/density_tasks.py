"""The data sets of Table 17, on the thesis' scale of the response and with its split sizes."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sstudy_methods.density import spread_ties
from sstudy_methods.inputs import as_matrix
from sstudy_methods.neural.settings import thesis_validation_size
from sstudy_studies.datasets import MissingData, tabular
from sstudy_studies.datasets.sources import require_same_data

_SPECTROSCOPIC_SIZES = (10_000, 100_000)


@dataclass(frozen=True, kw_only=True)
class DataSplit:
    """Unscaled features, with an indicator for each level of a factor, and y within [0, 1]."""

    train_features: np.ndarray
    train_y: np.ndarray
    test_features: np.ndarray
    test_y: np.ndarray


@dataclass(frozen=True, kw_only=True)
class DensityTask:
    """A data set and its preparation. `checksums` ties stored results to its files.

    Attributes
    ----------
    log
        Whether the response becomes its logarithm, scaled to just inside the unit interval.
    n_rows
        The size of a random subset, or None for all rows.
    blur
        Each response is first changed at random by up to this share of itself.
    whiten
        Whether the thesis gave its network principal components.
    """

    load: Callable[[], tabular.Dataset]
    checksums: tuple[str, ...]
    is_substitute: bool
    log: bool = True
    n_rows: int | None = None
    blur: float = 0.0
    whiten: bool = False

    def split(self, rng: np.random.Generator) -> DataSplit:
        data = self.load()
        require_same_data(data.files, self.checksums)
        y = data.response * rng.uniform(1 - self.blur, 1 + self.blur, len(data.response))
        if self.log:
            logs = np.log(y + 0.001)
            y = ((logs - logs.min()) / np.ptp(logs) + 0.01) / 1.0202
        features, y = as_matrix(data.features, "features"), spread_ties(y, rng=rng).clip(0, 1)
        rows = rng.permutation(len(y))[: self.n_rows]
        test, train = np.split(rows, [thesis_validation_size(len(rows))])
        return DataSplit(
            train_features=features[train],
            train_y=y[train],
            test_features=features[test],
            test_y=y[test],
        )


def available_tasks() -> dict[str, DensityTask]:
    """Return the tasks whose data is at hand, and warn of the others."""
    tasks: dict[str, DensityTask] = {}
    problems = []
    for load in (tabular.sdss, tabular.pnad, tabular.sgemm, tabular.diamonds):
        try:
            tasks |= _tasks_of(load)
        except MissingData as error:
            problems.append(str(error))
    if not tasks:
        raise MissingData(" ".join(problems))
    for problem in problems:
        warnings.warn(f"Table 17 leaves out a data set. {problem}", stacklevel=2)
    return tasks


def _tasks_of(load: Callable[[], tabular.Dataset]) -> dict[str, DensityTask]:
    data = load()
    most = 1 if load is tabular.sdss else np.inf
    if data.response.min() < 0 or data.response.max() > most:
        raise MissingData(
            f"The response in {data.files[0]} must lie in [0, {most}]; it runs from "
            f"{data.response.min():g} to {data.response.max():g}. Drop the other rows."
        )
    task = DensityTask(load=load, checksums=tuple(data.checksums), is_substitute=data.is_substitute)
    if load is tabular.sdss:
        smallest = _SPECTROSCOPIC_SIZES[0]
        return {
            f"spectroscopic_{size}": replace(task, log=False, n_rows=size)
            for size in _SPECTROSCOPIC_SIZES
            if size <= max(len(data.response), smallest)
        }
    if load is tabular.diamonds:
        # Prices repeat exactly, and a sharp estimator earns most of its score by finding them.
        return {"diamonds": task, "diamonds_blurred": replace(task, blur=0.01)}
    return {load.__name__: replace(task, whiten=load is tabular.sgemm)}
