"""Versions of a study's code, and whether the results of several belong together."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

RULES_PART = "the fingerprint's rules"
"""The fingerprints of sstudy 1.0.0 lack this part."""

_MOST_NAMED = 8


@dataclass(frozen=True, eq=False)
class Version:
    """The code and inputs of some configurations in one run.

    Attributes
    ----------
    parts
        A digest of each function, constant and file, by the name that the user knows.
    shared
        The parts that any configuration of that run had; None if that was not recorded.
    separate
        Parts that mean another thing in each configuration.
    """

    parts: Mapping[str, str]
    shared: frozenset[str] | None = None
    separate: frozenset[str] = frozenset()


def conflicts(versions: Collection[Version], *, of_one_configuration: bool = False) -> set[str]:
    """Name the parts in which these differ. What only one method uses cannot conflict."""
    digests: dict[str, set[str | None]] = defaultdict(set)
    needed = set().union(*{version.shared for version in versions if version.shared})
    for version in versions:
        for name, digest in version.parts.items():
            digests[name].add(digest)
        for name in needed - version.parts.keys() if version.shared else ():
            digests[name].add(None)
    ignored = set() if of_one_configuration else set().union(*{v.separate for v in versions})
    return {name for name, found in digests.items() if len(found) > 1} - ignored


def listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(sorted(names)[:_MOST_NAMED]) + more
