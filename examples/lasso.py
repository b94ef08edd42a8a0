"""Which penalty should the lasso take? Four rules choose from one cross-validated path.

It writes the tables and the figures into lasso/.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import Lasso, LassoCV

import sstudy
from sstudy.results import TeX
from sstudy.results.plots import save_figure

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
    return {"coef": pd.Series(Lasso(rule(path, data)).fit(*data).coef_, index=BETA.index)}


if __name__ == "__main__":
    results = lasso.run()
    labels = {"n": TeX("$n$"), "rho": TeX(r"$\rho$"), "term": "Term"}
    labels |= {term: TeX(rf"$\beta_{term[1]} = {value:g}$") for term, value in BETA.items()}
    labels |= {"selected": "Selection frequency", "measure": "Measure"}

    terms = results.unnest("coef", into="term").assign(selected=lambda d: d.coef != 0)
    of_terms = {"estimate": "coef", "truth": lambda term: BETA[term], "measures": "bias"}
    bias = terms.performance(**of_terms)
    counts = results.assign(
        R=lambda d: d.coef.map(np.count_nonzero),
        V=lambda d: d.coef.map(lambda coef: np.count_nonzero(coef[BETA == 0])),
        fdp=lambda d: d.V / d.R.clip(lower=1),
    )
    by_rule = {"columns": "rule", "labels": labels}
    tables = {
        "bias": terms.table(
            terms.filter(n=50, rho=0.5).performance(**of_terms),
            bold=True,
            caption=TeX(r"Bias of each coefficient, with $n = 50$ and $\rho = 0.5$."),
            label="tab:bias",
            **by_rule,
        ),
        "selection": terms.pool("rho").table(
            "selected",
            percent=True,
            caption=TeX(r"How often each term is selected, averaged over $\rho$."),
            label="tab:selection",
            **by_rule,
        ),
        "discoveries": counts.table(
            counts.statistic(
                lambda d: {"FDR": d.fdp.mean(), "Marginal FDR": d.V.sum() / d.R.sum()}
            ),
            rows=["measure", "n", "rho"],
            percent=True,
            bold="min",
            caption="The mean share of false selections, and their share among all selections.",
            label="tab:discoveries",
            **by_rule,
        ),
    }
    for name, table in tables.items():
        print(table, end="\n\n")
        table.save(f"lasso/{name}")

    panels = {"row": "n", "col": "rho", "labels": labels}
    save_figure(terms.plot_lollipop(bias, "term", hue="rule", **panels), "lasso/bias")
    save_figure(terms.plot_heatmap("selected", "rule", "term", **panels), "lasso/selection")
