import csv
import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from sstudy import Results, SstudyError, Study, StudyError
from sstudy.results import Table

FORMULAS = ["=A1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "'=1"]


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_a_spreadsheet_runs_no_text_as_a_formula(tmp_path):
    frame = pd.DataFrame({"=factor": FORMULAS, "note": FORMULAS, "value": -1.5})
    exported = Results.from_frame(frame, factors="=factor").export(tmp_path / "rows.csv")
    for path in (exported, Table.from_frame(frame).write(tmp_path / "table.csv")):
        header, *rows = rows_of(path)
        assert header[0] == "'=factor"
        assert [row[0] for row in rows] == [row[-2] for row in rows] == [f"'{f}" for f in FORMULAS]
        assert {row[-1] for row in rows} == {"-1.5"}


def test_csv_keeps_every_bit(tmp_path):
    bits = np.random.default_rng(0).integers(0, 2**64, 60_000, dtype=np.uint64)
    values = np.concatenate([bits.view(float), [np.nan, np.inf, -np.inf, -0.0, 1.0, 5e-324]])
    frame = pd.DataFrame({"k": 1, "value": values, "count": 2**62 + np.arange(len(values))})
    path = Results.from_frame(frame, factors="k").export(tmp_path / "rows.csv")
    _, _, texts, counts = zip(*rows_of(path)[1:], strict=True)
    assert [repr(float(text)) for text in texts] == [repr(value) for value in values.tolist()]
    assert [int(text) for text in counts] == frame["count"].tolist()


@pytest.fixture
def mixed():
    outputs = {
        "maybe": pd.Series([None, np.nan, 1.5], dtype=object),
        "text": pd.Series([None, "", 'a,"b"\nc']),
        "single": np.float32([0.5, np.nan, 2]),
        "array": [np.ones(2), np.ones(1), np.zeros(0)],
        "any": [True, 1, "1"],
    }
    return Results.from_frame(pd.DataFrame({"k": "a", **outputs}), factors="k")


def test_csv_tells_none_from_nan(mixed, tmp_path):
    header, *rows = rows_of(mixed.export(tmp_path / "rows.csv"))
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert columns["maybe"] == ("", "nan", "1.5")
    assert columns["single"] == ("0.5", "nan", "2.0")
    assert columns["text"] == ("", "", 'a,"b"\nc')
    assert [json.loads(text) for text in columns["array"]] == [[1, 1], [1], []]


def test_parquet_keeps_types_and_uses_json_for_a_mixture(mixed, tmp_path):
    columns = pq.read_table(mixed.export(tmp_path / "rows.parquet")).to_pydict()
    assert repr(columns["maybe"]) == "[None, nan, 1.5]"
    assert columns["array"] == [[1, 1], [1], []]
    assert columns["any"] == ["true", "1", '"1"']


def test_a_failed_export_names_the_cause_and_leaves_nothing(mixed, tmp_path):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(SstudyError, match="Cannot write"):
        mixed.export(tmp_path / "folder.csv")
    with pytest.raises(StudyError, match=r"\.csv or \.parquet"):
        mixed.export(tmp_path / "rows.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["folder.csv"]


def test_nested_and_repeated_labels_lose_nothing(tmp_path):
    def outputs(k, replication):
        table = pd.DataFrame({"b": [1.0]}, index=["x"])
        return {
            "fits": {"ols": {"b": 1.0, "se": 2.0}, "hc3": {"b": 3.0, "se": 4.0}},
            "table": pd.concat({"ols": table, "mi": table + 1}),
            "twice": pd.Series([1.0, 2.0, 3.0], ["x", "x", "x.1"]),
            "curve": pd.Series(0.5, np.arange(150) + 150.5 * replication),
        }

    results = Study(outputs, grid={"k": [1]}, replications=4).run(tmp_path / "s.db", workers=1)
    header, first, *_ = rows_of(results.export(tmp_path / "rows.csv"))
    row = pq.read_table(results.export(tmp_path / "rows.parquet")).to_pylist()[0]
    assert len(json.loads(row["curve"])) == 150
    for found in (row, dict(zip(header, map(json.loads, first), strict=True))):
        assert found["fits"] == outputs(1, 0)["fits"]
        assert found["table"][1] == {"index": "mi", "index.1": "x", "b": 2}
        assert found["twice"] == {"x": 1, "x.2": 2, "x.1": 3}
