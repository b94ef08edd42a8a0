"""Which penalty should the lasso take? Four rules choose from one cross-validated path."""

import numpy as np
import pandas as pd
from sklearn.linear_model import Lasso, LassoCV

import sstudy

BETA = pd.Series([3, 1.5, 0, 0, 2, 0, 0, 0], index=[f"x{at}" for at in range(1, 9)], dtype=float)
SIGMA = 3


def correlation(rho):
    """The set-up runs once. This is the first example of Tibshirani (1996)."""
    lags = np.abs(np.subtract.outer(range(len(BETA)), range(len(BETA))))
    return np.linalg.cholesky(rho**lags)


def data(correlation, n, rng):
    x = rng.normal(size=(n, len(BETA))) @ correlation.T
    return x, x @ BETA.to_numpy() + SIGMA * rng.normal(size=n)


def path(data):
    return LassoCV(alphas=np.geomspace(5, 0.01, 30), cv=5).fit(*data)


def least_error(path, data):
    return path.alpha_


def one_standard_error(path, data):
    errors = path.mse_path_.mean(axis=1)
    best = path.mse_path_[errors.argmin()]
    return path.alphas_[errors <= best.mean() + best.std(ddof=1) / len(best) ** 0.5].max()


def universal(path, data):
    return SIGMA * np.sqrt(2 * np.log(len(BETA)) / len(data[1]))


def least_penalty(path, data):
    return path.alphas_.min()


RULES = {
    "CV": least_error,
    "1 SE": one_standard_error,
    "Universal": universal,
    "Least": least_penalty,
}


@sstudy.study(
    grid={"n": [50, 200], "rho": [0, 0.5], "rule": RULES},
    replications=100,
    setup=[correlation],
    steps=[data, path],
)
def lasso(data, path, rule):
    coef = pd.Series(Lasso(rule(path, data)).fit(*data).coef_, index=BETA.index)
    return {"coef": coef, "squared_error": ((coef - BETA) ** 2).sum()}


if __name__ == "__main__":
    results = lasso.run()
    print(results.table("squared_error", columns="rule"))
