"""Calls a study's function for one replication, the same way wherever it runs."""

import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from sstudy.definition.seeds import Seeder
from sstudy.execution.messages import Task

DEVICE_VARIABLE = "SSTUDY_DEVICE"
"""Tells libraries which device the worker was allotted."""
CHECK_VARIABLE = "SSTUDY_CHECK"
"""Is "1" while a check repeats a replication, so that the function can skip its side effects."""


def device_for(gpus: float) -> str:
    # A worker sees only the GPUs that it was allotted.
    return "cuda:0" if gpus else "cpu"


class Replicator:
    def __init__(
        self,
        function: Callable[..., Any],
        levels: Sequence[tuple[str, Any]],
        injected: Collection[str],
        seeder: Seeder,
        device: str = "cpu",
    ) -> None:
        self.device = device
        self._function = function
        self._levels = levels
        self._injected = injected
        self._seeder = seeder

    def prepare(self, task: Task) -> Callable[[int], Any]:
        """Return the function of a replication's number, for the task's configuration."""
        arguments = dict([self._levels[position] for position in task.levels])
        if "device" in self._injected:
            arguments["device"] = self.device
        takes_rng = "rng" in self._injected
        function, seed, stream = self._function, self._seeder.seed, task.stream
        filters, errors = list(warnings.filters), np.geterr()

        def replicate(replication: int) -> Any:
            entropy = seed(stream, replication)
            if takes_rng:
                arguments["rng"] = np.random.Generator(np.random.PCG64(entropy))
            try:
                return function(**arguments)
            finally:
                if np.geterr() != errors:
                    np.seterr(**errors)
                if warnings.filters != filters:
                    _restore_filters(filters)
                    filters[:] = warnings.filters

        return replicate


def _restore_filters(before: Sequence[Any]) -> None:
    """One method's filters must not reach the next. Those that libraries set on import stay."""
    of_libraries = [rule for rule in warnings.filters if rule[0] == "ignore" and rule[1]]
    added = [rule for rule in of_libraries if rule not in before]
    warnings.resetwarnings()
    warnings.filters[:] = [*added, *before]  # type: ignore[index]
