"""Studies that the checks must let through: python benchmarks/honest_studies.py [NAME...]

Each runs as a script with the checks off, then on, then resumed. The table gives the seconds that
`run` took, and any alarm. Besides the `dev` extra, it needs `pip install jax polars`.
"""

import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import sstudy

SCRIPT = """
import copy, functools, sys, time
import numpy as np, pandas as pd, sstudy
{top}

@sstudy.study(grid={{"n": [40, 120], "m": {levels}}}, replications=int(sys.argv[3]), paired="m")
def s(n, m, rng):
    x = rng.normal(size=(n, 4))
    y = x[:, 0] + rng.normal(size=n)
{body}

began = time.perf_counter()
s.run(sys.argv[1], workers=2, progress=False, check=sys.argv[2] == "on")
print(time.perf_counter() - began)
"""
FRAME = "d = pd.DataFrame({'y': y, 'a': x[:, 0], 'b': x[:, 1], 'g': np.arange(n) % 8})\n"
SMF = "import statsmodels.api as sm, statsmodels.formula.api as smf\n"
TORCH_FIT = """
    x, y = torch.tensor(x, dtype=torch.float32), torch.tensor(y, dtype=torch.float32)
    optimiser = torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(20):
        optimiser.zero_grad()
        loss = (net(x)[:, 0] - y).square().mean()
        loss.backward()
        optimiser.step()
    return {"loss": loss.item()}"""

# The top of the script, the levels of m, the function's body, and the replications.
STUDIES = {
    "ols": (
        SMF,
        "['nonrobust', 'HC3']",
        "return {'se': sm.OLS(y, sm.add_constant(x)).fit(cov_type=m).bse}",
        500,
    ),
    "splines": (
        SMF + "DF = 4",
        "['y ~ bs(a, df=DF) + C(g)', 'y ~ np.abs(a) * b']",
        FRAME + "return {'aic': smf.ols(m, d).fit().aic}",
        60,
    ),
    "glm": (
        SMF,
        "{'logit': sm.families.Binomial(), 'poisson': sm.families.Poisson()}",
        "return {'b': sm.GLM(1.0 * (y > 0), x, family=m).fit().params}",
        150,
    ),
    "mixed": (
        SMF,
        "[True, False]",
        FRAME + "return {'b': smf.mixedlm('y ~ a', d, groups='g').fit(reml=m).params['a']}",
        10,
    ),
    "arima": (SMF, "[1, 2]", "return {'aic': sm.tsa.ARIMA(y, order=(m, 0, 1)).fit().aic}", 15),
    "mice": (
        SMF + "from statsmodels.imputation import mice",
        "[2]",
        FRAME + "d.loc[::5, 'a'] = np.nan\ndata = mice.MICEData(d, rng=rng)\ndata.update_all(m)\n"
        "return {'mean': data.data['a'].mean()}",
        20,
    ),
    "lasso": (
        "from sklearn.linear_model import LassoCV, RidgeCV",
        "{'lasso': LassoCV(), 'ridge': RidgeCV()}",
        "return {'coef': m.fit(x, y).coef_, 'hits': len(set(np.flatnonzero(m.coef_)) & {0})}",
        30,
    ),
    "forests": (
        "from sklearn import ensemble as e\n"
        "e.HistGradientBoostingRegressor().fit(np.eye(9), range(9))",
        "{'rf': e.RandomForestRegressor(20), 'gb': e.HistGradientBoostingRegressor(max_iter=20)}",
        "return {'r2': m.fit(x, y).score(x, y)}",
        30,
    ),
    "pipeline": (
        "from sklearn import datasets, model_selection as ms, pipeline, preprocessing, svm\n"
        "DATA = datasets.load_diabetes(as_frame=True)",
        "{'svr': pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVR())}",
        "d = DATA.frame.sample(n)\n"
        "return {'r2': ms.cross_val_score(m, d.drop(columns='target'), d['target']).mean()}",
        30,
    ),
    "clusters": (
        "from sklearn import cluster, mixture",
        "{'kmeans': cluster.KMeans(3), 'mixture': mixture.GaussianMixture(3)}",
        "return {'score': m.fit(x).score(x)}",
        100,
    ),
    "lazy import": (
        "",
        "[1, 2]",
        "from sklearn.linear_model import Ridge\nreturn {'b': Ridge(m).fit(x, y).coef_}",
        300,
    ),
    "xgboost": (
        "import xgboost",
        "{'xgb': xgboost.XGBRegressor(n_estimators=10, subsample=0.5)}",
        "return {'r2': m.fit(x, y).score(x, y)}",
        60,
    ),
    "bootstrap": (
        "from scipy import stats\nNOISE = stats.t(3)",
        "['percentile', 'BCa']",
        "found = stats.bootstrap([NOISE.rvs(n)], np.mean, method=m, n_resamples=500, rng=rng)\n"
        "return {'low': found.confidence_interval.low}",
        200,
    ),
    "cached data": (
        "@functools.cache\ndef population():\n    time.sleep(1)\n"
        "    return np.random.default_rng(0).normal(size=10**6)",
        "[1]",
        "return {'mean': rng.choice(population(), n).mean()}",
        2000,
    ),
    "torch": (
        "import torch\nfrom torch import nn",
        "[8, 32]",
        "net = nn.Sequential(nn.Linear(4, m), nn.ReLU(), nn.Dropout(0.1), nn.Linear(m, 1))"
        + textwrap.dedent(TORCH_FIT),
        30,
    ),
    "torch, used before": (
        "import torch\ntorch.manual_seed(0)\nNET = torch.nn.Linear(4, 1)\n"
        "torch.rand(999, 999).sin() @ torch.rand(999, 999)",
        "[1]",
        "net = copy.deepcopy(NET)" + textwrap.dedent(TORCH_FIT),
        60,
    ),
    "jax": (
        "import jax, jax.numpy as jnp\n"
        "gradient = jax.jit(jax.grad(lambda b, x, y: jnp.mean((x @ b - y) ** 2)))",
        "[1.0, 2.0]",
        "return {'g': gradient(m * jnp.ones(4), x, y)}",
        500,
    ),
    "jax, used before": (
        "import jax, jax.numpy as jnp\njax.config.update('jax_enable_x64', True)\n"
        "B = jnp.arange(4.0)\n"
        "loss = jax.jit(lambda key, x: jax.random.normal(key) + (x @ B).sum())",
        "[1]",
        "return {'loss': loss(jax.random.key(rng.integers(2**31)), x)}",
        500,
    ),
    "numba": (
        "import numba\n@numba.njit\ndef permuted(y, k):\n"
        "    return sum([np.random.permutation(y)[0] for _ in range(k)])",
        "[10, 100]",
        "return {'total': permuted(y, m)}",
        1000,
    ),
    "numba, parallel": (
        "import numba\n@numba.njit(parallel=True)\ndef squares(y):\n    total = 0.0\n"
        "    for at in numba.prange(len(y)):\n        total += y[at] ** 2\n    return total\n"
        "squares(np.ones(9))",
        "[1]",
        "return {'total': squares(y)}",
        1000,
    ),
    "polars, used before": (
        "import polars as pl\npl.DataFrame({'a': range(10**5)}).group_by('a').len()",
        "[1]",
        "d = pl.DataFrame({'g': y > 0, 'y': y}).group_by('g').agg(pl.col('y').max())\n"
        "return {'top': d['y'].max()}",
        300,
    ),
    "joblib, used before": (
        "from joblib import Parallel, delayed\nParallel(2)(delayed(abs)(at) for at in range(4))",
        "[1]",
        "return {'sum': sum(Parallel(2)(delayed(np.sum)(row) for row in x[:4]))}",
        20,
    ),
}


def run(folder: Path, db: str, check: str, replications: int) -> tuple[float, str]:
    command = [sys.executable, "study.py", db, check, str(replications)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    lines = done.stderr.splitlines()
    alarms = [line for line in lines if "Sstudy" in line or line.startswith("s: ")]
    if done.returncode:
        return float("nan"), lines[-1]
    return float(done.stdout.split()[-1]), " ".join(alarms)


def main(names: list[str]) -> None:
    print("| Study | Checks off | On | Resumed | Same rows | Alarms |")
    for name in names or STUDIES:
        top, levels, body, count = STUDIES[name]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            text = SCRIPT.format(top=top, levels=levels, body=textwrap.indent(body, "    "))
            (folder / "study.py").write_text(text)
            runs = [run(folder, f"{check}.db", check, count) for check in ("off", "on", "on")]
            off, on = (sstudy.load(folder / f"{check}.db").frame() for check in ("off", "on"))
            is_same = len(on) > 0 and off.map(repr).equals(on.map(repr))
        seconds, alarms = zip(*runs, strict=True)
        cells = [name, *(f"{taken:.2f}" for taken in seconds), str(is_same), " ".join(alarms)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
