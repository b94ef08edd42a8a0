"""The main program of a worker process.

A process that is never given a batch serves as a template: it forks fresh workers on request.
"""

import faulthandler
import fcntl
import mmap
import os
import random
import signal
import socket
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from sstudy.definition.seeds import seeding
from sstudy.errors import StudyError, WorkerError
from sstudy.execution.messages import Place, Report
from sstudy.execution.payload.environment import CREDENTIALS
from sstudy.execution.payload.study import unpack
from sstudy.execution.worker import forking
from sstudy.execution.worker.batch import LIMIT, BatchRunner
from sstudy.execution.worker.inputs import Inputs
from sstudy.execution.worker.outputs import Encoder
from sstudy.execution.worker.replication import CHECK_VARIABLE, DEVICE_VARIABLE, Replicator
from sstudy.execution.worker.shared_state import SharedState
from sstudy.execution.worker.study import LoadedStudy
from sstudy.execution.worker.versions import Versions
from sstudy.fingerprint.values import find_by_name

CURSOR_BYTES = 32
"""The shared file holds the cursor, and after it the Python stack of a crash or a timeout."""
DUMP_STACK = signal.SIGUSR2
_TICK_SECONDS = 0.004
_REUSED_BYTES = 30 * 2**20


class Role(NamedTuple):
    environment: Mapping[str, str]
    is_reused: bool = True
    is_for_check: bool = False


class ForkRequest(NamedTuple):
    """The new worker's descriptors follow it. The answer is its pid, or None."""


class StatusRequest(NamedTuple):
    pid: int


class Link:
    """A child's ends of its channel, its lifeline and its shared file."""

    def __init__(self, descriptors: Sequence[int]) -> None:
        channel, self._lifeline, self._shared = descriptors
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        _die_with_parent(self._lifeline)
        faulthandler.enable(self._shared, all_threads=False)
        faulthandler.register(DUMP_STACK, self._shared, all_threads=False)
        self.connection = Connection(channel)
        self.cursor = memoryview(mmap.mmap(self._shared, CURSOR_BYTES)).cast("q")

    def close(self) -> None:
        self.connection.close()
        os.close(self._lifeline)
        os.close(self._shared)


def main() -> None:
    """Start as a new interpreter, and receive the study."""
    *descriptors, data = map(int, sys.argv[1:])
    del sys.argv[1:]
    link = Link(descriptors)
    _load_and_serve(link, lambda: unpack(link.connection.recv(), data))


def main_of_copy(descriptors: Sequence[int], study: LoadedStudy) -> None:
    """Start as a copy of the user's process, which has the study already."""

    def adapt() -> LoadedStudy:
        forking.print_directly()
        forking.limit_threads(study.setup.threads)
        for name in CREDENTIALS:
            os.environ.pop(name, None)
        os.environ["MPLBACKEND"] = "agg"
        if matplotlib := sys.modules.get("matplotlib"):
            matplotlib.use("agg")
        return study

    _load_and_serve(Link(descriptors), adapt)


def _load_and_serve(link: Link, load: Callable[[], LoadedStudy]) -> None:
    with suppress(EOFError, ConnectionError):
        try:
            worker = _Worker(load())
        except BaseException as error:
            trace = f"A worker cannot load the study.\n{traceback.format_exc()}"
            link.connection.send(str(error) if isinstance(error, WorkerError) else trace)
            return
        worker.serve(link)


class _Worker:
    def __init__(self, study: LoadedStudy) -> None:
        self._study = study
        _show_every_warning(study.setup.warning_filters)
        forking.fork_in_pools()
        # Once it has freed this much at once, malloc reuses temporary arrays' memory, where it
        # would have the kernel map and clear new pages for each.
        np.empty(_REUSED_BYTES, np.uint8)
        self._versions = Versions(study.setup.libraries)
        self._shared_state = SharedState(study)

    def serve(self, link: Link) -> None:
        link.connection.send(None)
        while True:
            match link.connection.recv():
                case ForkRequest():
                    link.connection.send(self._fork(link))
                case StatusRequest(pid):
                    link.connection.send(exit_status(pid))
                case Role() as role:
                    self._work(link, role)

    def _fork(self, link: Link) -> int | None:
        with socket.socket(fileno=os.dup(link.connection.fileno())) as channel:
            channel.setblocking(True)
            descriptors = socket.recv_fds(channel, 1, 3)[1]

        def serve() -> None:
            link.close()
            self.serve(Link(descriptors))

        pid = forking.fork(serve) if forking.can_fork() else None
        for descriptor in descriptors:
            os.close(descriptor)
        return pid

    def _work(self, link: Link, role: Role) -> None:
        calls, setup = self._study
        os.environ.update(role.environment)
        padding = _prepare_for_check() if role.is_for_check else None  # noqa: F841
        inputs = Inputs(setup)
        place: Place | None = None

        def send(report: Report) -> None:
            report.versions = self._versions.news()
            inputs.hand_over(report)
            if not place:
                forking.flush_output()
            if place and place.tells_state and report.is_last:
                report.state = self._shared_state.digests()
            try:
                if report.finished and not role.is_for_check:
                    report.changes = self._shared_state.changes(look=role.is_reused)
            except StudyError as error:
                link.connection.send(str(error))
                os._exit(1)
            link.connection.send(report)

        inputs.start()
        with seeding() as seeder:
            runner = BatchRunner(
                Replicator(calls, seeder, os.environ[DEVICE_VARIABLE]),
                Encoder(setup.taken_names, setup.required_outputs),
                link.cursor,
                send,
                give_up_after=setup.give_up_after,
            )
            warnings.showwarning = runner.note_warning  # type: ignore[assignment]
            _save_on_sigterm(runner, link.cursor)
            while True:
                batch, place = link.connection.recv()
                os.environ[CHECK_VARIABLE] = "1" if place else ""
                if place and place.is_slowed:
                    _slow_down()
                inputs.hand_over(Report())
                runner.run(batch)


def exit_status(pid: int) -> int | None:
    """Return a child's exit status as `subprocess` gives it, or None while it lives."""
    try:
        found, status = os.waitpid(pid, os.WNOHANG)
    except ChildProcessError:
        return -signal.SIGKILL
    return os.waitstatus_to_exitcode(status) if found else None


def _prepare_for_check() -> list[bytearray]:
    """Print nothing twice, and shift the heap: some sums depend on where their arrays lie."""
    with open(os.devnull, "w") as nothing:
        os.dup2(nothing.fileno(), 1)
        os.dup2(nothing.fileno(), 2)
    chance = random.Random()
    return [bytearray(chance.randrange(520, 2**scale)) for scale in range(10, 18)]


def _slow_down() -> None:
    def pause(*_: object) -> None:
        until = time.thread_time() + 2 * _TICK_SECONDS
        while time.thread_time() < until:
            pass
        signal.setitimer(signal.ITIMER_PROF, _TICK_SECONDS)

    signal.signal(signal.SIGPROF, pause)
    signal.siginterrupt(signal.SIGPROF, False)
    pause()


def _show_every_warning(runner_filters: list[tuple[Any, ...]]) -> None:
    """Keep what the script ignores or makes an error, and show the rest, to be counted."""
    of_runner = [
        (action, message, found, module, line)
        for action, message, category, module, line in runner_filters
        if (found := find_by_name(*category))
    ]
    filters = [*of_runner, *(rule for rule in warnings.filters if rule not in of_runner)]
    warnings.resetwarnings()
    warnings.filters[:] = [  # type: ignore[index]
        (action if action in ("error", "ignore") else "always", *rest) for action, *rest in filters
    ]
    warnings.simplefilter("always", append=True)


def _save_on_sigterm(runner: BatchRunner, cursor: memoryview) -> None:
    def stop(*_: object) -> None:
        # Raising here could be swallowed by the user's `except`, and leave a wrong result.
        if not runner.is_in_function:
            cursor[LIMIT] = 0
            return
        runner.flush()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    def in_child() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    signal.signal(signal.SIGTERM, stop)
    # A pool ends its processes by this signal. One that met our handler at birth would be lost.
    block = partial(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGTERM])
    unblock = partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, [signal.SIGTERM])
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=in_child)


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
