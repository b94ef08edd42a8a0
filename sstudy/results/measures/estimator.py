"""An estimator's replications: estimate, truth, and if given its standard error and interval."""

from __future__ import annotations

import inspect
from collections.abc import Callable

import numpy as np
import pandas as pd

from sstudy.errors import StudyError
from sstudy.results import levels
from sstudy.results.measures import outputs
from sstudy.results.measures.usable_rows import UsableRows, critical_value
from sstudy.results.messages import unknown
from sstudy.results.tidy import owners
from sstudy.study_data import StudyData

Quantity = float | str | Callable[..., float]
"""A number, the name of the factor or output that holds it, or a function of factors."""


class Estimator:
    """Keeps the replications in which every part is finite, so that all measures use the same."""

    def __init__(
        self,
        data: StudyData,
        estimate: str,
        truth: Quantity,
        *,
        se: str | None,
        ci: tuple[str, str] | None,
        df: Quantity | None,
        confidence: float,
    ) -> None:
        parts = {"estimate": outputs.numbers(data, estimate), "truth": _quantity(data, truth)}
        if se is not None:
            parts["se"] = outputs.numbers(data, se)
            _refuse(parts["se"] < 0, f"Standard errors cannot be negative; {se!r} is")
        if df is not None and (se is None or ci is not None):
            raise StudyError("`df` makes intervals from `se`; give it with `se` and without `ci`.")
        if ci is not None:
            if isinstance(ci, str) or len(ci) != 2:
                raise StudyError(f"`ci` must name two outputs, lower limit first; got {ci!r}.")
            low, high = (outputs.numbers(data, limit) for limit in ci)
            _refuse(low > high, f"`ci` takes the lower limit first; {ci[0]!r} exceeds {ci[1]!r}")
        elif se is not None:
            freedom = np.inf if df is None else _quantity(data, df)
            _refuse(np.asarray(freedom) <= 0, "`df` must be positive; it is not")
            with np.errstate(invalid="ignore"):
                margin = critical_value(confidence, freedom) * parts["se"]
                low, high = parts["estimate"] - margin, parts["estimate"] + margin
        has_interval = ci is not None or se is not None
        # An unbounded interval is an answer, and one that covers.
        known = [np.where(np.isnan(low) | np.isnan(high), np.nan, 0)] if has_interval else []

        self.sample = UsableRows(data, *parts.values(), *known)
        usable = self.sample.usable
        self.estimate, self.truth = parts["estimate"][usable], parts["truth"][usable]
        self.error = self.estimate - self.truth
        self.se = parts["se"][usable] if se is not None else None
        self.interval = (low[usable], high[usable]) if has_interval else None
        self.sample.warn_if_incomplete(f"The performance of {estimate!r}")

    def covers(self, value: np.ndarray | float) -> np.ndarray:
        if self.interval is None:
            raise StudyError("Coverage needs intervals: give `se`, or their limits as `ci`.")
        return (self.interval[0] <= value) & (value <= self.interval[1])


def _quantity(data: StudyData, given: Quantity) -> np.ndarray:
    if callable(given):
        return _of_factors(data.configurations, given)[owners(data.finished)]
    if not isinstance(given, str):
        if not levels.is_number(given) or np.isnan(given):
            raise StudyError(
                "Expected a number, a factor's or output's name, or a function of factors; "
                f"got {given!r:.80}."
            )
        return np.full(len(data.finished), float(given))
    if given in data.configurations.columns:
        values = outputs.as_floats(data.configurations[given], f"Factor {given!r}")
        return values[owners(data.finished)]
    if given not in data.outputs.columns and len(data.finished):
        raise unknown("factor or output", given, [*data.configurations, *data.outputs])
    return outputs.numbers(data, given)


def _of_factors(grid: pd.DataFrame, function: Callable[..., float]) -> np.ndarray:
    """Call the function once for each combination of the factors that it names."""
    factors = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            factors += list(grid.columns)
        elif name in grid.columns or parameter.default is parameter.empty:
            factors.append(name)
    levels.require_factors(factors, grid.columns)
    factors = list(dict.fromkeys(factors))
    combination = levels.group(grid, factors)
    firsts = grid.take(levels.first_rows(combination))
    columns = [[_as_written(level) for level in firsts[name].tolist()] for name in factors]
    values = []
    for row, where in enumerate(levels.describe(firsts, factors)):
        value = function(**{name: own[row] for name, own in zip(factors, columns, strict=True)})
        if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
            raise StudyError(
                f"The function must return one number; for {where} it is {value!r:.80}."
            )
        values.append(value)
    return np.array(values, float)[combination]


def _as_written(level: object) -> object:
    """A column with 0.5 in it holds the level 1 as 1.0, and one of strings holds None as NaN."""
    if isinstance(level, float):
        return None if level != level else int(level) if level.is_integer() else level
    return level


def _refuse(wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        raise StudyError(
            f"{problem} in {np.count_nonzero(wrong):,} of {wrong.size:,} replications."
        )
