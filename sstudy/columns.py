"""Column names that results use, and that factors and outputs therefore cannot."""

FRAME_COLUMNS = frozenset({"replication", "elapsed_seconds", "ran_on"})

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
        "n_planned",
        "n_done",
        "n_failed",
        "n_nan",
        "failure_kind",
        "failure_message",
        "traceback",
        "warning",
        "n_warnings",
    }
)
