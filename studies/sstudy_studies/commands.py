"""The commands that this package adds. ``sstudy --help`` imports this module: keep it light."""

import os
from pathlib import Path
from typing import Any

import click

from sstudy.cli import options

KINDS = ["two-sample", "independence", "density", "conditional-density", "regression"]


@click.command()
@click.argument("names", metavar="[ID]...", nargs=-1)
@click.option(
    "--scale",
    type=click.Choice(["smoke", "laptop", "full"]),
    default="laptop",
    show_default=True,
    help="smoke only checks that everything runs; full is the paper's grid.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="reproduction",
    show_default=True,
    help="Folder for the tables, figures, comparison.csv and index.html.",
)
@click.option(
    "--add",
    "added",
    metavar="[LABEL=]MODULE:NAME",
    multiple=True,
    help="Put your own test or estimator into the experiments that suit it. MODULE may be a .py "
    "file; a name from `sstudy methods` needs none. May be repeated.",
)
@click.option("--list", "only_list", is_flag=True, help="Show each item's state and cost.")
@click.option("--no-run", is_flag=True, help="Draw from what is stored, and simulate nothing.")
@click.option(
    "--db",
    envvar="SSTUDY_DB",
    metavar="PATH|URL",
    help="The store.  [default: $SSTUDY_DB, or sstudy.db inside --out]",
)
@options.workers_option
@options.ray_option
@options.on_change_option
@options.max_time_option
def reproduce(
    names: tuple[str, ...],
    added: tuple[str, ...],
    only_list: bool,
    no_run: bool,
    db: str | None,
    out: Path,
    **settings: Any,
) -> None:
    """Reproduce the thesis' tables and figures, and compare them with the printed ones.

    An ID is an item, such as table-2 or figure-6, or a whole experiment. With none, every item
    of the papers is built. The same command resumes an interrupted run. It exits with 1 if
    anything failed or remains to be run; a number that differs from the paper is no failure.
    """
    from sstudy_studies.reproduction import catalogue
    from sstudy_studies.reproduction.additions import load_addition, narrow
    from sstudy_studies.reproduction.build import Request, build
    from sstudy_studies.reproduction.listing import HEADER, list_items

    if no_run and settings["on_change"] == "redo":
        raise click.UsageError("--on-change redo has to simulate, so it cannot go with --no-run.")
    known, broken = catalogue.discover()
    for message in broken:
        click.echo(f"Warning: {message}", err=True)
    chosen = known if only_list and not names else catalogue.select(known, names)
    additions = [load_addition(text) for text in added]
    chosen = narrow(chosen, additions, keep_others=bool(names))
    request = Request(
        out=out,
        db=db or os.fspath(out / "sstudy.db"),
        additions=additions,
        simulate=not (no_run or only_list),
        **settings,
    )
    if only_list:
        _print_table(HEADER, list_items(chosen, request))
        total = sum(
            one.cpu_minutes.get(request.scale, 0) for one in chosen if one.in_paper or names
        )
        click.echo(
            f"An experiment's items share its cost: {total:,.1f} CPU minutes in all at the "
            f"{request.scale} scale."
        )
    elif not build(chosen, request, tell=click.echo) or (broken and not names):
        raise SystemExit(1)


@click.command()
@click.option("--kind", type=click.Choice(KINDS), help="Show only methods of this kind.")
def methods(kind: Any) -> None:
    """List the registered tests and estimators."""
    import sstudy_methods

    _print_table(
        ["name", "kind", "prefers", "needs", "summary"],
        [
            [method.name, method.kind, method.device, method.extra or "", method.summary]
            for method in sstudy_methods.available(kind)
        ],
    )


def _print_table(header: list[str], rows: list[list[str]]) -> None:
    """Print a line per row, whatever the terminal's width, so that it can be searched."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in [header, *rows]:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
