"""What a study is, how far it has got, and what it ran on."""

from __future__ import annotations

from sstudy.errors import SstudyWarning
from sstudy.results.messages import listing, warn
from sstudy.study_data import StudyData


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


def progress(data: StudyData) -> str:
    return (
        f"{len(data.finished):,} of {data.n_planned.sum():,} replications done, "
        f"{len(data.failures):,} failed"
    )


def describe(data: StudyData) -> str:
    n_configurations = len(data.configurations)
    return (
        f"<Results of {data.name!r}: {n_configurations:,} "
        f"configuration{'' if n_configurations == 1 else 's'}, {progress(data)}\n"
        f" factors: {listing(data.configurations.columns)}\n"
        f" outputs: {listing(data.outputs.columns)}\n"
        " see .frame(), .summary(), .rejection_rate(), .failures(), .report()>"
    )
