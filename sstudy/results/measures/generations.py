"""Chooses, among the generations of a reference, the one that a configuration belongs with."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd

from sstudy.errors import SstudyWarning, StudyError
from sstudy.results.messages import warn
from sstudy.versions import conflicts, listed


def of_same_code(
    code: pd.DataFrame, settings: np.ndarray, is_reference: np.ndarray, is_chosen: bool
) -> np.ndarray:
    """Return each configuration's reference, as that stood when the configuration last ran.

    One with other shared code is taken only if it `is_chosen`, by its generation.
    """
    version, first_run, last_run = (code[n].tolist() for n in ("version", "first_run", "last_run"))
    differences = cache(lambda *pair: conflicts(pair))
    candidates = defaultdict(list)
    for at in np.flatnonzero(is_reference).tolist():
        candidates[settings[at]].append(at)
    of, changed, n_apart = np.where(is_reference, np.arange(len(settings)), -1), set[str](), 0
    for at in np.flatnonzero(~is_reference).tolist():
        found = {one: differences(version[at], version[one]) for one in candidates[settings[at]]}
        fitting = [one for one, parts in found.items() if not parts]
        if found and not fitting:
            changed.update(*found.values())
            n_apart += 1
        if fitting := fitting or (list(found) if is_chosen else []):
            earlier = [one for one in fitting if first_run[one] <= last_run[at]]
            of[at] = (
                max(earlier, key=last_run.__getitem__)
                if earlier
                else min(fitting, key=first_run.__getitem__)
            )
    if n_apart:
        message = (
            f"{n_apart:,} configurations were run with other code than their reference: "
            f"{listed(changed)}."
        )
        advice = "Run both with the same code to compare them."
        if not is_chosen and not (of[~is_reference] >= 0).any():
            raise StudyError(f"{message} {advice}")
        effect = (
            "The comparison includes that change." if is_chosen else f"They are left out. {advice}"
        )
        warn(f"{message} {effect}", SstudyWarning)
    return of
