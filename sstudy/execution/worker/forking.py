"""Copies a process, with all that its script has set, where that is safe."""

import fcntl
import gc
import io
import multiprocessing
import os
import signal
import stat
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

_GPU_DRIVERS = ("/dev/nvidia", "/dev/kfd", "/dev/dxg")
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)

_written: list[Any] = []
"""In a copy, the files that its parents had open for writing."""


def can_fork() -> bool:
    """A copy has none of its parent's threads, and cannot use its GPU or its process pools."""
    return (
        sys.platform == "linux"
        and not multiprocessing.active_children()
        and not has_numba_threads()
        and not any(target.startswith(_GPU_DRIVERS) for _, target in _open_files())
    )


def has_numba_threads() -> bool:
    """numba ends a copy outright if its threads have started."""
    return getattr(sys.modules.get("numba.np.ufunc.parallel"), "_is_initialized", False)


def fork(main: Callable[[], object]) -> int | None:
    """Run `main` in a copy that leads a process group, unless a library warns against forking."""
    n_inherited = len(_written)
    _written.extend(_written_files())
    flush_output()
    with warnings.catch_warnings(record=True, action="always") as caught:
        pid = os.fork()
    # Python itself warns of any thread at all, such as those of a notebook.
    is_unsafe = any(warning.category is not DeprecationWarning for warning in caught)
    if pid:
        del _written[n_inherited:]
        if is_unsafe:
            os.waitpid(pid, 0)
        return None if is_unsafe else pid
    try:
        if not is_unsafe:
            _detach()
            main()
    finally:
        # Neither the caller's code nor its exit handlers may run twice.
        os._exit(0)


def fork_in_pools() -> None:
    """Any other way to start a process pool would run the user's script again in each process."""
    if sys.platform == "linux" and not multiprocessing.get_start_method(allow_none=True):
        multiprocessing.set_start_method("fork")


def flush_output() -> None:
    _flush([sys.stdout, sys.stderr, *_written])


def _flush(files: Iterable[Any]) -> None:
    for file in files:
        with suppress(Exception):
            file.flush()


def _written_files() -> list[Any]:
    """Return the files that the script has open for writing. A worker ends without closing them."""
    descriptors = {at for at, _ in _open_files() if at > 2 and _is_buffered_output(at)}
    if not descriptors:
        return []
    files = [one for one in gc.get_objects() if type(one) in (io.TextIOWrapper, io.BufferedWriter)]
    return [file for file in files if _descriptor_of(file) in descriptors]


def _is_buffered_output(descriptor: int) -> bool:
    with suppress(OSError):
        is_written = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
        return is_written and stat.S_ISREG(os.fstat(descriptor).st_mode)
    return False


def _descriptor_of(file: Any) -> int | None:
    with suppress(ValueError, OSError):
        return file.fileno()
    return None


def print_directly() -> None:
    """Write past a notebook's or a progress bar's streams, whose threads are gone."""
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(at, "w", False), errors="backslashreplace", write_through=True)
        for at in (1, 2)
    )


def thread_limits(threads: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


def limit_threads(threads: int) -> None:
    """Libraries that are loaded have read the variables already."""
    os.environ.update(thread_limits(threads))
    threadpool_limits(threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)


def waiting_state(pid: int) -> str:
    """If every thread waits for a lock, return a text that changes when one of them wakes."""
    with suppress(OSError):
        threads = list(Path(f"/proc/{pid}/task").iterdir())
        if all("futex" in (thread / "wchan").read_text() for thread in threads):
            return "".join(
                (thread / "status").read_text().partition("voluntary")[2] for thread in threads
            )
    return ""


def _detach() -> None:
    os.setpgid(0, 0)
    # The collector would run the parent's finalizers, and copy every page that it visits.
    gc.freeze()
    with suppress(ValueError):
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for number in (signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    for descriptor, _ in _open_files():
        with suppress(OSError):
            _reopen_if_read(descriptor)


def _reopen_if_read(descriptor: int) -> None:
    """Copies share a file's position, and would read each other's parts of an open archive."""
    is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    if is_read_only and stat.S_ISREG(os.fstat(descriptor).st_mode):
        own = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
        os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(own, descriptor, inheritable=False)
        os.close(own)


def _open_files() -> Iterator[tuple[int, str]]:
    for name in os.listdir("/proc/self/fd") if sys.platform == "linux" else ():
        with suppress(OSError):
            yield int(name), os.readlink(f"/proc/self/fd/{name}")
