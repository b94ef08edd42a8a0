"""The context check: whether a new interpreter gives what the user's own process gives."""

import math
import os
import random
import sys
import time
from collections.abc import Callable

from sstudy.errors import CheckError, StudyError, WorkerError
from sstudy.execution.checks.budget import Budget
from sstudy.execution.checks.findings import Findings, Restart
from sstudy.execution.checks.judge import Difference, Judge, Repeater
from sstudy.execution.checks.rows import Row, affordable
from sstudy.execution.checks.script import Script
from sstudy.execution.checks.stretches import ProcessRecord, Stretch
from sstudy.execution.messages import Place
from sstudy.execution.workers import Workers
from sstudy.fingerprint.code import Code
from sstudy.fingerprint.script_top import only_defines

_MOST_ROWS, _USUAL_SECONDS = 100, 0.15
# The first comparison shows that the script's state has reached the workers: it may take longer.
_LONGEST_FIRST_SECONDS = 5
_SET_ORDER_SECONDS, _SET_ORDER_PATIENCE = 0.5, 60
_SET_ADVICE = "Sort the set, use `sstudy run`, or start Python with PYTHONHASHSEED=0."


class ContextCheck:
    def __init__(
        self,
        workers: Workers,
        findings: Findings,
        judge: Judge,
        budget: Budget,
        script: Callable[[str], Script],
        code: Code,
    ) -> None:
        self._fingerprinter = code.fingerprinter
        self._workers = workers
        self._findings = findings
        self._judge = judge
        self._budget = budget
        self._script = script
        self._is_needed = False
        self._n_compared = 0
        self._covered: set[int] = set()
        self._warm_up: float | None = None
        is_fixed = os.environ.get("PYTHONHASHSEED", "random") not in ("random", "0")
        self._has_random_set_order = bool(sys.flags.hash_randomization) and not is_fixed
        self._import_seconds = min(time.process_time(), _LONGEST_FIRST_SECONDS)

    @property
    def is_missing(self) -> bool:
        return self._is_needed and not self._n_compared and not self._findings.exempt()

    def check(self, made: list[Stretch], worker: Repeater, process: ProcessRecord) -> None:
        if self._workers.are_copies(self._findings.mode.start):
            if self._has_random_set_order and (
                process.n_rows > 1 or self._findings.mode.is_isolated
            ):
                self._check_set_order(made, worker)
        elif new := [one for one in made if one.task.configuration not in self._covered]:
            self._is_needed = not self._findings.notes.by_set_order
            if found := self._compare_with_script(_some_rows(new), process):
                self._act_on(found, worker, process)

    def _compare_with_script(self, rows: list[Row], process: ProcessRecord) -> Difference | None:
        if not rows or (script := self._script(rows[0].device)).hardware != process.hardware:
            return None
        longest = self._budget.left() - (self._warm_up or 0)
        if self._warm_up is None:
            longest = max(longest, _LONGEST_FIRST_SECONDS)
        rows = affordable([r for r in rows if script.can_run(r.seconds)], _USUAL_SECONDS, longest)
        if not rows:
            return None
        expected, began = sum(row.seconds for row in rows), time.monotonic()
        with self._budget.spending(expected):
            n_compared, found = self._judge.compare(
                rows,
                script,
                longest + expected,
                ignored=self._findings.notes.by_set_order,
                is_comparable=lambda _, report: _agree(report.versions, process.versions),
            )
        self._warm_up = max(time.monotonic() - began - expected, 0)
        self._n_compared += n_compared
        # One quick row says little about a flag or a count.
        if len(rows) > 1 or expected > _USUAL_SECONDS:
            self._covered.update(row.task.configuration for row in rows[:n_compared])
        return found

    def _act_on(self, found: Difference, worker: Repeater, process: ProcessRecord) -> None:
        judge = self._judge
        if leak := judge.compare([found.row], worker, math.inf).difference:
            return judge.act_on_order(leak, worker, process.changes)
        outputs = found.outputs - self._findings.exempt()
        by_set_order = self._judge.by_set_order(found, worker) if outputs else set()
        if by_set_order and not only_defines(self._fingerprinter):
            raise CheckError(
                f"{_about_sets(by_set_order)}, so workers cannot be checked. {_SET_ADVICE}"
            )
        self._note_set_order(by_set_order)
        if outputs - by_set_order:
            raise CheckError(
                f"{judge.describe(found, 'on a worker', 'in your own process')}. The workers are "
                "new interpreters, which do not execute the top of your script. The likely cause "
                "is a library's setting, a patch, a cache or an environment variable that is set "
                "there. Set it inside the function, or in a module that the function uses."
            )

    def _check_set_order(self, made: list[Stretch], worker: Repeater) -> None:
        """Copies share the script's order of sets, which differs from one start to the next."""
        if not self._judge.has_sets and self._budget.left() < 2 * self._import_seconds + 1:
            return
        if not (rows := affordable(_some_rows(made), _SET_ORDER_SECONDS, self._budget.left())):
            return
        self._has_random_set_order = False
        try:
            found = self._judge.compare(rows, worker, _SET_ORDER_PATIENCE, place=Place(hash_seed=0))
        except (StudyError, WorkerError):
            return  # The study runs only in copies of the user's process.
        if not (outputs := found.difference and self._judge.by_set_order(found.difference, worker)):
            return
        self._note_set_order(outputs)
        if only_defines(self._fingerprinter):
            # New interpreters have one fixed order, and here they lack nothing of the script's.
            raise Restart(_about_sets(outputs), self._findings.mode._replace(start="loaded"))
        self._findings.warn(
            f"{_about_sets(outputs)}, so another run gives other values. {_SET_ADVICE}"
        )

    def _note_set_order(self, outputs: set[str]) -> None:
        with self._findings.changing() as notes:
            notes.by_set_order = sorted({*notes.by_set_order, *outputs})


def _about_sets(outputs: set[str]) -> str:
    names = ", ".join(sorted(outputs))
    return f"the order of a set of strings decides {names}. It differs at each start of Python"


def _some_rows(made: list[Stretch]) -> list[Row]:
    """Take turns among the stretches, so that any prefix covers many configurations."""
    made = random.Random().sample(made, min(len(made), _MOST_ROWS))
    turns = range(_MOST_ROWS // len(made))
    places = [(one, one.done.stop - 1 - turn * one.task.block) for turn in turns for one in made]
    rows = (one.row(replication) for one, replication in places if replication >= one.done.start)
    return [row for row in rows if row]


def _agree(versions: dict[str, str], others: dict[str, str]) -> bool:
    return all(others.get(library, version) == version for library, version in versions.items())
