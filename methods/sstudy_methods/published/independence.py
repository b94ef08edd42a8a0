"""Chapter 5 of the thesis, as the authors' code ran it.

One slip is corrected: the t statistic has its factor sqrt(rows), which equation 5.3 lacks.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from sstudy_methods import independence
from sstudy_methods.devices import DeviceLike
from sstudy_methods.independence.learners import LearnerLike
from sstudy_methods.randomness import RngLike
from sstudy_methods.registry import add_bundled
from sstudy_methods.result import TestResult

__all__ = ["acoinp", "ascpi", "coinp", "cpi", "scpi"]

_MARGINAL = """

**Assumption.** Rows are independent, and under the null x is independent of y and z together.
Where x depends on z, it can reject a true null every time.
"""
_ARGUMENTS = """
A tenth of the rows is held out, and columns keep their units. `learner` is "linear", "forest"
(300 trees), "network" (5 x 100 units, the best of three starts) or a scikit-learn regressor.
Other options are those of `sstudy_methods.coinp`.
"""


def thesis_learner(learner: LearnerLike) -> LearnerLike:
    """Return the thesis' regressor for "forest" or "network", and anything else as it is."""
    if learner == "forest":
        from sklearn.ensemble import RandomForestRegressor

        return RandomForestRegressor(300)
    if learner == "network":
        from sstudy_methods.neural.regressor import thesis_regressor

        return thesis_regressor()
    return learner


def _as_in_thesis(
    x: Any,
    y: Any,
    z: Any,
    *,
    learner: LearnerLike = "linear",
    n_permutations: int = 99,
    rng: RngLike = None,
    device: DeviceLike = None,
    **options: Any,
) -> TestResult:
    settings: dict[str, Any] = {"holdout": 0.1, "cross_fit": False, "standardise": False}
    return independence.coinp(
        x,
        y,
        z,
        learner=thesis_learner(learner),
        n_permutations=n_permutations,
        rng=rng,
        device=device,
        **settings | options,
    )


def _variant(name: str, description: str, **choices: Any) -> Callable[..., TestResult]:
    variant = partial(_as_in_thesis, **choices)
    variant.__doc__ = description + _ARGUMENTS
    add_bundled(f"published.{name}", variant, kind="independence")
    return variant


coinp = _variant(
    "coinp",
    "Algorithm 6: shuffle x and refit, 99 times, and rank the holdout risk." + _MARGINAL,
    resample="marginal",
)
acoinp = _variant(
    "acoinp",
    "Approximate COINP: fit once, and shuffle x in the holdout 99 times." + _MARGINAL,
    resample="marginal",
    refit=False,
)
scpi = _variant(
    "scpi",
    "Simple CPI: shuffle x and refit once, then a paired t-test of the losses." + _MARGINAL,
    resample="marginal",
    test="t",
    n_permutations=1,
)
ascpi = _variant(
    "ascpi",
    "Approximate SCPI: fit once, shuffle x in the holdout once, then a paired t-test." + _MARGINAL,
    resample="marginal",
    refit=False,
    test="t",
    n_permutations=1,
)
cpi = _variant(
    "cpi",
    """Fit once, swap the holdout's x for its Gaussian knockoffs, then a paired t-test.

**Assumption.** Rows are independent, and x and z are jointly normal.
""",
    resample="knockoff",
    refit=False,
    test="t",
    n_permutations=1,
)
