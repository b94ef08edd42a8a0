"""Calls a study's function and its steps for one replication, the same way wherever it runs."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter
from types import TracebackType
from typing import Any

import numpy as np

from sstudy.definition.seeds import Seeder, stream_of
from sstudy.definition.steps import Function, Parameters
from sstudy.execution.messages import Task
from sstudy.execution.worker.copies import Frozen
from sstudy.execution.worker.study import Calls

DEVICE_VARIABLE = "SSTUDY_DEVICE"
"""Tells libraries which device the worker was allotted."""
CHECK_VARIABLE = "SSTUDY_CHECK"
"""Is "1" while a check repeats a replication, so that the function can skip its side effects."""

Replicate = Callable[[int], Any]
"""Takes a replication's number, or that of the first in a block."""
_Key = tuple[str, tuple[int, ...]]
"""A step's name, and the levels that it takes directly or through other steps."""


def device_for(gpus: float) -> str:
    # A worker sees only the GPUs that it was allotted.
    return "cuda:0" if gpus else "cpu"


@dataclass
class _Outcome:
    """What came of a step, which each of its consumers gets in turn."""

    frozen: Frozen | None = None
    error: tuple[BaseException, TracebackType | None] | None = None
    warnings: list[tuple[Any, ...]] = field(default_factory=list)
    seconds: float = 0


class Replicator:
    def __init__(self, calls: Calls, seeder: Seeder, device: str = "cpu") -> None:
        self.device = device
        self.has_block = calls.has_block
        self.step_names = list(calls.steps)
        self.timings: dict[str, float] = {}
        """The seconds of the steps behind the latest call."""
        self.seconds_in_steps = 0.0
        """What that call spent on running them and copying their values."""
        self.enter: Callable[[str], None] = lambda step: None
        """Is told each step's name as it starts, and "" as it ends."""
        self._calls = calls
        self._seeder = seeder
        self._outcomes: dict[_Key, _Outcome] = {}
        self._of_setups: dict[_Key, _Outcome] = {}

    def prepare(self, group: Sequence[Task]) -> list[Replicate]:
        """Return a function for each task. Call them in turn with the same number."""
        calls = self._calls
        plain = [self._bind(calls.function, calls.takes, task, task.stream) for task in group]
        if not calls.steps:
            return plain
        keys = [{name: self._key(name, task) for name in calls.steps} for task in group]
        last_use = {key: turn for turn, used in enumerate(keys) for key in used.values()}
        self._outcomes.clear()
        return [
            self._with_steps(
                call, task, used, [key for key in used.values() if last_use[key] == turn]
            )
            for turn, (call, task, used) in enumerate(zip(plain, group, keys, strict=True))
        ]

    def step_value(self, name: str, task: Task) -> Any:
        keys = {step: self._key(step, task) for step in self._calls.steps}
        return self._value(name, task, keys, task.calls.start)

    def _with_steps(
        self, call: Callable[..., Any], task: Task, keys: dict[str, _Key], spent: list[_Key]
    ) -> Replicate:
        def replicate(replication: int) -> Any:
            began = perf_counter()
            try:
                values = {
                    name: self._value(name, task, keys, replication)
                    for name in self._calls.takes.steps
                }
            finally:
                self.timings = {}
                for name, key in keys.items():
                    if outcome := self._outcomes.get(key):
                        self.timings[f"{name}_seconds"] = outcome.seconds
                    if outcome := outcome or self._of_setups.get(key):
                        for warning in outcome.warnings:
                            warnings.showwarning(*warning)
                for key in spent:
                    self._outcomes.pop(key, None)
                self.seconds_in_steps = perf_counter() - began
            return call(replication, **values)

        return replicate

    def _value(self, name: str, task: Task, keys: dict[str, _Key], replication: int) -> Any:
        step = self._calls.steps[name]
        known = self._of_setups if step.is_setup else self._outcomes
        outcome = known.get(keys[name])
        if outcome and outcome.error:
            raise outcome.error[0].with_traceback(outcome.error[1])
        if outcome and outcome.frozen:
            return outcome.frozen.thawed()
        inputs = {one: self._value(one, task, keys, replication) for one in step.takes.steps}
        call = self._bind(self._calls.functions[name], step.takes, task, self._stream(keys[name]))
        known[keys[name]] = outcome = _Outcome()
        show, warnings.showwarning = (
            warnings.showwarning,
            lambda *shown: outcome.warnings.append(shown),
        )
        self.enter(name)
        began = perf_counter()
        try:
            value = call(0 if step.is_setup else replication, **inputs)
        except Exception as error:
            error.add_note(f"In the step {name!r}.")
            outcome.error = error, error.__traceback__
            raise
        finally:
            outcome.seconds, warnings.showwarning = perf_counter() - began, show
            self.enter("")
        # A value that cannot be copied is made again for each consumer.
        with suppress(Exception):
            frozen = Frozen(value, is_lasting=step.is_setup)
            # The first one gets a copy too: its layout in memory may decide the last digits.
            value, outcome.frozen = frozen.thawed(), frozen
        return value

    def _key(self, name: str, task: Task) -> _Key:
        factors, levels = self._calls.steps[name].factors, self._calls.levels
        return name, tuple([at for at in task.levels if levels[at][0] in factors])

    def _stream(self, key: _Key) -> bytes:
        calls, (name, levels) = self._calls, key
        members = [calls.members[at] for at in levels if calls.levels[at][0] not in calls.paired]
        return stream_of(calls.seed, f"step {name} {{{','.join(members)}}}")

    def _bind(
        self, function: Function, takes: Parameters, task: Task, stream: bytes
    ) -> Callable[..., Any]:
        levels = (self._calls.levels[position] for position in task.levels)
        arguments = {factor: level for factor, level in levels if factor in takes.factors}
        constants = {"device": self.device, "size": task.block}
        arguments |= {name: constants[name] for name in takes.supplied if name in constants}
        takes_rng, takes_number = "rng" in takes.supplied, "replication" in takes.supplied
        seed, has_block = self._seeder.seed, self._calls.has_block
        filters, errors = list(warnings.filters), np.geterr()

        def call(replication: int, /, **values: Any) -> Any:
            entropy = seed(stream, replication)
            if takes_rng:
                values["rng"] = np.random.Generator(np.random.PCG64(entropy))
            if takes_number:
                values["replication"] = (
                    np.arange(task.block) + replication if has_block else replication
                )
            try:
                return function(**arguments, **values)
            finally:
                if np.geterr() != errors:
                    np.seterr(**errors)
                if warnings.filters != filters:
                    _restore_filters(filters)
                    filters[:] = warnings.filters

        return call


def _restore_filters(before: Sequence[Any]) -> None:
    """One method's filters must not reach the next. Those that libraries set on import stay."""
    of_libraries = [rule for rule in warnings.filters if rule[0] == "ignore" and rule[1]]
    added = [rule for rule in of_libraries if rule not in before]
    warnings.resetwarnings()
    warnings.filters[:] = [*added, *before]  # type: ignore[index]
