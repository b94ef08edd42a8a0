"""What a study is, how far it has got, and what it ran on."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from sstudy.errors import SstudyWarning
from sstudy.results.messages import listing, warn
from sstudy.study_data import Source, StudyData
from sstudy.versions import conflicts, listed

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


def mixed_code(data: StudyData) -> str:
    """Describe the changes that `on_change="keep"` has let into one set of results."""
    if data.code is None:
        return ""
    changed: set[str] = set()
    for versions in set(map(frozenset, data.code["made_with"])):
        changed |= conflicts(versions, of_one_configuration=True) if len(versions) > 1 else set()
    generations = data.code.get("generation", np.zeros(len(data.code)))
    for _, together in data.code["made_with"].groupby(generations):
        changed |= conflicts(set().union(*together))
    if not changed:
        return ""
    return (
        f"The results of {data.name!r} mix versions of its code, which differ in "
        f'{listed(changed)}. If that changed the results, run with on_change="redo". '
        "`sstudy history` shows the versions, and frame(details=True) each row's."
    )


def elsewhere(n_results: int) -> str:
    return (
        f"The store holds {n_results:,} more results, which the latest run did not ask for. "
        "load(all=True), or --all, includes them."
    ) * bool(n_results)


def warn_of_history(source: Source) -> None:
    data = source.outline
    is_trial = data.n_elsewhere > int(source.n_done.sum())
    for message in mixed_versions(data), mixed_code(data), elsewhere(data.n_elsewhere * is_trial):
        if message:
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
    left_out = source.outline.n_left_out
    return (
        f"{source.n_done.sum():,} of {source.outline.n_planned.sum():,} replications done, "
        f"{len(source.outline.failures):,} failed"
        + ("" if left_out is None else f", {left_out.sum():,} left out")
    )


def describe(source: Source) -> str:
    grid, more = source.outline.configurations, elsewhere(source.outline.n_elsewhere)
    pooled = f"; pooled: {listing(source.outline.pooled)}" * bool(source.outline.pooled)
    return (
        f"<Results of {source.outline.name!r}: {len(grid):,} "
        f"configuration{'' if len(grid) == 1 else 's'}, {progress(source)}\n"
        + f" {more}\n"
        * bool(more)
        + f" factors: {listing(source.outline.factors)}{pooled}\n"
        f" outputs: {listing(source.outputs)}\n"
        " see .frame(), .summary(), .rejection_rate(), .failures(), .report()>"
    )
