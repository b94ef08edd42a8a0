"""Column names that results use. A factor can take none of them; an output, none of a frame's."""

DETAIL_COLUMNS = ("elapsed_seconds", "ran_on")

# `load(all=True)` adds this factor where a configuration was redone with other code.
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
