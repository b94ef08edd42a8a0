"""The classifier two-sample test."""

from typing import Any

import numpy as np

from sstudy_methods.inputs import as_samples, require_count, standardise
from sstudy_methods.randomness import RngLike, as_generator, draw_seed
from sstudy_methods.result import TestResult
from sstudy_methods.two_sample.splits import TIE_TOLERANCE, draw_splits, pool


def c2st(
    x: Any, y: Any, *, classifier: Any = None, n_permutations: int = 999, rng: RngLike = None
) -> TestResult:
    """Classifier two-sample test: can a classifier tell the samples apart on new rows?

    Half of each sample trains `classifier`, a scikit-learn estimator with `predict_proba`
    (by default a random forest). The statistic is the area under its ROC curve on the other
    half, whose labels are then permuted. The test is exact for independent rows, whatever
    the classifier.
    """
    from scipy.stats import rankdata
    from sklearn.base import clone
    from sklearn.ensemble import RandomForestClassifier

    x, y = as_samples(x, y, min_rows=4)
    require_count("n_permutations", n_permutations)
    if classifier is None:
        classifier = RandomForestClassifier(min_samples_leaf=5)
    if not hasattr(classifier, "predict_proba"):
        raise TypeError(f"classifier must have a predict_proba method; got {classifier!r}.")
    rng = as_generator(rng)
    pooled, in_x = pool(x, y, rng)
    pooled = standardise(pooled)
    trains = np.where(in_x, np.cumsum(in_x), np.cumsum(~in_x)) % 2 == 1

    model = clone(classifier)
    unseeded = [
        k for k, v in model.get_params().items() if k.endswith("random_state") and v is None
    ]
    model.set_params(**{key: draw_seed(rng) for key in unseeded})
    model.fit(pooled[trains], in_x[trains])
    ranks = rankdata(model.predict_proba(pooled[~trains])[:, 1])

    splits = draw_splits(in_x[~trains], n_permutations, rng)
    m, n = np.count_nonzero(splits[0]), np.count_nonzero(~splits[0])
    areas = (np.array([ranks @ split for split in splits]) - m * (m + 1) / 2) / (m * n)
    return TestResult.from_resamples(areas[0], areas[1:], rtol=TIE_TOLERANCE)
