"""One self-contained HTML page about any study."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sstudy.columns import COUNT_COLUMNS
from sstudy.errors import IncompleteWarning
from sstudy.results import levels, overview, tidy
from sstudy.results.files import PathLike, suffix_of, write_text
from sstudy.results.measures import outputs, summaries
from sstudy.results.measures.usable_rows import Shortfall, UsableRows, is_incomplete
from sstudy.results.messages import listing, require_probability
from sstudy.results.plots import Figure
from sstudy.results.report import page
from sstudy.results.report.plots import Arrangement
from sstudy.results.sources import read_named
from sstudy.results.tables.pivot import estimates, stub
from sstudy.results.tables.table import Table
from sstudy.study_data import Source, StudyData

MAX_ROWS, MAX_OUTPUTS, MAX_MESSAGES, MAX_LEVELS = 500, 20, 20, 30
_MAX_MESSAGE, _MAX_TRACEBACK = 300, 20_000
_PVALUE_NAME = re.compile(r"p|(.*[\W_])?p[\W_]?val(ue)?s?([\W_].*|\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Section:
    title: str
    table: Table
    shortfall: str
    images: dict[str, bytes]


@dataclass(frozen=True)
class FailureSummary:
    kind: str
    message: str
    count: int
    first: str
    traceback: str


def report(source: Source, path: PathLike, pvalues: levels.Factors, alpha: float) -> Path:
    suffix_of(path, (".html", ".htm"))
    require_probability("alpha", alpha)
    numeric = source.numeric_outputs()
    named = [name for name in numeric if _PVALUE_NAME.fullmatch(str(name))][:MAX_OUTPUTS]
    data = read_named(source, [*levels.as_names(pvalues), *named, *numeric[:MAX_OUTPUTS]])
    tests = [name for name in named if outputs.could_be_pvalues(data, name)]
    tests = tests if pvalues is None else levels.as_names(pvalues)
    shown = list(dict.fromkeys([*tests, *numeric]))[:MAX_OUTPUTS]
    with warnings.catch_warnings():
        # The page says so itself, beside each summary.
        warnings.simplefilter("ignore", IncompleteWarning)
        sections = list(_sections(data, shown, tests, alpha))
    failures, n_other_failures = _failures(data)
    html = page.render(
        '{% extends "report.html" %}',
        title=data.name,
        progress=overview.progress(source),
        is_finished=len(data.finished) >= data.n_planned.sum(),
        mixed_versions=overview.mixed_versions(data),
        design=_design(data),
        unfinished=_unfinished(source),
        failures=failures,
        n_other_failures=n_other_failures,
        warnings=_warnings(data),
        sections=sections,
        left_out=[name for name in source.outputs if name not in shown],
        seed=data.seed,
        versions=_versions(data),
        runs=_runs(data),
    )
    return write_text(path, html)


def _sections(
    data: StudyData, shown: list[str], tests: list[str], alpha: float
) -> Iterator[Section]:
    arrangement = Arrangement(data)
    for output in shown:
        if output in tests:
            title = f"{output}: rejection rate at {alpha:g}"
            rates = summaries.rejection_rate(data, output, alpha, 0.95)
            curves = arrangement.estimates(rates, ylabel="Rejection rate", guide=alpha)
            ecdf = arrangement.ecdf(summaries.pvalue_sample(data, output))
            yield _section(title, rates, {title: curves, f"{output}: ECDF": ecdf})
        title = f"{output}: {'share of True' if outputs.is_flag(data, output) else 'mean'}"
        means = summaries.summary(data, [output], 0.95).drop(columns="output")
        figure = None if output in tests else arrangement.estimates(means, ylabel=str(output))
        spread = arrangement.values(UsableRows(data, outputs.numbers(data, output)), output)
        yield _section(title, means, {title: figure, f"{output}: histogram": spread})


def _section(title: str, summary: pd.DataFrame, figures: dict[str, Figure | None]) -> Section:
    head = summary.head(MAX_ROWS)
    columns: dict[str, list] = {"estimate (MCSE)": estimates(head, digits=None)}
    columns |= {name: head[name].tolist() for name in COUNT_COLUMNS}
    return Section(
        title=title,
        table=_by_configuration(summary, columns),
        shortfall=str(Shortfall.of(summary)),
        images={text: figure.to_png() for text, figure in figures.items() if figure is not None},
    )


def _by_configuration(summary: pd.DataFrame, columns: dict[str, list]) -> Table:
    factors = levels.keys_of(summary)
    cells = [stub(summary[factor].head(MAX_ROWS)) for factor in factors] + list(columns.values())
    rows = list(zip(*cells, strict=True))
    return Table([*factors, *columns], rows, notes=_cut(len(summary), MAX_ROWS, "configurations"))


def _cut(total: int, limit: int, what: str) -> list[str]:
    return [f"The first {limit:,} of {total:,} {what}."] if total > limit else []


def _design(data: StudyData) -> Table:
    rows = []
    for factor, column in data.configurations.items():
        firsts = levels.first_rows(levels.encode(column)[0])
        texts = levels.label(column.take(firsts[:MAX_LEVELS])) + ["…"] * (len(firsts) > MAX_LEVELS)
        rows.append([factor, len(firsts), ", ".join(texts)])
    low, high = data.n_planned.min(), data.n_planned.max()
    planned = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    notes = [f"Configurations: {len(data.configurations):,}. Replications of each: {planned}."]
    if data.paired:
        notes.append(f"Paired on {listing(data.paired)}: the levels share their random numbers.")
    if data.unrepeatable:
        notes.append(
            f"Not repeatable: {listing(data.unrepeatable)}. The same seed gives other values."
        )
    return Table(["factor", "count", "levels"], rows, notes=notes)


def _unfinished(source: Source) -> Table:
    progress = tidy.progress(source)
    behind = progress[is_incomplete(progress.assign(n_nan=0))]
    counts = {
        name: behind[name].head(MAX_ROWS).tolist() for name in COUNT_COLUMNS if name in behind
    }
    return _by_configuration(behind, counts)


def _failures(data: StudyData) -> tuple[list[FailureSummary], int]:
    """Return the commonest failures, and how many others there are."""
    failures = tidy.with_factors(data, data.failures)
    kinds = levels.group(failures, ["failure_kind", "failure_message"])
    firsts = levels.first_rows(kinds)
    common = []
    for kind, count in pd.Series(kinds).value_counts().head(MAX_MESSAGES).items():
        first = failures.take([firsts[kind]])
        common.append(
            FailureSummary(
                kind=first["failure_kind"].item(),
                message=_shortened(first["failure_message"].item()),
                count=count,
                first=levels.describe(first, [*data.configurations, "replication"])[0],
                traceback=first["traceback"].fillna("").item()[-_MAX_TRACEBACK:],
            )
        )
    return common, len(failures) - sum(failure.count for failure in common)


def _shortened(message: str) -> str:
    return message[:_MAX_MESSAGE] + "…" * (len(message) > _MAX_MESSAGE)


def _warnings(data: StudyData) -> Table:
    counts = data.warnings.groupby("warning")["n_warnings"].agg(["size", "sum"])
    common = counts.sort_values("size", ascending=False, kind="stable").head(MAX_MESSAGES)
    return Table(
        ["warning", "replications", "times"],
        [(_shortened(text), *numbers) for text, *numbers in common.itertuples(name=None)],
        notes=_cut(len(counts), MAX_MESSAGES, "different warnings"),
    )


def _versions(data: StudyData) -> Table:
    used = overview.versions(data)
    return Table(["library", "versions"], [(name, ", ".join(v)) for name, v in used.items()])


def _runs(data: StudyData) -> Table:
    rows = [(f"{run.started:%Y-%m-%d %H:%M %Z}".strip(), run.host) for run in data.runs[:MAX_ROWS]]
    return Table(["run started", "host"], rows, notes=_cut(len(data.runs), MAX_ROWS, "runs"))
