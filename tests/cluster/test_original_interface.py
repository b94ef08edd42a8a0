import pickle
import random
import sys

import numpy as np
import peewee
import pytest
from playhouse.db_url import connect

import sstudy
from support.proxy import CommitCutter

# The model and the call follow source codes 1-3 of the thesis.
SCRIPT = """
import os, sys, time
import numpy as np
from peewee import DoubleField, Model, TextField
from playhouse.db_url import connect
from scipy import stats
from sstudy import do_simulation_study

db = connect(sys.argv[1], unquote_password=True)

class Result(Model):
    method = TextField()
    no_instances = DoubleField()
    score = DoubleField()

    class Meta:
        database = db

def func(no_instances, method):
    time.sleep(0.003)
    return dict(score=stats.norm.rvs(0, 2, size=no_instances).mean())

if sys.argv[2] == "create":
    Result.create_table()
elif sys.argv[2] == "run":
    to_sample = dict(no_instances=[100, 1000], method=["ols", "lasso"])
    do_simulation_study(to_sample, func, db, Result, max_count=150)
else:
    import pandas as pd
    df = pd.DataFrame(list(Result.select().dicts()))
    print(list(df.groupby(["no_instances", "method"]).size()), df["score"].is_unique)
"""


def url_of(store):
    return store if "://" in store else f"sqlite:///{store}"


@pytest.fixture
def table(store):
    db = connect(url_of(store), unquote_password=True)

    class Result(peewee.Model):
        share = peewee.FloatField()
        label = peewee.TextField()
        draw = peewee.DoubleField()
        blob = peewee.BlobField(null=True)

        class Meta:
            database = db

    Result.create_table()
    yield db, Result
    db.close()


def draw(share, label):
    return {"draw": np.random.rand()}


def test_concurrent_processes_never_overshoot_or_repeat_a_seed(project, store):
    script = project.write("script.py", SCRIPT), url_of(store)
    project.python(*script, "create")
    for runner in [project.start(*script, "run", program=[sys.executable]) for _ in range(3)]:
        project.finish(runner)
    assert project.python(*script, "count").endswith("[150, 150, 150, 150] True\n")


def test_a_connection_cut_at_commit_inserts_no_row_twice(project, server):
    script = project.write("script.py", SCRIPT)
    project.python(script, project.db, "create")
    with CommitCutter(server.port) as proxy:
        project.python(script, project.db.replace(f":{server.port}/", f":{proxy.port}/"), "run")
    assert proxy.n_commits >= 8
    assert project.python(script, project.db, "count").endswith("[150, 150, 150, 150] True\n")


def test_the_table_decides_the_counts(table):
    db, Result = table
    grid = {"share": [0.1, 1 / 3], "label": ["a", "A"]}
    Result.create(share=0.1, label="a", draw=-1)
    for _ in range(2):
        sstudy.do_simulation_study(grid, draw, db, Result, max_count=5)
        assert Result.select().count() == 20
    before = {row.draw for row in Result.select()}
    Result.delete().where(Result.share > 0.2).execute()
    sstudy.do_simulation_study(grid, draw, db, Result, max_count=5)
    after = {row.draw for row in Result.select()}
    assert len(after) == 20 and len(after - before) == 10 and -1 in after


def test_the_filter_and_blobs(table):
    db, Result = table

    def func(share, label):
        return {"draw": random.random(), "blob": b"raw" if label == "bytes" else np.arange(3)}

    counts = {"none": False, "bytes": True, "array": 3}
    grid = {"share": [0.5], "label": list(counts)}
    sstudy.do_simulation_study(grid, func, db, Result, 2, lambda share, label: counts[label])
    blobs = {label: [bytes(r.blob) for r in Result.filter(label=label)] for label in counts}
    assert blobs["none"] == [] and blobs["bytes"] == [b"raw"] * 2
    assert [pickle.loads(blob).tolist() for blob in blobs["array"]] == [[0, 1, 2]] * 3


def test_an_exception_reaches_the_caller_and_finished_rows_are_kept(table):
    db, Result = table
    calls = []

    def func(share, label):
        calls.append(1 / (7 - len(calls)))
        return draw(share, label)

    grid = {"share": [0.5], "label": ["a"]}
    with pytest.raises(ZeroDivisionError):
        sstudy.do_simulation_study(grid, func, db, Result, max_count=20)
    assert Result.select().count() == 7
    sstudy.do_simulation_study(grid, draw, db, Result, max_count=20)
    assert Result.select().count() == 20
    with pytest.raises(sstudy.OutputError, match="Did you mean 'draw'"):
        sstudy.do_simulation_study(grid, lambda **_: {"drew": 1}, db, Result, max_count=21)
