import json
import shlex
import shutil
import subprocess
import warnings
import zipfile

import pandas as pd
import pytest

import sstudy
from sstudy import CodeChangedError, SstudyWarning, StudyError

SETTINGS = {"check": False, "workers": 1, "progress": False}


def define(shift=0, methods="AB", replications=20, offsets=None, factor="method"):
    """`shift` is in the code that all methods share, and an offset in one method's own."""

    def estimate(rng, **levels):
        return {"x": shift + levels[factor] + rng.normal()}

    grid = {factor: {name: (offsets or {}).get(name, 0) for name in methods}}
    return sstudy.Study(estimate, grid=grid, replications=replications, paired=factor)


def gaps(results, reference="A"):
    found = results.differences("x", reference)
    return [(row.method, row.code_generation, round(row.estimate)) for row in found.itertuples()]


def test_a_new_method_is_compared_with_the_reference_of_its_own_code(project):
    define(shift=5).run(project.db, **SETTINGS)
    define().run(project.db, on_change="redo", **SETTINGS)
    define(methods="ABC").run(project.db, **SETTINGS)
    everything = sstudy.load(project.db, all=True)
    assert sorted(gaps(everything)) == [("B", 0, 0), ("B", 1, 0), ("C", 1, 0)]
    pooled = everything.filter(method=["A", "B"]).pool("method")
    assert pooled.summary("x")["estimate"].round().tolist() == [0, 5]
    with pytest.warns(SstudyWarning, match=r"other code than their reference.*shift"):
        assert ("C", 1, -5) in gaps(everything, {"method": "A", "code_generation": 0})


def test_a_method_that_sat_out_an_edit_is_not_compared_across_it(project):
    define(shift=5, methods="A").run(project.db, **SETTINGS)
    define(methods="B").run(project.db, **SETTINGS)
    everything = sstudy.load(project.db, all=True)
    assert everything.progress()["code_generation"].tolist() == [1, 0]
    with pytest.raises(StudyError, match=r"other code than their reference.*shift"):
        gaps(everything)


def test_a_fixed_method_is_compared_with_the_others_as_they_are_now(project):
    define(offsets={"A": 3}).run(project.db, **SETTINGS)
    define().run(project.db, on_change="redo", **SETTINGS)
    everything = sstudy.load(project.db, all=True)
    assert gaps(everything) == [("B", 0, 0)]
    assert gaps(everything, "B") == [("A", 1, 0), ("A", 0, 3)]


def test_a_mistaken_keep_shows_and_can_be_undone(project):
    define().run(project.db, **SETTINGS)
    edited = define(shift=100, replications=40)
    with pytest.warns(SstudyWarning, match=r"mix versions of its code.*shift"):
        mixed = edited.run(project.db, on_change="keep", **SETTINGS)
        frame = mixed.frame(details=True)
    assert frame["code_version"].equals(1 + (frame["x"] > 50).astype("int64"))
    assert "mix versions" in mixed.report(project.folder / "report.html").read_text()
    with warnings.catch_warnings(action="error", category=SstudyWarning):
        assert edited.run(project.db, on_change="redo", **SETTINGS).frame()["x"].min() > 50


def test_a_keep_of_a_changed_file_shows_and_can_be_undone(project):
    file = project.write("shift.txt", "0")
    study = sstudy.Study(
        lambda k: {"x": int(file.read_text())}, name="s", grid={"k": [1]}, replications=2
    )
    study.run(project.db, **SETTINGS)
    file.write_text("100")
    study = study.replace(replications=4)
    with pytest.warns(SstudyWarning, match=r"mix versions.*shift.txt"):
        study.run(project.db, on_change="keep", **SETTINGS)
        assert study.run(project.db, **SETTINGS).frame()["x"].mean() == 50
    assert study.run(project.db, on_change="redo", **SETTINGS).frame()["x"].eq(100).all()


def n_stored_by_run(project):
    return [run["stored"] for run in json.loads(project.sstudy("history", "--json"))]


def test_reverted_code_goes_on_from_its_results(project, capsys):
    first = define().run(project.db, **SETTINGS).frame()
    define(shift=1).run(project.db, on_change="keep", **SETTINGS)
    assert define().run(project.db, **SETTINGS).frame().equals(first)
    define(shift=1).run(project.db, on_change="redo", **SETTINGS)
    assert define().results(project.db).frame().equals(first)
    assert define().run(project.db, **SETTINGS).frame().equals(first)
    assert "as it was in an earlier run" in capsys.readouterr().err
    define(shift=1).run(project.db, on_change="redo", **SETTINGS)
    assert n_stored_by_run(project) == [40, 0, 0, 40, 0, 0]
    with pytest.raises(CodeChangedError):
        define(shift=2).run(project.db, **SETTINGS)


def test_a_trial_does_not_hide_the_rest(project):
    define(replications=1000).run(project.db, **SETTINGS)
    define(methods="A", replications=5).run(project.db, **SETTINGS)
    with pytest.warns(SstudyWarning, match="1,995 more results"):
        assert "1,995 more results" in repr(sstudy.load(project.db))
    assert "1,995 more results" in project.sstudy("status")


@pytest.mark.parametrize(
    ("renamed", "words"),
    [
        ({"factor": "estimator"}, "the factor 'method' has become 'estimator'"),
        ({"methods": "AZ"}, "method's level 'B' has become 'Z'"),
        ({"methods": "ABC"}, None),
    ],
)
def test_a_new_name_is_remarked_on(project, capsys, renamed, words):
    define().run(project.db, **SETTINGS)
    define(**renamed).run(project.db, **SETTINGS)
    said = capsys.readouterr().err
    assert words in said if words else not said


def test_chosen_configurations_are_redone_and_failures_retried(project):
    ready = project.folder / "ready"

    def flaky(n):
        return {"x": 1 / ready.exists()}

    study = sstudy.Study(flaky, grid={"n": [1, 2, 3]}, replications=2)
    with pytest.warns(sstudy.IncompleteWarning):
        study.run(project.db, **SETTINGS)
    project.write("ready", "")
    assert (study.retry(project.db, kind="crash"), study.retry(project.db)) == (0, 6)
    study.run(project.db, **SETTINGS)
    assert study.redo(project.db, where={"n": 1}) == 1
    assert "starts 2 configurations" in project.sstudy("redo", "n=1", "n=3")
    assert project.status()["remaining"] == 4
    assert len(study.run(project.db, **SETTINGS).frame()) == 6
    assert n_stored_by_run(project) == [0, 6, 0, 0, 4]
    with pytest.raises(StudyError, match="no level 4"):
        study.redo(project.db, where={"n": 4})


STUDY = """
import os
from functools import partial
import sstudy
from parts import draw

DATABASE = "postgresql://me:hunter2@localhost/db"

def method(x, token):
    if x > 1:
        raise ValueError(f"{token} was refused")
    return x

@sstudy.study(grid={"m": {"A": partial(method, token=os.environ["API_TOKEN"])}}, replications=30)
def mean(m, rng):
    return {"b": m(draw(rng)), "se": 1.0}
"""


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_the_archive_verifies_itself_and_holds_no_secret(project):
    project.write("study.py", STUDY)
    project.write("parts.py", "def draw(rng):\n    return rng.normal(5)\n")
    project.write("private.py", "UNUSED = 'diary'")
    project.environment["API_TOKEN"] = "tok-8f3a91c2"
    git = ["git", "-C", project.folder, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for command in (["init"], ["add", "."], ["commit", "-m", "A study"], ["rev-parse", "HEAD"]):
        commit = subprocess.run([*git, *command], check=True, capture_output=True, text=True).stdout
    project.sstudy("run", "study.py", "--workers", 1, "--no-check", expect=1)
    project.edit("parts.py", "normal(5)", "normal()")
    project.sstudy("run", "study.py", "--workers", 1, "--no-check", expect=1)

    history = project.sstudy("history", "--diff")
    assert f"code version 1, git {commit[:12]}\n" in history
    assert f"code version 2, git {commit[:12]} with uncommitted edits" in history
    assert "Changed: helper draw." in history and "+    return rng.normal()" in history

    project.sstudy("archive", "--estimate", "b", "--truth", 0, "--se", "se")
    with zipfile.ZipFile(project.folder / "mean.zip") as archive:
        archive.extractall(unpacked := project.folder / "referee")
    everything = b"".join(file.read_bytes() for file in unpacked.rglob("*") if file.is_file())
    assert not [word for word in (b"tok-8f3a91c2", b"hunter2", b"diary") if word in everything]
    assert "token='$API_TOKEN'" in (unpacked / "source/levels.txt").read_text()
    assert "b: coverage of 95% intervals" in (unpacked / "report.html").read_text()
    assert "numpy==" in (unpacked / "requirements.txt").read_text()
    assert pd.read_parquet(unpacked / "results.parquet")["b"].equals(project.frame()["b"])
    [command] = [
        s for s in (unpacked / "README.md").read_text().split("\n") if "sstudy verify" in s
    ]
    project.folder = unpacked / "source"
    assert "0 differ" in project.sstudy(*shlex.split(command)[1:], "--workers", 1)
