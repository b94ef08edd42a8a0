import time

import numpy as np
import pytest

import sstudy


def anything(**factors):
    return {}


def labels(grid, **options):
    grid = sstudy.Study(anything, grid=grid, replications=1, **options).design.grid
    return [grid.labels(configuration) for configuration in grid.configurations]


def test_a_dict_is_a_product_and_a_list_is_a_union():
    assert labels([{"a": [1, 2], "b": ["x"]}, {"b": ["x"], "a": [2, 3]}]) == [
        {"a": a, "b": "x"} for a in (1, 2, 3)
    ]


def test_levels_are_identified_by_value():
    assert len(labels({"a": [1, 1.0, np.int64(1), np.float64(1)]})) == 1
    assert len(labels({"a": [0.3, 0.1 + 0.2, np.linspace(0, 1, 11)[3]]})) == 1
    assert len(labels({"a": [0.3, 0.30000000001]})) == 2
    assert len(labels({"a": [True, 1, "1"]})) == 3


def test_where_takes_the_factors_that_it_names_and_labels_for_objects():
    grid = {"n": [1, 2], "f": {"low": min, "high": max}}
    assert labels(grid, where=lambda f: f == "low") == [{"n": n, "f": "low"} for n in (1, 2)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grid": {"size": [1], "shfit": [0]}}, "'shfit'.*Did you mean 'shift'"),
        ({"grid": {"size": [1]}}, "needs 'shift'"),
        ({"grid": {}}, "grid is empty"),
        ({"grid": {"size": [], "shift": [0]}}, "'size' has no levels"),
        ({"where": lambda size: False}, "`where` is false"),
        ({"where": lambda sise: True}, "Did you mean 'size'"),
        ({"paired": "shif"}, "Did you mean 'shift'"),
        ({"grid": {"size": [1], "shift": [0], "rng": [1]}}, "cannot be named 'rng'"),
        ({"grid": {"size": [1], "shift": [0], "mcse": [1]}}, "cannot be named 'mcse'"),
        ({"grid": {"size": [min], "shift": [0]}}, "Give other objects a label"),
        ({"grid": {"size": [float("nan")], "shift": [0]}}, "other than NaN"),
        ({"replications": 2.5}, "whole number"),
        ({"replications": lambda size: -size}, "size=1.*whole number"),
        ({"timeout": 0}, "positive number of seconds"),
        ({"gpus": 1.5}, "`gpus` must be"),
        ({"seed": -1}, "`seed` must be"),
        ({"replicatons": 3}, "Did you mean 'replications'"),
        ({"precision": {"pvalue": 0.01}}, "sstudy.Rate"),
    ],
)
def test_a_bad_definition_is_refused_with_its_cause(options, cause):
    def function(size, shift, rng): ...

    with pytest.raises(sstudy.StudyError, match=cause):
        sstudy.Study(function, **{"grid": {"size": [1], "shift": [0]}, "replications": 1} | options)


@pytest.mark.parametrize("grid", [{"a": range(10**12)}, dict.fromkeys("abcdef", range(100))])
def test_a_grid_past_the_limit_is_refused_without_being_built(grid):
    began = time.process_time()
    with pytest.raises(sstudy.StudyError, match="limit is 2,000,000"):
        labels(grid)
    assert time.process_time() - began < 5
