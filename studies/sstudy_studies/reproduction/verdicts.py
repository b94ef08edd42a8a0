"""Judge our numbers against the printed ones, and the paper's claims against our results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy import stats

from sstudy_studies.experiment import Cell, Check
from sstudy_studies.reproduction.printed import Printed, address

ALPHA = 0.05
# With a much larger error than the paper's, failing to differ from it says little.
MAX_ERROR_RATIO = 3


class Verdict(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    INCONCLUSIVE = "inconclusive"
    NOT_COMPARABLE = "not comparable"
    NOT_RUN = "not run"


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A printed number or a claim, with its verdict: one line of comparison.csv."""

    row: str = ""
    column: str = ""
    claim: str = ""
    printed: float | None = None
    printed_se: float | None = None
    ours: float | str | None = None
    ours_mcse: float | None = None
    replications: int | None = None
    adjusted_pvalue: float | None = None
    verdict: Verdict
    reason: str = ""

    def in_doubt(self, why: str) -> "Comparison":
        """Return this comparison with a firm verdict withdrawn."""
        if self.verdict not in (Verdict.AGREES, Verdict.DIFFERS):
            return self
        return replace(self, verdict=Verdict.INCONCLUSIVE, reason=_join(why, self.reason))


def holm(pvalues: Sequence[float]) -> np.ndarray:
    """Return Holm's adjusted p-values, which bound the chance of any false alarm."""
    order = np.argsort(pvalues)
    scaled = np.asarray(pvalues, dtype=float)[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]


def compare_numbers(
    printed: Sequence[Printed], cells: Sequence[Cell], why_absent: str
) -> list[Comparison]:
    """Return a comparison for each printed number of one table."""
    ours = {address(cell.row, cell.column): cell for cell in cells}
    comparisons = [
        _compare(number, ours.get(address(number.row, number.column)), why_absent)
        for number in printed
    ]
    pvalues = {
        index: one.adjusted_pvalue
        for index, one in enumerate(comparisons)
        if one.adjusted_pvalue is not None
    }
    for index, adjusted in zip(pvalues, holm(list(pvalues.values())), strict=True):
        comparisons[index] = replace(comparisons[index], adjusted_pvalue=float(adjusted))
        if adjusted <= ALPHA:
            note = ours[address(printed[index].row, printed[index].column)].note
            comparisons[index] = replace(
                comparisons[index],
                verdict=Verdict.DIFFERS,
                reason=_join("Further apart than both errors and rounding explain.", note),
            )
    return comparisons


def _compare(number: Printed, cell: Cell | None, why_absent: str) -> Comparison:
    """Return the verdict that stands unless the p-value, once adjusted, is small."""
    line = Comparison(
        row="; ".join(f"{key}={level}" for key, level in number.row.items()),
        column=number.column,
        printed=number.value,
        printed_se=number.se,
        verdict=Verdict.NOT_RUN,
        reason=why_absent,
    )
    if cell is None or cell.value is None or cell.value != cell.value:
        return line
    target = number.value if cell.printed_value is None else cell.printed_value
    their_se = number.se if cell.printed_se is None else cell.printed_se
    line = replace(
        line,
        printed=target,
        printed_se=their_se,
        ours=cell.value,
        ours_mcse=cell.mcse,
        replications=cell.n,
    )

    def judged(verdict: Verdict, reason: str, pvalue: float | None = None) -> Comparison:
        reason = _join(reason, cell.note)
        if target != number.value and cell.printed_value is not None:
            reason = _join(reason, f"The paper prints {number.value:g}.")
        return replace(line, verdict=verdict, reason=reason, adjusted_pvalue=pvalue)

    if cell.not_comparable:
        return judged(Verdict.NOT_COMPARABLE, cell.not_comparable)
    if math.isnan(target) or isinstance(cell.value, str):
        return judged(Verdict.NOT_COMPARABLE, "One side has no number here.")
    if cell.n_missing:
        return judged(Verdict.INCONCLUSIVE, f"Replications missing: {cell.n_missing:,}.")
    distance = max(0.0, abs(cell.value - target) - number.rounding)
    if cell.mcse is None and their_se is None:
        return judged(Verdict.DIFFERS if distance else Verdict.AGREES, "Compared exactly.")
    if their_se is None:
        return judged(Verdict.NOT_COMPARABLE, "The paper prints no standard error.")
    our_se = cell.mcse or 0.0
    # A printed error is rounded too: "0.000" stands for anything up to 0.0005.
    their_se += number.rounding if cell.printed_se is None else 0.0
    if not math.isfinite(our_se + their_se):
        return judged(Verdict.INCONCLUSIVE, "Too few replications for a standard error.")
    se = math.hypot(our_se, their_se)
    # Satterthwaite's degrees of freedom; an error that was not printed is our estimate too.
    estimated = our_se if cell.printed_se is None else se
    freedom = _freedom(cell.n) * (se / estimated) ** 4 if estimated else math.inf
    pvalue = min(1.0, 2 * _upper_tail(distance, se, freedom)) if distance else 1.0
    if our_se > MAX_ERROR_RATIO * (their_se + number.rounding):
        return judged(Verdict.INCONCLUSIVE, "Our error is much larger than the paper's.", pvalue)
    return judged(Verdict.AGREES, "Within both errors and rounding.", pvalue)


def judge_claim(text: str, checks: Sequence[Check]) -> Comparison:
    """Return the verdict on a claim, with the check that decides it."""
    usable = [check for check in checks if math.isfinite(check.estimate + check.mcse)]
    if not usable:
        return Comparison(claim=text, verdict=Verdict.NOT_RUN, reason="No result bears on it.")
    # Each check has a p-value against "it holds" and one against "it fails". The claim needs all
    # of the second kind to be small, which takes no adjustment (an intersection-union test).
    against_holding = holm([_against_holding(check) for check in usable])
    against_failing = np.array([_against_failing(check) for check in usable])
    n_held = np.count_nonzero(against_failing <= ALPHA)
    n_failed = np.count_nonzero(against_holding <= ALPHA)
    worst = int(np.argmin(against_holding) if n_failed else np.argmax(against_failing))
    if n_failed:
        verdict, lead = Verdict.DIFFERS, "Clearest failure"
    else:
        verdict, lead = Verdict.AGREES if n_held == len(checks) else Verdict.INCONCLUSIVE, "Weakest"
    check = usable[worst]
    return Comparison(
        claim=text,
        ours=check.estimate,
        ours_mcse=check.mcse,
        replications=check.n,
        adjusted_pvalue=float(against_holding[worst]),
        verdict=verdict,
        reason=f"Checks that hold: {n_held} of {len(checks)}; that fail: {n_failed}. "
        f"{lead}: {_describe(check)}.",
    )


def _against_holding(check: Check) -> float:
    if check.is_rate:
        return min(_binomial_tails(check, at_most=check.low, at_least=check.high))
    excess = max(check.low - check.estimate, check.estimate - check.high)
    return _upper_tail(excess, check.mcse, _freedom(check.n))


def _against_failing(check: Check) -> float:
    if check.is_rate:
        below, above = _binomial_tails(check, at_most=check.high, at_least=check.low)
        return max(below * (check.high < 1), above * (check.low > 0))
    room = min(check.estimate - check.low, check.high - check.estimate)
    if check.mcse == 0:
        return float(room < 0)
    return _upper_tail(room, check.mcse, _freedom(check.n))


def _binomial_tails(check: Check, *, at_most: float, at_least: float) -> tuple[float, float]:
    """Return the chance of this many hits at most, and at least, under two true rates.

    With few replications a rate's standard error is smallest just where the estimate is extreme.
    """
    hits = round(check.estimate * (check.n or 0))
    return (
        float(stats.binom.cdf(hits, check.n, np.clip(at_most, 0, 1))),
        float(stats.binom.sf(hits - 1, check.n, np.clip(at_least, 0, 1))),
    )


def _upper_tail(distance: float, se: float, freedom: float) -> float:
    if se == 0:
        return float(distance <= 0)
    return float(stats.t.sf(distance / se, freedom))


def _freedom(n: int | None) -> float:
    return math.inf if n is None else max(n - 1, 1)


def _describe(check: Check) -> str:
    error = f" ({check.mcse:.2g})" if check.mcse else ""
    if math.isinf(check.high):
        wanted = f"at least {check.low:.3g}"
    elif math.isinf(check.low):
        wanted = f"at most {check.high:.3g}"
    else:
        wanted = f"{check.low:.3g} to {check.high:.3g}"
    return f"{check.label}: {check.estimate:.3g}{error}, claimed {wanted}"


def _join(*sentences: str) -> str:
    return " ".join(f"{text[0].upper()}{text[1:].removesuffix('.')}." for text in sentences if text)
