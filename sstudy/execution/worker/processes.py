"""Starts worker processes: as copies of a template, or as new interpreters."""

import mmap
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import IO, Any, Protocol

import sstudy
from sstudy.errors import WorkerError
from sstudy.execution.payload.environment import public_environment
from sstudy.execution.payload.study import Payload
from sstudy.execution.worker import forking
from sstudy.execution.worker.main import (
    CURSOR_BYTES,
    DUMP_STACK,
    ForkRequest,
    StatusRequest,
    exit_status,
    main_of_copy,
)
from sstudy.execution.worker.study import LoadedStudy

TICK_SECONDS = 0.05
FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)
_START_ATTEMPTS = 5
_PROGRAM = (
    f"import sys; sys.path.append({str(Path(sstudy.__file__).parents[1])!r}); "
    "from sstudy.execution.worker.main import main; main()"
)

Process = tuple[int, Callable[[], int | None]]
"""A pid, and a function that gives its exit status once it has ended."""
Stopped = Callable[[], bool]


class CannotFork(Exception):
    """Copies of this process do not work."""


class TemplateLost(Exception):
    """The template was killed from outside."""


class Source(Protocol):
    def start(self, environment: Mapping[str, str], is_stopped: Stopped) -> "Child | None":
        """Return a process that has loaded the study, or None if stopped before that."""

    def stop_forking(self) -> None:
        """Hear that a copy waits for a thread which only its parent has."""


class Child:
    """A process in its own group, with a channel, a lifeline and a shared file."""

    def __init__(self, launch: Callable[["Child", list[int]], Process], *, is_fork: bool) -> None:
        self.is_fork = is_fork
        self.start_seconds = 0.0
        self._began = time.monotonic()
        self._status: int | None = None
        self.connection, their_channel = Pipe()
        their_lifeline, self._lifeline = Pipe(duplex=False)
        self._shared = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._shared.write(bytes(CURSOR_BYTES))
        self.cursor = memoryview(mmap.mmap(self._shared.fileno(), CURSOR_BYTES)).cast("q")
        with their_channel, their_lifeline:
            descriptors = [their_channel.fileno(), their_lifeline.fileno(), self._shared.fileno()]
            try:
                self.pid, self._poll = launch(self, descriptors)
            except BaseException:
                self._close_all()
                raise

    @classmethod
    def copy_of_this_process(cls, main: Callable[[list[int]], object]) -> "Child":
        def launch(child: Child, descriptors: list[int]) -> Process:
            def begin() -> None:
                child.connection.close()
                child._lifeline.close()
                main(descriptors)

            if not forking.can_fork() or not (pid := forking.fork(begin)):
                raise CannotFork
            return pid, partial(exit_status, pid)

        return cls(launch, is_fork=True)

    def await_ready(self, is_stopped: Stopped) -> bool:
        """Return False if stopped first. Raise EOFError if it dies."""
        while not self.connection.poll(TICK_SECONDS):
            if is_stopped():
                return False
        if problem := self.connection.recv():
            raise WorkerError(problem)
        self.start_seconds = time.monotonic() - self._began
        return True

    def status(self) -> int | None:
        if self._status is None:
            self._status = self._poll()
        return self._status

    def send_signal(self, number: int) -> None:
        if self._status is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def dump_stack(self) -> None:
        self.send_signal(DUMP_STACK)
        time.sleep(2 * TICK_SECONDS)

    def end(self, *, wait: bool = False) -> tuple[int, str]:
        """Kill the process and all that it started; return its exit status and dumped stack."""
        # Its channel closes a moment before its own exit status is in.
        deadline = time.monotonic() + wait
        while self.status() is None and time.monotonic() < deadline:
            time.sleep(0.001)
        self._lifeline.close()
        self.send_signal(signal.SIGKILL)
        while (status := self.status()) is None:
            time.sleep(0.0002)
        self._shared.seek(CURSOR_BYTES)
        stack = self._shared.read().decode(errors="replace")
        self._close_all()
        return status, stack

    def _close_all(self) -> None:
        for end in (self.connection, self._lifeline, self._shared):
            end.close()


class Template:
    """A process that has loaded the study and runs nothing, so each copy of it is fresh."""

    def __init__(self, child: Child, *, is_ready: bool = False) -> None:
        self.child = child
        self._is_ready = is_ready
        self._lock = threading.Lock()

    @classmethod
    def of_this_process(cls, study: LoadedStudy) -> "Template":
        return cls(Child.copy_of_this_process(partial(main_of_copy, study=study)))

    def start(self, environment: Mapping[str, str], is_stopped: Stopped) -> Child | None:
        with self._lock:
            try:
                self._is_ready = self._is_ready or self.child.await_ready(is_stopped)
            except (EOFError, OSError):
                raise TemplateLost from None
        if not self._is_ready:
            return None
        return _start(partial(Child, self._fork, is_fork=True), is_stopped)

    def stop_forking(self) -> None:
        raise CannotFork

    def close(self) -> None:
        with self._lock:
            if not self.child.connection.closed:
                self.child.end()

    def _fork(self, _: Child, descriptors: list[int]) -> Process:
        if not (pid := self._ask(ForkRequest(), descriptors)):
            raise CannotFork

        def poll() -> int | None:
            try:
                return self._ask(StatusRequest(pid))
            except TemplateLost:
                return -signal.SIGKILL

        return pid, poll

    def _ask(self, request: object, descriptors: Sequence[int] = ()) -> Any:
        connection = self.child.connection
        with self._lock:
            try:
                connection.send(request)
                if descriptors:
                    with socket.socket(fileno=os.dup(connection.fileno())) as channel:
                        channel.setblocking(True)
                        socket.send_fds(channel, [b"."], descriptors)
                return connection.recv()
            except (EOFError, OSError):
                raise TemplateLost from None


class Interpreters:
    """New interpreters, which are sent the study. With `forks`, one of them is a template."""

    def __init__(self, packed: Callable[[], tuple[Payload, IO[bytes]]], *, forks: bool) -> None:
        self._packed = packed
        self._forks = forks
        self._templates: dict[str, Template] = {}
        self._lock = threading.Lock()

    def start(self, environment: Mapping[str, str], is_stopped: Stopped) -> Child | None:
        key, launch = repr(environment), partial(self._launch, environment)
        while self._forks:
            with self._lock:
                if key not in self._templates:
                    if not (child := _start(launch, is_stopped)):
                        return None
                    self._templates[key] = Template(child, is_ready=True)
                template = self._templates[key]
            try:
                return template.start(environment, is_stopped)
            except (TemplateLost, CannotFork) as error:
                self._forks &= not isinstance(error, CannotFork)
                with self._lock:
                    if self._templates.get(key) is template:
                        self._templates.pop(key).close()
        return _start(launch, is_stopped)

    def stop_forking(self) -> None:
        self._forks = False

    def close(self) -> None:
        while self._templates:
            self._templates.popitem()[1].close()

    def _launch(self, environment: Mapping[str, str]) -> Child:
        payload, data = self._packed()
        variables = {
            # The order of a set of strings must not differ between workers.
            "PYTHONHASHSEED": "0",
            **public_environment(),
            **forking.thread_limits(payload.setup.threads),
            "MPLBACKEND": "agg",
            **environment,
        }

        def launch(_: Child, descriptors: list[int]) -> Process:
            passed = [*descriptors, data.fileno()]
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _PROGRAM, *map(str, passed)],
                stdin=subprocess.DEVNULL,
                env=variables,
                pass_fds=passed,
                process_group=0,
            )
            return process.pid, process.poll

        child = Child(launch, is_fork=False)
        with suppress(OSError):
            child.connection.send(payload)
        return child


def _start(launch: Callable[[], Child], is_stopped: Stopped) -> Child | None:
    for _ in range(_START_ATTEMPTS):
        child = launch()
        try:
            if child.await_ready(is_stopped):
                return child
            child.end()
            return None
        except (EOFError, OSError):
            status, stack = child.end(wait=True)
        except WorkerError:
            child.end()
            raise
        if status not in FROM_OUTSIDE:
            break
    raise WorkerError(f"While it loaded the study, {describe_exit(status)}.\n{stack}".strip())


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"the worker exited with status {status}"
    hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
    return f"the worker was ended by signal {-status} ({signal.strsignal(-status)}){hint}"
