from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sstudy
from sstudy import IncompleteWarning, Results, StudyError

COLUMNS = {
    "method": ["B", "A", "B", "A"],
    "rho": np.float32([0.1] * 4),
    "replication": [0, 0, 1, 1],
    "x": [1, 2, None, 4],
    "coef": [{"a": 1.0, "b": 2.0}] * 4,
    "draws": [[1.0, 3.0]] * 4,
}


@pytest.mark.filterwarnings("ignore::sstudy.IncompleteWarning")
@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(COLUMNS, schema_overrides={"method": pl.Enum(["A", "B"])}),
        pa.table(COLUMNS | {"x": [Decimal(1), Decimal(2), None, Decimal(4)]}).sort_by("method"),
        pd.DataFrame(COLUMNS).astype({"method": "category", "x": "Int64"}).set_index("method"),
        pa.table(COLUMNS).sort_by("method").to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_any_library_gives_the_same_results(table):
    results = Results.from_frame(table, factors=["method", "rho"]).filter(rho=0.1)
    summary = results.summary("x")[["method", "estimate", "n_nan"]]
    assert summary.to_numpy().tolist() == [["A", 3, 0], ["B", 1, 1]]
    assert results.unnest("coef").summary("coef")["estimate"].tolist() == [1, 2, 1, 2]
    assert results.unnest("draws").summary("draws")["estimate"].tolist() == [1, 3, 1, 3]


@pytest.mark.parametrize(
    "saved",
    [
        [True, False, None, True],
        [True, False, np.nan, True],
        pd.array([True, False, None, True], "boolean"),
        pd.array([True, False, None, True], "bool[pyarrow]"),
        pd.Categorical([True, False, None, True]),
        pd.Categorical(["yes", "no", None, "yes"]),
        ["TRUE", "FALSE", "NA", "TRUE"],
        [1, 0, np.nan, 1],
        pd.array([1, 0, None, 1], "Int8"),
    ],
)
def test_flags_are_flags_however_they_were_saved(saved):
    results = Results.from_frame(pd.DataFrame({"k": 1, "covers": saved}), factors="k")
    with pytest.warns(IncompleteWarning):
        [rate] = results.summary().to_dict("records")
    assert (rate["estimate"], rate["bound_low"], rate["bound_high"]) == (2 / 3, 0.5, 0.75)
    assert len(results.where(lambda d: d.covers).frame()) == 2
    with pytest.raises(StudyError, match="not a p-value"):
        results.rejection_rate("covers")


def test_a_method_that_lacks_paired_data_sets_is_incomplete():
    parts = [(10, "A", range(1000)), (10, "B", range(711)), (20, "A", range(1000, 1500))]
    frame = pd.concat(pd.DataFrame({"n": n, "m": m, "id": ids, "x": 0.5}) for n, m, ids in parts)
    results = Results.from_frame(frame, factors=["n", "m"], replication="id")
    with pytest.warns(IncompleteWarning, match="289 not run"):
        assert results.summary()["n_planned"].tolist() == [1000, 1000, 500]


def test_a_zero_that_rounding_missed_is_found_and_printed(tmp_path):
    shifts = np.arange(-0.3, 0.31, 0.1)
    study = sstudy.Study(
        lambda shift, tolerance: {"given": shift},
        name="s",
        grid={"shift": shifts, "tolerance": [1e-16, 0.5, 1]},
        replications=2,
    )
    stored = study.run(tmp_path / "s.db", workers=1)
    raw = stored.frame().assign(shift=lambda d: d["given"])
    for results in stored, Results.from_frame(raw, factors=stored.factors):
        for zero in (0, shifts[3]):
            assert results.filter(shift=zero).frame()["given"].eq(shifts[3]).all()
        assert "e-17" not in str(
            results.table("given", rows="shift", columns="tolerance", digits=2)
        )
        assert results.frame()["tolerance"].min() == 1e-16
    assert study.replay(0, shift=0, tolerance=1) == {"given": shifts[3]}
