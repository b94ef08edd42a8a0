"""The methods of `Results` that make tables and plots. They import those when called."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sstudy.results.summarising import Summarising
from sstudy.results.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd

    from sstudy.results.levels import Factors
    from sstudy.results.measures.estimator import Quantity
    from sstudy.results.plots import Figure
    from sstudy.results.plots.ecdf import Band


class Presenting(Summarising):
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
