"""The default regression on z: least squares on terms chosen to predict x or y.

Taking both residuals from one set of terms (double selection; Belloni, Chernozhukov and Hansen,
2014) leaves in their covariance only the product of what each regression misses.
"""

import numpy as np

from sstudy_methods.independence.jumps import Jumps
from sstudy_methods.independence.problem import is_binary
from sstudy_methods.independence.projection import NEGLIGIBLE, Projection, squared_lengths
from sstudy_methods.inputs import standardise

MIN_FREEDOM = 10
_MOST_DEGREE = 24
_MOST_CURVES = 300
_MOST_ROUTINE_TERMS = 60
_MOST_CHOSEN_TERMS = 150
_MOST_FACTORS = 120
_MOST_PAIRED_COLUMNS = 8
_FIRST_EDGES = 4
_MOST_JUMP_PARENTS = 32
_ROWS_PER_BOWL_COLUMN = 20
_SHORTLIST = 24
_INDEX_DEGREE = 5


def adjust_for(z: np.ndarray, targets: np.ndarray) -> Projection:
    """Return a projection on functions of the standardised `z` that predict `targets`.

    It always holds a constant and z itself, then as many low-order terms as the rows afford.
    Higher degrees, products of terms, jumps, and curves in a target's fitted index are added for
    as long as one of them explains more of a target than chance would.
    """
    n_rows = len(z)
    projection = adjust_linearly(z)
    if not z.size:
        return projection
    curved = z[:, ~is_binary(z)]
    if (crossings := _crossings(z[:, is_binary(z)], projection.freedom)).size:
        projection = projection.extended(crossings)
    degree = min(max(_MOST_CURVES // max(curved.shape[1], 1), 3), _MOST_DEGREE)
    curves = _polynomials(curved, degree)
    linear_fit = projection.fitted(targets)
    pairs = _pairs(z)
    routine = [curved**2, pairs, *curves[: round(n_rows**0.25)]]
    projection = projection.extended(_affordable(routine, projection.freedom))
    singles = [curved**2, curved * curved**2, *curves]
    if z.shape[1] > 1:
        indices = [linear_fit, projection.fitted(targets), _bowl_indices(z, targets - linear_fit)]
        singles += _polynomials(standardise(np.hstack(indices)), _INDEX_DEGREE)
    n_degrees = _MOST_FACTORS // z.shape[1] - 1
    factors = np.column_stack([z, *curves[: np.clip(n_degrees, 0, 4)]])
    limit = projection.rank + min(projection.freedom // 4, n_rows // 5, _MOST_CHOSEN_TERMS)
    parents = np.column_stack([factors, pairs])
    return _select(projection, singles, parents, factors, curved, targets, limit)


def adjust_linearly(z: np.ndarray) -> Projection:
    projection = Projection.on(z)
    if projection.freedom < MIN_FREEDOM:
        raise ValueError(
            f"z has {z.shape[1]} columns (counting a factor's levels) for {len(z)} rows, and "
            f"regressing on it needs {MIN_FREEDOM + 1} more rows than columns. Use fewer columns, "
            "or sm.gcm with a regularised learner such as LassoCV()."
        )
    return projection


def _polynomials(columns: np.ndarray, degree: int) -> list[np.ndarray]:
    """Return each column's orthonormal polynomials of degrees 1 to `degree`, a matrix a degree."""
    centred = columns - np.median(columns, axis=0)
    spread = np.abs(centred).mean(axis=0)
    # The inverse hyperbolic sine draws tails in, so that outliers don't use up the degrees.
    tamed = np.arcsinh(centred / np.where(spread > 0, spread, 1))
    previous, current = np.zeros_like(tamed), np.ones_like(tamed)
    length = np.zeros(columns.shape[1])
    polynomials = []
    for _ in range(degree):
        following = tamed * current - length * previous
        following -= np.einsum("ij,ij->j", following, current) / len(tamed) * current
        length = np.sqrt(squared_lengths(following) / len(tamed))
        # A column with k values has no polynomial of degree k.
        length[length < np.sqrt(NEGLIGIBLE)] = 0
        previous, current = current, following / np.where(length > 0, length, np.inf)
        polynomials.append(current)
    return polynomials


def _bowl_indices(z: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return z along the direction in which each residual curves most (Li, 1992)."""
    if len(z) < _ROWS_PER_BOWL_COLUMN * z.shape[1]:
        return z[:, :0]
    curvatures, directions = np.linalg.eigh([z.T @ (z * one[:, None]) for one in residuals.T])
    return z @ directions[np.arange(len(directions)), :, np.abs(curvatures).argmax(axis=1)].T


def _pairs(z: np.ndarray) -> np.ndarray:
    """Return the product of every two columns, if z has few."""
    first, second = np.triu_indices(z.shape[1] if z.shape[1] <= _MOST_PAIRED_COLUMNS else 0, 1)
    return z[:, first] * z[:, second]


def _crossings(binary: np.ndarray, freedom: int) -> np.ndarray:
    """Return the cells of every two factors, if the rows afford them.

    Each cell's effect may be too small to be chosen alone, and together they still confound.
    """
    is_set = (binary > 0).astype(float)
    first, second = np.nonzero(np.triu(is_set.T @ is_set, 1))
    if len(first) > min(freedom // 4, _MOST_CHOSEN_TERMS):
        return binary[:, :0]
    return is_set[:, first] * is_set[:, second]


def _affordable(tiers: list[np.ndarray], freedom: int) -> np.ndarray:
    """Return the first tiers of terms, as many as are cheap enough to keep without evidence."""
    sizes = np.cumsum([tier.shape[1] for tier in tiers])
    count = np.count_nonzero(sizes <= min(freedom // 10, _MOST_ROUTINE_TERMS))
    return np.column_stack([tiers[0][:, :0], *tiers[:count]])


def _select(
    projection: Projection,
    singles: list[np.ndarray],
    parents: np.ndarray,
    factors: np.ndarray,
    curved: np.ndarray,
    targets: np.ndarray,
    limit: int,
) -> Projection:
    """Add singles, parents times factors, and jumps. One round's terms are parents in the next."""
    n_rows, jumps = len(targets), Jumps(curved)
    candidates = np.column_stack([*singles, np.zeros((n_rows, 2 * _SHORTLIST))])
    n_singles = candidates.shape[1] - 2 * _SHORTLIST
    first_jump = n_singles + _SHORTLIST
    jump_parents = np.ones((n_rows, 1))
    if curved.shape[1] <= _MOST_PAIRED_COLUMNS:
        # A box's first edge shows best before smooth terms have blurred it.
        sides = jumps.promising(jump_parents, targets, _FIRST_EDGES)[1]
        jump_parents = np.hstack([jump_parents, curved, sides, 1 - sides])
    while projection.rank < limit:
        residuals = standardise(projection.residuals(targets))
        products = _promising_products(parents, factors, residuals)
        cut, indicators = jumps.promising(jump_parents, residuals, _SHORTLIST)
        candidates[:, n_singles : n_singles + products.shape[1]] = products
        candidates[:, first_jump : first_jump + cut.shape[1]] = cut
        # The largest of m squared t statistics is about 2 log m under pure noise.
        n_rivals = np.repeat(
            [n_singles, parents.shape[1] * factors.shape[1], jumps.count],
            [n_singles, _SHORTLIST, _SHORTLIST],
        )
        hurdles = 2 * np.log((n_rivals + 10) * targets.shape[1])
        projection, chosen = _forward_steps(projection, candidates, hurdles, targets, limit)
        if not chosen:
            break
        parents = np.column_stack([parents, standardise(candidates[:, chosen])])
        sides = indicators[:, [place - first_jump for place in chosen if place >= first_jump]]
        jump_parents = np.hstack([jump_parents, sides, 1 - sides])[:, :_MOST_JUMP_PARENTS]
    return projection


def _promising_products(
    parents: np.ndarray, factors: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Return the products of a parent and a factor that are most correlated with a residual."""
    lengths = (parents**2).T @ factors**2 + NEGLIGIBLE
    gains = np.zeros_like(lengths)
    for residual in residuals.T:
        gains = np.maximum(gains, (parents.T @ (factors * residual[:, None])) ** 2 / lengths)
    # The first parents are the factors, whose products would otherwise be listed twice.
    gains[np.triu_indices(factors.shape[1], 1)] = 0
    best = np.argsort(-gains, axis=None)[:_SHORTLIST]
    parent, factor = np.unravel_index(best, gains.shape)
    return parents[:, parent] * factors[:, factor]


def _forward_steps(
    projection: Projection,
    candidates: np.ndarray,
    hurdles: np.ndarray,
    targets: np.ndarray,
    limit: int,
) -> tuple[Projection, list[int]]:
    """Add the candidate whose squared t statistic clears its hurdle by most, until none does."""
    whole = squared_lengths(candidates)
    left = whole - squared_lengths(projection.basis.T @ candidates)
    residuals = projection.residuals(targets)
    scores = candidates.T @ residuals
    chosen: list[int] = []
    while projection.rank < limit:
        noise = squared_lengths(residuals) / projection.freedom + NEGLIGIBLE**2
        gains = (scores**2 / noise).max(axis=1) / np.where(left > NEGLIGIBLE * whole, left, np.inf)
        best = int(np.argmax(gains - hurdles))
        if gains[best] <= hurdles[best]:
            break
        chosen.append(best)
        projection = projection.extended(candidates[:, [best]])
        direction = projection.basis[:, -1]
        overlaps, explained = direction @ candidates, direction @ residuals
        left -= overlaps**2
        scores -= np.outer(overlaps, explained)
        residuals = residuals - np.outer(direction, explained)
    return projection, chosen
