import csv
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from sstudy import IncompleteWarning, Results, StudyError
from sstudy.results import Estimate, Table, TeX

MARKUP = ["<b>R&D</b>", "a_b 5% #1", r"\input{x} $y$ ~^", "[1] * a|b", 'α ≤ "β"', "two\nlines"]  # noqa: RUF001


def summary_of(measures, confidence=0.95, methods="AB"):
    """A performance summary from `{measure: an estimate for each method}`."""
    rows = [
        (method, measure, values[number], 0.005, np.nan, confidence)
        for number, method in enumerate(methods)
        for measure, values in measures.items()
    ]
    columns = ["method", "measure", "estimate", "mcse", "bound_low", "confidence"]
    return pd.DataFrame(rows, columns=columns)


def in_bold(table):
    return [[cell.is_best for cell in row[table.n_stubs :]] for row in table.rows]


@pytest.fixture(scope="module")
def study():
    levels = [[50, 1000], [0, -0.5], ["Exponential", "Weibull", "Cox"], range(30)]
    frame = pd.MultiIndex.from_product(
        levels, names=["n", "mu", "method", "replication"]
    ).to_frame()
    rng = np.random.default_rng(0)
    frame = frame.assign(b=rng.normal(frame["mu"], 0.1), se=0.1, p=rng.random(len(frame)))
    return Results.from_frame(frame, factors=["n", "mu", "method"])


@pytest.fixture(scope="module")
def performance(study):
    return study.performance("b", "mu", se="se", reference="Cox", confidence=0.9)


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


def test_headings_span_in_the_order_asked():
    summary = summary_of({"bias": [-0.003, 0.01], "coverage": [0.954, 0.9]})
    table = Table.from_summary(summary, columns=["measure", "method"], percent=["coverage"])
    assert repr(table).splitlines()[:3] == [
        "------------ Bias -----------  -------- Coverage --------",
        "             A              B             A             B",
        "-0.003 (0.005)  0.010 (0.005)  95.4% (0.5%)  90.0% (0.5%)",
    ]
    assert r"\multicolumn{2}{@{}c}{Bias} & \multicolumn{2}{c@{}}{Coverage} \\" in table.to_latex()
    assert r"\cmidrule(r){1-2} \cmidrule(l){3-4}" in table.to_latex()
    assert "$-$0.003 (0.005)" in table.to_latex() and "\N{MINUS SIGN}0.003" in table.to_html()
    assert re.findall(r'colspan="2"[^>]*>(\w+)', table.to_html()) == ["Bias", "Coverage"]
    assert table.to_markdown().startswith("| Bias, A | Bias, B | Coverage, A | Coverage, B |")


def test_rows_nest_in_the_order_asked_and_only_csv_repeats_their_labels(study, performance):
    rows = ["measure", "mu", "n"]
    table = study.table(performance, rows=rows, columns="method", measures=["mse", "bias"])
    expected = [[m, mu, n] for m in ["MSE", "Bias"] for mu in [0, -0.5] for n in [50, 1000]]
    assert [row[:3] for row in table.rows] == expected
    found = performance.set_index([*rows, "method"])["estimate"]
    for measure, mu, n, *cells in table.rows:
        assert [c.value for c in cells] == [
            found[measure.lower(), mu, n, m] for m in table.header[3:]
        ]
    written = [row[:3] for row in csv.reader(table.to_csv().splitlines()[1:])]
    assert written == [list(map(str, row)) for row in expected]
    for text in (repr(table), table.to_markdown(), table.to_html(), table.to_latex()):
        assert (text.count("MSE"), text.count("1000")) == (1, 4)


def test_digits_and_percentages_go_by_measure_and_the_points_line_up():
    summary = summary_of({"bias": [-0.0312], "power": [0.9544], "relative_error": [4.26]}, 0.9, "A")
    table = Table.from_summary(summary, digits={"bias": 2, "mse": 4}, percent=True)
    assert [str(cell) for _, cell in table.rows] == [
        "-0.03 (0.01)",
        "95.4% (0.5%)",
        "4.260% (0.005%)",
    ]
    assert len({(line.index("."), line.index("(")) for line in repr(table).splitlines()[1:4]}) == 1
    table = Table.from_summary(summary, digits=1, percent=["bias", "relative_error"])
    assert [str(cell) for _, cell in table.rows] == ["-3.1% (0.5%)", "1.0 (0.0)", "4.3% (0.0%)"]


def test_a_users_own_relative_error_is_not_taken_for_a_percentage():
    statistic = summary_of({"relative_error": [0.25, 0.5]}).drop(columns="bound_low")
    assert str(Table.from_summary(statistic).rows[0][1]) == "0.250 (0.005)"


def test_bold_follows_each_measures_rule_and_what_is_printed():
    measures = {
        "bias": [-0.2, 0.0101, -0.0104],
        "coverage": [0.95, 0.895, 0.905],
        "mse": [0.3, np.nan, 0.2],
        "power": [0.8, 0.9, 0.7],
        "mean": [1, 2, 3],
    }
    summary = summary_of(measures, 0.9, "ABC")
    table = Table.from_summary(summary, columns="method", bold=True, percent=["coverage"])
    assert in_bold(table) == [[0, 1, 1], [0, 1, 1], [0, 0, 1], [0, 1, 0], [0, 0, 0]]
    assert "nearest 90% (Coverage)" in table.notes[1] and "Nominal coverage 90%" in table.notes[0]
    assert "**89.5%** (0.5%)" in table.to_markdown() and "<b>89.5%</b>" in table.to_html()
    across = Table.from_summary(summary, columns=["method", "measure"], bold=True)
    assert in_bold(across) == [np.ravel(in_bold(table), order="F").tolist()]
    down = Table.from_summary(summary, columns="measure", bold={"mean": 2.2}, among="method")
    assert np.argwhere(in_bold(down)).tolist() == [[1, 4]]


def test_several_alphas_are_judged_apart(study):
    part = study.filter(n=50, mu=0)
    table = part.table("p", alpha=[0.1, 0.5], columns=["alpha", "method"], bold="max")
    assert table.to_csv().startswith('"\N{GREEK SMALL LETTER ALPHA} = 0.1, Exponential"')
    rates = part.frame().groupby("method", sort=False)["p"]
    expected = [rates.apply(lambda p, a=alpha: np.mean(p <= a)) for alpha in (0.1, 0.5)]
    assert [cell.value for cell in table.rows[0]] == pd.concat(expected).tolist()
    assert in_bold(table) == [[rate == own.max() for own in expected for rate in own]]
    assert "Tests at level 0.1." in part.table(part.rejection_rate("p", 0.1)).notes[0]


def test_tex_is_mathematics_and_a_plain_string_beside_it_stays_text(study):
    labels = {"mu": TeX(r"$|\mu|$"), ("n", 50): "$5_0$", 1000: TeX(r"$\hat\theta$")}
    caption = TeX(r"Bias of $\hat\theta$ in \%")
    table = study.filter(method="Cox").table(
        "b", columns="mu", labels=labels, caption=caption, notes="$x$", label="tab:b"
    )
    latex, markdown = table.to_latex(), table.to_markdown()
    assert r"\caption{{Bias of $\hat\theta$ in \%}}\label{tab:b}" in latex
    assert r"{$|\mu|$} = $-$0.5" in latex and r"\$5\_0\$" in latex and r"\$x\$" in latex
    assert markdown.startswith(r"Bias of $\hat\theta$ in %")
    assert r"| $\vert{}\mu\vert{}$ = 0 |" in markdown and r"\$5\_0\$" in markdown
    assert "<caption>Bias of θ̂ in %" in table.to_html()
    assert [row[0] for row in csv.reader(table.to_csv().splitlines())] == ["n", "$5_0$", "θ̂"]
    assert "<b>" not in (html := Table([TeX("<b> $a<b>c$")], [])).to_html() + html.to_markdown()


@pytest.mark.parametrize("source", ["95% CI", "$x", "{x", "a & b", "$\theta$"])
def test_tex_that_would_break_a_table_is_refused(source):
    with pytest.raises(StudyError, match="TeX"):
        TeX(source)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"digits": {"bais": 2}}, "Did you mean 'bias'"),
        ({"digits": -1}, "whole number"),
        ({"percent": ["cover"]}, "no measure or output"),
        ({"measures": ["cover"]}, "no level of 'measure'"),
        ({"bold": True}, "nothing to compare"),
        ({"bold": True, "columns": "method", "measures": "mean"}, "Say which Mean is best"),
        ({"bold": "least", "columns": "method"}, "`bold` takes"),
        ({"alpha": 0.05}, "has its own"),
        ({"label": "a}b"}, "`label` is a key"),
        ({"rows": ["n", "n"]}, "twice"),
    ],
)
def test_bad_options_are_refused(study, performance, options, message):
    with pytest.raises(StudyError, match=message):
        study.table(performance, **options)


def test_a_number_that_two_factors_share_is_renamed_only_by_its_factor():
    summary = pd.DataFrame({"mu": [0, 1], "rho": [1, 0], "estimate": 0.5, "mcse": 0.1})
    with pytest.raises(StudyError, match="level of 'mu', 'rho'"):
        Table.from_summary(summary, labels={0: "Null"})
    table = Table.from_summary(summary, labels={("mu", 0): "Null"})
    assert [row[:2] for row in table.rows] == [["Null", 1], [1, 0]]


def compile_latex(tables, packages, size, folder):
    body = "".join(table.to_latex() + "\\clearpage\n" for table in tables)
    preamble = rf"\documentclass[{size}pt]{{article}}\usepackage{{{packages}}}"
    source = rf"{preamble}\begin{{document}}{body}\end{{document}}"
    (folder / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout, done.stdout
    assert r"\tiny" not in body and r"\scriptsize" not in body
    return re.findall(r"\\newlabel\{(.*?)\}\{\{(\d+)", (folder / "paper.aux").read_text())


needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")


@needs_latex
@pytest.mark.parametrize("size", [10, 11, 12])
def test_latex_fits_the_page_with_booktabs_alone(study, performance, size, tmp_path):
    options = {"percent": True, "bold": True, "labels": {"mu": TeX(r"$\mu$")}}
    across = ["measure", "method"]
    eight = study.table(performance, columns=across, measures=["bias", "coverage"], **options)
    many = ["bias", "mse", "empirical_se", "bias_eliminated_coverage"]
    wide = study.table(performance.query("n == 50"), columns=across, measures=many, **options)
    tables = [
        eight,
        wide,
        study.table(performance.query("n == 50"), columns="method", measures=many, **options),
        Table(
            ["label", "value"], [[text, Estimate(-1, 0.1)] for text in MARKUP], MARKUP[1], MARKUP
        ),
        Table(["A heading of many words"] * 4, [["Some words to break. " * 4] * 4]),
        Table(["row"], [[number] for number in range(30)]),
        Table(["empty"], []),
    ]
    compile_latex(tables, "booktabs", size, tmp_path)
    assert [table.to_latex().count(r"\toprule") for table in (eight, wide)] == [1, 2]
    # With room to spare, errors stay beside their estimates.
    assert (
        str(eight.rows[0][2]).split()[1]
        in eight.to_latex(width=650).split(r"\midrule")[1].split("\\\\")[0]
    )


@needs_latex
def test_a_long_table_asks_for_longtable_and_takes_one_number(study, performance, tmp_path):
    tables = [
        Table(["row"], [[number] for number in range(500)]),
        study.table(performance, columns=["n", "mu", "method"], caption="Wide", label="wide"),
        study.table(performance, columns="method", label="long"),
    ]
    assert {t.to_latex().split("\n")[0] for t in tables} == {
        r"% Needs \usepackage{booktabs,longtable}"
    }
    assert compile_latex(tables, "booktabs,longtable", 10, tmp_path) == [
        ("wide", "1"),
        ("long", "2"),
    ]
