"""Predicts what the rest of a study will cost, from a short pilot that is kept as results."""

import dataclasses
import random
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from sstudy.definition.design import Design
from sstudy.errors import StudyError
from sstudy.execution.options import RunOptions
from sstudy.execution.run import Launch
from sstudy.store.address import Location
from sstudy.store.database import Database
from sstudy.store.outcomes import FAILURES, count_below, results_of
from sstudy.store.records import ELAPSED
from sstudy.store.schema import open_store

_PILOT_REPLICATIONS = 5
_PILOT_CONFIGURATIONS = 200
_PILOT_SECONDS = 60
_MOST_TIMINGS = 100


@dataclass(frozen=True, kw_only=True)
class CostEstimate:
    """What the replications that are left will take; with `precision`, at most."""

    replications: int
    cpu_hours: float
    gpu_hours: float
    configurations: int
    timed_configurations: int
    """The others are taken to cost the average of these."""

    def __str__(self) -> str:
        return (
            f"{self.replications:,} replications left, about {self.cpu_hours:.3g} CPU hours and "
            f"{self.gpu_hours:.3g} GPU hours (timed {self.timed_configurations:,} of "
            f"{self.configurations:,} configurations)."
        )


def estimate(design: Design, options: RunOptions, db: Location) -> CostEstimate:
    if options.shard:
        raise StudyError("An estimate is of the whole study, so it takes no shard.")
    options = dataclasses.replace(options, max_time=options.max_time or _PILOT_SECONDS)
    with Launch(design, options) as launch, open_store(db, create=True) as database:
        return _estimate(launch, database)


def _estimate(launch: Launch, database: Database) -> CostEstimate:
    design = launch.design
    positions = range(len(design.replications))
    chosen = set(random.Random(0).sample(positions, min(len(positions), _PILOT_CONFIGURATIONS)))
    n_pilot = _PILOT_REPLICATIONS * (design.block or 1)
    outcome = launch.run(
        database, lambda _, at, count: (0, min(count, n_pilot) if at in chosen else 0)
    )
    caps = outcome.plan.caps
    timings = _timings(design, database, outcome.plan.configurations)
    if not timings:
        cause = outcome.first_failure.described() if outcome.first_failure else ""
        raise StudyError(
            f"The pilot finished no replication, so nothing can be predicted.\n{cause}"
        )
    # The slowest is dropped, since a worker's first replication also pays for its imports.
    costs = {at: statistics.fmean(sorted(found)[:-1] or found) for at, found in timings.items()}
    average = statistics.fmean(costs.values())
    settled = results_of(database).count(caps) + count_below(database, FAILURES, caps)
    hours = [(cap - settled[at]) * costs.get(at, average) / 3600 for at, cap in caps.items()]
    return CostEstimate(
        replications=sum(caps.values()) - settled.total(),
        cpu_hours=sum(hours) * design.threads,
        gpu_hours=sum(spent * gpus for spent, gpus in zip(hours, launch.lanes(), strict=True)),
        configurations=len(caps),
        timed_configurations=len(costs),
    )


def _timings(design: Design, database: Database, ids: list[int]) -> dict[int, list[float]]:
    """Return seconds of some replications. Configurations that share a step split its cost."""
    grid, table = design.grid, results_of(database)
    sharing = {ELAPSED: dict.fromkeys(ids, 1)}
    for name, step in design.steps.repeated.items():
        others = set(grid.factors) - step.factors
        keys = [design.key_without(others, configuration) for configuration in grid.configurations]
        counts = Counter(keys)
        sharing[f"{name}_seconds"] = {at: counts[key] for at, key in zip(ids, keys, strict=True)}
    timings: dict[int, list[float]] = defaultdict(list)
    for found in table.scan(dict.fromkeys(ids, _MOST_TIMINGS)):
        block, at = table.loaded(found.block).within(0, _MOST_TIMINGS), found.configuration
        seconds = np.zeros(block.stop - block.start)
        for name in sharing.keys() & block.timings.keys():
            seconds += np.asarray(block.timings[name]) / sharing[name][at]
        timings[at] += seconds.tolist()
    return timings
