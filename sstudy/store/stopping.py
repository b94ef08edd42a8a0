"""How many replications each configuration needs, where `precision` decides that."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from sstudy.definition.precision import Tally, checkpoints
from sstudy.store.database import Database
from sstudy.store.outcomes import hopeless, read_blocks, results_of
from sstudy.store.plans import Plan
from sstudy.store.records import Block
from sstudy.store.values import as_list, as_matrix, kinds_of

# Sums are taken over fixed stretches, so that they do not depend on how the rows were stored.
_ROWS_PER_STRETCH = 2**20


@dataclass
class _Progress:
    tallies: dict[str, dict[object, Tally]]
    reached: int = 0
    verdicts: list[bool] = field(default_factory=list)
    """Whether it was precise at each checkpoint that it has reached."""


class Stopping:
    """It remembers what it has read, so each row is read once, and only its outputs with a rule."""

    def __init__(self, database: Database, plan: Plan) -> None:
        self._database = database
        self._plan = plan
        self._progress: dict[int, _Progress] = {}

    def targets(self, groups: Iterable[list[int]] | None = None) -> dict[int, int]:
        """Return the counts that are needed as far as is known now, of all or of some groups."""
        plan = self._plan
        targets = dict(plan.caps) if groups is None else {}
        for group in plan.groups if groups is None else groups:
            given_up = hopeless(self._database, dict.fromkeys(group, 0), plan.give_up_after)
            checkpoint = self._deciding_checkpoint([at for at in group if at not in given_up])
            targets |= {at: min(plan.caps[at], checkpoint) for at in group}
        return targets

    def _deciding_checkpoint(self, group: list[int]) -> int:
        """Return the first checkpoint that a group has not reached, or at which it is precise."""
        for number, checkpoint in enumerate(checkpoints(self._plan.precision)):
            verdicts = [self._verdict(at, number, checkpoint) for at in group]
            if None in verdicts or all(verdicts):
                break
        return checkpoint

    def _verdict(self, configuration: int, number: int, checkpoint: int) -> bool | None:
        precision, cap = self._plan.precision, self._plan.caps[configuration]
        if cap <= checkpoint:
            return self._is_settled(configuration, cap) or None
        progress = self._progress.setdefault(configuration, _Progress({n: {} for n in precision}))
        if number == len(progress.verdicts):
            if not self._is_settled(configuration, checkpoint):
                return None
            for start in range(progress.reached, checkpoint, _ROWS_PER_STRETCH):
                stop = min(start + _ROWS_PER_STRETCH, checkpoint)
                self._add(
                    progress, [*read_blocks(self._database, configuration, start, stop, precision)]
                )
            progress.reached = checkpoint
            progress.verdicts.append(
                all(
                    bool(tallies) and all(map(precision[name].is_met, tallies.values()))
                    for name, tallies in progress.tallies.items()
                )
            )
        return progress.verdicts[number]

    def _is_settled(self, configuration: int, stop: int) -> bool:
        database = self._database
        sql = "SELECT COUNT(*) FROM sstudy_failure WHERE is_retried = 0 AND configuration = ? "
        [(n_failed,)] = database.query(sql + "AND replication < ?", configuration, stop)
        return results_of(database).count({configuration: stop}).total() + n_failed >= stop

    def _add(self, progress: _Progress, blocks: list[Block]) -> None:
        for name, rule in self._plan.precision.items():
            elements: dict[object, list[np.ndarray]] = {}
            for element, values in self._elements(blocks, name):
                elements.setdefault(element, []).append(values[np.isfinite(values)])
            for element, pieces in elements.items():
                rule.add(
                    progress.tallies[name].setdefault(element, Tally()), np.concatenate(pieces)
                )

    def _elements(self, blocks: list[Block], name: str) -> Iterator[tuple[object, np.ndarray]]:
        for column in (block.outputs[name] for block in blocks if name in block.outputs):
            if not self._plan.is_elementwise and kinds_of(column) & {"ndarray", "list"}:
                column = [x if isinstance(x, int | float) else None for x in as_list(column)]
            names, matrix = as_matrix(column)
            yield from zip(names, matrix.T, strict=True)


def targets_of(database: Database, plan: Plan) -> dict[int, int]:
    return Stopping(database, plan).targets()
