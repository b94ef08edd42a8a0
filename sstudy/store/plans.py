"""What a run was asked for, kept so that its results can be read without the study's code."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

from sstudy.definition.precision import (
    Precision,
    precision_from_json,
    precision_to_json,
)
from sstudy.errors import StoreError, suggestion
from sstudy.store.database import Database
from sstudy.store.texts import read_text, write_text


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
    """The distinct fingerprints of the code that ran."""
    code: list[int] = field(default_factory=list)
    """Where there are several, the place among them of each configuration's."""
    shared: list[str] = field(default_factory=list)
    """The names of the fingerprints' parts that do not depend on the configuration."""
    precision: Precision = field(default_factory=dict)
    groups: list[list[int]] = field(default_factory=list)
    """With `precision`, the configurations that share their random numbers and stop together."""
    is_elementwise: bool = False
    """Whether `precision` applies to arrays. sstudy 1.0.0 ran those to their cap."""

    @cached_property
    def caps(self) -> dict[int, int]:
        return dict(zip(self.configurations, self.replications, strict=True))

    def renumbered(self, new_id: Callable[[int], int]) -> "Plan":
        groups = [[*map(new_id, group)] for group in self.groups]
        return replace(self, configurations=[*map(new_id, self.configurations)], groups=groups)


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
