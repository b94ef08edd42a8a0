"""Reads a study's rows into memory, a page at a time."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from sstudy.columns import GENERATION
from sstudy.definition.labels import labels_of
from sstudy.store.configurations import keys_of, stored_configurations
from sstudy.store.database import Database, Row
from sstudy.store.ledger import END
from sstudy.store.notes import read_notes
from sstudy.store.outcomes import (
    FAILURES,
    RESULTS,
    WARNINGS,
    result_pages,
    rows_below,
    stored_outputs,
    whole_outputs,
)
from sstudy.store.plans import Plan, plan_digests, read_plan
from sstudy.store.values import decode_outputs
from sstudy.study_data import RunRecord, StudyData

_ABSENT = object()
_LARGEST_EXACT_INTEGER = 2**53


def read_planned(database: Database, plan: Plan, keys: Sequence[str] | None = None) -> StudyData:
    """Read a plan's configurations and counts. `keys` are needed where some are not stored."""
    if keys is None:
        stored = keys_of(database, plan.configurations)
        keys = [stored[configuration] for configuration in plan.configurations]
    return _read(database, plan, plan.targets(database), [*map(labels_of, keys)], plan.factors)


def read_everything(database: Database, latest: Plan) -> StudyData:
    """Read every configuration, generation and replication that the study ever had."""
    stored = {found.id: found for found in stored_configurations(database, latest.study)}
    targets: dict[int, int] = {}
    for digest in plan_digests(database, latest.study):
        for at, target in read_plan(database, digest).targets(database).items():
            targets[at] = max(target, targets.get(at, 0))
    for table in (RESULTS, FAILURES):
        for at, last in rows_below(database, "MAX(replication)", table, dict.fromkeys(stored, END)):
            targets[at] = max(last + 1, targets.get(at, 0))
    labels = [labels_of(stored[at].key) for at in targets]
    if len({stored[at].key for at in targets}) < len(targets):
        for at, row in zip(targets, labels, strict=True):
            row[GENERATION] = stored[at].generation
    factors = dict.fromkeys([*latest.factors, *(factor for row in labels for factor in row)])
    return _read(database, latest, targets, labels, list(factors))


def _read(
    database: Database,
    plan: Plan,
    targets: Mapping[int, int],
    labels: Sequence[Mapping[str, Any]],
    factors: Sequence[str],
) -> StudyData:
    ids = pd.Index(np.fromiter(targets, np.int64, len(targets)))
    finished, outputs, runs = _read_results(database, targets, ids)
    notes = [one for run, one in read_notes(database, plan.study).items() if run in runs]

    def frame(rows: Iterator[Row], columns: Mapping[str, str]) -> pd.DataFrame:
        dtypes = {"configuration": "int64", "replication": "int64", **columns}
        found = pd.DataFrame(list(rows), columns=list(dtypes)).astype(dtypes)
        found["configuration"] = ids.get_indexer(found["configuration"])
        return found.sort_values(["configuration", "replication"], ignore_index=True)

    return StudyData(
        name=plan.study,
        configurations=pd.DataFrame(
            {factor: _column([row.get(factor) for row in labels]) for factor in factors}
        ),
        n_planned=np.fromiter(targets.values(), np.int64, len(targets)),
        finished=finished,
        outputs=outputs,
        failures=frame(
            rows_below(database, "replication, kind, message, traceback", FAILURES, targets),
            {"failure_kind": "str", "failure_message": "str", "traceback": "str"},
        ),
        warnings=frame(
            rows_below(database, "replication, message, times", WARNINGS, targets),
            {"warning": "str", "n_warnings": "int64"},
        ),
        paired=tuple(plan.paired),
        volatile=tuple(plan.volatile),
        unrepeatable=tuple(dict.fromkeys(name for one in notes for name in one.unrepeatable)),
        seed=plan.seed,
        runs=tuple(_run_records(database, runs)),
    )


def _read_results(
    database: Database, targets: Mapping[int, int], ids: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame, set[int]]:
    pieces: list[list[np.ndarray]] = [[np.empty(0, kind)] for kind in ("i8", "i8", "f8", "i2")]
    devices: dict[str, int] = {}
    runs: set[int] = set()
    outputs: dict[str, list[Any]] = {}
    n_rows = 0
    for page in result_pages(database, "seconds, device, run, outputs", targets):
        *numbers, ran_on, page_runs, texts = ([row[at] for row in page] for at in range(6))
        codes = {device: devices.setdefault(device, len(devices)) for device in set(ran_on)}
        for column, values in zip(pieces, [*numbers, map(codes.get, ran_on)], strict=True):
            column.append(np.fromiter(values, column[0].dtype, len(page)))
        runs.update(page_runs)
        rows = decode_outputs(whole_outputs(database, texts))
        for name in set().union(*rows) - outputs.keys():
            outputs[name] = [_ABSENT] * n_rows
        for name, found in outputs.items():
            found += [row.get(name, _ABSENT) for row in rows]
        n_rows += len(page)

    configuration, replication, seconds, device = map(np.concatenate, pieces)
    position = ids.get_indexer(configuration)
    order = np.lexsort((replication, position))
    finished = pd.DataFrame(
        {
            "configuration": position[order],
            "replication": replication[order],
            "elapsed_seconds": seconds[order],
            "ran_on": pd.Categorical.from_codes(device[order], list(devices)),
        }
    )
    names = _in_order_returned(database, outputs, order, configuration, replication)
    columns = {
        name: _column(outputs.pop(name)).take(order).reset_index(drop=True) for name in names
    }
    return finished, pd.DataFrame(columns, index=finished.index), runs


def _in_order_returned(
    database: Database,
    outputs: Mapping[str, list[Any]],
    order: np.ndarray,
    configuration: np.ndarray,
    replication: np.ndarray,
) -> list[str]:
    """Order the outputs as the earliest rows do, whichever page the database sent first."""
    firsts = {
        next(rank for rank, at in enumerate(order) if values[at] is not _ABSENT)
        for values in outputs.values()
    }
    names: list[str] = []
    for at in order[sorted(firsts)]:
        names += stored_outputs(database, int(configuration[at]), int(replication[at])) or {}
    return list(dict.fromkeys(names))


def _column(values: list[Any]) -> pd.Series:
    """Use a numeric or string dtype only where it changes no value."""
    kinds = set(map(type, values))
    if object in kinds:
        kinds.remove(object)
        filler = np.nan if kinds <= {int, float} else None
        values = [filler if value is _ABSENT else value for value in values]
        kinds.add(type(filler))
    if kinds == {int} and min(values) >= -(2**63) and max(values) < 2**63:
        return pd.Series(np.array(values, np.int64))
    if kinds in ({float}, {bool}):
        return pd.Series(np.array(values))
    if kinds == {int, float} and all(
        abs(value) <= _LARGEST_EXACT_INTEGER for value in values if type(value) is int
    ):
        return pd.Series(np.array(values, np.float64))
    objects = np.fromiter(values, object, len(values))
    return pd.Series(objects, dtype="str" if kinds == {str} else object)


def _run_records(database: Database, runs: Collection[int]) -> Iterator[RunRecord]:
    """Yield a record for each run, or several if its workers had different versions."""
    sql = "SELECT started, host, versions FROM sstudy_run WHERE id IN ({ids})"
    for started, host, stored in sorted(database.query_each(sql, runs)):
        versions = json.loads(stored)
        for variant in range(max(map(len, versions.values()), default=1)):
            chosen = {name: found[min(variant, len(found) - 1)] for name, found in versions.items()}
            yield RunRecord(
                started=datetime.fromtimestamp(started, UTC), host=host, versions=chosen
            )
