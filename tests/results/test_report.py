import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import sstudy
from sstudy import Results
from sstudy.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::sstudy.IncompleteWarning")


def test_the_report_is_one_page_in_which_text_stays_text(troubled_store, troubled, tmp_path):
    out = tmp_path / "report.html"
    done = CliRunner().invoke(main, ["report", "--db", str(troubled_store), "--out", str(out)])
    assert done.exit_code == 0, done.output
    page = out.read_text(encoding="utf-8")
    for text in [
        f"{len(troubled.failures())} failed",
        "&lt;script&gt;too large",
        "small &amp; &lt;odd&gt;",
        "&lt;b&gt;R&amp;D",
        "pvalue: rejection rate at 0.05",
        "up: share of True",
        "Not summarised here: draws",
        "Seed: 73",
        np.__version__,
    ]:
        assert text in page
    assert "<script" not in page and "<b>R" not in page
    assert set(re.findall(r'(?:src|href)="(#|\w+:)', page)) == {"#", "data:"}


@pytest.mark.parametrize("shape", [(1, 1), (40, 8), (60, 60)])
def test_the_report_has_a_plot_for_any_size_of_grid(tmp_path, shape):
    levels = [[f"level {i}" for i in range(shape[0])], range(shape[1]), range(3)]
    frame = pd.MultiIndex.from_product(levels, names=["a", "b", "replication"]).to_frame()
    frame["value"] = np.random.default_rng(0).normal(size=len(frame))
    page = Results.from_frame(frame, factors=["a", "b"]).report(tmp_path / "r.html").read_text()
    assert page.count("<img") == 1


def test_a_study_in_which_everything_failed_can_be_reported(tmp_path):
    study = sstudy.Study(lambda n: 1 / 0, name="broken", grid={"n": [1, 2]}, replications=2)
    results = study.run(tmp_path / "s.db", workers=1)
    assert "ZeroDivisionError" in results.report(tmp_path / "r.html").read_text(encoding="utf-8")
    assert results.rejection_rate("pvalue")["n_failed"].tolist() == [2, 2]
    assert len(results.export(tmp_path / "rows.csv").read_text().splitlines()) == 1
