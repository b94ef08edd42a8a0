import csv
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from sstudy import IncompleteWarning, Results, SstudyError, StudyError
from sstudy.results import Estimate, Table

FORMULAS = ["=A1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "'=1"]
MARKUP = ["<b>R&D</b>", "a_b 5% #1", r"\input{x} $y$ ~^", "[1] * a|b", 'α ≤ "β"', "two\nlines"]  # noqa: RUF001


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_an_estimate_reads_as_in_a_paper():
    assert str(Estimate(0.8031, 0.0349)) == "0.803 (0.035)"
    assert str(Estimate(-0.0001, 0.5, 2, incomplete=True)) == "0.00 (0.50)*"
    assert str(Estimate(np.nan, np.nan)) == "n/a"


def test_a_table_puts_each_estimate_in_its_place_and_stars_the_incomplete(troubled):
    with pytest.warns(IncompleteWarning):
        table = troubled.table("pvalue", alpha=0.1, columns="test", labels={"n": "Size"})
        rates = troubled.rejection_rate("pvalue", alpha=0.1)
    assert table.header == ["Size", "shift", "<b>R&D</b>", "_5% $x$", "=A1"]
    cells = [cell for row in table.rows for cell in row[2:]]
    assert [cell.value for cell in cells] == rates["estimate"].tolist()
    assert [cell.incomplete for cell in cells] == (rates["n_failed"] + rates["n_nan"] > 0).tolist()
    assert "* Incomplete" in table.notes[-1]


def test_a_table_never_mixes_configurations(troubled):
    with pytest.raises(StudyError, match="differ in 'shift'"):
        troubled.filter(test="=A1").table("value", rows="n")


def test_a_small_error_gets_more_digits(results_of):
    [[cell]] = results_of({"a": [1e-5, 3e-5, 8e-5]}).table("value").rows
    assert str(cell) == "0.00004 (0.00002)"


def test_text_stays_text_in_html_and_markdown():
    table = Table(MARKUP, [MARKUP], caption=MARKUP[0], notes=MARKUP)
    assert "<b>" not in table.to_html() + table.to_markdown()
    assert "&lt;b&gt;R&amp;D" in table.to_html()
    grid = [line for line in table.to_markdown().splitlines() if line.startswith("|")]
    assert [line.replace(r"\|", "").count("|") for line in grid] == [len(MARKUP) + 1] * 3


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_and_fits_the_page(tmp_path):
    tables = [
        Table(
            ["label", "value"], [[text, Estimate(-1, 0.1)] for text in MARKUP], MARKUP[1], MARKUP
        ),
        Table(list("abcdefg"), [[Estimate(0.5, 0.1)] * 7]),
        Table(["row"], [[number] for number in range(2500)]),
    ]
    body = "".join(table.to_latex() for table in tables)
    source = (
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout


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
