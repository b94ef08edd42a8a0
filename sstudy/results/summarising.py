"""The methods of `Results` that make summaries. They import the analyses when called."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from sstudy.errors import StudyError
from sstudy.results.messages import listing

if TYPE_CHECKING:
    import pandas as pd

    from sstudy.results.levels import Factors
    from sstudy.results.measures.estimator import Quantity
    from sstudy.results.measures.pairs import Reference
    from sstudy.study_data import Source, StudyData

Alphas = float | Sequence[float]


class Summarising:
    @property
    def source(self) -> Source:
        raise NotImplementedError

    def _read(self, *names: object) -> StudyData:
        from sstudy.results.sources import read_named

        return read_named(self.source, names)

    def _summarise(
        self,
        names: Collection[object],
        summary: Callable[[StudyData], pd.DataFrame],
        reference: Reference | None = None,
        *,
        confidence: float,
    ) -> pd.DataFrame:
        from sstudy.results.levels import with_settings
        from sstudy.results.sources import summarise

        return with_settings(
            summarise(self.source, names, summary, reference), confidence=confidence
        )

    def _at_each_alpha(
        self,
        alpha: Alphas | None,
        output: str,
        summary: Callable[[StudyData, Any], pd.DataFrame],
        reference: Reference | None = None,
        *,
        confidence: float,
    ) -> pd.DataFrame:
        from sstudy.results.measures.summaries import at_each_alpha

        return self._summarise(
            [output],
            lambda data: at_each_alpha(data, alpha, summary),
            reference,
            confidence=confidence,
        )

    def summary(self, outputs: Factors = None, *, confidence: float = 0.95) -> pd.DataFrame:
        """Return the mean of each output named, or of each numeric one, in each configuration.

        An output that is True or False is summarised as a rate.
        """
        from sstudy.results.levels import as_names
        from sstudy.results.measures.summaries import summary

        names = as_names(outputs) or self.source.numeric_outputs()
        if not names and self.source.n_done.any():
            raise StudyError(
                f"No output holds single numbers; the outputs are {listing(self.source.outputs)}. "
                "Results.frame() has the values themselves."
            )
        return self._summarise(
            names, lambda data: summary(data, names, confidence), confidence=confidence
        )

    def rejection_rate(
        self, output: str, alpha: Alphas = 0.05, *, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Return the share of p-values that are at most `alpha`, with Wilson's interval.

        `alpha` may be a list, which gives a row for each.

        `bound_low` and `bound_high` count no missing replication, and every one, as a rejection.
        At a rate of 0 or 1, where the usual `mcse` would be zero, it comes from the interval.
        """
        from sstudy.results.measures.summaries import rejection_rate

        return self._at_each_alpha(
            alpha,
            output,
            lambda data, at: rejection_rate(data, output, at, confidence),
            confidence=confidence,
        )

    def performance(
        self,
        estimate: str,
        truth: Quantity,
        *,
        se: str | None = None,
        ci: tuple[str, str] | None = None,
        df: Quantity | None = None,
        reference: Reference | None = None,
        null_value: float = 0.0,
        measures: Factors = None,
        quantiles: float | Sequence[float] = (),
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Return an estimator's bias, precision and coverage: a row per configuration and measure.

        Parameters
        ----------
        estimate, se
            The outputs that hold the estimate and its standard error.
        truth
            The true value: a number, the factor or output that holds it, or a function that takes
            factors by name, as in `lambda term: BETA[term]`.
        ci
            The outputs that hold an interval's lower and upper limit. Without it, intervals are
            made from `se` at `confidence`: normal, or Student's with `df` degrees of freedom.
        reference
            The method that `relative_precision` compares with, as in `{"method": "OLS"}`.
        null_value
            `power` is the share of intervals that leave this out.
        measures
            The measures wanted; by default, all that the arguments allow.
        quantiles
            Adds those quantiles of the estimate, as measures such as "quantile_0.9".
        """
        from sstudy.results.levels import as_names
        from sstudy.results.measures.estimator import Estimator
        from sstudy.results.measures.performance import performance

        def measure(data: StudyData) -> pd.DataFrame:
            return performance(
                Estimator(data, estimate, truth, se=se, ci=ci, df=df, confidence=confidence),
                reference=reference,
                null_value=null_value,
                measures=as_names(measures),
                quantiles=[quantiles] if isinstance(quantiles, int | float) else quantiles,
                confidence=confidence,
            )

        return self._summarise(
            [estimate, truth, se, df, *as_names(ci)], measure, reference, confidence=confidence
        )

    def statistic(
        self,
        function: Callable[[pd.DataFrame], Any],
        *,
        resamples: int = 200,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Return any function of each configuration's rows, with a bootstrap error.

        The function gets them as in `frame()`, and returns a number, as in
        `lambda d: d.V.sum() / d.R.sum()`, or a dict of numbers, which become measures.
        """
        from sstudy.results.levels import with_settings
        from sstudy.results.measures.bootstrap import statistic
        from sstudy.results.sources import InMemory

        summary = statistic(InMemory.of(self.source), function, resamples, confidence)
        return with_settings(summary, confidence=confidence)

    def differences(
        self,
        output: str,
        reference: Reference,
        *,
        alpha: Alphas | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Return each configuration's mean, or rejection rate at `alpha`, less the reference's.

        `reference` is as in `{"method": "OLS"}`. If that factor is paired, the difference is taken
        within each replication and the counts are of pairs; otherwise they are of both sides.
        """
        from sstudy.results.measures.differences import differences

        return self._at_each_alpha(
            alpha,
            output,
            lambda data, at: differences(data, output, reference, at, confidence),
            reference,
            confidence=confidence,
        )

    def size_adjusted_power(
        self, output: str, null: Reference, *, alpha: Alphas = 0.05, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Return the power at the `critical_pvalue` that rejects `alpha` of the null replications.

        `null` is as in `{"shift": 0}`. The error includes that of the cut-off, and the counts
        include the null replications.
        """
        from sstudy.results.measures.adjusted_power import size_adjusted_power

        return self._at_each_alpha(
            alpha,
            output,
            lambda data, at: size_adjusted_power(data, output, null, at, confidence),
            null,
            confidence=confidence,
        )

    def calibration(
        self, output: str, *, alpha: Alphas = 0.05, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Check null p-values at all levels at once, beside their rejection rate at `alpha`.

        The `verdict` is "liberal" or "conservative" where the ECDF leaves the simultaneous band,
        and "consistent" otherwise. The steps of an exact discrete test are not held against it.
        """
        from sstudy.results.measures.calibration import calibration

        return self._at_each_alpha(
            alpha,
            output,
            lambda data, at: calibration(data, output, at, confidence),
            confidence=confidence,
        )
