"""A study's failures, with alike ones together."""

from dataclasses import dataclass, field

from sstudy.store.configurations import keys_of
from sstudy.store.database import Database
from sstudy.store.outcomes import FAILURES, rows_below
from sstudy.store.plans import Plan
from sstudy.store.records import Failure
from sstudy.store.stopping import targets_of


@dataclass
class FailureGroup:
    study: str
    example: Failure
    """The first failure of the first configuration."""
    replications: dict[str, list[int]] = field(default_factory=dict)
    """For each configuration's key."""

    @property
    def count(self) -> int:
        return sum(map(len, self.replications.values()))


def failure_groups(database: Database, plan: Plan) -> list[FailureGroup]:
    """Group failures by kind and message, the commonest first."""
    columns = ", ".join(Failure._fields)
    rows = list(rows_below(database, columns, FAILURES, targets_of(database, plan)))
    keys = keys_of(database, {row[0] for row in rows})
    groups: dict[tuple[str, str], FailureGroup] = {}
    for key, failure in sorted((keys[at], Failure(*rest)) for at, *rest in rows):
        group = groups.setdefault(
            (failure.kind, failure.message), FailureGroup(plan.study, failure)
        )
        group.replications.setdefault(key, []).append(failure.replication)
    return sorted(groups.values(), key=lambda group: -group.count)
