"""The default vaecompare: one autoencoder for both samples, and where each departs from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special, stats

from sstudy_methods.devices import DeviceLike
from sstudy_methods.inputs import as_samples, standardise
from sstudy_methods.randomness import RngLike, as_generator
from sstudy_methods.result import TestResult
from sstudy_methods.two_sample.evidence import Contrast, fuse
from sstudy_methods.two_sample.splits import TIE_TOLERANCE, draw_splits, pool
from sstudy_methods.two_sample.vae import MIN_ROWS, VAE, fit_stack

_MOST_PAIRED_COLUMNS = 32
_N_LANDMARKS = 128
_NEIGHBOURHOOD_SHARES = (0.015, 0.06, 0.25)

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
    decoder or in the columns themselves: by location, spread, correlation or local density.
    The statistic is minus the log of a weighted harmonic mean of these parts' p-values.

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
    pooled = standardise(pooled).astype(np.float32)
    pooled = pooled[:, pooled.any(axis=0)]
    if pooled.size == 0:
        return TestResult.from_resamples(0, np.zeros(n_permutations))

    columns = _normal_scores(pooled)
    codes, residuals = _encode(vae, columns, rng, device)
    statistics = fuse(
        [
            *_column_evidence(columns, splits),
            *_residual_evidence(residuals, splits),
            *_code_evidence(codes, splits),
            *_neighbourhood_evidence(codes, splits),
            *_neighbourhood_evidence(pooled, splits),
        ]
    )
    return TestResult.from_resamples(statistics[0], statistics[1:], rtol=TIE_TOLERANCE)


def _encode(
    vae: VAE, columns: np.ndarray, rng: np.random.Generator, device: DeviceLike
) -> list[np.ndarray]:
    (model,) = fit_stack(vae, columns, [np.arange(len(columns))], rng, device)

    from sstudy_methods.neural.trainer import predict

    return np.split(predict(model, columns)[0].astype(float), [model.latent_dim], axis=1)


def _column_evidence(columns: np.ndarray, splits: np.ndarray) -> Evidence:
    location = Contrast(columns, splits)
    yield 4, location.overall()
    yield 2, location.largest()
    yield from _spread_evidence(columns, splits)
    if 1 < columns.shape[1] <= _MOST_PAIRED_COLUMNS:
        correlation = Contrast(_products(columns, squares=False), splits)
        yield 1, correlation.overall()
        yield 1, correlation.largest()


def _residual_evidence(residuals: np.ndarray, splits: np.ndarray) -> Evidence:
    yield 2, Contrast(_normal_scores(residuals), splits).overall()
    yield from _spread_evidence(residuals, splits)


def _spread_evidence(values: np.ndarray, splits: np.ndarray) -> Evidence:
    squares = values**2
    yield 1.5, Contrast(_normal_scores(squares.sum(axis=1, keepdims=True)), splits).overall()
    yield 0.75, Contrast(squares, splits).largest()


def _code_evidence(codes: np.ndarray, splits: np.ndarray) -> Evidence:
    # Latent coordinates that the decoder ignores hardly vary, and so hardly count.
    centred = codes - codes.mean(axis=0)
    yield 1.5, Contrast(centred, splits, scale=False).overall()
    yield 1, Contrast(_products(centred, squares=True), splits, scale=False).overall()


def _neighbourhood_evidence(points: np.ndarray, splits: np.ndarray) -> Evidence:
    """Compare the samples' shares of the neighbourhoods of some rows, at three sizes."""
    points = points.astype(float)
    # The rows are in random order, so the first ones are a random choice.
    distances = np.sum(points**2, axis=1, keepdims=True) - 2 * points @ points[:_N_LANDMARKS].T
    closer = stats.rankdata(distances.astype(np.float32), axis=0) / len(points)
    for share in _NEIGHBOURHOOD_SHARES:
        membership = Contrast(np.exp(-closer / share), splits)
        yield 1, membership.whitened()
        yield 0.5, membership.largest()


def _normal_scores(values: np.ndarray) -> np.ndarray:
    scores = np.empty(values.shape)
    # `rankdata` takes several times its input's memory.
    for start in range(0, values.shape[1], 256):
        ranks = stats.rankdata(values[:, start : start + 256], axis=0)
        scores[:, start : start + 256] = special.ndtri((ranks - 0.5) / len(values))
    return scores


def _products(values: np.ndarray, *, squares: bool) -> np.ndarray:
    first, second = np.triu_indices(values.shape[1], 0 if squares else 1)
    return values[:, first] * values[:, second]
