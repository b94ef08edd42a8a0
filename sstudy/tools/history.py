"""Tells a study's runs and the versions of its code."""

import difflib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from sstudy.errors import StudyError
from sstudy.store.configurations import stored_configurations
from sstudy.store.database import Database
from sstudy.store.history import PastRun, StudyHistory
from sstudy.store.outcomes import results_of
from sstudy.store.requeue import FORCED_REDO
from sstudy.store.sources import Source, read_source
from sstudy.versions import listed


class RunLog:
    """`records` has a dict for each run, oldest first."""

    def __init__(self, database: Database, study: str) -> None:
        self._study = study
        self._history = history = StudyHistory(database, study)
        self.runs = list(history.runs.values())
        self.source = cache(lambda digest: read_source(database, digest))
        self._stored = {one.id: one for one in stored_configurations(database, study)}
        self._n_stored, self._n_replaced = Counter[int](), Counter[int]()
        for (at, run), count in results_of(database).count_by_run(self._stored).items():
            self._n_stored[run] += count
            self._n_replaced[run] += 0 if self._stored[at].is_current else count
        self.records = [
            self._record(number, run, before)
            for number, (run, before) in enumerate(
                zip(self.runs, [None, *self.runs], strict=False), 1
            )
        ]

    def _record(self, number: int, run: PastRun, before: PastRun | None) -> dict[str, Any]:
        plan, edition = self._history.plan(run.plan), self._history.editions[run.id]
        added = dropped = renewed = 0
        if before and before.plan != run.plan:
            old, new = (
                {self._stored[at].key: at for at in self._history.plan(one.plan).configurations}
                for one in (before, run)
            )
            added, dropped = len(new.keys() - old), len(old.keys() - new)
            renewed = sum(old.get(key, at) != at for key, at in new.items())
        return {
            "study": self._study,
            "run": number,
            "started": run.started.isoformat(timespec="seconds"),
            "host": run.host,
            "code_version": edition.number,
            "changed": sorted(edition.changed),
            "action": run.notes.action,
            "commit": run.notes.commit,
            "configurations": len(plan.configurations),
            "added": added,
            "dropped": dropped,
            "switched": renewed,
            "planned": sum(plan.replications),
            "stored": self._n_stored[run.id],
            "replaced": self._n_replaced[run.id],
            "libraries": run.libraries,
            "levels": self.source(run.notes.source).levels,
        }

    def describe(self, with_diff: bool = False) -> str:
        lines, shown, latest_version = [f"Study {self._study}"], Source(), 0
        libraries: dict[str, list[str]] = {}
        for run, record in zip(self.runs, self.records, strict=True):
            lines += ["", _heading(run, record)]
            lines += [f"  {line}" for line in _events(record, latest_version)]
            latest_version = max(latest_version, record["code_version"])
            for name, used in run.libraries.items():
                if libraries.setdefault(name, used) != used:
                    lines.append(f"  {name} {', '.join(libraries[name])} is now {', '.join(used)}.")
            libraries |= run.libraries
            if run.notes.source:
                now = self.source(run.notes.source)
                lines += _diff(shown, now) if with_diff and shown.files else []
                shown = now
        return "\n".join(lines)

    def source_text(self, number: int) -> str:
        if not 1 <= number <= len(self.runs):
            raise StudyError(f"Study {self._study!r} has the runs 1 to {len(self.runs)}.")
        if not (digest := self.runs[number - 1].notes.source):
            raise StudyError(f"Run {number} of {self._study!r} did not store its source.")
        texts = _texts(self.source(digest))
        return "\n".join(f"# ---- {name} ----\n{text}" for name, text in texts.items())


def _heading(run: PastRun, record: dict[str, Any]) -> str:
    commit = run.notes.commit
    edits = " with uncommitted edits" * commit.endswith("+")
    return (
        f"Run {record['run']}, {run.started:%Y-%m-%d %H:%M} UTC, on {run.host}: code version "
        f"{record['code_version']}" + f", git {commit[:12]}{edits}" * bool(commit)
    )


def _events(record: dict[str, Any], latest_version: int) -> Iterator[str]:
    if record["changed"]:
        verb = "Changed" if record["code_version"] > latest_version else "Changed back"
        yield f"{verb}: {listed(record['changed'])}."
    if record["action"] == "keep":
        yield 'Earlier results were kept (on_change="keep").'
    if record["action"] == FORCED_REDO:
        yield f"`redo` set aside the results of {record['switched']:,} configurations."
        return
    words = {"added": "added", "dropped": "dropped", "switched": "in another generation"}
    changes = ", ".join(f"{record[key]:,} {word}" for key, word in words.items() if record[key])
    yield (
        f"Asked for {record['planned']:,} replications in {record['configurations']:,} "
        f"configurations{f' ({changes})' * bool(changes)}. Stored {record['stored']:,}"
        + f", of which {record['replaced']:,} are now set aside" * bool(record["replaced"])
        + "."
    )


def _texts(source: Source) -> dict[str, str]:
    levels = "".join(f"# {level}: {text}\n" for level, text in source.levels.items())
    return source.files | ({"object levels": levels} if levels else {})


def _diff(before: Source, now: Source) -> Iterator[str]:
    old, new = _texts(before), _texts(now)
    for name in old | new:
        left, right = (texts.get(name, "").splitlines() for texts in (old, new))
        yield from (
            f"    {line}" for line in difflib.unified_diff(left, right, name, name, lineterm="")
        )
