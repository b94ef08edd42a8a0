"""Runs replications in the user's own process, for a debugger or where it cannot be copied."""

import copy
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from sstudy.definition.seeds import global_generators, seeding
from sstudy.execution.worker.forking import thread_limits
from sstudy.execution.worker.replication import DEVICE_VARIABLE, Replicator
from sstudy.execution.worker.study import LoadedStudy
from sstudy.fingerprint.origins import Origins
from sstudy.fingerprint.settings import settings_restored
from sstudy.fingerprint.values import library_name_of


@contextmanager
def in_this_process(study: LoadedStudy, device: str) -> Iterator[Replicator]:
    """Work on copies of the levels and globals, so that the user's own stay as they are."""
    with ExitStack() as stack:
        stack.enter_context(settings_restored())
        stack.enter_context(_threads_limited(study.setup.threads, device))
        levels = _swap_in_copies(study, stack)
        seeder = stack.enter_context(seeding())
        yield Replicator(study.function, levels, study.setup.injected, seeder, device)


def _swap_in_copies(study: LoadedStudy, stack: ExitStack) -> list[tuple[str, Any]]:
    """Return copies of the levels, and give the globals copies until `stack` closes."""
    setup, origins = study.setup, Origins(study.setup.own_packages)
    memo = {id(generator): generator for generator in global_generators()}

    def copied(value: Any) -> Any:
        is_read_only = isinstance(value, np.ndarray) and not value.flags.writeable
        with suppress(Exception):
            if not is_read_only and not hasattr(value, "__wrapped__"):
                return copy.deepcopy(value, memo)
        return value

    for module, name in setup.shared_names.values():
        namespace = study.namespace_of(module)
        if name in namespace and not library_name_of(name, namespace[name], origins):
            stack.callback(namespace.__setitem__, name, namespace[name])
            namespace[name] = copied(namespace[name])
    levels = list(study.levels)
    for at in setup.shared_levels.values():
        levels[at] = levels[at][0], copied(levels[at][1])
    return levels


@contextmanager
def _threads_limited(threads: int, device: str) -> Iterator[None]:
    """The number of threads decides the order of sums, and so the last digits."""
    torch = sys.modules.get("torch")
    torch_threads = torch.get_num_threads() if torch else 0
    environment = thread_limits(threads) | {DEVICE_VARIABLE: device}
    # numba refuses a new limit once its threads have started.
    del environment["NUMBA_NUM_THREADS"]
    with threadpool_limits(threads), mock.patch.dict(os.environ, environment):
        try:
            if torch:
                torch.set_num_threads(threads)
            yield
        finally:
            if torch:
                torch.set_num_threads(torch_threads)
