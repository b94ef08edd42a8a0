"""Fits PyPI's flexcode to the arrays in a file, for `densities.py`, in its own environment."""

import sys
import time

import flexcode
import joblib
import numpy as np
from flexcode import regression_models

MODELS = {
    "knn": (regression_models.NN, {"k": 15}),
    "forest": (regression_models.RandomForest, {"n_estimators": 20}),
    "xgboost": (regression_models.XGBoost, {}),
}

if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    data = np.load(source)
    X, y, n_held = data["X"], data["y"], int(data["n_held"])
    regressor, options = MODELS[name]
    # Left alone it starts processes, whose time this one's clock would miss.
    joblib.parallel_config(backend="sequential")
    started = time.process_time()
    model = flexcode.FlexCodeModel(regressor, 31, z_min=0, z_max=1, regression_params=options)
    model.fit(X[n_held:], y[n_held:])
    model.tune(X[:n_held], y[:n_held])
    densities, grid = model.predict(data["X_test"], n_grid=int(data["n_grid"]))
    np.savez(target, densities=densities, grid=grid.ravel(), seconds=time.process_time() - started)
