"""The engine on PostgreSQL and Ray: tests/loopback python benchmarks/cluster.py

Run benchmarks/engine.py first, which installs the peer. Times are wall times.
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import ray

from engine import busy, empty, run_seconds, seconds
from original_package import original_rate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.ray_nodes import RayNodes
from support.servers import PostgreSQL


def on_postgresql() -> None:
    with PostgreSQL() as server:
        peer = original_rate(server.new_database(), 3000)
        rate = 300_000 / run_seconds(empty, server.new_database(), 10, 30_000)
    print(f"PostgreSQL, sstudy 0.0.5: {peer:,.0f}/s; ours: {rate:,.0f}/s, {rate / peer:.0f}x")


def through_ray(folder: Path) -> None:
    with RayNodes(hidden=folder) as nodes:
        nodes.add("worker", cpus=1)
        os.environ |= nodes.environment
        ray.init(nodes.address, logging_level="ERROR")
        task = ray.remote(lambda: {"value": 0.5})
        ray.get(task.remote())
        peer = 5000 / seconds(lambda: ray.get([task.remote() for _ in range(5000)]))
        time.sleep(2)
        rate = 500_000 / run_seconds(empty, folder / "empty.db", 10, 50_000, ray=nodes.address)
        print(f"A Ray task each, unstored: {peer:,.0f}/s; ours: {rate:,.0f}/s, {rate / peer:.0f}x")
        function = partial(busy, 0.01)
        ours = run_seconds(function, folder / "busy.db", 10, 400, ray=nodes.address)
        bare = 10 * seconds(lambda: [function(0, None) for _ in range(400)])
        print(f"4,000 x 10 ms through Ray: {ours / bare - 1:.1%} over a bare loop")
        ray.shutdown()


if __name__ == "__main__":
    on_postgresql()
    with tempfile.TemporaryDirectory() as scratch:
        through_ray(Path(scratch))
