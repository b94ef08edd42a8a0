import numpy as np
import pytest
from matplotlib.colors import to_hex

from sstudy import StudyError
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
