"""Notices a grid that has new names for what the last run had."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from sstudy.definition.labels import labels_of
from sstudy.store.database import Database
from sstudy.store.outcomes import results_of
from sstudy.store.plans import plan_digests, read_plan
from sstudy.versions import listed

_MOST_COMPARED = 100_000


def renames(
    database: Database, study: str, stored: Mapping[int, str], grid: Collection[str]
) -> str:
    """Describe the factors and labels that make the last run's results useless to this grid."""
    digests = plan_digests(database, study)
    if not digests or len(grid) + len(stored) > 2 * _MOST_COMPARED:
        return ""
    caps = read_plan(database, digests[0]).caps
    dropped = {at: cap for at, cap in caps.items() if at in stored and stored[at] not in grid}
    if not (lost := results_of(database).count(dropped)):
        return ""
    before, now = _labels(stored[at] for at in lost), _labels(grid)
    ever = _labels(stored.values())
    changes = [_change("the factor", before.keys() - now, now.keys() - ever)]
    for factor in before.keys() & now.keys():
        gone, new = before[factor] - now[factor], now[factor] - ever[factor]
        changes.append(_change(f"{factor}'s level", gone, new) if gone and new else "")
    return "; ".join(sorted(filter(None, changes)))


def _labels(keys: Iterable[str]) -> dict[str, set[str]]:
    """Other numbers are other levels, and only words get renamed."""
    found: dict[str, set[str]] = defaultdict(set)
    for key in keys:
        for factor, label in labels_of(key).items():
            found[factor].update([label] if isinstance(label, str) else [])
    return found


def _change(what: str, gone: set[str], new: set[str]) -> str:
    old_names, new_names = (listed([repr(name) for name in names]) for names in (gone, new))
    if gone and new:
        return f"{what} {old_names} has become {new_names}"
    return f"{what} {old_names or new_names} is {'gone' if gone else 'new'}" if gone or new else ""
