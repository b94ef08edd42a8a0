"""Names a process, so that another one on the same host can tell that it has ended."""

import json
import os
import socket
from functools import cache
from pathlib import Path

import psutil

# Start times are derived from the boot time, which moves when the clock is set.
_CLOCK_SLACK_SECONDS = 5


def this_process() -> str:
    return json.dumps([_process_table(), os.getpid(), psutil.Process().create_time()])


def has_ended(process: str) -> bool:
    """Return True only if `process` ran on this host and is gone."""
    table, pid, started = json.loads(process)
    if table != _process_table():
        return False
    try:
        found = psutil.Process(pid)
        is_another = abs(found.create_time() - started) > _CLOCK_SLACK_SECONDS
        return is_another or found.status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@cache
def _process_table() -> str:
    """Containers may share a host name and still not see each other's processes."""
    boot, namespace = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/pid")
    if not namespace.exists():
        return socket.gethostname()
    return f"{socket.gethostname()} {boot.read_text().strip()} {namespace.stat().st_ino}"
