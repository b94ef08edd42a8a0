import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

from sstudy import Results, StudyError
from sstudy.results import TeX
from sstudy.results.plots import PALETTE, plot_estimates, plot_heatmap, save_figure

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


def marked(ax, gid):
    return [line for line in ax.lines if line.get_gid() == gid]


def test_plots_use_the_summarys_own_confidence(troubled):
    part = troubled.filter(n=10, shift=0)
    found = part.performance("value", "shift", se="se", measures="coverage", confidence=0.9)
    lollipop, loop = part.plot_lollipop(found, "test"), part.plot_nested_loop(found)
    assert lollipop.axes[0].lines[0].get_xdata() == [0.9, 0.9]
    assert lollipop.axes[0].get_xlabel() == "Coverage"
    for figure in (loop, plot_estimates(found, "test")):
        assert figure.axes[0].lines[-1].get_ydata() == [0.9, 0.9]
    for figure in (lollipop, loop, part.plot_zip("value", 0, se="se", confidence=0.9)):
        assert "90% Monte Carlo" in figure.get_supxlabel() and "95%" not in figure.get_supxlabel()
    with pytest.raises(StudyError, match=r"made with confidence 0\.9, not 0\.95"):
        part.plot_lollipop(found, "test", confidence=0.95)


def test_each_alpha_has_its_panel_and_guide_even_beside_a_factor_called_alpha():
    frame = pd.DataFrame({"alpha": [1] * 4 + [2] * 4, "p": [0.01, 0.2, 0.3, 0.9] + [0.01] * 4})
    figure = Results.from_frame(frame, factors="alpha").plot_power("p", "alpha", alpha=[0.1, 0.5])
    assert [ax.get_title() for ax in figure.axes] == ["test level = 0.1", "test level = 0.5"]
    assert [curves(ax)[0].get_ydata().tolist() for ax in figure.axes] == [[0.25, 1], [0.75, 1]]
    assert [ax.lines[-1].get_ydata()[0] for ax in figure.axes] == [0.1, 0.5]


def test_only_tex_is_mathematics_in_a_figure(troubled):
    labels = {"n": TeX(r"$n_{\mathrm{obs}}$"), ("n", 10): "$10", ("shift", 0): "Null"}
    title = TeX("Long words " * 9 + r"and 5\% of $a + b \le c$")
    options = {"hue": "test", "col": "n", "labels": labels}
    figure = troubled.plot_mean("value", "shift", title=title, **options)
    assert figure.axes[0].get_title() == r"$n_{\mathrm{obs}}$ = \$10"
    assert [text.get_text() for text in figure.axes[0].get_xticklabels()] == ["Null", "1"]
    assert figure.get_suptitle().endswith(r"and 5% of $a + b \leq c$")
    assert figure.to_png().startswith(b"\x89PNG")
    with pytest.raises(StudyError, match="cannot draw"):
        troubled.plot_mean("value", "shift", title=TeX(r"$\nosuch$"), **options)


def test_bad_fits_among_many_are_all_drawn_and_the_worst_named(results_of, tmp_path):
    rng = np.random.default_rng(0)
    b, se = rng.normal(size=50_000), rng.normal(1, 0.01, size=50_000)
    se[30_000:31_000] = 2
    b[[41_234, 45_678]], se[49_999], se[7] = [-900, 500], 30, np.inf
    results = results_of({"a": {"b": b, "se": se}})
    figure = results.plot_estimate_vs_se("b", "se", guide=0)
    [ax] = figure.axes
    drawn = set(map(tuple, ax.lines[0].get_xydata().tolist()))
    is_bad = np.isfinite(se) & ((se > 1.05) | (abs(b) > 3.5))
    assert set(zip(b[is_bad], se[is_bad], strict=True)) <= drawn and len(drawn) < 10_000
    labels = {text.get_text(): text.xy for text in ax.texts if not text.get_gid()}
    assert labels == {str(row): (b[row], se[row]) for row in (41_234, 45_678, 49_999)}
    assert ax.texts[0].get_text() == "Incomplete:\n49,999 of 50,000"
    [pdf] = save_figure(figure, tmp_path / "fits.pdf")
    assert pdf.stat().st_size < 60_000


def test_bland_altman_pairs_by_replication():
    rng = np.random.default_rng(2)
    old = rng.normal(size=60)
    new = old + rng.normal(0.2, 0.1, size=60)
    new[33] += 5
    frame = pd.DataFrame({"method": ["old"] * 60 + ["new"] * 60, "b": [*old, *new]})
    frame = frame.assign(replication=[*range(60)] * 2).drop([0, 1, 119])
    results = Results.from_frame(frame, factors="method", replication="replication")
    [ax] = results.plot_bland_altman("b", "old", confidence=0.9, n_labels=1).axes
    gaps, means = (new - old)[2:-1], ((new + old) / 2)[2:-1]
    assert ax.lines[0].get_xydata() == pytest.approx(np.column_stack([means, gaps]))
    levels = [line.get_ydata()[0] for line in marked(ax, "mean") + marked(ax, "limit")]
    assert levels == pytest.approx(gaps.mean() + np.array([0, -1, 1]) * 1.644854 * gaps.std(ddof=1))
    assert (ax.get_ylabel(), ax.texts[-1].get_text()) == ("new \N{MINUS SIGN} old", "33")


def test_bland_altman_refuses_a_factor_that_is_not_paired(troubled):
    with pytest.raises(StudyError, match="'n' is not paired"):
        troubled.plot_bland_altman("value", {"n": 10})


def test_distributions_show_mean_quartiles_and_every_outlier(results_of):
    values = np.append(np.random.default_rng(3).random(200), [-40, 1e6])
    results = results_of({"wild": values, "constant": np.ones(202), "lost": np.full(202, np.nan)})
    [ax] = results.plot_distributions("value", "method").axes
    assert [text.get_text() for text in ax.get_yticklabels()] == ["wild", "constant", "lost"]
    assert [line.get_xdata()[0] for line in marked(ax, "mean")] == [values.mean(), 1]
    assert [round(line.get_ydata()[0]) for line in marked(ax, "mean")] == [0, 1]
    assert marked(ax, "quartiles")[0].get_xdata() == pytest.approx(
        np.quantile(values, [0.25, 0.75])
    )
    assert marked(ax, "outliers")[0].get_xdata().tolist() == [-40, 1e6]
    assert "lost (0 of 202)" in ax.texts[0].get_text()


def test_a_heat_map_diverges_from_the_ideal_and_marks_what_is_missing():
    cells = [
        (20, 0, 0.9, 0),
        (10, 0, 0.8, 3),
        (10, 1, 1.0, 0),
        (20, 1, np.nan, 9),
        (30, 1, 0.85, 0),
    ]
    summary = pd.DataFrame(cells, columns=["n", "rho", "estimate", "n_failed"]).assign(
        measure="coverage", mcse=0.01, n_planned=9, n_nan=0, confidence=0.9
    )
    figure = plot_heatmap(summary.assign(n_done=9 - summary["n_failed"]), "n", "rho", digits=2)
    ax = figure.axes[0]
    numbers = {text.get_position(): text.get_text() for text in ax.texts}
    assert numbers == {(1, 0): "0.90", (0, 0): "0.80", (0, 1): "1.00", (2, 1): "0.85"}
    image = ax.images[0].get_array()
    colours = [to_hex(image[place]) for place in [(0, 0), (1, 0), (0, 2)]]
    assert colours == ["#053061", "#67001f", "#b2b2b2"] and image[0, 1].min() > 0.95
    assert marked(ax, "incomplete")[0].get_xydata().round().tolist() == [[0, 0]]
    assert marked(ax, "no estimate")[0].get_xydata().tolist() == [[1, 1]]


def test_a_heat_map_has_a_scale_for_each_measure(troubled):
    found = troubled.filter(test=["=A1", "<b>R&D</b>"]).performance("value", "shift", se="se")
    figure = troubled.plot_heatmap(found, "n", "shift", measures=["bias", "mse"])
    *panels, _, bar = figure.axes
    assert [ax.get_title() for ax in panels[1::2]] == ["Bias, =A1", "MSE, =A1"]
    mse = found["estimate"][found["measure"] == "mse"]
    assert bar.get_ylim() == (mse.min(), mse.max())


def test_pooled_results_have_a_cloud_for_each_pool(troubled):
    pooled = troubled.filter(test=["<b>R&D</b>", "=A1"]).pool("n")
    figures = pooled.plot_estimate_vs_se("value", "se"), pooled.plot_bland_altman("value", "=A1")
    sizes = [[len(ax.lines[0].get_xdata()) for ax in figure.axes] for figure in figures]
    assert sizes == [[80] * 4, [80] * 2]
    means = [marked(ax, "mean") for ax in pooled.plot_distributions("value", "test").axes]
    expected = pooled.summary("value")["estimate"].tolist()
    assert [line.get_xdata()[0] for lines in means for line in lines] == pytest.approx(expected)
