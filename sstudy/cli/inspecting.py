"""The commands that need only a store."""

import dataclasses
import json
import shlex
from pathlib import Path
from typing import Any

import click

import sstudy
from sstudy.cli.options import (
    FILE,
    all_option,
    db_option,
    json_option,
    report_options,
    study_argument,
)
from sstudy.definition.labels import describe, labels_of, to_json
from sstudy.store.failures import FailureGroup, failure_groups
from sstudy.store.merge import merge_store
from sstudy.store.plans import latest_plans
from sstudy.store.schema import open_store
from sstudy.store.status import Status, status_of


@click.command()
@study_argument
@db_option
@json_option
def status(study: str | None, db: str | None, as_json: bool) -> None:
    """Show how far the stored studies have come. This works while they run."""
    with open_store(db) as database:
        rows = [dataclasses.asdict(status_of(database, p)) for p in latest_plans(database, study)]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    names = [field.name for field in dataclasses.fields(Status) if field.name != "elsewhere"]
    lines = [names, *([row["study"], *(f"{row[n]:,}" for n in names[1:])] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *counts in lines:
        click.echo("  ".join([name.ljust(widths[0]), *map(str.rjust, counts, widths[1:])]))
    for row in rows:
        if row["elsewhere"]:
            click.echo(
                f"{row['study']}: these are the counts of the latest run's grid. The store holds "
                f"{row['elsewhere']:,} more results; see `sstudy history` and `export --all`."
            )


@click.command()
@study_argument
@db_option
@json_option
@click.option("--limit", type=click.IntRange(min=1), default=20, help="Distinct failures to show.")
def failures(study: str | None, db: str | None, as_json: bool, limit: int) -> None:
    """Show the failed replications, alike ones together, with a traceback for each kind."""
    with open_store(db) as database:
        groups = [
            g for plan in latest_plans(database, study) for g in failure_groups(database, plan)
        ]
    if as_json:
        records = [
            {
                "study": group.study,
                "factors": json.loads(key),
                "replications": replications,
                "kind": group.example.kind,
                "message": group.example.message,
                "traceback": group.example.traceback,
            }
            for group in groups
            for key, replications in group.replications.items()
        ]
        click.echo(json.dumps(records, indent=2))
        return
    for group in groups[:limit]:
        click.echo(_describe_group(group))
    if len(groups) > limit:
        click.echo(f"{len(groups) - limit:,} more distinct failures: raise --limit, or use --json.")
    if not groups:
        click.echo("No failures.")


@click.command()
@study_argument
@db_option
@all_option
@click.option("--out", "-o", type=FILE, required=True, help="A .csv or .parquet file.")
def export(study: str | None, db: str | None, everything: bool, out: Path) -> None:
    """Write a row per finished replication to CSV or Parquet."""
    sstudy.load(db, study, all=everything).export(out)
    click.echo(f"Wrote {out}.")


@click.command()
@study_argument
@db_option
@all_option
@click.option("--out", "-o", type=FILE, default="report.html", show_default=True)
@report_options
def report(study: str | None, db: str | None, everything: bool, out: Path, **options: Any) -> None:
    """Write one self-contained HTML page about a study."""
    sstudy.load(db, study, all=everything).report(out, **options)
    click.echo(f"Wrote {out}.")


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@db_option
@click.option("--study", help="Copy only this study.")
def merge(sources: tuple[str, ...], db: str | None, study: str | None) -> None:
    """Copy the studies of other stores into --db, dropping duplicates and refusing conflicts."""
    for source in sources:
        open_store(source).close()
    with open_store(db, create=True) as destination:
        for source in sources:
            with open_store(source) as origin:
                for merged in merge_store(origin, destination, study):
                    click.echo(
                        f"{merged.study}: {merged.added:,} results added from "
                        f"{origin.address.shown}; {merged.duplicates:,} were there already."
                    )


def _describe_group(group: FailureGroup) -> str:
    lines = [f"{group.study}: {group.count:,} x {group.example.kind}"]
    for key, numbers in list(group.replications.items())[:5]:
        shown = ", ".join(map(str, numbers[:10])) + (", ..." if len(numbers) > 10 else "")
        lines.append(f"  {describe(labels_of(key))}: replication {shown}")
    if len(group.replications) > 5:
        lines.append(f"  and {len(group.replications) - 5:,} more configurations")
    labels = labels_of(next(iter(group.replications)))
    levels = [f"{factor}={to_json(label)}" for factor, label in labels.items()]
    words = [f"FILE:{group.study}", "-r", str(group.example.replication), *levels]
    lines += [group.example.described(), f"To debug: sstudy replay {shlex.join(words)}", ""]
    return "\n".join(lines)


COMMANDS = [status, failures, export, report, merge]
