"""How a summary is to be read: each measure's name, unit and ideal, and its confidence."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from sstudy.columns import SETTINGS, own_column
from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.messages import listing, require_probability

_USUAL_CONFIDENCE = 0.95


class Convention(NamedTuple):
    """`best` is a target, or "nominal" for the summary's confidence, or a direction."""

    name: str
    best: float | Literal["nominal", "min", "max"] | None = None
    unit: Literal["own", "share", "percent"] = "own"
    is_of_intervals: bool = False


CONVENTIONS = {
    "mean": Convention("Mean"),
    "median": Convention("Median"),
    "bias": Convention("Bias", 0.0),
    "relative_bias": Convention("Relative bias", 0.0, "share"),
    "empirical_se": Convention("Empirical SE", "min"),
    "mse": Convention("MSE", "min"),
    "rmse": Convention("RMSE", "min"),
    "relative_precision": Convention("Gain in precision", "max", "percent"),
    "mean_variance": Convention("Mean variance"),
    "median_variance": Convention("Median variance"),
    "model_se": Convention("Model SE"),
    "relative_error": Convention("Error in model SE", 0.0, "percent"),
    "coverage": Convention("Coverage", "nominal", "share", True),
    "bias_eliminated_coverage": Convention("Bias-eliminated coverage", "nominal", "share", True),
    "power": Convention("Power", "max", "share", True),
    "interval_width": Convention("Interval width", "min", "own", True),
    "median_interval_width": Convention("Median interval width", "min", "own", True),
}


def convention(measure: object, summary: pd.DataFrame) -> Convention | None:
    if quantile := re.fullmatch(r"quantile_([\d.e-]+)", str(measure)):
        return Convention(f"{quantile[1]} quantile")
    known = CONVENTIONS.get(str(measure))
    if known is None or "bound_low" in summary:
        return known
    # Only our measures come with bounds. A user's statistic of the same name need not be in
    # percent, nor about intervals.
    return None if known.unit == "percent" else known._replace(is_of_intervals=False)


def conventions(summary: pd.DataFrame) -> list[Convention | None]:
    """Return each row's convention, if its measure is one of ours."""
    if "measure" not in summary:
        return [None] * len(summary)
    codes, measures = levels.encode(summary["measure"])
    found = [convention(measure, summary) for measure in measures]
    return [found[code] for code in codes]


def quantities(summary: pd.DataFrame) -> list[str]:
    """Return the columns that say what is estimated. Each quantity has a scale of its own."""
    return [key for key in ("output", "measure") if key in summary]


def settings(summary: pd.DataFrame) -> list[str]:
    return [column for name in SETTINGS if (column := own_column(summary.columns, name))]


def choose(summary: pd.DataFrame, measures: levels.Factors) -> pd.DataFrame:
    """Keep these measures, or else outputs, in this order."""
    if not isinstance(summary, pd.DataFrame):
        raise StudyError(
            "Expected an output's name, or a summary such as results.performance(...) returns; "
            f"got a {type(summary).__name__}."
        )
    if "estimate" not in summary:
        raise StudyError(
            f"A summary has an `estimate` column; this frame has {listing(summary.columns)}."
        )
    if measures is None:
        return summary
    if not quantities(summary):
        raise StudyError("This summary has a single measure, so `measures` has nothing to choose.")
    column, wanted = quantities(summary)[-1], levels.as_names(measures)
    chosen = summary[levels.matching(summary, {column: wanted})]
    return chosen.iloc[np.argsort([wanted.index(name) for name in chosen[column]], kind="stable")]


def each_setting(summary: pd.DataFrame, name: str, missing: float = np.nan) -> np.ndarray:
    """Return each row's `alpha` or `confidence`."""
    column = own_column(summary.columns, name)
    return summary[column].to_numpy(float) if column else np.full(len(summary), missing)


def is_rejection_rate(summary: pd.DataFrame) -> bool:
    # A difference of rates has an alpha too, but no bounds.
    return "bound_low" in summary and not np.isnan(each_setting(summary, "alpha")).any()


def with_confidence(summary: pd.DataFrame, confidence: float | None) -> pd.DataFrame:
    """Give a summary made elsewhere the confidence that ours carry."""
    if not own_column(summary.columns, "confidence"):
        confidence = _USUAL_CONFIDENCE if confidence is None else confidence
        require_probability("confidence", confidence)
        return levels.with_settings(summary, confidence=confidence)
    own = each_setting(summary, "confidence")
    if confidence is not None and not np.allclose(own, confidence, rtol=1e-9, atol=0):
        raise StudyError(
            f"The summary was made with confidence {listing(distinct(own))}, not {confidence!r}. "
            "Leave `confidence` out, or give it to the call that makes the summary."
        )
    return summary


def distinct(values: np.ndarray) -> list[float]:
    return np.unique(values[~np.isnan(values)]).tolist()


def percentages(shares: Iterable[float]) -> str:
    return " or ".join(f"{100 * share:g}%" for share in shares)


def confidence_text(summary: pd.DataFrame) -> str:
    return percentages(distinct(each_setting(summary, "confidence")))


def ideals(summary: pd.DataFrame) -> np.ndarray:
    """Return the value that each row is judged against, or NaN if its measure has none."""

    def ideal(known: Convention | None, confidence: float) -> float:
        if known and known.unit == "percent":
            return 0.0
        target = known and (confidence if known.best == "nominal" else known.best)
        return target if isinstance(target, float) else np.nan

    confidences = each_setting(summary, "confidence").tolist()
    return np.array(list(map(ideal, conventions(summary), confidences)), dtype=float)


def settings_notes(summary: pd.DataFrame, shown: Iterable[str]) -> list[str]:
    """State the level of the tests and of the estimator's intervals, unless the layout does."""
    notes, placed = [], set(shown)
    alphas = distinct(each_setting(summary, "alpha"))
    if alphas and own_column(summary.columns, "alpha") not in placed:
        notes.append(f"Tests at level {' or '.join(f'{alpha:g}' for alpha in alphas)}.")
    of_intervals = summary[
        [bool(known and known.is_of_intervals) for known in conventions(summary)]
    ]
    nominal = confidence_text(of_intervals)
    if nominal and own_column(summary.columns, "confidence") not in placed:
        notes.append(f"Nominal coverage {nominal}.")
    return notes
