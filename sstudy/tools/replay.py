"""Runs one replication in this process, as a worker would."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest import mock

from threadpoolctl import threadpool_limits

from sstudy.definition.design import Design, whole_number
from sstudy.definition.labels import canonical, describe, to_json
from sstudy.definition.seeds import seeding
from sstudy.errors import StudyError, suggestion
from sstudy.execution.backends.local import visible_gpus
from sstudy.execution.messages import Task
from sstudy.execution.worker.replication import DEVICE_VARIABLE, Replicator, device_for
from sstudy.execution.worker.supervisor import thread_limits


def replay(design: Design, replication: int, factors: Mapping[str, Any]) -> Any:
    """Return what the function returns, for the one configuration that `factors` picks out."""
    replication = whole_number(replication, "replication", least=0)
    position = _find(design, factors)
    configuration = design.grid.configurations[position]
    device = device_for(design.gpus[position] and len(visible_gpus()))
    levels = [(level.factor, level.value) for level in design.grid.levels]
    task = Task(0, replication, replication + 1, configuration, design.stream(configuration), None)
    with seeding() as seeder, _as_in_worker(design.threads, device):
        replicator = Replicator(design.function, levels, design.injected, seeder, device)
        return replicator.prepare(task)(replication)


@contextmanager
def _as_in_worker(threads: int, device: str) -> Iterator[None]:
    """The number of threads decides the order of sums, and so the last digits."""
    torch = sys.modules.get("torch")
    torch_threads = torch.get_num_threads() if torch else 0
    environment = thread_limits(threads) | {DEVICE_VARIABLE: device}
    with threadpool_limits(threads), mock.patch.dict(os.environ, environment):
        try:
            if torch:
                torch.set_num_threads(threads)
            yield
        finally:
            if torch:
                torch.set_num_threads(torch_threads)


def _find(design: Design, factors: Mapping[str, Any]) -> int:
    grid = design.grid
    wanted = []
    for factor, value in factors.items():
        if factor not in grid.factors:
            raise StudyError(
                f"The study has no factor {factor!r}.{suggestion(factor, grid.factors)}"
            )
        levels = {at: level for at, level in enumerate(grid.levels) if level.factor == factor}
        try:
            spelt = to_json(canonical(value))
        except TypeError:
            spelt = None
        wanted.append({at for at, level in levels.items() if to_json(level.label) == spelt})
        if not wanted[-1]:
            labels = [level.label for level in levels.values()]
            raise StudyError(f"{factor!r} has no level {value!r}, only {labels!r:.300}.")
    matches = [
        position
        for position, configuration in enumerate(grid.configurations)
        if not any(options.isdisjoint(configuration) for options in wanted)
    ]
    # In a union grid, a configuration's factors may be a subset of another's.
    matches = [at for at in matches if len(grid.configurations[at]) == len(wanted)] or matches
    if not matches:
        raise StudyError(f"No configuration has {describe(factors)}.")
    if len(matches) > 1:
        example = describe(grid.labels(grid.configurations[matches[0]]))
        raise StudyError(f"{len(matches):,} configurations match. Name one, such as {example}.")
    return matches[0]
