"""The commands about a study's past: `history`, `redo`, `retry` and `archive`."""

import json
from pathlib import Path
from typing import Any

import click

import sstudy
from sstudy.cli.options import (
    FILE,
    all_option,
    db_option,
    json_option,
    read_level,
    report_options,
    study_argument,
)
from sstudy.definition.labels import labels_of
from sstudy.store.configurations import keys_of
from sstudy.store.plans import latest_plan, latest_plans, study_names
from sstudy.store.records import FAILURE_KINDS
from sstudy.store.requeue import redo_configurations, retry_failures
from sstudy.store.schema import open_store


@click.command()
@study_argument
@db_option
@click.option("--kind", type=click.Choice(FAILURE_KINDS), help="Only failures of this kind.")
def retry(study: str | None, db: str | None, kind: str | None) -> None:
    """Queue the failed replications again, with the same seeds, for the next run."""
    with open_store(db, write=True) as database:
        for plan in latest_plans(database, study):
            count = retry_failures(database, plan.configurations, kind)
            click.echo(f"{plan.study}: {count:,} failed replications queued for the next run.")


@click.command()
@click.argument("levels", nargs=-1, metavar="FACTOR=LEVEL...")
@db_option
@click.option("--study", help="Needed if the store holds several.")
@click.option("--all", "everything", is_flag=True, help="Redo the whole grid.")
def redo(levels: tuple[str, ...], db: str | None, study: str | None, everything: bool) -> None:
    """Have the next run start some configurations afresh. Their results so far stay stored."""
    if bool(levels) == everything:
        raise click.UsageError("Choose configurations, as in method=A n=10 n=20, or give --all.")
    with open_store(db, write=True) as database:
        plan = latest_plan(database, study)
        keys = keys_of(database, plan.configurations).values()
        known = [level for key in keys for level in labels_of(key).items()]
        where: dict[str, list[Any]] = {}
        for factor, level in (read_level(text, known) for text in levels):
            where.setdefault(factor, []).append(level)
        count = redo_configurations(database, plan.study, keys, where)
    click.echo(f"{plan.study}: the next run starts {count:,} configurations afresh.")


@click.command()
@study_argument
@db_option
@json_option
@click.option("--diff", is_flag=True, help="Show how the source changed from run to run.")
@click.option("--source", "number", type=int, metavar="RUN", help="Print the source of this run.")
def history(
    study: str | None, db: str | None, as_json: bool, diff: bool, number: int | None
) -> None:
    """Show the runs and the versions of the code, with what changed."""
    from sstudy.tools.history import RunLog

    with open_store(db) as database:
        logs = [RunLog(database, name) for name in study_names(database, study)]
        if as_json:
            click.echo(json.dumps([run for log in logs for run in log.records], indent=2))
            return
        for log in logs:
            click.echo(log.describe(diff) if number is None else log.source_text(number))


@click.command()
@study_argument
@db_option
@all_option
@click.option("--out", "-o", type=FILE, help="A .zip file. [default: STUDY.zip]")
@report_options
def archive(
    study: str | None, db: str | None, everything: bool, out: Path | None, **report: Any
) -> None:
    """Write one zip for a referee: results, source, versions, report and how to verify them."""
    from sstudy.tools.archive import archive

    results = sstudy.load(db, study, all=everything)
    with open_store(db) as database:
        click.echo(f"Wrote {archive(database, results, out, report)}.")


COMMANDS = [history, retry, redo, archive]
