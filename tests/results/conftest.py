import warnings

import numpy as np
import pandas as pd
import pytest

import sstudy


@pytest.fixture
def results_of():
    """Make Results from `{level: values}` or `{level: {output: values}}`, paired row by row."""

    def make(by_method, **options):
        frames = [
            pd.DataFrame(values if isinstance(values, dict) else {"value": values})
            .rename_axis("replication")
            .reset_index()
            .assign(method=method)
            for method, values in by_method.items()
        ]
        return sstudy.Results.from_frame(pd.concat(frames), factors="method", **options)

    return make


@pytest.fixture(scope="session")
def troubled_store(tmp_path_factory):
    """A real run with failures, NaN, warnings, and labels that are markup somewhere."""

    def troubled(n, shift, test, rng):
        value = rng.normal(shift)
        if test == "fails" and value > 1:
            raise ValueError("<script>too large</script>")
        if value < -1:
            warnings.warn("small & <odd>", stacklevel=1)
        pvalue = np.nan if test == "nan" and value > 1 else rng.random() ** (1 + shift)
        return {"pvalue": pvalue, "value": value, "se": 1.0, "up": value > 0, "draws": np.ones(2)}

    tests = {"<b>R&D</b>": "fine", "_5% $x$": "fails", "=A1": "nan"}
    grid = {"n": [10, 100], "shift": [0, 1], "test": tests}
    db = tmp_path_factory.mktemp("results") / "study.db"
    with pytest.warns(sstudy.IncompleteWarning):
        sstudy.Study(troubled, grid=grid, replications=40, paired="test", seed=73).run(
            db, workers=1
        )
    return db


@pytest.fixture(scope="session")
def troubled(troubled_store):
    return sstudy.load(troubled_store)
