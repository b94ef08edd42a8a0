"""Each replication finds the study's objects as they were, whatever its worker ran before."""

import functools

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline

import sstudy

STUDY = """
import collections, functools, types
import sstudy, neighbour

class Tally:
    def __init__(self):
        self.count, self.seen = 0, []

    def add(self):
        self.count += 1
        self.seen.append(0)
        return self.count + len(self.seen)

def appending(seen=[]):
    seen.append(0)
    return len(seen)

def counting(space):
    def count():
        space.n += 1
        return space.n
    return count

TALLY, OPTIONS, RECENT, SEEN = Tally(), {"alpha": 0}, collections.deque(maxlen=9), set()
BOUND, COUNT = Tally().add, counting(types.SimpleNamespace(n=0))

@sstudy.study(grid={"n": [1, 2], "tally": {"level": Tally()}}, replications=4)
def s(n, tally, rng):
    OPTIONS["alpha"] += 1
    RECENT.append(0)
    SEEN.add(rng.random())
    counts = [tally.add(), TALLY.add(), BOUND(), COUNT(), appending(), neighbour.MODELS["m"].fit()]
    return {"counts": [*counts, OPTIONS["alpha"], len(RECENT), len(SEEN)], "seen": tally.seen}
"""
NEIGHBOUR = """
class Model:
    n_fits = 0

    def get_params(self):
        return {}

    def fit(self):
        self.n_fits += 1
        return self.n_fits

MODELS = {"m": Model()}
"""


def test_objects_are_put_back_wherever_the_study_holds_them(project):
    project.write("study.py", STUDY)
    project.write("neighbour.py", NEIGHBOUR)
    project.sstudy("run", "study.py", "--workers", 1)
    frame = project.frame()
    assert frame["counts"].tolist() == [[2, 2, 2, 1, 1, 1, 1, 1, 1]] * 8
    assert frame["seen"].tolist() == [[0]] * 8


def test_a_warm_start_does_not_begin_at_another_replications_fit(tmp_path):
    def forest(warm_start):
        return make_pipeline(RandomForestRegressor(3, warm_start=warm_start))

    models = {"warm": forest(True), "cold": forest(False)}

    @sstudy.study(grid={"model": models}, replications=5, paired="model")
    def study(model, rng):
        x, y = rng.normal(size=(30, 2)), rng.normal(size=30)
        return {"prediction": model.fit(x, y).predict([[0, 0]])[0]}

    frame = study.run(tmp_path / "s.db", workers=1).frame()
    wide = frame.pivot(index="replication", columns="model", values="prediction")
    assert wide["warm"].equals(wide["cold"]) and wide["warm"].is_unique


CACHED = """
import functools, types
import sstudy

class Test:
    threshold, ready = 0, False

class Lazy:
    @functools.cached_property
    def threshold(self):
        return calibrate(Test()).threshold

def calibrate(test):
    print("calibrating", flush=True)
    test.threshold = 7
    return test

SHARED, LAZY, CACHE, READY = Test(), Lazy(), {{}}, False
cached = functools.cache(calibrate)

def by_dict(test):
    if not CACHE:
        CACHE["test"] = calibrate(test)
    return CACHE["test"]

def by_global():
    global READY
    READY = READY or calibrate(SHARED) is SHARED
    return SHARED

def by_class():
    Test.ready = Test.ready or calibrate(SHARED) is SHARED
    return SHARED

@sstudy.study(grid={{"test": {{"level": Test()}}}}, replications=4)
def s(test):
    return {{"threshold": {calibrated}.threshold}}
"""


@pytest.mark.parametrize(
    "calibrated", ["cached(test)", "by_dict(test)", "by_global()", "by_class()", "LAZY"]
)
def test_what_a_cache_holds_is_left_alone(project, calibrated):
    project.write("study.py", CACHED.format(calibrated=calibrated))
    assert project.sstudy("run", "study.py", "--workers", 1).count("calibrating") == 1
    assert project.frame()["threshold"].tolist() == [7] * 4


def add_one(totals):
    totals += 1


def test_an_array_within_an_object_that_changes_in_place_stops_the_run(tmp_path):
    @sstudy.study(grid={"step": {"add": functools.partial(add_one, np.zeros(2))}}, replications=3)
    def study(step):
        return {"x": step()}

    with pytest.raises(sstudy.WorkerError, match="an array within a level of step in place"):
        study.run(tmp_path / "s.db", workers=1)


def test_a_shared_network_that_is_trained_stops_the_run(project):
    project.write(
        "study.py",
        """
        import sstudy, torch
        NETWORK = torch.nn.Linear(1, 1)

        @sstudy.study(grid={"n": [1]}, replications=3)
        def s(n):
            NETWORK(torch.ones(1)).backward()
            with torch.no_grad():
                NETWORK.weight -= NETWORK.weight.grad
            return {}
        """,
    )
    assert "an array within an object" in project.sstudy("run", "study.py", expect=1)
    assert project.n_stored() == 0
