"""How far a study has come, from counts alone."""

from collections import Counter
from dataclasses import dataclass

from sstudy.store.database import Database
from sstudy.store.ledger import END
from sstudy.store.outcomes import FAILURES, WARNINGS, count_below, hopeless, results_of, rows_below
from sstudy.store.plans import Plan, plan_digests
from sstudy.store.runs import live_runs
from sstudy.store.stopping import targets_of


@dataclass(frozen=True, kw_only=True)
class Status:
    """Counts of replications, except for `configurations`, `given_up`, `warnings` and `runners`."""

    study: str
    configurations: int
    planned: int
    done: int
    failed: int
    remaining: int
    claimed: int
    given_up: int
    warnings: int
    runners: int
    elsewhere: int


def status_of(database: Database, plan: Plan) -> Status:
    targets = targets_of(database, plan)
    done = results_of(database).count(targets)
    failed = count_below(database, FAILURES, targets)
    unfinished = [at for at, target in targets.items() if done[at] + failed[at] < target]
    alive = live_runs(database, plan.study)[0]
    claimed: Counter[int] = Counter()
    for at, start, stop in database.query_each(
        "SELECT configuration, range_start, range_stop FROM sstudy_range WHERE run IN ({ids})",
        alive,
    ):
        claimed[at] += max(0, min(stop, targets.get(at, 0)) - start)
    given_up = hopeless(database, {at: 0 for at in unfinished if failed[at]}, plan.give_up_after)
    return Status(
        study=plan.study,
        configurations=len(targets),
        planned=sum(targets.values()),
        done=done.total(),
        failed=failed.total(),
        remaining=sum(targets.values()) - done.total() - failed.total(),
        claimed=claimed.total(),
        given_up=len(given_up),
        warnings=sum(
            int(times) for _, times in rows_below(database, "SUM(times)", WARNINGS, targets)
        ),
        runners=len(alive),
        elsewhere=count_elsewhere(database, plan),
    )


def count_elsewhere(database: Database, plan: Plan) -> int:
    """Count the results that a plan does not ask for, and that no later ones have replaced."""
    if len(plan_digests(database, plan.study)) == 1:
        return 0
    table = results_of(database)
    sql = "SELECT id FROM sstudy_configuration WHERE study = ? AND is_current = 1"
    current = [at for (at,) in database.query(sql, plan.study)]
    n_stored = table.count(dict.fromkeys([*current, *plan.caps], END)).total()
    # Counted last, so that what a runner adds meanwhile is not taken for other results.
    return max(n_stored - table.count(plan.caps).total(), 0)
