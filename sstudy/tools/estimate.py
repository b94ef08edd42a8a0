"""Predicts what the rest of a study will cost, from a short pilot that is kept as results."""

import dataclasses
import random
import statistics
from collections import defaultdict
from dataclasses import dataclass

from sstudy.definition.design import Design
from sstudy.errors import StudyError
from sstudy.execution.options import RunOptions
from sstudy.execution.run import Launch
from sstudy.store.address import Location
from sstudy.store.database import Database
from sstudy.store.outcomes import FAILURES, RESULTS, count_below, result_pages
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
    outcome = launch.run(
        database, lambda _, at, count: (0, min(count, _PILOT_REPLICATIONS) if at in chosen else 0)
    )
    caps = outcome.plan.caps
    timings = defaultdict(list)
    for page in result_pages(database, "seconds", dict.fromkeys(caps, _MOST_TIMINGS)):
        for at, _, seconds in page:
            timings[at].append(seconds)
    if not timings:
        cause = outcome.first_failure.described() if outcome.first_failure else ""
        raise StudyError(
            f"The pilot finished no replication, so nothing can be predicted.\n{cause}"
        )
    # The slowest is dropped, since a worker's first replication also pays for its imports.
    costs = {at: statistics.fmean(sorted(found)[:-1] or found) for at, found in timings.items()}
    average = statistics.fmean(costs.values())
    settled = count_below(database, RESULTS, caps) + count_below(database, FAILURES, caps)
    hours = [(cap - settled[at]) * costs.get(at, average) / 3600 for at, cap in caps.items()]
    return CostEstimate(
        replications=sum(caps.values()) - settled.total(),
        cpu_hours=sum(hours) * design.threads,
        gpu_hours=sum(spent * gpus for spent, gpus in zip(hours, launch.lanes(), strict=True)),
        configurations=len(caps),
        timed_configurations=len(costs),
    )
