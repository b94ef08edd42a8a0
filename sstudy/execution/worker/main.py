"""The main program of a worker process."""

import faulthandler
import fcntl
import mmap
import os
import signal
import sys
import traceback
import warnings
from multiprocessing.connection import Connection

from sstudy.definition.seeds import seeding
from sstudy.errors import StudyError, WorkerError
from sstudy.execution.messages import Report
from sstudy.execution.payload.study import Payload, unpack
from sstudy.execution.worker.batch import LIMIT, BatchRunner
from sstudy.execution.worker.replication import DEVICE_VARIABLE, Replicator
from sstudy.store.values import Encoder

CURSOR_BYTES = 16
"""The shared file holds the cursor, and after it the Python stack of a crash or a timeout."""
DUMP_STACK = signal.SIGUSR2


def main() -> None:
    channel, lifeline, shared = descriptors = [int(number) for number in sys.argv[1:]]
    del sys.argv[1:]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    _die_with_parent(lifeline)
    faulthandler.enable(shared, all_threads=False)
    faulthandler.register(DUMP_STACK, shared, all_threads=False)
    connection = Connection(channel)
    cursor = memoryview(mmap.mmap(shared, CURSOR_BYTES)).cast("q")
    try:
        _serve(connection, cursor)
    except (EOFError, ConnectionError):
        return


def _serve(connection: Connection, cursor: memoryview) -> None:
    payload: Payload = connection.recv()
    try:
        function, levels, constants = unpack(payload)
    except BaseException as error:
        trace = f"A worker cannot load the study.\n{traceback.format_exc()}"
        connection.send(str(error) if isinstance(error, WorkerError) else trace)
        return

    def send(report: Report) -> None:
        try:
            if report.finished:
                constants.check()
        except StudyError as error:
            connection.send(str(error))
            os._exit(1)
        connection.send(report)

    with seeding() as seeder:
        runner = BatchRunner(
            Replicator(function, levels, payload.injected, seeder, os.environ[DEVICE_VARIABLE]),
            Encoder(payload.factors, payload.required_outputs),
            cursor,
            send,
            give_up_after=payload.give_up_after,
        )
        warnings.showwarning = runner.note_warning  # type: ignore[assignment]
        _save_on_sigterm(runner, cursor)
        connection.send(None)
        while True:
            runner.run(connection.recv())


def _save_on_sigterm(runner: BatchRunner, cursor: memoryview) -> None:
    worker = os.getpid()

    def stop(*_: object) -> None:
        # Raising here could be swallowed by the user's `except`, and leave a wrong result.
        if os.getpid() == worker:
            if not runner.is_in_function:
                cursor[LIMIT] = 0
                return
            runner.flush()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)


def _die_with_parent(lifeline: int) -> None:
    """Have the kernel end our process group when the parent's end of the pipe closes.

    A watchdog thread would not do: compiled code may never let it run.
    """
    signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    try:
        os.read(lifeline, 1)
    except BlockingIOError:
        return
    sys.exit("The runner ended before this worker had started.")
