"""The methods of `Results` that make tables and plots. They import those when called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sstudy.columns import own_column
from sstudy.errors import StudyError
from sstudy.results.summarising import Alphas, Summarising
from sstudy.results.tables.table import Table
from sstudy.results.text import join

if TYPE_CHECKING:
    import pandas as pd

    from sstudy.results.levels import Factors
    from sstudy.results.measures.estimator import Quantity
    from sstudy.results.measures.pairs import Reference
    from sstudy.results.plots import Figure
    from sstudy.results.plots.ecdf import Band
    from sstudy.results.plots.measures import Guide


class Presenting(Summarising):
    def table(
        self,
        output: str | Sequence[str] | pd.DataFrame,
        *,
        alpha: Alphas | None = None,
        caption: str | None = None,
        **options: Any,
    ) -> Table:
        """Tabulate a summary, outputs' means, or rejection rates at `alpha`, as "0.803 (0.035)".

        The options are those of `Table.from_summary`.
        """
        from sstudy.results import conventions
        from sstudy.results.naming import Names

        summary = self._summarised(output, alpha=alpha)
        if caption is None:
            shown = conventions.choose(summary, options.get("measures"))
            caption = Names(shown, options.get("labels")).quantity(shown)
            if alpha is not None:
                caption = _rate_name(summary)
            elif caption and not _is_summary(output):
                caption = join(["Mean of ", caption])
        return Table.from_summary(summary, caption=caption, **options)

    def plot_mean(self, output: str, x: str, *, confidence: float = 0.95, **options: Any) -> Figure:
        """Plot an output's mean against the factor `x`, with the options of `plot_estimates`."""
        from sstudy.results.naming import Names
        from sstudy.results.plots import plot_estimates

        summary = self.summary(output, confidence=confidence)
        name = Names(summary, options.get("labels")).quantity(summary)
        options.setdefault("ylabel", join(["Mean of ", name]))
        return plot_estimates(summary, x, **options)

    def plot_power(
        self, output: str, x: str, *, alpha: Alphas = 0.05, confidence: float = 0.95, **options: Any
    ) -> Figure:
        """Plot the rejection rate against the factor `x`, with the options of `plot_estimates`.

        Each of several alphas gets a row of panels, unless the layout gives "alpha" a place.
        """
        from sstudy.results.plots import plot_estimates

        rates = self.rejection_rate(output, alpha, confidence=confidence)
        level = own_column(rates.columns, "alpha")
        options.setdefault("ylabel", _rate_name(rates))
        options.setdefault("ylim", (-0.03, 1.03))
        options.setdefault("guide", None if x == level else level)
        return plot_estimates(rates, x, **options)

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

        return plot_lollipop(
            self._summarised(summary, confidence=options.get("confidence")), y, **options
        )

    def plot_nested_loop(
        self, summary: str | pd.DataFrame, loops: Factors = None, **options: Any
    ) -> Figure:
        """Plot a summary, or an output's mean, with the options of `plots.plot_nested_loop`."""
        from sstudy.results.plots import plot_nested_loop

        return plot_nested_loop(
            self._summarised(summary, confidence=options.get("confidence")), loops, **options
        )

    def plot_heatmap(self, summary: str | pd.DataFrame, x: str, y: str, **options: Any) -> Figure:
        """Plot a summary, or an output's mean, with the options of `plots.plot_heatmap`."""
        from sstudy.results.plots import plot_heatmap

        return plot_heatmap(self._summarised(summary), x, y, **options)

    def plot_estimate_vs_se(
        self, estimate: str, se: str, *, guide: Guide = None, n_labels: int = 3, **layout: Any
    ) -> Figure:
        """Plot each replication's standard error against its estimate, to find bad fits.

        A panel's `n_labels` most extreme points carry their replication number. `guide` draws a
        line at the true value: a number, or the factor that holds it.
        """
        from sstudy.results.plots.diagnostics import plot_estimate_vs_se

        data = self._read(estimate, se)
        return plot_estimate_vs_se(data, estimate, se, guide=guide, n_labels=n_labels, **layout)

    def plot_bland_altman(
        self,
        output: str,
        reference: Reference,
        *,
        confidence: float = 0.95,
        n_labels: int = 3,
        **layout: Any,
    ) -> Figure:
        """Plot each method's difference from a paired reference against the mean of the two.

        The limits of agreement would hold the share `confidence` of normal differences. A panel's
        `n_labels` most extreme points carry their replication number.
        """
        from sstudy.results.plots.diagnostics import plot_bland_altman

        return plot_bland_altman(
            self._read(output),
            output,
            reference,
            confidence=confidence,
            n_labels=n_labels,
            **layout,
        )

    def plot_distributions(
        self, output: str, y: Factors, *, guide: Guide = None, **layout: Any
    ) -> Figure:
        """Plot an output's histogram, quartiles, mean and outliers, on a line per level of `y`.

        `guide` draws a line at the true value: a number, or the factor that holds it.
        """
        from sstudy.results.plots.distributions import plot_distributions

        return plot_distributions(self._read(output), output, y, guide=guide, **layout)

    def _summarised(
        self,
        what: str | Sequence[str] | pd.DataFrame,
        *,
        alpha: Alphas | None = None,
        confidence: float | None = None,
    ) -> pd.DataFrame:
        """Return a ready summary as it is, and otherwise make one."""
        if alpha is not None and not isinstance(what, str):
            raise StudyError(
                "`alpha` goes with the name of one output that holds p-values. A ready summary "
                "has its own."
            )
        if _is_summary(what):
            return what
        confidence = 0.95 if confidence is None else confidence
        if alpha is not None and isinstance(what, str):
            return self.rejection_rate(what, alpha, confidence=confidence)
        return self.summary(what, confidence=confidence)


def _is_summary(what: object) -> bool:
    return not isinstance(what, str | list | tuple)


def _rate_name(rates: pd.DataFrame) -> str:
    from sstudy.results.levels import setting

    alpha = setting(rates, "alpha")
    return "Rejection rate" if alpha is None else f"Rejection rate at {alpha:g}"
