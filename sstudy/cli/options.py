"""Options that several commands share, also those of other packages."""

import re
from typing import Any

import click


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
