"""Options that several commands share, also those of other packages."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from sstudy.definition.labels import from_json, to_json


class _Duration(click.ParamType):
    name = "time"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        text = str(value).strip().lower()
        if given := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", text):
            return float(given[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[given[2]]
        if given := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
            days, hours, minutes, seconds = (int(part or 0) for part in given.groups())
            return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        if re.fullmatch(r"\d+(\.\d+)?", text):
            return float(text)
        self.fail(f"{value!r} is not a time such as 90 (seconds), 45m, 2.5h or 1-12:00:00.")


DURATION = _Duration()
FILE = click.Path(dir_okay=False, path_type=Path)

db_option = click.option(
    "--db",
    envvar="SSTUDY_DB",
    metavar="PATH|URL",
    help="The store. [default: SSTUDY_DB, or else ./sstudy.db]",
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(min=1),
    help="Worker processes. [default: the allotted cores, or all of the Ray cluster]",
)
ray_option = click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster, or on 'auto'.")
on_change_option = click.option(
    "--on-change",
    type=click.Choice(["refuse", "keep", "redo"]),
    default="refuse",
    show_default=True,
    help="What to do where stored results came from other code.",
)
max_time_option = click.option(
    "--max-time", type=DURATION, help="Start nothing after this long: 90s, 45m, 2.5h, 1-12:00:00."
)
study_argument = click.argument("study", required=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
all_option = click.option(
    "--all", "everything", is_flag=True, help="Everything stored, not only the latest run's grid."
)


def _number_or_name(ctx: Any, param: Any, text: str | None) -> float | str | None:
    with suppress(ValueError):
        return None if text is None else float(text)
    return text


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    output: dict[str, Any] = {"metavar": "OUTPUT"}
    quantity: dict[str, Any] = {"metavar": "NUMBER|NAME", "callback": _number_or_name}
    options = [
        click.option(
            "--pvalues",
            multiple=True,
            callback=lambda ctx, param, names: names or None,
            help="An output that holds p-values.",
            **output,
        ),
        click.option("--alpha", default=0.05, show_default=True, help="The level of tests."),
        click.option("--estimate", help="An estimate, whose bias is wanted.", **output),
        click.option("--truth", help="Its true value, or a factor or output with it.", **quantity),
        click.option("--se", help="Its standard error, for coverage.", **output),
        click.option("--ci", nargs=2, metavar="LOW HIGH", help="Or the outputs with its interval."),
        click.option("--df", help="Degrees of freedom for intervals from --se.", **quantity),
        click.option("--confidence", default=0.95, show_default=True, help="The intervals' level."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def read_level(text: str, known: Iterable[tuple[str, Any]]) -> tuple[str, Any]:
    """Read FACTOR=LEVEL, where the level is JSON, a level as Python prints it, or plain text."""
    factor, has_level, level = text.partition("=")
    if not has_level:
        raise click.BadParameter(f"{text!r} is not of the form FACTOR=LEVEL.")
    labels = [label for name, label in known if name == factor]
    for spell in (to_json, str):
        for label in labels:
            if spell(label) == level:
                return factor, label
    try:
        return factor, from_json(json.loads(level))
    except (ValueError, KeyError):
        return factor, level
