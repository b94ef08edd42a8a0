"""Tells a true difference from an output that never repeats, and finds its likely cause."""

import math
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from sstudy.definition.grid import Grid
from sstudy.definition.labels import describe
from sstudy.errors import CheckError, StudyError, WorkerError
from sstudy.execution.checks.findings import Findings, Restart
from sstudy.execution.checks.rows import FAILURE, Row, rows_of_repeat
from sstudy.execution.messages import FRESH, SAME, Batch, Place, Report
from sstudy.versions import listed

# A flag or a count from an unseeded generator often repeats by chance, and a clock within a second.
_PROOF_SECONDS = 1.2
_REPEATS_OF_MANY_DIGITS = 3
_ROWS_THAT_TELL = 40


class Repeater(Protocol):
    def repeat(self, batch: Batch, place: Place, seconds: float) -> Report: ...


class Difference(NamedTuple):
    row: Row
    reference: Row
    outputs: set[str]


class Comparison(NamedTuple):
    n_compared: int
    difference: Difference | None = None


class Judge:
    def __init__(self, grid: Grid, findings: Findings, *, has_sets: bool) -> None:
        self._grid = grid
        self._findings = findings
        self.has_sets = has_sets
        self._hash_seeds = range(7 if has_sets else 3)

    def compare(
        self,
        rows: Sequence[Row],
        reference: Repeater,
        seconds: float,
        *,
        place: Place = FRESH,
        ignored: Collection[str] = (),
        is_comparable: Callable[[Row, Report], bool] = lambda row, report: True,
    ) -> Comparison:
        """Run the rows again, all in one process, and look into those that differ."""
        deadline, batch = time.monotonic() + seconds, [row.task for row in rows]
        report, n_compared = reference.repeat(batch, place, seconds), 0
        for position, again in enumerate(rows_of_repeat(batch, report)):
            row = rows[position]
            if not again or not is_comparable(row, report):
                continue
            if row.differences(again) - {*ignored, *self._findings.exempt()}:
                if position and n_compared and time.monotonic() > deadline + _PROOF_SECONDS:
                    break
                # At most the first of the batch ran in a fresh process.
                anew = FRESH if place == SAME else place
                is_fresh = not position and place == anew
                fresh = again if is_fresh else _again(reference, row, place=anew)
                if fresh and (found := self.lasting(row, fresh, reference, ignored, anew)):
                    return Comparison(n_compared + 1, found)
            n_compared += bool(row.outputs - {*ignored, *self._findings.exempt()})
        return Comparison(n_compared)

    def lasting(
        self,
        row: Row,
        fresh: Row,
        reference: Repeater,
        ignored: Collection[str] = (),
        place: Place = FRESH,
    ) -> Difference | None:
        """Return the outputs in which fresh processes agree with each other, and not with `row`."""
        began, n_repeats = time.monotonic(), 0
        while outputs := row.differences(fresh) - {*ignored, *self._findings.exempt()}:
            has_digits = any(_has_many_digits(row.first_difference(fresh, n)[2]) for n in outputs)
            is_long_enough = n_repeats and time.monotonic() > began + _PROOF_SECONDS
            if is_long_enough or (has_digits and n_repeats >= _REPEATS_OF_MANY_DIGITS):
                return Difference(row, fresh, outputs)
            # A rounded timing repeats too, and is always longer in a fresh process.
            later = (
                None if n_repeats else _again(reference, row, place=place._replace(is_slowed=True))
            )
            if not (later := later or _again(reference, row, place=place)):
                return None
            self._findings.note_unrepeatable(fresh.differences(later))
            n_repeats += 1
        return None

    def by_set_order(self, found: Difference, reference: Repeater) -> set[str]:
        return self._varying_between_interpreters(found.row, reference, found.outputs)

    def _varying_between_interpreters(
        self, row: Row, reference: Repeater, outputs: set[str], *, same_hash: bool = False
    ) -> set[str]:
        """Return those of `outputs` that the order of sets, or a seed drawn at import, changes."""
        varying: set[str] = set()
        first = None
        for seed in (0, 0) if same_hash else self._hash_seeds:
            try:
                again = _again(reference, row, place=Place(hash_seed=seed))
            except (StudyError, WorkerError):
                break  # The study runs only in copies of the user's process.
            first = first or again
            varying |= first.differences(again) & outputs if first and again else set()
            if varying == outputs:
                break
        return varying

    def act_on_order(
        self, found: Difference, worker: Repeater, changes: Mapping[str, bool]
    ) -> None:
        """Raise what will get it right, or else CheckError."""
        mode, told = self._findings.mode, self.describe(found, "after other replications", "alone")
        if mode.is_isolated:
            # Both were fresh, so something outside the process has changed in between.
            return self._findings.note_unrepeatable(found.outputs)
        if FAILURE in found.reference.outputs:
            again = _again(worker, found.row, place=SAME)
            if again and not again.differences(found.reference):
                # It fails wherever it is repeated, so its first call has left something outside.
                return self._findings.note_unrepeatable({FAILURE})
        if not changes and mode.start != "new":
            varying = self._varying_between_interpreters(
                found.row, worker, found.outputs, same_hash=True
            )
            if varying:
                self._findings.note_unrepeatable(varying)
                why = "Copies of one process would share a generator that a library seeds itself."
                raise Restart(why, mode._replace(start="new"))
        cause = listed(changes) or "a global, a cache or a library's setting"
        if has_counter(found.row, worker, changes) or _counts_calls(found, worker):
            raise CheckError(
                f"{told}. Each replication advances a generator or a counter outside the "
                f"function, probably {cause}, so all workers would repeat the same steps. Draw "
                "from `rng`, or change a copy inside the function."
            )
        why = (
            f"{told}. Replications leave something changed for later ones, probably {cause}. So "
            "each now runs in a fresh process, and finds everything as your script left it. That "
            "is slower: change a copy inside the function, or draw what all replications share "
            "at the top of the script."
        )
        self._findings.warn(why)
        raise Restart(why, mode._replace(is_isolated=True), is_leak=True)

    def describe(self, found: Difference, of_row: str, of_reference: str) -> str:
        replication, value, other = found.row.first_difference(found.reference, min(found.outputs))
        return (
            f"replication {replication} of {describe(self._grid.labels(found.row.task.levels))} "
            f"gives {value} {of_row}, but {other} {of_reference}"
        )


def _again(
    reference: Repeater, row: Row, after: Sequence[int] = (), place: Place = FRESH
) -> Row | None:
    task = row.task
    earlier = (task.calls.start + step * task.block for step in after)
    batch = [*(task._replace(start=at, stop=at + 1) for at in earlier), task]
    rows = list(rows_of_repeat(batch, reference.repeat(batch, place, math.inf)))
    return rows[-1] if len(rows) == len(batch) else None


def _counts_calls(found: Difference, worker: Repeater) -> bool:
    """Say whether the result depends on how many ran before it, and not on which."""
    one, other, both = (_again(worker, found.row, after) for after in ([1], [2], [1, 2]))
    if not (one and other and both):
        return False
    moved = found.reference.differences(one) & found.reference.differences(both)
    return bool((found.outputs & moved & one.differences(both)) - one.differences(other))


def has_counter(row: Row, worker: Repeater, changes: Mapping[str, bool]) -> bool:
    """Say whether a changed object moves on with every replication, whichever that is."""

    def state(*steps: int) -> set[tuple[str, bytes]]:
        starts = (row.task.calls.start + step * row.task.block for step in steps)
        batch = [row.task._replace(start=at, stop=at + 1) for at in starts]
        digests = worker.repeat(batch, Place(tells_state=True), math.inf).state
        return {(name, digest) for name, digest in digests.items() if name in changes}

    alike = state(0) & state(1) if changes else set()
    for steps in ((0, 1), (0, 1, 2)):
        alike -= state(*steps) if alike else set()
    return bool(alike)


def is_telling(row: Row, exempt: Collection[str]) -> bool:
    """Say whether every output has so many digits that it could not agree by chance."""
    names = row.outputs - set(exempt)
    is_long = row.block.stop - row.block.start >= _ROWS_THAT_TELL
    return bool(names) and (
        is_long or all(_has_many_digits(row.shown(name, row.block.start)) for name in names)
    )


def _has_many_digits(shown: str) -> bool:
    return bool(re.search(r"\d\.\d{12}", shown))
