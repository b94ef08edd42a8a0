"""What one ``sstudy reproduce`` was asked for, and the study that this makes of an experiment."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sstudy import Results, Study
from sstudy.errors import StudyError
from sstudy.store.address import parse_address
from sstudy.store.plans import study_names
from sstudy.store.schema import open_store
from sstudy_studies.experiment import Experiment, Scale
from sstudy_studies.reproduction.additions import Addition


@dataclass(frozen=True, kw_only=True)
class Request:
    """The command's options."""

    out: Path
    db: str
    scale: Scale = "laptop"
    additions: Sequence[Addition] = ()
    simulate: bool = True
    workers: int | None = None
    ray: str | None = None
    on_change: Literal["refuse", "keep", "redo"] = "refuse"
    max_time: float | None = None

    def studies(self, experiment: Experiment) -> tuple[Study, Study]:
        """Return the experiment's study without the added methods, and with them."""
        assert experiment.study is not None
        bundled = experiment.study(self.scale, {})
        added = {one.label: one.call for one in self.additions if one.kind == experiment.accepts}
        # A label that is in use would put the user's method in the place of the paper's.
        taken = {level.label for level in bundled.design.grid.levels if level.is_object}
        if clashes := sorted(taken.intersection(added), key=str):
            raise StudyError(
                f"The label {clashes[0]!r} is in use in {experiment.name}. "
                "Choose another with --add LABEL=module:name."
            )
        return bundled, experiment.study(self.scale, added) if added else bundled

    def stored_studies(self) -> list[str]:
        file = parse_address(self.db).file
        if file and not file.exists():
            return []
        with open_store(self.db) as database:
            return study_names(database)

    def stored(self, study: Study) -> Results:
        return study.results(self.db, on_change="keep" if self.on_change == "keep" else "refuse")


@dataclass(frozen=True, kw_only=True)
class Completion:
    """How many of a study's replications are in the store."""

    n_planned: int
    n_done: int
    n_failed: int

    @classmethod
    def of(cls, results: Results) -> "Completion":
        counts = results.progress()[["n_planned", "n_done", "n_failed"]].sum()
        return cls(**{str(name): int(count) for name, count in counts.items()})

    @property
    def is_complete(self) -> bool:
        return self.n_done == self.n_planned

    def __str__(self) -> str:
        if self.is_complete:
            return "done"
        if not self.n_done + self.n_failed:
            return "not run"
        failed = f", {self.n_failed:,} failed" if self.n_failed else ""
        return f"{self.n_done:,} of {self.n_planned:,} done{failed}"
