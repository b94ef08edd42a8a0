"""Decides where workers go, so that CPU and GPU configurations together fill the nodes."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

_ROUNDING = 1e-6


class Node(NamedTuple):
    name: str
    cpus: float
    gpus: tuple[str, ...]


class Placement(NamedTuple):
    node: str
    gpus: float
    devices: tuple[str, ...]


def can_host(node: Node, gpus: float, threads: int) -> bool:
    return node.cpus >= threads and len(node.gpus) >= gpus


def place(
    nodes: Sequence[Node],
    taken: Iterable[Placement],
    wanted: Mapping[float, int],
    threads: int,
    most: int,
) -> list[Placement]:
    """Place up to `wanted[gpus]` more workers of each demand, and `most` in all.

    Every demand gets one worker first. Then the GPUs are shared evenly between the demands, and
    CPU-only workers get the cores that are left.
    """
    # Shuffled, so that runners which share a cluster do not all crowd its first node.
    rooms = {node.name: _Room(node) for node in random.Random().sample(nodes, len(nodes))}
    placed: Counter[float] = Counter()
    for placement in taken:
        placed[placement.gpus] += 1
        if placement.node in rooms:
            rooms[placement.node].occupy(placement, threads)

    def priority(gpus: float) -> tuple[bool, bool, float, float]:
        return placed[gpus] > 0, gpus == 0, placed[gpus] * gpus, -gpus

    remaining = {gpus: count for gpus, count in wanted.items() if count > 0}
    added: list[Placement] = []
    while remaining and len(added) < most:
        gpus = min(remaining, key=priority)
        fitting = [room for room in rooms.values() if room.fits(gpus, threads)]
        remaining[gpus] = remaining[gpus] - 1 if fitting else 0
        if not remaining[gpus]:
            del remaining[gpus]
        if fitting:
            room = max(fitting, key=lambda room: room.spare(gpus))
            added.append(Placement(room.name, gpus, room.devices_for(gpus)))
            room.occupy(added[-1], threads)
            placed[gpus] += 1
    return added


class _Room:
    """What is left on a node."""

    def __init__(self, node: Node) -> None:
        self.name = node.name
        self._cpus = node.cpus
        self._shares = dict.fromkeys(node.gpus, 1.0)

    def fits(self, gpus: float, threads: int) -> bool:
        return self._cpus >= threads and len(self.devices_for(gpus)) >= gpus

    def devices_for(self, gpus: float) -> tuple[str, ...]:
        if not gpus:
            return ()
        roomy = [gpu for gpu, share in self._shares.items() if share >= min(gpus, 1) - _ROUNDING]
        return tuple(sorted(roomy, key=lambda gpu: -self._shares[gpu])[: max(1, int(gpus))])

    def spare(self, gpus: float) -> float:
        free_gpus = sum(self._shares.values())
        return free_gpus if gpus else self._cpus - free_gpus

    def occupy(self, placement: Placement, threads: int) -> None:
        self._cpus -= threads
        for device in placement.devices:
            self._shares[device] -= min(placement.gpus, 1)
