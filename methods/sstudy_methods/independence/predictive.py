"""Tests that ask whether x lowers a learner's error on rows that it has not seen."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args

import numpy as np
from scipy import special

from sstudy_methods.devices import DeviceLike
from sstudy_methods.independence.adjustment import adjust_for
from sstudy_methods.independence.knockoffs import knockoff_sampler
from sstudy_methods.independence.learners import (
    EstimatorLearner,
    Learner,
    LearnerLike,
    LinearLearner,
    resolve_learner,
)
from sstudy_methods.independence.problem import NO_EVIDENCE, Problem
from sstudy_methods.independence.resampling import conditional_sampler, marginal_sampler
from sstudy_methods.independence.series import SeriesLearner
from sstudy_methods.independence.splits import folds, require_holdout, single_split
from sstudy_methods.inputs import require_choice, require_count
from sstudy_methods.randomness import RngLike, as_generator
from sstudy_methods.result import TestResult, permutation_pvalue

Resample = Literal["conditional", "marginal", "knockoff"]
Test = Literal["permutation", "t"]

# Numbers in the copies of x that are held at once. Networks gain from deep stacks, and the
# closed-form learners from staying in the processor's cache.
_STACK_SIZE = 2**22
_CACHED_SIZE = 2**15
# With many rows, fewer copies than this would not repay a pass over z's terms.
_LEAST_STACK = 10


def coinp(
    x: Any,
    y: Any,
    z: Any,
    *,
    learner: LearnerLike = "series",
    resample: Resample = "conditional",
    refit: bool = True,
    test: Test = "permutation",
    n_permutations: int = 99,
    holdout: float = 0.5,
    cross_fit: bool | None = None,
    stop_after: int | None = None,
    standardise: bool = True,
    rng: RngLike = None,
    device: DeviceLike = None,
) -> TestResult:
    """Test whether x helps to predict y beyond z, by refitting on resampled copies of x.

    This is COINP (Inácio, 2020), with x resampled given z. It detects effects of x on y's mean,
    linear or not and alone or through interactions with z.

    **Assumption.** Rows are independent, and at least one of the means of x and of y given z is
    a sum of curves and jumps, each in one or two columns of z, which the rows suffice to estimate.
    If the spreads of both x and y depend on z, x's spread must be such a sum too. With any other
    `learner` than the default, it is x's distribution that must be right: that mean, plus noise
    whose spread and skew change smoothly.

    Parameters
    ----------
    x, y, z
        Arrays, Series or DataFrames with a row per observation. Columns may be numeric or
        factors, and those of x are tested as a block. With z None the test is unconditional.
    learner
        "series" (smooth terms and interactions, in closed form), "linear", "forest", "network"
        or a scikit-learn regressor.
    resample
        "conditional" keeps x's tie to z. "marginal" shuffles x, which is valid only if x is also
        independent of z. "knockoff" is valid only if x and z are jointly normal.
    refit
        Whether the learner is fitted to each copy, or to the real x alone.
    test
        "permutation" ranks the real holdout risk among the copies'. "t" is a paired t-test of
        each held-out row's loss against its mean loss over the copies.
    n_permutations
        The number of copies.
    holdout
        The share of rows held out from a fit. For a single split with the series learner, it is
        a share of the rows beyond the number of terms in z.
    cross_fit
        Whether every row is held out in turn, for more power. It needs `refit` and the
        permutation test, and is their default.
    stop_after
        Stop once this many copies have done as well as the real x (Besag and Clifford, 1991).
        The p-value is then `stop_after` / copies drawn, which is still valid; 10 is usual.
    standardise
        Whether a forest, network or regressor sees columns of variance 1, or their own units.

    Returns
    -------
    TestResult
        For the permutation test, the holdout's mean squared error as a share of y's variance
        (small values reject), and that of each copy. For the t-test, t (large values reject).
    """
    require_choice("resample", resample, get_args(Resample))
    require_choice("test", test, get_args(Test))
    require_choice("refit", refit, (True, False))
    require_count("n_permutations", n_permutations)
    require_holdout(holdout)
    cross_fit = _settle_cross_fit(cross_fit, refit, test)
    if stop_after is not None:
        require_count("stop_after", stop_after)
        if test != "permutation":
            raise ValueError("stop_after needs test='permutation'.")
    generator = as_generator(rng)
    # With a stream of the learner's own, every learner gets the same copies.
    seeds = np.random.default_rng(generator.integers(2**63))
    estimator = resolve_learner(learner, seeds, device)
    problem = Problem.of(x, y, z)
    if problem.is_trivial:
        return NO_EVIDENCE

    if estimator == "series" or resample == "conditional":
        adjustment = adjust_for(problem.z, np.hstack([problem.x, problem.y]))
    if cross_fit:
        splits = folds(problem.n_rows, holdout, generator)
        parts = [np.arange(problem.n_rows)]
    else:
        reserved = adjustment.rank if estimator == "series" else 0
        splits = [single_split(problem.n_rows, holdout, generator, reserved)]
        parts = [splits[0].training, splits[0].holdout]

    if resample == "conditional":
        sampler = conditional_sampler(problem.x, adjustment, parts, generator)
    elif resample == "marginal":
        sampler = marginal_sampler(problem.x, parts)
    else:
        sampler = knockoff_sampler(problem.x, problem.z, parts)

    model: Learner
    most = max(_STACK_SIZE // problem.x.size, 1)
    cached = min(max(_CACHED_SIZE // problem.x.size, _LEAST_STACK), most)
    if estimator == "series":
        model, size = SeriesLearner(problem, adjustment, splits), cached
    elif estimator == "linear":
        model, size = LinearLearner(problem, splits), cached
    else:
        model = EstimatorLearner(estimator, problem, splits, seeds, standardise=standardise)
        size = most if model.stacks or not refit else 1
    score = (lambda copies: model.fit(copies)(copies)) if refit else model.fit(problem.x[None])
    counts = _batch_sizes(1 + n_permutations, size, stop_after)
    losses = _losses(score, problem.x, lambda count: sampler(count, generator), counts)
    if test == "permutation":
        return _rank_risk(losses, stop_after)
    return _paired_t(losses, floor=resample == "conditional" and problem.has_rare_events)


def cpi(
    x: Any,
    y: Any,
    z: Any,
    *,
    learner: LearnerLike = "series",
    resample: Resample = "conditional",
    n_permutations: int = 20,
    holdout: float = 0.5,
    standardise: bool = True,
    rng: RngLike = None,
    device: DeviceLike = None,
) -> TestResult:
    """Test whether one fitted learner does worse when x is resampled given z.

    This is the conditional predictive impact (Watson and Wright, 2021): `coinp` with no refit and
    a paired t-test. It costs one fit, and has less power. The arguments are those of `coinp`.

    **Assumption.** That of `coinp`, and a holdout large enough for the mean loss to be normal.
    """
    return coinp(
        x,
        y,
        z,
        learner=learner,
        resample=resample,
        refit=False,
        test="t",
        n_permutations=n_permutations,
        holdout=holdout,
        standardise=standardise,
        rng=rng,
        device=device,
    )


def _settle_cross_fit(cross_fit: bool | None, refit: bool, test: Test) -> bool:
    is_valid = refit and test == "permutation"
    if cross_fit and not is_valid:
        raise ValueError(
            "cross_fit needs refit=True and test='permutation': otherwise the folds' dependence "
            "makes p-values too small."
        )
    return is_valid if cross_fit is None else cross_fit


def _batch_sizes(total: int, most: int, stop_after: int | None) -> Iterator[int]:
    """Yield counts that sum to `total`. Where the test may stop, they start small and grow."""
    done = 0
    while done < total:
        count = min(total - done, most, total if stop_after is None else max(done, 2 * stop_after))
        yield count
        done += count


def _losses(
    score: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    draw: Callable[[int], np.ndarray],
    counts: Iterator[int],
) -> Iterator[np.ndarray]:
    """Yield batches of (copies, held-out rows) losses. The very first row is the real x's."""
    for number, count in enumerate(counts):
        copies = draw(count) if number else np.concatenate([x[None], draw(count - 1)])
        errors = score(copies)
        yield np.einsum("kny,kny->kn", errors, errors) / errors.shape[2]


def _rank_risk(losses: Iterator[np.ndarray], stop_after: int | None) -> TestResult:
    risks = np.empty(0)

    def count_as_good(n_copies: int) -> int:
        return round(permutation_pvalue(-risks[0], -risks[1 : 1 + n_copies]) * (1 + n_copies)) - 1

    for batch in losses:
        n_seen, risks = len(risks), np.append(risks, batch.mean(axis=1))
        if stop_after is not None and count_as_good(len(risks) - 1) >= stop_after:
            used = next(n for n in range(n_seen, len(risks)) if count_as_good(n) >= stop_after)
            return TestResult(
                statistic=risks[0], pvalue=stop_after / used, null_distribution=risks[1 : 1 + used]
            )
    pvalue = permutation_pvalue(-risks[0], -risks[1:])
    return TestResult(statistic=risks[0], pvalue=pvalue, null_distribution=risks[1:])


def _paired_t(losses: Iterator[np.ndarray], *, floor: bool) -> TestResult:
    """With `floor`, a row's loss is taken to vary at least as it does among the copies."""
    first = next(losses)
    real = first[0]
    # t does not depend on scale, so the sum over copies serves as their mean.
    rises, squares, count = np.zeros_like(real), np.zeros_like(real), 0
    for batch in itertools.chain([first], losses):
        rises += (batch - real).sum(axis=0)
        squares += ((batch - real) ** 2).sum(axis=0)
        count += len(batch)
    if not np.isfinite(rises).all():
        raise ValueError("The learner predicted NaN or infinity. Check for a fit that diverged.")
    if rises.std() <= 1e-12 * real.mean():
        return NO_EVIDENCE
    # Under the null the real x is one more copy, and any of them could have been taken for it.
    among_copies = count * np.mean(squares - rises**2 / count)
    t = np.sqrt(len(rises) / max(rises.var(ddof=1), floor * among_copies)) * rises.mean()
    return TestResult(statistic=t, pvalue=special.stdtr(len(rises) - 1, -t))
