import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.colors import to_hex

import sstudy
from sstudy import Results, StudyError
from sstudy.cli import main
from sstudy.results.plots import PALETTE, save_figure

pytestmark = pytest.mark.filterwarnings("ignore::sstudy.IncompleteWarning")


def curves(ax):
    """The lines that show results, as opposed to guides and lone points."""
    return [line for line in ax.lines if line.get_color() in PALETTE and line.get_ls() != "None"]


def test_a_power_plot_shows_the_rates_and_marks_incomplete_cells(troubled):
    figure = troubled.plot_power("pvalue", "shift", hue="test", col="n", alpha=0.2)
    rates = troubled.filter(n=100, test="=A1").rejection_rate("pvalue", alpha=0.2)
    assert [ax.get_title() for ax in figure.axes] == ["n = 10", "n = 100"]
    assert curves(figure.axes[1])[2].get_xydata().tolist() == (
        rates[["shift", "estimate"]].to_numpy().tolist()
    )
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    assert legend == ["<b>R&D</b>", r"_5% \$x\$", "=A1", "incomplete"]
    assert any(line.get_gid() == "incomplete" for line in figure.axes[0].lines)


def test_an_ecdf_is_the_rejection_rate_at_every_level(results_of):
    pvalues = np.random.default_rng(0).random(50).round(1)
    [ax] = results_of({"a": pvalues}).plot_pvalues("value", band="null").axes
    [curve] = curves(ax)
    assert all(rate == np.mean(pvalues <= level) for level, rate in curve.get_xydata())
    assert len(ax.collections) == 1


def test_a_zip_plot_has_the_misses_on_top(results_of):
    b = np.random.default_rng(1).normal(size=200)
    [ax] = results_of({"a": {"b": b, "se": np.full(200, 0.7)}}).plot_zip("b", 0, se="se").axes
    [intervals] = ax.collections
    misses = [start[0] > 0 or end[0] < 0 for start, end in intervals.get_segments()]
    assert misses == sorted(misses)
    assert sum(misses) == np.sum(abs(b) > 1.959964 * 0.7)
    assert [to_hex(color) == PALETTE[1].lower() for color in intervals.get_colors()] == misses


def test_lollipops_start_from_each_measures_ideal(troubled):
    part = troubled.filter(n=10, shift=0)
    found = part.performance("value", "shift", se="se")
    figure = part.plot_lollipop(found, "test", measures=["coverage", "bias"])
    for ax, measure, ideal in zip(figure.axes, ["coverage", "bias"], [0.95, 0], strict=True):
        stems = [(start[0], end[0]) for start, end in ax.collections[0].get_segments()]
        assert stems == [(ideal, value) for value in found["estimate"][found["measure"] == measure]]


def test_a_nested_loop_steps_through_the_grid_clear_of_its_note(troubled):
    figure = troubled.plot_nested_loop("value", ["shift", "n"], hue="test")
    means = troubled.filter(test="=A1").summary("value").sort_values(["shift", "n"])
    assert curves(figure.axes[0])[2].get_ydata()[::2].tolist() == means["estimate"].tolist()
    figure.draw_without_rendering()
    [loops], [note] = figure.axes[0].child_axes, figure.texts
    assert note.get_window_extent().y1 <= loops.get_window_extent().y0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hue": "test"}, "differ in 'n'"),
        ({"hue": "test", "col": "size"}, "no factor 'size'"),
        ({"hue": "test", "cols": "n"}, "Did you mean 'col'"),
        ({"hue": "test", "col": "n", "xscale": "log"}, "do not fit a log axis"),
    ],
)
def test_a_plot_that_would_mislead_is_refused(troubled, options, message):
    with pytest.raises(StudyError, match=message):
        troubled.plot_mean("value", "shift", **options)


def test_a_saved_figure_is_the_same_each_time_and_has_no_type_3_font(results_of, tmp_path):
    results = results_of({"a": [0.1, 0.5], "b": [0.3, 0.4]})
    first, second = (
        [path.read_bytes() for path in save_figure(results.plot_mean("value", "method"), stem)]
        for stem in (tmp_path / "first", tmp_path / "second")
    )
    assert first == second
    assert first[0].startswith(b"\x89PNG") and b"/Type3" not in first[1]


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
