"""The public face of every analysis.

Each run returns a `Results`, so this module imports the analyses only when they are called.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from sstudy.errors import StudyError
from sstudy.results import overview
from sstudy.results.messages import listing
from sstudy.results.tables.table import Table

if TYPE_CHECKING:
    from pathlib import Path

    import pandas as pd

    from sstudy.results.files import PathLike
    from sstudy.results.levels import Factors
    from sstudy.results.measures.estimator import Quantity
    from sstudy.results.measures.pairs import Reference
    from sstudy.results.plots import Figure
    from sstudy.results.plots.ecdf import Band
    from sstudy.study_data import Source, StudyData


class Results:
    """The results of one study, as they were when this object was made.

    A summary is a DataFrame with the factors, `estimate`, its Monte Carlo standard error `mcse`,
    an interval `ci_low` to `ci_high`, and the counts `n_planned`, `n_done`, `n_failed` and `n_nan`.
    It uses finite values only, and gives an `IncompleteWarning` if that leaves any out.

    Plots take `hue`, `style`, `row` and `col`, each a factor or a list of factors, and the other
    options of `sstudy.results.plots.Layout`. They return a Matplotlib figure.
    """

    def __init__(self, open_source: Callable[[], Source]) -> None:
        self._open = open_source
        self._opened: Source | None = None

    @property
    def source(self) -> Source:
        if self._opened is None:
            self._opened = self._open()
            overview.warn_of_mixed_versions(self._opened.outline)
            overview.warn_of_identical_replications(self._opened)
        return self._opened

    @property
    def name(self) -> str:
        return self.source.outline.name

    @property
    def factors(self) -> list[str]:
        return list(self.source.outline.configurations.columns)

    @property
    def outputs(self) -> list[str]:
        return list(self.source.outputs)

    def __repr__(self) -> str:
        return overview.describe(self.source)

    def __reduce__(self) -> tuple[Callable[[StudyData], Results], tuple[StudyData]]:
        return _holding, (self.source.read(details=True),)

    def _read(self, *names: object) -> StudyData:
        from sstudy.results.sources import read_named

        return read_named(self.source, names)

    def _summarise(
        self,
        names: Collection[object],
        summary: Callable[[StudyData], pd.DataFrame],
        reference: Reference | None = None,
    ) -> pd.DataFrame:
        from sstudy.results.sources import summarise

        return summarise(self.source, names, summary, reference)

    @staticmethod
    def from_frame(
        frame: pd.DataFrame,
        *,
        factors: Factors,
        replication: str | None = None,
        paired: Factors = None,
        replications: int | None = None,
        name: str = "results",
    ) -> Results:
        """Take results made elsewhere, a row per replication. The other columns are the outputs.

        Rows with the same `replication` count as paired across all factors, unless `paired` lists
        fewer. `replications` is the number planned for each configuration, if rows are missing.
        """
        from sstudy.results.from_frame import from_frame

        return _holding(
            from_frame(
                frame,
                factors=factors,
                replication=replication,
                paired=paired,
                replications=replications,
                name=name,
            )
        )

    def filter(self, /, **levels: Any) -> Results:
        """Keep some configurations: `filter(n=100, test=["KS", "MW"], b=lambda b: b > 0)`."""
        from sstudy.results.levels import matching

        return _of(self.source.subset(matching(self.source.outline.configurations, levels)))

    def frame(self, details: bool = False) -> pd.DataFrame:
        """Return a row per finished replication: factors, `replication` and outputs.

        `details` adds `elapsed_seconds`, each step's seconds and `ran_on`, which
        differ from run to run.
        """
        from sstudy.results.tidy import frame

        return frame(self.source.read(details=details), details)

    def progress(self) -> pd.DataFrame:
        """Return each configuration's `n_planned`, `n_done` and `n_failed`."""
        from sstudy.results.tidy import progress

        return progress(self.source)

    def failures(self) -> pd.DataFrame:
        """Return a row per failed replication, with its kind, message and traceback."""
        from sstudy.results.tidy import with_factors

        return with_factors(self.source.outline, self.source.outline.failures)

    def warnings(self) -> pd.DataFrame:
        """Return a row per replication and warning that it gave, with how often."""
        from sstudy.results.tidy import with_factors

        return with_factors(self.source.outline, self.source.outline.warnings)

    def export(self, path: PathLike, *, details: bool = False) -> Path:
        """Write `frame(details)` as .csv or .parquet. If that fails, an older file is kept."""
        from sstudy.results.export import export

        return export(self.source, path, details)

    def summary(self, outputs: Factors = None, *, confidence: float = 0.95) -> pd.DataFrame:
        """Return the mean of each output named, or of each numeric one, in each configuration.

        An output that is True or False is summarised as a rate.
        """
        from sstudy.results.levels import as_names
        from sstudy.results.measures.summaries import summary

        names = as_names(outputs) or self.source.numeric_outputs()
        if not names and self.source.n_done.any():
            raise StudyError(
                f"No output holds single numbers; the outputs are {listing(self.outputs)}. "
                "Results.frame() has the values themselves."
            )
        return self._summarise(names, lambda data: summary(data, names, confidence))

    def rejection_rate(
        self, output: str, alpha: float = 0.05, *, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Return the share of p-values that are at most `alpha`, with Wilson's interval.

        `bound_low` and `bound_high` count no missing replication, and every one, as a rejection.
        At a rate of 0 or 1, where the usual `mcse` would be zero, it comes from the interval.
        """
        from sstudy.results.measures.summaries import rejection_rate

        return self._summarise(
            [output], lambda data: rejection_rate(data, output, alpha, confidence)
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
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Return an estimator's bias, precision and coverage: a row per configuration and measure.

        Parameters
        ----------
        estimate, se
            The outputs that hold the estimate and its standard error.
        truth
            The true value: a number, or the factor or output that holds it.
        ci
            The outputs that hold an interval's lower and upper limit. Without it, intervals are
            made from `se` at `confidence`: normal, or Student's with `df` degrees of freedom.
        reference
            The method that `relative_precision` compares with, as in `{"method": "OLS"}`.
        null_value
            `power` is the share of intervals that leave this out.
        measures
            The measures wanted; by default, all that the arguments allow.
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
                confidence=confidence,
            )

        return self._summarise([estimate, truth, se, df, *as_names(ci)], measure, reference)

    def differences(
        self,
        output: str,
        reference: Reference,
        *,
        alpha: float | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Return each configuration's mean, or rejection rate at `alpha`, less the reference's.

        `reference` is as in `{"method": "OLS"}`. If that factor is paired, the difference is taken
        within each replication and the counts are of pairs; otherwise they are of both sides.
        """
        from sstudy.results.measures.differences import differences

        return self._summarise(
            [output],
            lambda data: differences(data, output, reference, alpha, confidence),
            reference,
        )

    def size_adjusted_power(
        self, output: str, null: Reference, *, alpha: float = 0.05, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Return the power at the `critical_pvalue` that rejects `alpha` of the null replications.

        `null` is as in `{"shift": 0}`. The error includes that of the cut-off, and the counts
        include the null replications.
        """
        from sstudy.results.measures.adjusted_power import size_adjusted_power

        return self._summarise(
            [output], lambda data: size_adjusted_power(data, output, null, alpha, confidence), null
        )

    def calibration(
        self, output: str, *, alpha: float = 0.05, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Check null p-values at all levels at once, beside their rejection rate at `alpha`.

        The `verdict` is "liberal" or "conservative" where the ECDF leaves the simultaneous band,
        and "consistent" otherwise. The steps of an exact discrete test are not held against it.
        """
        from sstudy.results.measures.calibration import calibration

        return self._summarise([output], lambda data: calibration(data, output, alpha, confidence))

    def report(self, path: PathLike, *, pvalues: Factors = None, alpha: float = 0.05) -> Path:
        """Write one HTML file: design, progress, failures, summaries, plots, versions and seed.

        `pvalues` names the outputs that are p-values; by default, those named like "pvalue".
        """
        from sstudy.results.report.sections import report

        return report(self.source, path, pvalues, alpha)

    def table(
        self,
        output: str,
        *,
        alpha: float | None = None,
        rows: Factors = None,
        columns: Factors = None,
        digits: int | None = None,
        labels: Mapping[str, str] | None = None,
        caption: str | None = None,
    ) -> Table:
        """Tabulate an output's mean, or its rejection rate at `alpha`, as "0.803 (0.035)"."""
        if alpha is None:
            summary, what = self.summary(output), f"Mean of {output}"
        else:
            summary, what = self.rejection_rate(output, alpha), f"Rejection rate at {alpha:g}"
        return Table.from_summary(
            summary,
            rows=rows,
            columns=columns,
            digits=digits,
            labels=labels,
            caption=what if caption is None else caption,
        )

    def plot_mean(self, output: str, x: str, *, confidence: float = 0.95, **options: Any) -> Figure:
        """Plot an output's mean against the factor `x`, with the options of `plot_estimates`."""
        from sstudy.results.plots import plot_estimates

        summary = self.summary(output, confidence=confidence)
        options = {"ylabel": f"Mean of {output}"} | options
        return plot_estimates(summary, x, confidence=confidence, **options)

    def plot_power(
        self, output: str, x: str, *, alpha: float = 0.05, confidence: float = 0.95, **options: Any
    ) -> Figure:
        """Plot the rejection rate against the factor `x`, with the options of `plot_estimates`."""
        from sstudy.results.plots import plot_estimates

        rates = self.rejection_rate(output, alpha, confidence=confidence)
        ylabel = f"Rejection rate at {alpha:g}"
        options = {"ylabel": ylabel, "guide": alpha, "ylim": (-0.03, 1.03), **options}
        return plot_estimates(rates, x, confidence=confidence, **options)

    def plot_pvalues(
        self,
        output: str,
        *,
        band: Band = "pointwise",
        up_to: float = 1.0,
        confidence: float = 0.95,
        **layout: Any,
    ) -> Figure:
        """Plot the ECDF of each configuration's p-values, from 0 to `up_to`.

        `band` is "pointwise" (Wilson's, around each curve), "null" (simultaneous, around the
        diagonal) or None.
        """
        from sstudy.results.measures.summaries import pvalue_sample
        from sstudy.results.plots.ecdf import plot_ecdf

        sample = pvalue_sample(self._read(output), output)
        return plot_ecdf(sample, band=band, confidence=confidence, up_to=up_to, **layout)

    def plot_zip(
        self,
        estimate: str,
        truth: Quantity,
        *,
        se: str | None = None,
        ci: tuple[str, str] | None = None,
        df: Quantity | None = None,
        confidence: float = 0.95,
        **layout: Any,
    ) -> Figure:
        """Plot the intervals of `performance`, ranked by |z|, in a panel per configuration."""
        from sstudy.results.measures.estimator import Estimator
        from sstudy.results.plots.zip import plot_zip

        estimator = Estimator(
            self._read(estimate, truth, se, df, *(ci or ())),
            estimate,
            truth,
            se=se,
            ci=ci,
            df=df,
            confidence=confidence,
        )
        return plot_zip(estimator, confidence, **layout)

    def plot_lollipop(self, summary: str | pd.DataFrame, y: Factors, **options: Any) -> Figure:
        """Plot a summary, or an output's mean, with the options of `plots.plot_lollipop`."""
        from sstudy.results.plots import plot_lollipop

        return plot_lollipop(self._summarised(summary, options), y, **options)

    def plot_nested_loop(
        self, summary: str | pd.DataFrame, loops: Factors = None, **options: Any
    ) -> Figure:
        """Plot a summary, or an output's mean, with the options of `plots.plot_nested_loop`."""
        from sstudy.results.plots import plot_nested_loop

        return plot_nested_loop(self._summarised(summary, options), loops, **options)

    def _summarised(self, summary: str | pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
        if isinstance(summary, str):
            return self.summary(summary, confidence=options.get("confidence", 0.95))
        return summary


def _holding(data: StudyData) -> Results:
    from sstudy.results.sources import InMemory

    return _of(InMemory(data))


def _of(source: Source) -> Results:
    results = Results(lambda: source)
    results._opened = source
    return results
