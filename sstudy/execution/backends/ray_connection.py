"""Joins a running Ray cluster, and turns the usual mistakes into messages."""

import logging
import os
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

import ray

from sstudy.errors import WorkerError

_CONNECT_SECONDS = 5
_UNIX_SOCKETS = Path("/proc/net/unix")

_connected_to: list[str] = []


def connect(address: str) -> None:
    """Join the cluster at `address`, unless the user's program has joined one already."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address == "local":
        raise WorkerError(
            "sstudy never starts Ray. Start it with `ray start`, and give its address."
        )
    if _connected_to not in ([], [address]):
        ray.shutdown()
    if ray.is_initialized():
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if address != "auto":
            _require_reachable(address)
        ray.init(address=address, logging_level=logging.ERROR)
    except Exception as error:
        raise WorkerError(f"Cannot join the Ray cluster at {address}: {error}") from None
    _connected_to[:] = [address]


def _require_reachable(address: str) -> None:
    """Ray keeps trying a wrong address for minutes, and aborts where it has no local node."""
    url = urlsplit(address if "//" in address else f"//{address}")
    if not url.port:
        raise ValueError("the form is HOST:PORT, or auto")
    socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
    if not url.scheme and _UNIX_SOCKETS.exists():
        raylets = re.findall(r" (/.*/raylet[.\d]*)$", _UNIX_SOCKETS.read_text(), re.MULTILINE)
        if not any(map(os.path.exists, raylets)):
            raise ConnectionError(
                "this machine is not one of its nodes. Run there, or join it without taking "
                f"work: ray start --address={address} --num-cpus=0 --num-gpus=0"
            )
