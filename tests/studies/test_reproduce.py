"""The `reproduce` and `methods` commands, on the introductory experiments and on toy ones."""

import csv
import dataclasses
import re
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import sstudy
import sstudy_methods
from sstudy.cli import main
from sstudy.results.plots import new_figure
from sstudy_studies import experiments
from sstudy_studies.calls import pvalue_of
from sstudy_studies.datasets import MissingData
from sstudy_studies.experiment import Check, Claim, Experiment, FigureItem, NotComparable, TableItem
from sstudy_studies.reproduction import catalogue
from sstudy_studies.reproduction.additions import load_addition
from sstudy_studies.summaries import cells, checks

EXAMPLE = Path(__file__).parents[2] / "examples" / "add_a_test.py"

pytestmark = pytest.mark.filterwarnings("ignore::sstudy.IncompleteWarning")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def reproduce(*arguments, exit_code=0):
    done = CliRunner().invoke(main, ["reproduce", "--out", "out", "--workers", "1", *arguments])
    assert done.exit_code == exit_code, done.output
    return done.output


def read(name):
    with open(f"out/{name}.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_introductory_tables_and_figures_agree_with_the_thesis():
    reproduce("table-1", "table-2", "table-3", "figure-5", "figure-6", "--workers", "2")
    assert {path.name for path in Path("out").iterdir()} == {
        *(f"table-{number}.{suffix}" for number in (1, 2, 3) for suffix in ("csv", "md", "tex")),
        *(f"figure-{number}.{suffix}" for number in (5, 6) for suffix in ("png", "pdf")),
        *("index.html", "comparison.csv", "sstudy.db"),
    }
    comparison = read("comparison")
    numbers = [line for line in comparison if line["printed"]]
    assert (len(numbers), len(comparison)) == (48, 51)
    assert {line["verdict"] for line in comparison} == {"agrees"}
    assert all(line["printed_se"] and line["ours_mcse"] for line in numbers)
    page = Path("out/index.html").read_text(encoding="utf-8")
    assert set(re.findall(r'(?:src|href)="(#|\w+:)', page)) == {"#", "data:"}


def test_with_no_id_every_computed_item_of_the_papers_is_built():
    known, broken = catalogue.discover()
    assert not broken
    assert {item.id for one in catalogue.select(known, []) for item in one.items} == {
        *(f"table-{number}" for number in [*range(1, 14), 15, 16, 17]),
        *(f"figure-{number}" for number in [3, *range(5, 11), *range(13, 17), *range(18, 35)]),
        *("gcit-linear", "gcit-nonlinear"),
    }


def test_an_added_test_meets_the_same_data_and_only_it_is_computed():
    reproduce("table-3", "--scale", "smoke")
    before = read("table-3")
    added = ["--add", f"{EXAMPLE}:lower_tail", "--add", "<KS again>=scipy.stats:ks_2samp"]
    assert "160 of 400 replications to run" in reproduce("table-3", "--scale", "smoke", *added)
    after = read("table-3")
    assert after[:6] == before
    assert [row["method"] for row in after[6::2]] == ["lower_tail", "<KS again>"]
    assert [row | {"method": "ks"} for row in after[8:]] == before[:2]
    assert "&lt;KS again&gt;" in Path("out/index.html").read_text(encoding="utf-8")
    assert {line["verdict"] for line in read("comparison")} == {"inconclusive"}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("pair", "two-sample"),
        ("conditional", "independence"),
        ("Density", "density"),
        ("Conditional", "conditional-density"),
        ("ridge", "regression"),
    ],
)
def test_the_kind_of_an_addition_comes_from_its_signature(text, kind):
    Path(f"kinds_{text}.py").write_text(
        "from sklearn.linear_model import Ridge\n"
        "ridge = Ridge(alpha=3)\n"
        "def pair(x, y, rng, size=3): ...\n"
        "def conditional(x, y, z=None, *, device): ...\n"
        "class Density:\n"
        "    def fit(self, X, y=None): ...\n"
        "    def pdf(self, grid): ...\n"
        "class Conditional(Density):\n"
        "    def fit(self, X, y): ...\n"
    )
    assert load_addition(f"kinds_{text}:{text}").kind == kind


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tabel-2"], "Did you mean 'table-2'"),
        (["table-2", "--no-run"], "There is no store"),
        (["table-2", "--add", "absent.py:test"], "there is no file"),
        (["table-2", "--add", "scipy.stats:absent"], "nothing named 'absent'"),
        (["table-2", "--add", "math:pi"], "cannot tell what pi is"),
        (["table-1", "--add", "scipy.stats:ks_2samp"], "none of these items takes"),
        (["table-2", "--add", "welch=scipy.stats:ks_2samp"], "'welch' is in use"),
    ],
)
def test_mistakes_are_named(arguments, message):
    assert message in reproduce(*arguments, exit_code=1)


def test_a_test_gets_what_it_asks_for_and_must_return_a_pvalue():
    assert pvalue_of(lambda x, y, rng: x + y + rng, 0.125, 0.125, rng=0.25, device="cpu") == 0.5
    with pytest.raises(ValueError, match=r"in \[0, 1\]"):
        pvalue_of(lambda: 1.5)
    with pytest.raises(TypeError, match="one p-value"):
        pvalue_of(lambda: (2.0, 0.5))


def toy(name, **changes):
    def study(scale, added):
        return sstudy.Study(
            lambda n, rng: {"value": rng.normal(n)},
            name=name,
            grid={"n": [5, 10]},
            replications={"smoke": 4, "laptop": 30}[scale],
        )

    def beyond(results):
        raise NotComparable("Other data.")

    table = TableItem(
        id=f"{name}-table",
        title="Means",
        cells=lambda results: cells(results.summary("value"), "mean", row=["n"]),
        claims=[
            Claim("Positive.", lambda results: checks(results.summary(), "mean", low=0)),
            Claim("Below 7.", lambda results: checks(results.summary(), "mean", high=7)),
            Claim("Out of reach.", beyond),
        ],
    )
    experiment = Experiment(name=name, study=study, items=[table], cpu_minutes={"laptop": 1.5})
    return dataclasses.replace(experiment, **changes)


@pytest.fixture
def offer(monkeypatch):
    return lambda *toys: monkeypatch.setattr(catalogue, "discover", lambda: (list(toys), []))


def verdicts():
    return [line["verdict"] for line in read("comparison")]


def test_a_larger_scale_reuses_a_smaller_and_settles_what_that_cannot(offer):
    offer(toy("toy"))
    assert re.search(r"toy-table +not run +toy +1.5", reproduce("--list"))
    assert not Path("out").exists()

    reproduce("--scale", "smoke")
    assert verdicts() == ["inconclusive", "inconclusive", "not comparable"]
    assert "8 of 60 done" in reproduce("--list")

    assert "Incomplete: 8 of 60 done" in reproduce("--no-run", exit_code=1)
    assert verdicts() == ["inconclusive", "inconclusive", "not comparable"]
    assert Path("out/toy-table.md").read_text().count(r")\*") == 2

    assert "52 of 60 replications to run" in reproduce()
    assert verdicts() == ["agrees", "differs", "not comparable"]


def test_what_goes_wrong_in_one_experiment_spares_the_others(offer):
    def without_data(scale, added):
        raise MissingData("Download the diamonds.")

    sound = toy("sound")
    drawings = [
        FigureItem(id="bad-figure", title="Bad", draw=lambda results: results.misspelt),
        FigureItem(id="good-figure", title="Good", draw=lambda results: new_figure()[0]),
    ]
    offer(
        toy("no-data", study=without_data),
        toy("no-extra", extras=["absent_package"]),
        toy("buggy", study=lambda scale, added: 1 / 0),
        dataclasses.replace(sound, items=[*drawings, *sound.items]),
    )
    output = reproduce(exit_code=1)
    assert "Not complete: no-data-table, no-extra-table, buggy-table, bad-figure." in output
    page = Path("out/index.html").read_text(encoding="utf-8")
    for cause in ("Download the diamonds", "needs absent_package", "ZeroDivisionError", "misspelt"):
        assert cause in output and cause in page
    assert Path("out/good-figure.pdf").exists() and len(read("sound-table")) == 2
    by_item = {line["item"]: line["verdict"] for line in read("comparison")}
    assert by_item["no-data-table"] == by_item["bad-figure"] == "not run"
    assert by_item["good-figure"] == "not comparable"


def test_a_copied_store_is_drawn_where_the_data_are_missing(offer):
    def without_data(scale, added):
        raise MissingData("Download the diamonds.")

    offer(toy("toy"))
    reproduce("--db", "copy.db")
    table = read("toy-table")
    shutil.rmtree("out")
    offer(toy("toy", study=without_data))
    reproduce("--db", "copy.db", "--no-run")
    assert read("toy-table") == table


def test_an_interrupted_run_leaves_the_page_of_what_it_finished(offer):
    def interrupted(scale, added):
        raise KeyboardInterrupt

    claim = Claim("Exact.", lambda: [Check("one", 1, low=0)])
    drawing = FigureItem(id="drawing", title="Axes", draw=lambda: new_figure()[0], claims=[claim])
    offer(Experiment(name="first", items=[drawing]), toy("second", study=interrupted))
    reproduce(exit_code=130)
    assert verdicts() == ["agrees", "not run", "not run", "not run"]


def test_a_module_that_cannot_be_imported_spares_the_others(tmp_path, monkeypatch):
    (tmp_path / "unsound.py").write_text("import absent_package")
    monkeypatch.setattr(experiments, "__path__", [*experiments.__path__, str(tmp_path)])
    output = reproduce("table-2", "--list")
    assert "unsound raised ModuleNotFoundError" in output and "classical-tests" in output


def test_methods_lists_a_line_for_each_of_a_kind():
    lines = CliRunner().invoke(main, ["methods", "--kind", "two-sample"]).output.splitlines()[1:]
    assert {line.split()[1] for line in lines} == {"two-sample"}
    assert "vaecompare" in [line.split()[0] for line in lines]


def test_a_bundled_method_named_by_its_module_gets_its_registered_kind():
    for method in sstudy_methods.available():
        module, _, name = f"sstudy_methods.{method.name}".rpartition(".")
        assert load_addition(f"{module}:{name}").kind == method.kind, method.name
