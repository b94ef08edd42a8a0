"""Column names that results use.

A factor can take none of FRAME_COLUMNS and SUMMARY_COLUMNS, so those two never grow. Any other
column of ours yields to the user's of the same name, and takes a trailing underscore.
"""

import re
from collections.abc import Container, Iterable

DETAIL_COLUMNS = ("elapsed_seconds", "ran_on")

# `load(all=True)` adds this factor where results come from code that does not belong together.
GENERATION = "code_generation"

FRAME_COLUMNS = frozenset({"replication", GENERATION, *DETAIL_COLUMNS})

COUNT_COLUMNS = ("n_planned", "n_done", "n_failed", "n_nan")

SUMMARY_COLUMNS = frozenset(
    {
        "output",
        "measure",
        "estimate",
        "mcse",
        "ci_low",
        "ci_high",
        "bound_low",
        "bound_high",
        "std_dev",
        "critical_pvalue",
        "p_liberal",
        "p_conservative",
        "verdict",
        *COUNT_COLUMNS,
        "failure_kind",
        "failure_message",
        "traceback",
        "warning",
        "n_warnings",
    }
)

# What a summary was made with. Where one varies, it tells rows apart as a factor does.
SETTINGS = ("confidence", "alpha")
LEFT_OUT = "n_left_out"

# A detail of each row, where the rows come from several versions of the code.
VERSION = "code_version"


def free_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def own_column(columns: Iterable[str], name: str) -> str | None:
    """Find one of SETTINGS or LEFT_OUT in a summary. Unlike a factor, it stands after the rest."""
    is_past_factors = False
    for column in columns:
        if is_past_factors and re.fullmatch(f"{name}_*", str(column)):
            return column
        is_past_factors |= column in ("estimate", "n_planned")
    return None
