import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sstudy
from support.project import assert_identical

pytestmark = pytest.mark.filterwarnings("ignore::sstudy.IncompleteWarning")


def data(n, size, rng):
    return rng.normal(size=(size, n))


def means(data, shift, size, replication, rng, device):
    x = data.mean(axis=1) + shift
    return {"x": x, "own": rng.random(size), "r": replication, "first": data[:, :2], "up": x > 0}


STUDY = sstudy.Study(
    means, grid={"n": [2, 5], "shift": [0, 1]}, replications=1050, block=100, steps=data
)
SCALARS = ["n", "shift", "replication", "x", "own", "r", "up"]


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    return STUDY.run(tmp_path_factory.mktemp("blocks") / "s.db", workers=1).frame()


def test_blocks_give_ordinary_rows(frame):
    assert len(frame) == 4 * 1050 and frame["r"].equals(frame["replication"])
    assert frame["own"].is_unique and frame["up"].dtype == bool
    first = frame.query("n == 2 and shift == 0")
    np.testing.assert_array_equal(np.stack(first["first"]).mean(axis=1), first["x"])
    np.testing.assert_array_equal(first["x"] + 1, frame.query("n == 2 and shift == 1")["x"])
    assert stats.kstest(first["x"] * 2**0.5, "norm").pvalue > 1e-6


def test_a_row_depends_on_neither_the_count_nor_workers_nor_shards(frame, project):
    for count in (7, 130, 1050):
        found = STUDY.replace(replications=count).run(project.db, workers=2).frame()
        assert_identical(found[SCALARS], frame.query("r < @count")[SCALARS].reset_index(drop=True))
    assert STUDY.verify(project.db, sample=20, workers=1).empty
    for shard in "123":
        STUDY.run(project.folder / f"{shard}.db", shard=f"{shard}/3", workers=1)
    project.sstudy("merge", "1.db", "2.db", "3.db", "--db", "merged.db")
    assert_identical(project.frame(project.folder / "merged.db")[SCALARS], frame[SCALARS])
    with pytest.raises(sstudy.CodeChangedError, match="the size of a block"):
        STUDY.replace(block=50).run(project.db)


def test_replay_gives_one_row(frame):
    [row] = frame.query("n == 5 and shift == 1 and r == 345").to_dict("records")
    np.testing.assert_equal(STUDY.replay(345, n=5, shift=1), {k: row[k] for k in list(row)[3:]})
    np.testing.assert_array_equal(STUDY.replay(345, n=5, step="data")[45, :2], row["first"])


def test_precision_stops_at_the_checkpoint_of_a_plain_study(frame, tmp_path):
    precise = STUDY.replace(precision={"x": sstudy.Mean(mcse=0.04)}, replications=10**9)
    found = precise.run(tmp_path / "s.db", workers=2).frame()
    for levels, rows in found.groupby(["n", "shift"]):
        x = frame.groupby(["n", "shift"]).get_group(levels)["x"]
        counts = [100, 125, 157, 197, 247, 309, 387, 484]
        assert len(rows) == next(count for count in counts if stats.sem(x[:count]) <= 0.04)
        assert rows["x"].tolist() == x[: len(rows)].tolist()


def test_a_failure_counts_against_its_block(tmp_path):
    @sstudy.study(grid={"n": [1]}, replications=250, block=50)
    def first_fails(n, replication):
        return {"x": replication / int(replication[0]) + 1 // int(replication[0])}

    results = first_fails.run(tmp_path / "s.db", workers=1)
    assert results.failures()["replication"].tolist() == list(range(50))
    assert results.frame()["replication"].tolist() == list(range(50, 250))


@pytest.mark.parametrize(
    ("value", "cause"),
    [(np.ones(9), "'x' has 9"), (np.ones((3, 10)), "'x' has 3"), (0.5, "'x' is one value")],
)
def test_an_output_of_the_wrong_length_is_a_clear_error(tmp_path, value, cause):
    study = sstudy.Study(
        lambda n: {"x": value}, name="s", grid={"n": [1]}, replications=20, block=10
    )
    with pytest.raises(sstudy.OutputError, match=f"each of the 10 replications.*{cause}"):
        study.run(tmp_path / "s.db", workers=1)


def test_a_mistake_in_a_large_block_is_given_up_at_once(tmp_path):
    study = sstudy.Study(
        lambda n: {"x": 0.5}, name="s", grid={"n": [1]}, replications=10**6, block=5000
    )
    with pytest.raises(sstudy.OutputError):
        study.run(tmp_path / "s.db", workers=1)
    assert len(sstudy.load(tmp_path / "s.db").failures()) < 20 * 5000


def test_a_run_that_resumes_within_a_block_makes_each_once(tmp_path, monkeypatch):
    def calls(n, size):
        warnings.warn("called", stacklevel=1)
        return {"x": np.zeros(size)}

    monkeypatch.setattr("sstudy.execution.schedule.BATCH_SECONDS", 1e-9)
    study = sstudy.Study(calls, grid={"n": [1]}, replications=3, block=10)
    study.run(tmp_path / "s.db", workers=1)
    study.replace(replications=60).run(tmp_path / "s.db", workers=1)
    given = sstudy.load(tmp_path / "s.db").warnings()
    assert given["replication"].tolist() == [0, 3, 10, 20, 30, 40, 50]


def test_tensors_tables_and_lists_run_along_their_first_axis(tmp_path):
    import torch

    @sstudy.study(grid={"n": [1]}, replications=4, block=2)
    def kinds(n, size, replication):
        return {
            "tensor": torch.tensor(replication, dtype=torch.float32, requires_grad=True) / 2,
            "table": pd.DataFrame({"a": replication * 1.0, "b": 0.5}),
            "dict": {"a": replication, "b": ["x"] * size},
            "text": np.array(["a", "b"]),
            "list": [None, [1]],
        }

    row = kinds.run(tmp_path / "s.db", workers=1).frame().iloc[3]
    assert (row["tensor"], row["dict"], row["text"], row["list"]) == (
        1.5,
        {"a": 3, "b": "x"},
        "b",
        [1],
    )
    assert row["table"].to_dict() == {"a": 3, "b": 0.5}


def test_a_leak_between_blocks_is_found(tmp_path):
    settings = {"sigma": 5.0}

    @sstudy.study(grid={"n": [1]}, replications=500, block=100)
    def leaky(n, size):
        return {"x": np.full(size, settings.pop("sigma", 1.0))}

    with pytest.warns(sstudy.SstudyWarning, match="fresh process"):
        assert set(leaky.run(tmp_path / "s.db", workers=1).frame()["x"]) == {5}
