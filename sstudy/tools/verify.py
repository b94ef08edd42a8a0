"""Runs stored replications again, and says which outputs differ and by how much."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sstudy.definition.design import whole_number
from sstudy.errors import CodeChangedError, StoreError
from sstudy.execution.backends.pool import Cluster
from sstudy.execution.checks.findings import Findings, Mode
from sstudy.execution.messages import Task
from sstudy.execution.progress import Progress
from sstudy.execution.registration import plan_of, registration_of
from sstudy.execution.run import Launch
from sstudy.execution.worker.processes import CannotFork
from sstudy.store.database import Database
from sstudy.store.notes import read_notes
from sstudy.store.outcomes import read_blocks, results_of
from sstudy.store.records import Block, TaskResult
from sstudy.store.stopping import targets_of
from sstudy.store.values import as_matrix, as_plain

_COLUMNS = ["replication", "output", "stored_value", "replayed_value", "largest_difference"]


def verify(launch: Launch, database: Database, sample: int) -> pd.DataFrame:
    design = launch.design
    registration = registration_of(database, design, launch.code)
    try:
        ids = registration.look_up("refuse")
    except CodeChangedError:
        # Whether changed code still gives the stored results is the question.
        ids = registration.look_up("keep")
    positions = {at: position for position, at in enumerate(ids)}
    counts = results_of(database).count(targets_of(database, plan_of(design, launch.code, ids)))
    if not counts:
        raise StoreError(f"{database.address.shown} has no results of study {design.name!r}.")
    lanes, tasks, ranges = launch.lanes(), {}, results_of(database).ranges(counts)
    for at, rank in _draw(counts, whole_number(sample, "sample", most=10**6)):
        replication = _nth(ranges[at], rank)
        task = launch.task(at, positions[at], replication, replication + 1)
        tasks[task] = lanes[positions[at]]

    rows = []
    with Progress(design.name, is_shown=launch.options.progress) as progress:
        findings = Findings(design.name, (), launch.workers.main_thread, progress.notify)
        findings.inherit(read_notes(database, design.name).values(), launch.code.parts)

        def differing(tasks: Mapping[Task, float], mode: Mode) -> dict[Task, list[Any]]:
            by_place = {task[:2]: task for task in tasks}
            found = {}
            for done in _run_all(launch, mode, tasks, progress):
                [stored] = read_blocks(database, done.configuration, done.start, done.stop)
                if differences := list(_differences(stored, done, design.volatile)):
                    found[by_place[done.configuration, done.start]] = differences
            return found

        found = differing(tasks, findings.mode)
        if found and launch.workers.study.setup.is_checked and not findings.mode.is_isolated:
            # A difference may come from what this worker ran before, and not from the store.
            suspect = {task: tasks[task] for task in list(found)[:3]}
            fresh = findings.mode._replace(is_isolated=True)
            if differing(suspect, fresh).keys() != suspect.keys():
                found = differing(tasks, fresh)
        for task, differences in found.items():
            labels = design.grid.labels(design.grid.configurations[positions[task.configuration]])
            levels = [labels.get(factor) for factor in design.grid.factors]
            rows += [[*levels, task.start, *difference] for difference in differences]
    progress.tell(f"{len(tasks):,} replications run again; {len(found):,} differ from the store.")
    return pd.DataFrame(rows, columns=[*design.grid.factors, *_COLUMNS], dtype=object)


def _draw(counts: Counter[int], sample: int) -> list[tuple[int, int]]:
    """Return (configuration, rank among its results), uniformly over all results."""
    ids, ends = list(counts), np.cumsum(list(counts.values()))
    drawn = random.Random().sample(range(counts.total()), min(sample, counts.total()))
    places = np.searchsorted(ends, drawn, side="right")
    return [(ids[at], int(ends[at] - 1 - row)) for at, row in zip(places, drawn, strict=True)]


def _nth(ranges: list[tuple[int, int]], rank: int) -> int:
    for start, stop in ranges:
        if rank < stop - start:
            break
        rank -= stop - start
    return start + rank


def _run_all(
    launch: Launch, mode: Mode, tasks: Mapping[Task, float], progress: Progress
) -> list[TaskResult]:
    try:
        return list(_run_on(launch, launch.workers.cluster(*mode), tasks, progress))
    except CannotFork:
        launch.workers.abandon_copy()
        return _run_all(launch, mode, tasks, progress)


def _run_on(
    launch: Launch, cluster: Cluster, tasks: Mapping[Task, float], progress: Progress
) -> Iterator[TaskResult]:
    pool, left = launch.pool(progress, cluster), Counter(tasks.values())
    lanes = {task.configuration: lane for task, lane in tasks.items()}
    try:
        pool.provide(left)
        for task, lane in tasks.items():
            pool.submit(lane, [task])
        while left.total():
            for report in pool.collect(0.1):
                finished = report.finished + ([report.killed] if report.killed else [])
                for task in [] if finished else report.returned:
                    pool.submit(lanes[task.configuration], [task])
                left.subtract(lanes[done.configuration] for done in finished)
                yield from finished
            progress.update(len(tasks), left.total())
            pool.provide(left)
    finally:
        pool.close()


def _differences(
    stored: Block, done: TaskResult, volatile: tuple[str, ...]
) -> Iterator[tuple[str, Any, Any, float]]:
    if not done.blocks:
        yield "(all)", "a result", done.failures[0].message, np.nan
        return
    [old], [new] = stored.rows(), done.blocks[0].rows()
    for name in sorted(stored.differences(done.blocks[0], ignored=volatile)):
        values = [row.get(name, "(absent)") for row in (old, new)]
        matrix = as_matrix(values)[1]
        largest = np.fmax.reduce(np.abs(matrix[0] - matrix[1]), initial=np.nan)
        shown = [value if isinstance(value, np.ndarray) else as_plain(value) for value in values]
        yield name, shown[0], shown[1], float(largest)
