"""Runs one replication as a worker would, and leaves the user's process as it was."""

import os
import pickle
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle

from sstudy.definition.design import Design, whole_number
from sstudy.definition.labels import describe, spelling, to_json
from sstudy.definition.seeds import seeding
from sstudy.errors import StudyError, suggestion
from sstudy.execution.backends.local import visible_gpus
from sstudy.execution.messages import Task
from sstudy.execution.worker import forking
from sstudy.execution.worker.in_process import in_this_process
from sstudy.execution.worker.main import Link
from sstudy.execution.worker.outputs import Encoder
from sstudy.execution.worker.processes import CannotFork, Child
from sstudy.execution.worker.replication import DEVICE_VARIABLE, Replicator, device_for
from sstudy.execution.worker.study import Calls, study_for_workers
from sstudy.fingerprint.code import code_of
from sstudy.store.records import Block
from sstudy.store.values import as_returned

_DEADLOCK_SECONDS = 0.5


def replay(
    design: Design, replication: int, factors: Mapping[str, Any], *, in_copy: bool = True
) -> Any:
    """Return what the function returns, for the one configuration that `factors` picks out."""
    replication = whole_number(replication, "replication", least=0)
    factors, step = dict(factors), None
    if factors.get("step") in list(design.steps.steps) or "step" not in design.grid.factors:
        step = factors.pop("step", None)
    if step is not None and step not in design.steps.steps:
        raise StudyError(f"The study has no step {step!r}.{suggestion(step, design.steps.steps)}")
    position = _find(design, factors, step)
    configuration = design.grid.configurations[position]
    device = device_for(design.gpus[position] and len(visible_gpus()))
    stream, block = design.stream(configuration), design.block or 1
    call = partial(
        _call, Task(0, replication, replication + 1, configuration, stream, None, block), step
    )
    if in_copy and device == "cpu" and not _is_debugging():
        with suppress(CannotFork, EOFError):
            return _from_copy(Child.copy_of_this_process(partial(_in_copy, design, call)))
    study = study_for_workers(design, code_of(design).fingerprinter, check=False)
    with in_this_process(study, device) as replicator:
        return call(replicator)


def _call(task: Task, step: str | None, replicator: Replicator) -> Any:
    if step:
        return replicator.step_value(step, task)
    returned = replicator.prepare([task])[0](task.calls.start)
    if not replicator.has_block:
        return returned
    block = Block(
        task.calls.start, task.calls.start + task.block, Encoder(()).block(returned, task.block), {}
    )
    [row] = block.within(task.start, task.stop).rows()
    return {name: as_returned(value) for name, value in row.items()}


def _in_copy(design: Design, call: Callable[[Replicator], Any], descriptors: list[int]) -> None:
    """An exception or a breakpoint ends the copy with no answer."""
    link = Link(descriptors)
    sys.breakpointhook = lambda *_, **__: os._exit(0)
    forking.limit_threads(design.threads)
    forking.fork_in_pools()
    os.environ[DEVICE_VARIABLE] = "cpu"
    with seeding() as seeder:
        outputs = call(Replicator(Calls.of(design), seeder))
    forking.flush_output()
    link.connection.send_bytes(cloudpickle.dumps(outputs))


def _from_copy(child: Child) -> Any:
    try:
        waiting = ""
        while not child.connection.poll(_DEADLOCK_SECONDS):
            before, waiting = waiting, forking.waiting_state(child.pid)
            if (waiting and waiting == before) or child.status() is not None:
                raise CannotFork
        return pickle.loads(child.connection.recv_bytes())
    finally:
        child.end()


def _is_debugging() -> bool:
    monitoring = getattr(sys, "monitoring", None)
    return bool(sys.gettrace() or (monitoring and monitoring.get_tool(monitoring.DEBUGGER_ID)))


def _find(design: Design, factors: Mapping[str, Any], step: str | None) -> int:
    grid = design.grid
    wanted = []
    for factor, value in factors.items():
        if factor not in grid.factors:
            raise StudyError(
                f"The study has no factor {factor!r}.{suggestion(factor, grid.factors)}"
            )
        levels = {at: level for at, level in enumerate(grid.levels) if level.factor == factor}
        spelt = spelling(value, [level.label for level in levels.values()])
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
    others = set(grid.factors) - design.steps.steps[step].factors if step else set()
    if len({design.key_without(others, grid.configurations[at]) for at in matches}) > 1:
        example = describe(grid.labels(grid.configurations[matches[0]]))
        raise StudyError(f"{len(matches):,} configurations match. Name one, such as {example}.")
    return matches[0]
