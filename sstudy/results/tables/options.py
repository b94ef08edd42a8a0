"""Options that may be given once for a table, or for each of its measures and outputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from sstudy.results import levels
from sstudy.results.conventions import CONVENTIONS, convention, quantities
from sstudy.results.messages import unknown


def by_name(option: Any) -> Any:
    """Read a list of names as a request for each of them."""
    return dict.fromkeys(option, True) if isinstance(option, list | tuple | set) else option


def require_known(option: Any, argument: str, summary: pd.DataFrame) -> None:
    known = [name for key in quantities(summary) for name in levels.encode(summary[key])[1]]
    for name in option if isinstance(option, Mapping) else ():
        # Our own names always pass, so that one mapping can serve all the tables of a paper.
        if name not in known and not ("measure" in summary and convention(name, summary)):
            choices = dict.fromkeys([*known, *(CONVENTIONS if "measure" in summary else ())])
            raise unknown(f"measure or output (for `{argument}`)", name, choices)


def for_each_row(option: Any, summary: pd.DataFrame) -> list[Any]:
    """Return each row's choice, or None. That for its measure goes before that for its output."""
    if not isinstance(option, Mapping):
        return [option] * len(summary)
    choices = [None] * len(summary)
    for key in quantities(summary):
        choices = [
            option.get(n, old) for n, old in zip(summary[key].tolist(), choices, strict=True)
        ]
    return choices
