"""Runs what the README, the manual and examples/ show."""

import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import click
import numpy as np
import pytest

from sstudy.cli import main
from support.studies import write_random_study

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The other pages' commands take minutes to days, so they are only parsed.
WITH_QUICK_COMMANDS = {"README.md", "studies.md", "results.md", "history.md"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "console")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[2:] for line in lines if line.startswith("$ sstudy ")]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_examples_run(project, page):
    code = blocks(page, "python")
    if named := re.match(r"# (\w+\.py)\n", code[0]):
        project.write(named[1], code[0])
    project.python(project.write("page.py", "\n".join(code)))
    for arguments in commands(page) if page.name in WITH_QUICK_COMMANDS else ():
        project.sstudy(*arguments)


@each_page
def test_commands_parse_and_links_lead_somewhere(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for name, *arguments in commands(page):
        assert main.get_command(click.Context(main), name).make_context(name, arguments)
    for target, _, anchor in re.findall(r"\]\((?!http)([^)#]*)(#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_job_array_scripts(project):
    expected = write_random_study(project, 100)
    shared, sharded, _ = blocks(ROOT / "docs" / "clusters.md", "bash")
    project.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    for task in "12":
        project.environment |= {"SLURM_ARRAY_TASK_ID": task, "SLURM_CPUS_PER_TASK": "1"}
        project.sstudy("-c", sharded, program=["bash"])
    project.sstudy("merge", "shard-1.db", "shard-2.db")
    assert project.status()["done"] == len(expected) * 2 / 50
    project.sstudy("-c", shared, program=["bash"])
    assert project.frame().equals(expected)


@pytest.mark.parametrize(
    ("script", "figure"),
    [("bootstrap_coverage.py", "coverage.png"), ("power_to_a_precision.py", "power.png")],
)
def test_an_example_study(project, script, figure):
    assert "standard errors" in project.python(ROOT / "examples" / script)
    assert (project.folder / figure).exists()


@pytest.mark.parametrize(("name", "n_tables", "n_figures"), [("lasso", 3, 2), ("survival", 1, 5)])
def test_an_example_goes_from_study_to_paper(project, name, n_tables, n_figures):
    project.python(ROOT / "examples" / f"{name}.py")
    written = [file.suffix for file in (project.folder / name).iterdir()]
    assert (written.count(".tex"), written.count(".pdf")) == (n_tables, n_figures)


def test_the_survival_models_are_those_of_statsmodels():
    from statsmodels.api import GLM, PHReg, families

    example = runpy.run_path(ROOT / "examples" / "survival.py")
    treated, time, died = trial = example["trial"](1.5, np.random.default_rng(0))
    design = np.column_stack([treated, np.ones(len(time))])
    poisson = GLM(died, design, families.Poisson(), exposure=time).fit()
    for model, fit in [("cox", PHReg(time, design[:, :1], died).fit()), ("exponential", poisson)]:
        assert example[model](*trial) == pytest.approx((fit.params[0], fit.bse[0]), rel=1e-4)
    assert example["weibull"](*trial) == pytest.approx(example["cox"](*trial), abs=0.02)


def test_the_added_independence_test(project):
    shutil.copy(ROOT / "examples" / "add_an_independence_test.py", project.folder)
    added = "add_an_independence_test.py:partial_rank_correlation"
    project.sstudy("reproduce", "table-15", "--scale", "smoke", "--out", "out", "--add", added)
    assert "partial_rank_correlation" in (project.folder / "out" / "table-15.csv").read_text()
