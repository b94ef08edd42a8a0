"""One self-contained HTML page about any study."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from sstudy.columns import COUNT_COLUMNS, LEFT_OUT, own_column
from sstudy.errors import IncompleteWarning, StudyError
from sstudy.results import levels, overview, tidy
from sstudy.results.files import PathLike, suffix_of, write_text
from sstudy.results.measures import outputs, summaries
from sstudy.results.measures.estimator import Estimator
from sstudy.results.measures.performance import performance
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
_MEASURES = {
    "bias": "bias",
    "empirical_se": "empirical SE",
    "rmse": "root mean squared error",
    "model_se": "model SE",
    "coverage": "coverage",
}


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


def report(
    source: Source,
    path: PathLike,
    pvalues: levels.Factors,
    alpha: float,
    estimator: dict[str, Any],
    confidence: float,
) -> Path:
    suffix_of(path, (".html", ".htm"))
    require_probability("alpha", alpha)
    numeric = source.numeric_outputs()
    named = [name for name in numeric if outputs.PVALUE_NAME.fullmatch(str(name))][:MAX_OUTPUTS]
    data = read_named(source, [*levels.as_names(pvalues), *named, *numeric[:MAX_OUTPUTS]])
    tests = [name for name in named if outputs.could_be_pvalues(data, name)]
    tests = tests if pvalues is None else levels.as_names(pvalues)
    shown = list(dict.fromkeys([*tests, *numeric]))[:MAX_OUTPUTS]
    with warnings.catch_warnings():
        # The page says so itself, beside each summary.
        warnings.simplefilter("ignore", IncompleteWarning)
        sections = [
            *_performance(source, estimator, confidence),
            *_sections(data, shown, tests, alpha, confidence),
        ]
    failures, n_other_failures = _failures(data)
    html = page.render(
        '{% extends "report.html" %}',
        title=data.name,
        progress=overview.progress(source),
        is_finished=len(data.finished) >= data.n_planned.sum(),
        notices=[*filter(None, _notices(data))],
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


def _notices(data: StudyData) -> Iterator[str]:
    yield (mixed_code := overview.mixed_code(data))
    if len({run.is_kept for run in data.runs}) > 1 and not mixed_code:
        yield 'Some results were kept with on_change="keep", and not checked against later ones.'
    yield overview.mixed_versions(data)
    yield overview.elsewhere(data.n_elsewhere)


def _performance(source: Source, given: dict[str, Any], confidence: float) -> Iterator[Section]:
    if all(value is None for value in given.values()):
        return
    if given["estimate"] is None or given["truth"] is None:
        raise StudyError("For bias and coverage, the report needs both `estimate` and `truth`.")
    data = read_named(source, [*given.values(), *levels.as_names(given["ci"])])
    estimator, arrangement = Estimator(data, **given, confidence=confidence), Arrangement(data)
    lacking = {"model_se": estimator.se is None, "coverage": estimator.interval is None}
    measures = [measure for measure in _MEASURES if not lacking.get(measure)]
    found = performance(
        estimator,
        reference=None,
        null_value=0,
        measures=measures,
        quantiles=(),
        confidence=confidence,
    )
    guides = {"bias": 0, "coverage": confidence}
    for measure in measures:
        rows = found[found["measure"] == measure].drop(columns="measure").reset_index(drop=True)
        rows = levels.with_settings(rows, confidence=confidence)
        name = _MEASURES[measure] + f" of {100 * confidence:g}% intervals" * (measure == "coverage")
        title, figure = f"{given['estimate']}: {name}", None
        if measure in guides:
            figure = arrangement.estimates(rows, ylabel=measure.title(), guide=guides[measure])
        yield _section(title, rows, {title: figure})


def _sections(
    data: StudyData, shown: list[str], tests: list[str], alpha: float, confidence: float
) -> Iterator[Section]:
    arrangement = Arrangement(data)
    for output in shown:
        if output in tests:
            title = f"{output}: rejection rate at {alpha:g}"
            rates = summaries.rejection_rate(data, output, alpha, confidence)
            rates = levels.with_settings(rates, confidence=confidence)
            curves = arrangement.estimates(rates, ylabel="Rejection rate", guide=alpha)
            is_independent = set(data.pooled).isdisjoint(data.paired)
            ecdf = (
                arrangement.ecdf(summaries.pvalue_sample(data, output)) if is_independent else None
            )
            yield _section(title, rates, {title: curves, f"{output}: ECDF": ecdf})
        title = f"{output}: {'share of True' if outputs.is_flag(data, output) else 'mean'}"
        means = summaries.summary(data, [output], confidence).drop(columns="output")
        means = levels.with_settings(means, confidence=confidence)
        figure = None if output in tests else arrangement.estimates(means, ylabel=str(output))
        spread = arrangement.values(UsableRows(data, outputs.numbers(data, output)), output)
        yield _section(title, means, {title: figure, f"{output}: histogram": spread})


def _section(title: str, summary: pd.DataFrame, figures: dict[str, Figure | None]) -> Section:
    head = summary.head(MAX_ROWS)
    columns: dict[str, list] = {"estimate (MCSE)": estimates(head, digits=None)}
    columns |= _counts(head)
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
    if data.pooled:
        notes.append(f"Summaries are averages over {listing(data.pooled)}.")
    if data.unrepeatable:
        notes.append(
            f"Not repeatable: {listing(data.unrepeatable)}. The same seed gives other values."
        )
    return Table(["factor", "count", "levels"], rows, notes=notes)


def _unfinished(source: Source) -> Table:
    progress = tidy.progress(source)
    behind = progress[is_incomplete(progress.assign(n_nan=0))]
    return _by_configuration(behind, _counts(behind.head(MAX_ROWS)))


def _counts(rows: pd.DataFrame) -> dict[str, list]:
    names = [*COUNT_COLUMNS, own_column(rows.columns, LEFT_OUT)]
    return {name: rows[name].tolist() for name in names if name and name in rows}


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
    rows = [
        (f"{run.started:%Y-%m-%d %H:%M %Z}".strip(), run.host, run.code_version, run.commit)
        for run in data.runs[:MAX_ROWS]
    ]
    header = ["run started", "host", "code version", "git commit (+: edited)"]
    return Table(header, rows, notes=_cut(len(data.runs), MAX_ROWS, "runs"))
