import shutil
import subprocess

import numpy as np
import pytest

from sstudy import IncompleteWarning, StudyError
from sstudy.results import Estimate, Table

MARKUP = ["<b>R&D</b>", "a_b 5% #1", r"\input{x} $y$ ~^", "[1] * a|b", 'α ≤ "β"', "two\nlines"]  # noqa: RUF001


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
