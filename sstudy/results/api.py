"""The public face of every analysis.

Each run returns a `Results`, so this module imports the analyses only when they are called.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sstudy.results import overview
from sstudy.results.presenting import Presenting

if TYPE_CHECKING:
    from pathlib import Path

    import pandas as pd

    from sstudy.results.files import PathLike
    from sstudy.results.levels import Factors
    from sstudy.results.measures.estimator import Quantity
    from sstudy.results.sources import InMemory
    from sstudy.study_data import Source, StudyData


class Results(Presenting):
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
            overview.warn_of_history(self._opened)
            overview.warn_of_identical_replications(self._opened)
        return self._opened

    @property
    def name(self) -> str:
        return self.source.outline.name

    @property
    def factors(self) -> list[str]:
        return self.source.outline.factors

    @property
    def outputs(self) -> list[str]:
        return list(self.source.outputs)

    def __repr__(self) -> str:
        return overview.describe(self.source)

    def __reduce__(self) -> tuple[Callable[[StudyData], Results], tuple[StudyData]]:
        return _holding, (self.source.read(details=True),)

    @staticmethod
    def from_frame(
        frame: Any,
        *,
        factors: Factors,
        replication: str | None = None,
        paired: Factors = None,
        replications: int | None = None,
        name: str = "results",
    ) -> Results:
        """Take results made elsewhere, a row per replication. The other columns are the outputs.

        `frame` is a pandas or polars DataFrame, or an Arrow table. Rows with the same `replication`
        count as paired across all factors, unless `paired` lists fewer. A configuration that lacks
        some that its partners have is incomplete. `replications` is the number planned for each.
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

    def unnest(self, outputs: Factors, into: Factors = "term") -> Results:
        """Make the elements of an output the levels of a new factor, `into`.

        Those are the names of a Series or a dict, the positions in an array or a list, or the index
        of a DataFrame, whose columns become outputs. Outputs in a list are matched by their labels.
        """
        from sstudy.results.levels import as_names
        from sstudy.results.reshaping.unnest import unnest

        return _of(unnest(self._in_memory(), as_names(outputs), as_names(into)))

    def assign(self, /, **outputs: Any) -> Results:
        """Add outputs, each a function of all rows: `assign(width=lambda d: d.high - d.low)`."""
        from sstudy.results.reshaping.rows import assign

        return _of(assign(self._in_memory(), outputs))

    def where(self, condition: Callable[[pd.DataFrame], Any] | str) -> Results:
        """Keep some rows: `where(lambda d: d.converged)`. The others count as missing."""
        from sstudy.results.reshaping.rows import where

        return _of(where(self._in_memory(), condition))

    def complete(self, factors: Factors) -> Results:
        """Keep the replications that every level of a factor finished. The others count as missing.

        A value that is NaN for one level becomes NaN for all.
        """
        from sstudy.results.levels import as_names
        from sstudy.results.reshaping.rows import complete

        return _of(complete(self._in_memory(), as_names(factors)))

    def pool(self, factors: Factors) -> Results:
        """Have summaries average over a factor, with the same weight for each of its levels."""
        from sstudy.results.levels import as_names
        from sstudy.results.reshaping.rows import pool

        return _of(pool(self._in_memory(), as_names(factors)))

    def _in_memory(self) -> InMemory:
        from sstudy.results.sources import InMemory

        return InMemory.of(self.source)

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

    def report(
        self,
        path: PathLike,
        *,
        pvalues: Factors = None,
        alpha: float = 0.05,
        estimate: str | None = None,
        truth: Quantity | None = None,
        se: str | None = None,
        ci: tuple[str, str] | None = None,
        df: Quantity | None = None,
        confidence: float = 0.95,
    ) -> Path:
        """Write one HTML file: design, progress, failures, summaries, plots, versions and seed.

        `pvalues` names the outputs that are p-values; by default, those named like "pvalue". With
        `estimate` and the other arguments of `performance`, it shows bias and coverage too.
        """
        from sstudy.results.report.sections import report

        estimator = {"estimate": estimate, "truth": truth, "se": se, "ci": ci, "df": df}
        return report(self.source, path, pvalues, alpha, estimator, confidence)


def _holding(data: StudyData) -> Results:
    from sstudy.results.sources import InMemory

    return _of(InMemory(data))


def _of(source: Source) -> Results:
    results = Results(lambda: source)
    results._opened = source
    return results
