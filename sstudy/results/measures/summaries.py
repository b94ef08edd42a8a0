"""Means and rejection rates, a row per configuration."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.measures import outputs
from sstudy.results.measures.usable_rows import UsableRows, one_warning_for_all
from sstudy.results.messages import listing, require_probability
from sstudy.study_data import StudyData


def interleave(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join frames that have a row per configuration, keeping a configuration's rows together."""
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def at_each_alpha(
    data: StudyData, alpha: Any, summary: Callable[[StudyData, Any], pd.DataFrame]
) -> pd.DataFrame:
    alphas = list(dict.fromkeys(alpha)) if np.ndim(alpha) else [alpha]
    if not alphas:
        raise StudyError("`alpha` is empty; give a level such as 0.05, or a list of them.")
    with one_warning_for_all():
        return interleave([levels.with_settings(summary(data, at), alpha=at) for at in alphas])


def summary(data: StudyData, names: Sequence[str], confidence: float) -> pd.DataFrame:
    return interleave([_mean(data, name, confidence) for name in names or [""]])


def _mean(data: StudyData, output: str, confidence: float) -> pd.DataFrame:
    sample = UsableRows(data, outputs.numbers(data, output))
    sample.warn_if_incomplete(f"The mean of {output!r}" if output else "The summary")
    if outputs.is_flag(data, output):
        columns = sample.estimate_rate(sample.values, confidence)
    else:
        unbounded = np.full(len(sample.n), np.nan)
        columns = sample.estimate_mean(sample.values, confidence)
        columns |= {"bound_low": unbounded, "bound_high": unbounded}
    return sample.frame(output=output, **columns, std_dev=np.sqrt(sample.variance(sample.values)))


def pvalue_sample(data: StudyData, output: str) -> UsableRows:
    """Return p-values whose distribution is wanted, which needs independent ones."""
    if dependent := levels.varying(data.configurations, set(data.pooled) & set(data.paired)):
        raise StudyError(
            f"The p-values of the levels of {listing(dependent)} are not independent, so they "
            "cannot be pooled into one distribution. `rejection_rate` can average over them."
        )
    return _pvalues(data, output)


def _pvalues(data: StudyData, output: str) -> UsableRows:
    sample = UsableRows(data, outputs.pvalues(data, output))
    sample.warn_if_incomplete(f"The analysis of {output!r}")
    return sample


def rejection_rate(data: StudyData, output: str, alpha: float, confidence: float) -> pd.DataFrame:
    require_probability("alpha", alpha)
    sample = _pvalues(data, output)
    return sample.frame(**sample.estimate_rate(sample.values <= alpha, confidence))
