"""Runs replications in the user's own process, for a debugger or where it cannot be copied."""

import copy
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from sstudy.definition.seeds import global_generators, seeding
from sstudy.execution.worker.forking import has_numba_threads, thread_limits
from sstudy.execution.worker.replication import DEVICE_VARIABLE, Replicator
from sstudy.execution.worker.study import LoadedStudy
from sstudy.fingerprint.origins import Origins
from sstudy.fingerprint.settings import settings_restored
from sstudy.fingerprint.values import library_name_of


@contextmanager
def in_this_process(
    study: LoadedStudy, device: str, *, largest_copy: float = math.inf
) -> Iterator[Replicator]:
    """Work on copies of the levels and globals, so that the user's own stay as they are.

    An array of more than `largest_copy` bytes is made read-only instead.
    """
    with ExitStack() as stack:
        stack.enter_context(settings_restored())
        stack.enter_context(_threads_limited(study.setup.threads, device))
        levels = _swap_in_copies(study, stack, largest_copy)
        seeder = stack.enter_context(seeding())
        yield Replicator(replace(study.calls, levels=levels), seeder, device)


def _swap_in_copies(
    study: LoadedStudy, stack: ExitStack, largest_copy: float
) -> list[tuple[str, Any]]:
    """Return copies of the levels, and give the globals copies until `stack` closes."""
    setup, origins = study.setup, Origins(study.setup.own_packages)
    memo = {id(generator): generator for generator in global_generators()}

    def copied(value: Any) -> Any:
        if isinstance(value, np.ndarray) and (
            value.nbytes > largest_copy or not value.flags.writeable
        ):
            view = memo.setdefault(id(value), value.view())
            view.flags.writeable = False
        with suppress(Exception):
            if not hasattr(value, "__wrapped__"):
                return copy.deepcopy(value, memo)
        return value

    for module, name in setup.shared_names.values():
        namespace = study.namespace_of(module)
        if name in namespace and not library_name_of(name, namespace[name], origins):
            stack.callback(namespace.__setitem__, name, namespace[name])
            namespace[name] = copied(namespace[name])
    levels = list(study.calls.levels)
    for at in setup.shared_levels.values():
        levels[at] = levels[at][0], copied(levels[at][1])
    return levels


@contextmanager
def _threads_limited(threads: int, device: str) -> Iterator[None]:
    """The number of threads decides the order of sums, and so the last digits."""
    environment = thread_limits(threads) | {DEVICE_VARIABLE: device}
    # numba refuses a new value once its threads have started.
    del environment["NUMBA_NUM_THREADS"]
    with ExitStack() as stack:
        for library in map(
            sys.modules.get, ["torch", "numba"] if has_numba_threads() else ["torch"]
        ):
            if library:
                stack.callback(library.set_num_threads, library.get_num_threads())
                library.set_num_threads(threads)
        with threadpool_limits(threads), mock.patch.dict(os.environ, environment):
            yield
