"""The commands that need a study's code."""

import os
import re
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import sstudy
from sstudy.cli.options import (
    DURATION,
    db_option,
    max_time_option,
    on_change_option,
    ray_option,
    read_level,
    workers_option,
)
from sstudy.definition.script import load_file
from sstudy.errors import StudyError, suggestion

if TYPE_CHECKING:
    from sstudy import Study

target_argument = click.argument("target", metavar="FILE[:NAME]")


@click.command()
@target_argument
@db_option
@workers_option
@ray_option
@on_change_option
@max_time_option
@click.option("--shard", metavar="I/N", help="Run only share I of N, with I from 1 to N.")
@click.option("--lease", type=DURATION, help="Silence after which others take over. [default: 60s]")
@click.option(
    "--check/--no-check",
    default=True,
    help="Run a sample of replications again, to see that they repeat.",
)
@click.option("--estimate", is_flag=True, help="Run a short pilot, and predict the hours left.")
def run(target: str, db: str | None, estimate: bool, **given: Any) -> None:
    """Run or resume the studies in FILE, or only NAME.

    Exits with 1 if replications failed or remain.
    """
    _fix_order_of_sets()
    from sstudy.execution.options import RunOptions
    from sstudy.execution.run import Launch
    from sstudy.store.schema import open_store

    options = {name: value for name, value in given.items() if value is not None}
    is_complete = True
    studies, db = _load(target, db)
    for study in studies:
        if estimate:
            click.echo(f"{study.name}: {study.estimate(db, **options)}")
            continue
        with (
            Launch(study.design, RunOptions(**options)) as launch,
            open_store(db, create=True) as database,
        ):
            outcome = launch.run(database)
        if failure := outcome.first_failure:
            click.echo(
                f"\n{failure.described()}\n\n`sstudy failures` lists all failures.", err=True
            )
        is_complete &= outcome.done == outcome.planned
        if "max_time" in options:
            options["max_time"] = max(options["max_time"] - launch.seconds(), 1e-9)
    sys.exit(0 if is_complete else 1)


@click.command()
@target_argument
@click.argument("levels", nargs=-1, metavar="[FACTOR=LEVEL]...")
@click.option("--replication", "-r", type=click.IntRange(min=0), required=True)
@click.option(
    "--pdb", "debug", is_flag=True, help="Enter the debugger where an exception is raised."
)
@click.option("--step", help="Print this step's value instead.")
def replay(
    target: str, levels: tuple[str, ...], replication: int, debug: bool, step: str | None
) -> None:
    """Run one replication in the foreground, and print its outputs. Nothing is stored."""
    _fix_order_of_sets()
    from sstudy.tools.replay import replay

    studies, _ = _load(target, None)
    if len(studies) > 1:
        raise StudyError(f"Name one study, as FILE:NAME: {[study.name for study in studies]}.")
    known = [level[:2] for level in studies[0].design.grid.levels]
    factors = dict(read_level(level, known) for level in levels)
    factors |= {"step": step} if step else {}
    try:
        click.echo(repr(replay(studies[0].design, replication, factors, in_copy=False)))
    except Exception as error:
        if not debug or isinstance(error, StudyError):
            raise
        import pdb

        traceback.print_exc()
        pdb.post_mortem(error.__traceback__)
        sys.exit(1)


@click.command()
@target_argument
@db_option
@workers_option
@ray_option
@click.option("--sample", type=click.IntRange(min=1), default=100, show_default=True)
def verify(target: str, db: str | None, **options: Any) -> None:
    """Run a random sample of stored replications again, and report any that differ.

    Exits with 1 if one does.
    """
    _fix_order_of_sets()
    is_same = True
    studies, db = _load(target, db)
    for study in studies:
        differences = study.verify(db, **options)
        if not differences.empty:
            is_same = False
            # Every digit, or a difference in the last ones would show as 0.
            layout = {"max_rows": 60, "max_colwidth": 60, "float_format": str}
            click.echo(differences.to_string(index=False, **layout))
    sys.exit(0 if is_same else 1)


def _fix_order_of_sets() -> None:
    if "PYTHONHASHSEED" not in os.environ:
        # Start again, so that sets of strings have the same order in every run.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})


def _load(target: str, db: str | None) -> "tuple[list[Study], str | None]":
    """Return the studies, and their store: that of --db, or else the one that the file names."""
    path, name = target, ""
    if not Path(target).is_file() and ":" in target:
        path, _, name = target.rpartition(":")
    if not Path(path).is_file() or Path(path).suffix != ".py":
        raise StudyError(f"There is no Python file {path}.")
    loaded = load_file(Path(path))
    if re.search(r"\b[Ss]tudy\(|\.run\(", loaded.unread):
        click.echo(
            f"Warning: {path} was read only up to its first run. To reach the studies after it, "
            'put the runs under `if __name__ == "__main__":`.',
            err=True,
        )
    if click.get_current_context().get_parameter_source("db") is not ParameterSource.COMMANDLINE:
        db = loaded.db or db
    return _choose(loaded.objects, path, name), db


def _choose(objects: dict[str, Any], path: str, name: str) -> "list[Study]":
    found = {key: value for key, value in objects.items() if isinstance(value, sstudy.Study)}
    if name in found and name:
        return [found[name]]
    # Of a study and its `replace`, the later one counts.
    by_name = {study.name: study for study in found.values()}
    if not by_name:
        raise StudyError(f"{path} defines no study: put @sstudy.study(...) above a function.")
    if name and name not in by_name:
        raise StudyError(
            f"{path} has no study {name!r}, only {[*by_name]}.{suggestion(name, by_name)}"
        )
    return [by_name[name]] if name else list(by_name.values())


COMMANDS = [run, replay, verify]
