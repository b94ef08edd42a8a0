"""What a study is, how far it has got, and what it ran on."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from sstudy.errors import SstudyWarning
from sstudy.results.messages import listing, warn
from sstudy.study_data import Source, StudyData

_REPEATS_BEFORE_WARNING = 9
_CONFIGURATIONS_COMPARED, _REPLICATIONS_COMPARED = 20, 100


def versions(data: StudyData) -> dict[str, list[str]]:
    """Return the versions of each library that the runs used, oldest run first."""
    used: dict[str, list[str]] = {}
    for run in data.runs:
        for library, version in run.versions.items():
            if version not in used.setdefault(library, []):
                used[library].append(version)
    return used


def mixed_versions(data: StudyData) -> str:
    mixed = [f"{name} {' and '.join(v)}" for name, v in versions(data).items() if len(v) > 1]
    if not mixed:
        return ""
    return (
        f"The results of {data.name!r} come from runs with different versions: "
        f"{'; '.join(mixed)}. A rerun may not give exactly the same numbers."
    )


def warn_of_mixed_versions(data: StudyData) -> None:
    if message := mixed_versions(data):
        warn(message, SstudyWarning)


def warn_of_identical_replications(source: Source) -> None:
    """A function that seeds itself with a constant would show Monte Carlo errors of zero."""
    head = source.subset((source.n_done > 1).cumsum() <= _CONFIGURATIONS_COMPARED)
    data = head.read(source.numeric_outputs(), most=_REPLICATIONS_COMPARED)
    configuration = data.finished["configuration"].to_numpy()
    repeats = np.flatnonzero(configuration[1:] == configuration[:-1])
    outputs = data.outputs.select_dtypes("number").drop(columns=[*data.volatile], errors="ignore")
    values = outputs.to_numpy(float)
    if len(repeats) < _REPEATS_BEFORE_WARNING or not _looks_drawn(values[repeats[0]]):
        return
    if all(np.array_equal(x[repeats], x[repeats + 1], equal_nan=True) for x in values.T):
        warn(
            f"All replications of {data.name!r} gave the same numbers. If its function sets a "
            "seed, as with np.random.seed(1), remove that: each replication is seeded already.",
            SstudyWarning,
        )


def _looks_drawn(values: np.ndarray) -> bool:
    """Counts and permutation p-values may well repeat."""
    finite = values[np.isfinite(values)].tolist()
    return any(float(Fraction(value).limit_denominator(10**5)) != value for value in finite)


def progress(source: Source) -> str:
    return (
        f"{source.n_done.sum():,} of {source.outline.n_planned.sum():,} replications done, "
        f"{len(source.outline.failures):,} failed"
    )


def describe(source: Source) -> str:
    grid = source.outline.configurations
    return (
        f"<Results of {source.outline.name!r}: {len(grid):,} "
        f"configuration{'' if len(grid) == 1 else 's'}, {progress(source)}\n"
        f" factors: {listing(grid.columns)}\n"
        f" outputs: {listing(source.outputs)}\n"
        " see .frame(), .summary(), .rejection_rate(), .failures(), .report()>"
    )
