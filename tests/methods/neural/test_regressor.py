import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from sstudy_methods.neural.regressor import NetworkRegressor, thesis_regressor


def interaction(n, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(n, 2))
    signal = features[:, 0] * features[:, 1] + features[:, 1] ** 2
    return features, signal + rng.normal(size=n), signal


def test_the_default_learns_an_interaction(device):
    features, y, _ = interaction(1000)
    new, _, signal = interaction(1000, seed=1)
    model = NetworkRegressor(random_state=0, device=device).fit(features, y)
    assert np.mean((model.predict(new) - signal) ** 2) < 0.05 * signal.var()


def test_the_thesis_network_learns_it_too(device):
    features, y, signal = interaction(1000)
    model = thesis_regressor(depth=2, width=32, n_starts=2, random_state=0, device=device)
    assert np.mean((model.fit(features, y).predict(features) - signal) ** 2) < 0.2 * signal.var()


def test_each_variant_is_fitted_as_if_alone(device):
    features, y, _ = interaction(200)
    x, z = features[:, :1], features[:, 1:]
    variants = np.stack([x, x[::-1], np.roll(x, 7)])
    model = NetworkRegressor(random_state=0, device=device)
    together = model.fit_variants([variants, z], y).predict([variants, z])
    for variant, predictions in zip(variants, together, strict=True):
        table = np.hstack([variant, z])
        np.testing.assert_allclose(predictions, model.fit(table, y).predict(table), atol=0.01)


def test_more_starts_keep_the_best_for_each_variant():
    features, y, _ = interaction(300)
    variants = np.stack([features] * 20)
    errors = []
    for n_starts in (1, 6):
        model = thesis_regressor(depth=1, width=4, epochs=1, n_starts=n_starts, random_state=0)
        errors.append(np.mean((model.fit_variants([variants], y).predict([variants]) - y) ** 2))
    assert errors[1] < 0.9 * errors[0]


def test_units_and_constant_columns_change_nothing():
    features, y, _ = interaction(200)
    features = np.column_stack([features, np.ones(200)])
    scaled = features * [1e-9, 1e12, 3] + [0, 5e12, 0]
    expected = NetworkRegressor(random_state=0).fit(features, y).predict(features)
    found = NetworkRegressor(random_state=0).fit(scaled, 1e8 * y).predict(scaled)
    np.testing.assert_allclose(found / 1e8, expected, atol=1e-3)


def test_it_works_as_a_scikit_learn_estimator_on_factors():
    group = np.resize(["a", "b", "c"], 150)
    frame, y = pd.DataFrame({"group": group, "idle": np.arange(150) % 7}), 1.0 * (group == "b")
    model = clone(NetworkRegressor(random_state=0))
    assert cross_val_score(model, frame, y, cv=2).min() > 0.95
    restored = pickle.loads(pickle.dumps(model.fit(frame, y)))
    np.testing.assert_array_equal(restored.predict(frame[["idle", "group"]]), model.predict(frame))


@pytest.mark.parametrize(
    ("options", "n_responses", "message"),
    [
        ({}, 9, "same number of rows"),
        ({"n_starts": 0}, 10, "n_starts"),
        ({"standardise": True}, 10, "standardise"),
    ],
)
def test_bad_arguments_are_refused(options, n_responses, message):
    with pytest.raises(ValueError, match=message):
        NetworkRegressor(**options).fit(np.eye(10), np.arange(n_responses))


def test_nothing_imports_torch_before_a_network_is_trained():
    code = "import sys, sstudy_methods as sm; sm.available(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
