"""The default vaecompare: one autoencoder for both samples, and where each departs from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special, stats

from sstudy_methods.devices import DeviceLike
from sstudy_methods.inputs import as_samples, normal_scores, standardise
from sstudy_methods.randomness import RngLike, as_generator
from sstudy_methods.result import TestResult
from sstudy_methods.two_sample.evidence import Contrast, fuse
from sstudy_methods.two_sample.splits import draw_splits, pool
from sstudy_methods.two_sample.vae import MIN_ROWS, VAE, fit_stack

_MOST_PAIRED_COLUMNS = 128
_N_LANDMARKS = 128
# Features are summed in float32.
_TIE_TOLERANCE = 1e-4

# Each part's weight, and its evidence by split. The weights move power, never size.
Evidence = Iterator[tuple[float, np.ndarray]]


def vaecompare(
    x: Any,
    y: Any,
    *,
    n_permutations: int = 999,
    vae: VAE | None = None,
    rng: RngLike = None,
    device: DeviceLike = None,
) -> TestResult:
    """Test that two samples share a distribution, with a variational autoencoder of both.

    One VAE learns the pooled rows, with each column replaced by its normal scores. The test
    then asks whether the samples differ in their latent codes, in their residuals from the
    decoder or in the columns themselves: by location, spread, shape, correlation or
    local density. The statistic is minus the log of a weighted harmonic mean of these parts'
    p-values.

    The VAE never sees which sample a row is from, so one fit serves every permutation. The
    test is exact at any sample size if the rows are independent, however poor the fit.
    Time and memory are linear in the rows. `published.vaecompare` is the thesis' test.

    Parameters
    ----------
    x, y
        A row per observation, with the same columns. They may differ in length.
    vae
        An unfitted Gaussian `VAE` whose settings replace the small default one's.
    """
    x, y = as_samples(x, y, min_rows=MIN_ROWS)
    if vae is None:
        vae = VAE(width=32, steps=200, early_stopping=False)
    if not isinstance(vae, VAE) or vae.likelihood != "gaussian":
        raise ValueError(f"vae must be a Gaussian VAE, since it fits normal scores; got {vae!r}.")
    rng = as_generator(rng)
    pooled, in_x = pool(x, y, rng)
    splits = draw_splits(in_x, n_permutations, rng)
    # Float32 drops the rounding error of a change of units, which could reorder distances.
    standardised = standardise(pooled).astype(np.float32)
    varies = standardised.any(axis=0)
    if not varies.any():
        return TestResult.from_resamples(0, np.zeros(n_permutations))

    standardised = standardised[:, varies]
    scores = normal_scores(pooled[:, varies]).astype(np.float32)
    codes, residuals = _encode(vae, scores, rng, device)
    statistics = fuse(
        [
            *_column_evidence(scores, splits),
            (2.5, _row_total_evidence(standardised**2, splits)),
            *_correlation_evidence(scores, splits),
            *_residual_evidence(residuals, splits),
            *_code_evidence(codes, splits),
            *_neighbourhood_evidence(codes, splits, {0.015: 0.5, 0.06: 0.5, 0.25: 0.5}),
            *_neighbourhood_evidence(standardised, splits, {0.015: 3.5, 0.06: 2, 0.25: 2}),
        ]
    )
    return TestResult.from_resamples(statistics[0], statistics[1:], rtol=_TIE_TOLERANCE)


def _encode(
    vae: VAE, scores: np.ndarray, rng: np.random.Generator, device: DeviceLike
) -> list[np.ndarray]:
    (model,) = fit_stack(vae, scores, [np.arange(len(scores))], rng, device)

    from sstudy_methods.neural.trainer import predict

    return np.split(predict(model, scores)[0], [model.latent_dim], axis=1)


def _column_evidence(scores: np.ndarray, splits: np.ndarray) -> Evidence:
    location = Contrast.of(_blocks(scores), splits)
    yield 5, location.overall
    yield 3, location.largest
    yield 1.5, Contrast.of(map(np.square, _blocks(scores)), splits).largest
    # The two slowest waves over a column's ranks would repeat its location and spread.
    angles = (np.pi * special.ndtr(block) for block in _blocks(scores))
    waves = (np.cos(frequency * angle) for angle in angles for frequency in range(3, 7))
    yield 1, Contrast.of(waves, splits).largest
    # Hermite's fourth polynomial measures the tails' weight apart from the spread.
    yield 0.75, _row_total_evidence((scores**2 - 3) ** 2, splits)


def _correlation_evidence(scores: np.ndarray, splits: np.ndarray) -> Evidence:
    if 1 < scores.shape[1] <= _MOST_PAIRED_COLUMNS:
        correlation = Contrast.of(_products(scores, squares=False), splits)
        yield 1, correlation.overall
        yield 1.5, correlation.largest


def _residual_evidence(residuals: np.ndarray, splits: np.ndarray) -> Evidence:
    yield 2.5, Contrast.of(map(normal_scores, _blocks(residuals)), splits).overall
    misfit = np.square(residuals).sum(axis=1, keepdims=True)
    yield 2, Contrast.of([normal_scores(misfit)], splits).overall


def _code_evidence(codes: np.ndarray, splits: np.ndarray) -> Evidence:
    # Latent coordinates that the decoder ignores hardly vary, and so hardly count.
    centred = codes - codes.mean(axis=0)
    yield 1, Contrast.of([centred], splits, scale=False).overall
    yield 1, Contrast.of(_products(centred, squares=True), splits, scale=False).overall


def _neighbourhood_evidence(
    points: np.ndarray, splits: np.ndarray, weights: dict[float, float]
) -> Evidence:
    """Compare the samples around some rows. `weights` is by a neighbourhood's share of the rows."""
    points = points.astype(float)
    # The rows are in random order, so the first ones are a random choice.
    landmarks, lengths = points[:_N_LANDMARKS].T, np.einsum("ij,ij->i", points, points)[:, None]
    distances = (lengths - points @ (2 * some) for some in _blocks(landmarks, 32))
    ranks = (stats.rankdata(block.astype(np.float32), axis=0) for block in distances)
    closer = np.hstack([block.astype(np.float32) for block in ranks]) / len(points)
    for share, weight in weights.items():
        # Beyond this cut the exponentials would be subnormal numbers, which are slow to multiply.
        membership = Contrast.whitened(np.exp(-np.minimum(closer / share, 20)), splits)
        yield weight, membership.overall
        yield weight / 3, membership.largest


def _row_total_evidence(values: np.ndarray, splits: np.ndarray) -> np.ndarray:
    return Contrast.of([values.mean(axis=1, keepdims=True)], splits).overall


def _blocks(values: np.ndarray, n_columns: int = 256) -> Iterator[np.ndarray]:
    for start in range(0, values.shape[1], n_columns):
        yield values[:, start : start + n_columns]


def _products(values: np.ndarray, *, squares: bool) -> Iterator[np.ndarray]:
    pairs = np.array(np.triu_indices(values.shape[1], 0 if squares else 1))
    for first, second in _blocks(pairs):
        yield values[:, first] * values[:, second]
