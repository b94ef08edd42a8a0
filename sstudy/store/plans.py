"""What a run was asked for, kept so that its results can be read without the study's code."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property

from sstudy.definition.precision import (
    Precision,
    checkpoints,
    is_precise,
    precision_from_json,
    precision_to_json,
)
from sstudy.errors import StoreError, suggestion
from sstudy.store.database import Database
from sstudy.store.outcomes import FAILURES, hopeless, result_pages, rows_below, whole_outputs
from sstudy.store.texts import read_text, write_text
from sstudy.store.values import decode_outputs


@dataclass(frozen=True, kw_only=True)
class Plan:
    study: str
    factors: list[str]
    paired: list[str]
    volatile: list[str]
    seed: int
    give_up_after: int
    configurations: list[int]
    replications: list[int]
    fingerprints: list[str]
    """The distinct fingerprints of the code that ran, as a record."""
    precision: Precision = field(default_factory=dict)
    groups: list[list[int]] = field(default_factory=list)
    """With `precision`, the configurations that share their random numbers and stop together."""

    @cached_property
    def caps(self) -> dict[int, int]:
        return dict(zip(self.configurations, self.replications, strict=True))

    def targets(self, database: Database) -> dict[int, int]:
        """Return how many replications each configuration needs, as far as is known now."""
        return self.caps | self.targets_of(database, self.groups)

    def targets_of(self, database: Database, groups: Iterable[list[int]]) -> dict[int, int]:
        targets: dict[int, int] = {}
        for group in groups:
            given_up = hopeless(database, dict.fromkeys(group, 0), self.give_up_after)
            caps = {at: self.caps[at] for at in group if at not in given_up}
            checkpoint = _deciding_checkpoint(database, self.precision, caps)
            targets |= {at: min(self.caps[at], checkpoint) for at in group}
        return targets


def write_plan(database: Database, plan: Plan) -> str:
    stored = {member.name: getattr(plan, member.name) for member in fields(plan)}
    stored["precision"] = precision_to_json(plan.precision)
    return write_text(database, json.dumps(stored, separators=(",", ":")))


def read_plan(database: Database, digest: str) -> Plan:
    stored = json.loads(read_text(database, digest))
    return Plan(**stored | {"precision": precision_from_json(stored["precision"])})


def plan_digests(database: Database, study: str) -> list[str]:
    """Return the distinct plans of a study's runs, the latest first."""
    sql = "SELECT plan FROM sstudy_run WHERE study = ? AND plan <> '' "
    sql += "ORDER BY number DESC, started DESC"
    return list(dict.fromkeys(digest for (digest,) in database.query(sql, study)))


def latest_plan(database: Database, study: str | None) -> Plan:
    """Return the latest plan of `study`; None stands for a store's only study."""
    names = study_names(database, study)
    if len(names) > 1:
        raise StoreError(f"{database.address.shown} holds several studies; name one of {names}.")
    return latest_plans(database, names[0])[0]


def latest_plans(database: Database, only: str | None) -> list[Plan]:
    names = study_names(database, only)
    return [read_plan(database, plan_digests(database, name)[0]) for name in names]


def study_names(database: Database, only: str | None = None) -> list[str]:
    """Return the store's studies, or just `only` if it is one."""
    shown = database.address.shown
    rows = database.query("SELECT DISTINCT study FROM sstudy_run WHERE plan <> ''")
    names = sorted(name for (name,) in rows)
    if not names:
        raise StoreError(f"{shown} holds no study yet.")
    if only is not None and only not in names:
        raise StoreError(f"{shown} has no study {only!r}, only {names}.{suggestion(only, names)}")
    return names if only is None else [only]


def _deciding_checkpoint(database: Database, precision: Precision, caps: Mapping[int, int]) -> int:
    """Return the first checkpoint that a group has not reached, or at which it is precise."""
    settled: dict[int, dict[int, Mapping[str, object]]] = defaultdict(dict)
    for at, replication in rows_below(database, "replication", FAILURES, caps):
        settled[at][replication] = {}
    for page in result_pages(database, "outputs", caps):
        outputs = decode_outputs(whole_outputs(database, (row[2] for row in page)))
        for (at, replication, _), row in zip(page, outputs, strict=True):
            settled[at][replication] = {name: row.get(name) for name in precision}

    finite: dict[int, dict[str, list[float]]] = {at: defaultdict(list) for at in caps}
    previous = 0
    for checkpoint in checkpoints(precision):
        for at, cap in caps.items():
            for replication in range(previous, min(checkpoint, cap)):
                if replication not in settled[at]:
                    return checkpoint
                for name, value in settled[at][replication].items():
                    if isinstance(value, int | float) and math.isfinite(value):
                        finite[at][name].append(value)
        if all(cap <= checkpoint or is_precise(precision, finite[at]) for at, cap in caps.items()):
            break
        previous = checkpoint
    return checkpoint
