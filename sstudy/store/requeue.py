"""Asks for stored replications again. What is stored stays, set aside."""

from collections.abc import Iterable, Mapping
from typing import Any

from sstudy.definition.labels import is_chosen, labels_of
from sstudy.errors import StudyError
from sstudy.store.claims import rebuild_ledgers
from sstudy.store.configurations import (
    Stored,
    add_configurations,
    next_generation,
    stored_configurations,
)
from sstudy.store.database import Database
from sstudy.store.notes import Notes
from sstudy.store.plans import latest_plan, write_plan
from sstudy.store.records import FAILURE_KINDS
from sstudy.store.runs import DEFAULT_LEASE_SECONDS, Run

FORCED_REDO = "forced redo"


def retry_failures(database: Database, configurations: Iterable[int], kind: str | None) -> int:
    """Put failed replications back in the queue, keeping their records; return how many."""
    if kind not in (None, *FAILURE_KINDS):
        raise StudyError(f"`kind` must be one of {FAILURE_KINDS}; got {kind!r}.")
    chosen = "configuration IN ({ids}) AND is_retried = 0 AND kind = COALESCE(?, kind)"
    counting = f"SELECT configuration, COUNT(*) FROM sstudy_failure WHERE {chosen} GROUP BY 1"
    counts = dict(database.query_each(counting, configurations, kind))
    marking = f"UPDATE sstudy_failure SET is_retried = 1 WHERE {chosen}"
    rebuild_ledgers(database, counts, lambda: database.execute_each(marking, counts, kind))
    return sum(counts.values())


def redo_configurations(
    database: Database, study: str, among: Iterable[str], where: Mapping[str, Any]
) -> int:
    """Give the chosen keys a new generation, and record the latest plan again with those."""
    keys = list(among)
    marks = is_chosen([labels_of(key) for key in keys], where)
    generations: dict[str, list[Stored]] = {
        key: [] for key, is_marked in zip(keys, marks, strict=True) if is_marked
    }
    for stored in stored_configurations(database, study):
        generations.get(stored.key, []).append(stored)
    renewed = {
        old.id: next_generation(study, key, old.fingerprint, earlier)
        for key, earlier in generations.items()
        for old in earlier
        if old.is_current
    }
    replaced = {new.key: [at] for at, new in renewed.items()}
    ids = {at: new.id for at, new in renewed.items()}
    plan = latest_plan(database, study).renumbered(lambda at: ids.get(at, at))
    add_configurations(database, study, [*renewed.values()], replaced)
    digest = database.transaction(lambda: write_plan(database, plan))
    run = Run(database, study, digest, DEFAULT_LEASE_SECONDS)
    run.notes = Notes(action=FORCED_REDO).to_json()
    run.step(lambda: None)
    run.end()
    return len(renewed)
