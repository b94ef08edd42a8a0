"""Outputs with names, and reading a store a part at a time."""

import shutil
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sstudy
from sstudy.execution.worker.outputs import Encoder
from sstudy.store.records import Block, join_blocks
from sstudy.store.values import as_returned, compact, pack, unpack
from support.project import assert_identical

pytestmark = pytest.mark.filterwarnings("ignore::sstudy.IncompleteWarning")

SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text()
    | st.binary()
)
VALUES = st.recursive(
    SCALARS | st.lists(st.floats(width=32), max_size=3).map(np.float32),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.dictionaries(st.sampled_from("ab"), VALUES), min_size=1, max_size=3),
    st.integers(1, 14),
)
def test_any_rows_come_back_from_joined_and_encoded_columns(rows, times):
    encoded = [Encoder(()).row(row) for row in rows]
    blocks = [Block.of_rows(at * times, [row] * times, {}) for at, row in enumerate(encoded)]
    for block in blocks:
        block.outputs = {name: compact(column) for name, column in block.outputs.items()}
    whole = join_blocks(blocks)
    whole.outputs = {name: unpack(pack(compact(column))) for name, column in whole.outputs.items()}
    found = [{name: as_returned(row[name]) for name in sorted(row)} for row in whole.rows()]
    assert repr(found) == repr([dict(sorted(row.items())) for row in rows for _ in range(times)])


def named(n, rng):
    x = rng.normal(size=2)
    return {
        "series": pd.Series(x, index=["a", "b"]),
        "dict": {"low": x[0], "count": 3},
        "table": pd.DataFrame({"b": x, "kind": ["u", "v"]}, pd.Index(["a", "b"], name="term")),
        "bytes": b"\0\xff",
        "pairs": pd.Series(x, pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])),
    }


def test_names_are_kept_in_the_frame_and_in_exports(tmp_path):
    study = sstudy.Study(named, grid={"n": [1]}, replications=30)
    results = study.run(tmp_path / "s.db", workers=1)
    row, returned = results.frame().iloc[17], study.replay(17)
    for name in ("series", "pairs"):
        pd.testing.assert_series_equal(row[name], returned[name])
    assert_identical(row["table"], returned["table"])
    assert (row["dict"], row["bytes"]) == (returned["dict"], returned["bytes"])
    a, b = returned["series"]
    exported = pq.read_table(results.export(tmp_path / "rows.parquet")).to_pylist()[17]
    assert exported["series"] == {"a": a, "b": b} and exported["bytes"] == b"\0\xff"
    assert exported["table"][1] == {"term": "b", "b": b, "kind": "v"}
    text = pd.read_csv(results.export(tmp_path / "rows.csv")).iloc[17]
    assert text["series"] == f'{{"a": {a}, "b": {b}}}' and text["bytes"] == "AP8="
    assert study.verify(tmp_path / "s.db", workers=1, sample=5).empty


def test_precision_holds_for_every_element_of_an_array(tmp_path):
    @sstudy.study(grid={"n": [1]}, replications=10**6, precision={"x": sstudy.Mean(mcse=0.05)})
    def pair(n, rng):
        return {"x": rng.normal(size=2) * [0.1, 1]}

    x = np.stack(pair.run(tmp_path / "s.db", workers=1).frame()["x"])
    errors = [
        x[:count].std(axis=0, ddof=1).max() / count**0.5 for count in (len(x), len(x) * 4 // 5)
    ]
    assert errors[0] <= 0.05 < errors[1]


def draws(n, method, size, rng, replication):
    if method == "b" and replication[0] == 200:
        raise ValueError
    x = rng.normal(size=size)
    ragged = [None if value > 1 else [1] * n if n > 1 else [0.5] for value in x]
    return {"x": x, "p": rng.random(size), "wide": rng.random((size, 20)), "ragged": ragged}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    db = tmp_path_factory.mktemp("columns") / "s.db"
    grid = {"method": ["a", "b", "c"], "n": [1, 2]}
    sstudy.Study(draws, grid=grid, replications=1000, block=200, paired="method").run(db, workers=1)
    return db


@pytest.fixture
def in_parts(monkeypatch):
    def in_parts():
        monkeypatch.setattr("sstudy.store.rows._READ_AT_ONCE_BYTES", 0)
        monkeypatch.setattr("sstudy.store.reading._ROWS_PER_PORTION", 300)
        monkeypatch.setattr("sstudy.store.results._BLOCKS_PER_PAGE", 2)
        monkeypatch.setattr("sstudy.results.sources.ROWS_AT_ONCE", 1500)

    return in_parts


def test_reading_in_parts_gives_what_reading_at_once_does(store, in_parts, tmp_path):
    def analyses(folder):
        results = sstudy.load(store)
        with pytest.warns(sstudy.IncompleteWarning, match="in 2 of 6 configurations") as caught:
            rates = results.rejection_rate("p")
        assert len(caught) == 1
        frames = [rates, results.summary(), results.differences("x", "b"), results.calibration("p")]
        frames += [results.performance("x", 0, reference="c"), results.filter(n=2).summary("x")]
        files = [results.export(tmp_path / folder / name) for name in ("a.csv", "a.parquet")]
        return frames, files[0].read_text(), pq.read_table(files[1])

    whole = analyses("whole")
    in_parts()
    parts = analyses("parts")
    for one, other in zip(whole[0], parts[0], strict=True):
        assert_identical(one, other)
    assert whole[1] == parts[1] and whole[2].equals(parts[2])


def test_a_summary_reads_only_its_own_column(store, in_parts, tmp_path):
    in_parts()
    db = shutil.copy(store, tmp_path / "s.db")
    with closing(sqlite3.connect(db)) as browser, browser:
        browser.execute("DELETE FROM sstudy_column WHERE number = 2")
    assert_identical(sstudy.load(db).summary("x"), sstudy.load(store).summary("x"))
    with pytest.raises(sstudy.StoreError, match="damaged"):
        sstudy.load(db).frame()


def test_results_are_those_of_their_moment_wherever_the_file_goes(tmp_path, in_parts):
    in_parts()

    @sstudy.study(grid={"n": [1]}, replications=600)
    def study(n, rng):
        return {"x": rng.random()}

    db = tmp_path / "s.db"
    early = [study.run(db, shard="1/2", workers=1), study.results(db), sstudy.load(db)]
    assert len(study.run(db, workers=1).frame()) == 600
    db.rename(tmp_path / "moved.db")
    lengths = []
    thread = threading.Thread(target=lambda: lengths.extend(len(one.frame()) for one in early))
    thread.start()
    thread.join()
    assert lengths == [300] * 3 and not db.exists()
