"""What a store held of a study at one moment. Taking it reads no result, and needs no pandas."""

import sys
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sstudy.columns import GENERATION
from sstudy.definition.labels import labels_of
from sstudy.store.configurations import keys_of, stored_configurations
from sstudy.store.database import Database
from sstudy.store.history import StudyHistory
from sstudy.store.lineage import Lineage, lineages
from sstudy.store.outcomes import FAILURES, results_of, rows_below, settled_ranges
from sstudy.store.plans import Plan
from sstudy.store.stopping import targets_of


class Snapshot:
    """It takes over the connection. A run's steps only grow, so they tell what came later."""

    def __init__(
        self,
        database: Database,
        plan: Plan,
        targets: Mapping[int, int],
        keys: Sequence[str],
        lineages: Sequence[Lineage] = (),
    ) -> None:
        self.database = database
        self.plan = plan
        self.targets = targets
        self._keys = keys
        self.lineages = lineages
        """Of each configuration, if there are several generations."""
        sql = "SELECT id, step FROM sstudy_run WHERE study = ?"
        self.steps: dict[int, int] = dict(database.query(sql, plan.study))
        found = rows_below(
            database, "replication, kind, message, traceback, run, step", FAILURES, targets
        )
        self.n_elsewhere = 0
        self.failures = [
            (at, number, *map(sys.intern, texts))
            for at, number, *texts, run, step in found
            if step <= self.steps.get(run, -1)
        ]
        database.wait_as_reader()
        weakref.finalize(self, database.close)
        self.release()

    def release(self) -> None:
        """An open file stays readable if it is moved or deleted; a server's seat is freed."""
        if self.database.address.file is None:
            self.database.close()

    def labels(self) -> list[dict[str, Any]]:
        labels: list[dict[str, Any]] = [labels_of(key) for key in self._keys]
        for row, lineage in zip(labels, self.lineages, strict=False):
            row[GENERATION] = lineage.generation
        return labels


def snapshot_of_plan(database: Database, plan: Plan, keys: Sequence[str] | None = None) -> Snapshot:
    """`keys` are needed where some of the plan's configurations are not stored."""
    if keys is None:
        stored = keys_of(database, plan.configurations)
        keys = [stored[configuration] for configuration in plan.configurations]
    return Snapshot(database, plan, targets_of(database, plan), keys)


def snapshot_of_everything(database: Database, latest: Plan) -> Snapshot:
    """Take every configuration, generation and replication that the study ever had."""
    stored = {found.id: found for found in stored_configurations(database, latest.study)}
    targets: dict[int, int] = {}
    history = StudyHistory(database, latest.study)
    for digest in dict.fromkeys(run.plan for run in reversed(history.runs.values())):
        for at, target in targets_of(database, history.plan(digest)).items():
            targets[at] = max(target, targets.get(at, 0))
    for at, ranges in settled_ranges(database, targets).items():
        if ranges:
            targets[at] = max(ranges[-1][1], targets[at])
    keys = {at: stored[at].key for at in targets}
    found = lineages(history, keys, results_of(database).count(targets))
    is_mixed = any(lineage.generation for lineage in found.values())
    # Pairing independent replications is harmless, and ignoring a real pairing is not.
    plans = map(history.plan, {run.plan for run in history.runs.values()})
    paired = sorted({factor for plan in plans for factor in plan.paired})
    plan = replace(latest, paired=paired + [GENERATION] * is_mixed)
    return Snapshot(
        database, plan, targets, [*keys.values()], [found[at] for at in targets if is_mixed]
    )
