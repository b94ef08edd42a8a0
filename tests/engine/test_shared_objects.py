"""No result depends on what its worker ran before, and caches go on working."""

import numpy as np
import pytest

import sstudy

STUDY = """
import copy, functools, numpy as np, sstudy
{top}

@sstudy.study(grid={{"model": {{"mine": {level}}}}}, replications=4)
def s(model, rng):
    x, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    return {{"value": float({value})}}
"""
SGD = "from sklearn.linear_model import SGDRegressor as SGD"
NEIGHBOUR = f"""
{SGD}
class Method:
    model = SGD(warm_start=True)
def fit(x, y):
    return Method.model.fit(x, y).intercept_[0]
"""
TRAINED = """
import torch
NET = torch.nn.Linear(1, 1)
def train(network):
    network.weight.data -= 1
    return network.weight.item()
"""


def write(project, top, level, value):
    project.write("neighbour.py", NEIGHBOUR)
    project.write("study.py", STUDY.format(top=top, level=level, value=value))


@pytest.mark.parametrize(
    ("top", "level", "value", "holder"),
    [
        (
            f"{SGD}; from sklearn.pipeline import make_pipeline",
            "make_pipeline(SGD(warm_start=True))",
            "model.fit(x, y).score(x, y)",
            "level model='mine'",
        ),
        (SGD, "SGD()", "model.partial_fit(x, y).score(x, y)", "level model='mine'"),
        ("import neighbour", "0", "neighbour.fit(x, y)", "helper neighbour.Method"),
        (TRAINED, "0", "train(NET)", "helper NET"),
    ],
    ids=["warm start", "partial fit", "in another module", "network"],
)
def test_training_a_model_that_resumes_stops_the_run(project, top, level, value, holder):
    write(project, top, level, value)
    output = project.sstudy("run", "study.py", "--workers", 1, expect=1)
    assert f"resumes from its last fit, in {holder}" in output
    assert project.n_stored() == 0


LAZY = """
class Lazy:
    @functools.cached_property
    def value(self):
        print("working", flush=True)
        return 7
"""


@pytest.mark.parametrize(
    ("top", "level", "value"),
    [
        (SGD, "SGD()", "model.fit(x, y).score(x, y)"),
        (SGD, "SGD(warm_start=True)", "copy.deepcopy(model).fit(x, y).score(x, y)"),
        (SGD, "SGD(warm_start=True, random_state=0).fit(np.eye(2), [0, 1])", "model.score(x, y)"),
        (TRAINED, "NET", "train(copy.deepcopy(model))"),
    ],
    ids=["refitted", "copied", "only used", "copied network"],
)
def test_other_uses_of_a_shared_model_match_a_fresh_process(project, top, level, value):
    write(project, top.replace("NET =", "torch.manual_seed(0); NET ="), level, value)
    project.sstudy("run", "study.py", "--workers", 1)
    last = project.frame()["value"].tolist()[-1]
    assert project.sstudy("replay", "study.py", "-r", 3).endswith(f"{{'value': {last!r}}}\n")


def test_a_cache_within_a_level_is_filled_once(project):
    write(project, LAZY, "Lazy()", "model.value")
    assert project.sstudy("run", "study.py", "--workers", 1).count("working") == 1


def test_a_late_change_to_large_data_spoils_no_stored_result(tmp_path):
    population = np.ones(2_000_000)

    @sstudy.study(grid={"n": [1]}, replications=300)
    def study(n, rng):
        seen = population[-1]
        if rng.random() < 0.02:
            population[-1] = 0
        return {"seen": seen, "x": rng.random()}

    with pytest.raises(sstudy.WorkerError, match="changed variable population in place"):
        study.run(tmp_path / "s.db", workers=1)
    seen = sstudy.load(tmp_path / "s.db").frame()["seen"]
    assert len(seen) and seen.eq(1).all()
