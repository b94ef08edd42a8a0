"""One runner feeding simulated workers: python benchmarks/many_workers.py [STORE]

A simulated worker sleeps for its batch, and reports made-up results. The runner, its threads and
the store are real; the transport to the workers is not.
"""

import sys
import tempfile
import time
from collections.abc import Iterator

import sstudy
from sstudy.execution.backends.placement import Node, Placement
from sstudy.execution.messages import Batch, Report, size_of
from sstudy.execution.options import RunOptions
from sstudy.execution.run import Launch
from sstudy.store.records import ELAPSED, Block, TaskResult
from sstudy.store.schema import open_store

SECONDS, WARM_UP_SECONDS = 12, 4


class SimulatedCluster:
    """Also stands for each of its workers."""

    patience = 0.0

    def __init__(self, n_workers: int, cost: float) -> None:
        self.busy: list[tuple[float, float]] = []
        self._n_workers = n_workers
        self._cost = cost

    def nodes(self) -> list[Node]:
        return [Node(str(number), 50, ()) for number in range(self._n_workers // 50)]

    def worker(self, placement: Placement) -> "SimulatedCluster":
        return self

    def run(self, batch: Batch) -> Iterator[Report]:
        now, seconds = time.monotonic(), size_of(batch) * self._cost
        self.busy.append((now, now + seconds))
        time.sleep(seconds)
        yield Report([self._result(*task[:3]) for task in batch], is_last=True)

    def _result(self, configuration: int, start: int, stop: int) -> TaskResult:
        size = stop - start
        block = Block(start, stop, {"value": [0.5] * size}, {ELAPSED: [self._cost] * size})
        return TaskResult(configuration, start, stop, "cpu", self._cost * size, 8 * size, [block])

    def start(self) -> None: ...
    def repeat(self, *arguments: object) -> None: ...
    def interrupt(self) -> None: ...
    def close(self) -> None: ...


def utilisation(db: str, n_workers: int, cost: float) -> float:
    name = f"{n_workers} x {cost} at {time.time()}"
    study = sstudy.Study(lambda n: {}, name=name, grid={"n": range(100)}, replications=10**9)
    began = time.monotonic()
    launch = Launch(study.design, RunOptions(max_time=SECONDS, check=False, progress=False))
    launch.cluster = cluster = SimulatedCluster(n_workers, cost)
    with launch, open_store(db, create=True) as database:
        launch.run(database)
    low, high = began + WARM_UP_SECONDS, began + SECONDS
    worked = sum(max(0, min(stop, high) - max(start, low)) for start, stop in cluster.busy)
    return worked / (high - low) / n_workers


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store = sys.argv[1] if len(sys.argv) > 1 else f"{folder}/simulated.db"
        for count, each in [(1000, 1), (1000, 0.1), (1000, 0.01), (5000, 1)]:
            share = utilisation(store, count, each)
            rate = share * count / each
            print(f"{count:,} workers, {each} s each: {share:.0%} busy, {rate:,.0f} results/s")
