"""The user's own process, as the reference for the context and time checks."""

import io
import os
import threading
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from unittest import mock

from sstudy.execution.backends.local import visible_gpus
from sstudy.execution.messages import Batch, Place, Report, size_of
from sstudy.execution.worker.batch import LIMIT, BatchRunner
from sstudy.execution.worker.in_process import in_this_process
from sstudy.execution.worker.outputs import Encoder
from sstudy.execution.worker.processes import CannotFork, TemplateLost
from sstudy.execution.worker.replication import CHECK_VARIABLE
from sstudy.execution.worker.supervisor import WorkerProcess
from sstudy.execution.worker.versions import Versions, hardware
from sstudy.execution.workers import Workers

# Longer ones would keep the runner from renewing its lease.
_LONGEST_IN_PROCESS = 10
_LARGEST_COPY = 2**26


class Script:
    """Runs replications in a copy of that process, or where none can be made, in the process."""

    def __init__(self, workers: Workers, device: str) -> None:
        self.hardware = hardware(device, workers.study.setup.threads)
        self.has_device = device == "cpu" or bool(visible_gpus())
        self._workers = workers
        self._device = device
        self._lock = threading.Lock()

    def can_run(self, seconds: float) -> bool:
        return self.has_device and (bool(self._workers.copy) or seconds <= _LONGEST_IN_PROCESS)

    def repeat(self, batch: Batch, place: Place, seconds: float) -> Report:
        workers = self._workers
        if workers.copy or place.hash_seed is not None:
            try:
                supply = workers.supply("" if workers.copy else "new")
                return WorkerProcess(supply, self._device, {}).repeat(batch, place, seconds)
            except (CannotFork, TemplateLost):
                workers.abandon_copy()
        with self._lock:
            return workers.main_thread.call(partial(self._repeat_here, batch, seconds))

    def _repeat_here(self, batch: Batch, seconds: float) -> Report:
        study, merged = self._workers.study, Report()
        cursor, deadline = [0, size_of(batch), 0, 0], time.monotonic() + seconds

        def receive(report: Report) -> None:
            merged.extend(report)
            if time.monotonic() > deadline:
                cursor[LIMIT] = 0

        encode = Encoder(study.setup.taken_names, study.setup.required_outputs)
        with (
            warnings.catch_warnings(record=True),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            mock.patch.dict(os.environ, {CHECK_VARIABLE: "1"}),
            in_this_process(study, self._device, largest_copy=_LARGEST_COPY) as replicator,
        ):
            runner = BatchRunner(
                replicator, encode, cursor, receive, give_up_after=1, recorded=(Exception,)
            )
            runner.run(batch)
        merged.versions = Versions(study.setup.libraries).news()
        return merged
