"""Make one table or figure: its files, and the verdicts on its numbers and claims."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sstudy import Results
from sstudy.errors import IncompleteWarning
from sstudy.results import Table
from sstudy.results.plots import save_figure
from sstudy_studies.experiment import Claim, FigureItem, Item, NotComparable, TableItem
from sstudy_studies.reproduction.printed import printed_numbers
from sstudy_studies.reproduction.request import Completion
from sstudy_studies.reproduction.tables import save_table
from sstudy_studies.reproduction.verdicts import Comparison, Verdict, compare_numbers, judge_claim


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A study's results with the user's added methods, and without them for the claims.

    `doubt` says why they can give no firm verdict, if they cannot.
    """

    shown: Results
    bundled: Results
    departure: str
    doubt: str = ""


@dataclass(frozen=True, kw_only=True)
class Made:
    """What became of an item. `problem` says why it is absent or unfinished."""

    item: Item
    comparisons: Sequence[Comparison]
    departure: str = ""
    problem: str = ""
    table: Table | None = None
    png: bytes | None = field(default=None, repr=False)

    @property
    def is_written(self) -> bool:
        return self.table is not None or self.png is not None


def not_made(item: Item, why: str) -> Made:
    claims = [
        Comparison(claim=one.text, verdict=Verdict.NOT_RUN, reason=why) for one in item.claims
    ]
    numbers = compare_numbers(printed_numbers(item.id), [], why)
    return Made(item=item, comparisons=[*numbers, *claims], problem=why)


def make(item: TableItem | FigureItem, evidence: Evidence | None, out: Path) -> Made:
    departure = evidence.departure if evidence else ""
    arguments = [evidence.shown] if evidence else []
    progress = Completion.of(evidence.shown) if evidence else None
    problem = f"Incomplete: {progress}." if progress and not progress.is_complete else ""
    with warnings.catch_warnings():
        # Tables star such cells and figures mark them, and the caller reports the counts once.
        warnings.simplefilter("ignore", IncompleteWarning)
        claims = [_judge(claim, evidence) for claim in item.claims]
        if isinstance(item, TableItem):
            cells = list(item.cells(*arguments))
            notes = [note for note in (item.note, departure, problem) if note]
            table, png = save_table(item, cells, notes, out / item.id), None
        else:
            image, _ = save_figure(item.draw(*arguments), out / item.id)
            cells, table, png = [], None, image.read_bytes()
    numbers = compare_numbers(printed_numbers(item.id), cells, problem or "Not run at this scale.")
    comparisons = [*numbers, *claims]
    if evidence and evidence.doubt:
        comparisons = [comparison.in_doubt(evidence.doubt) for comparison in comparisons]
    return Made(
        item=item,
        comparisons=comparisons,
        departure=departure,
        problem=problem,
        table=table,
        png=png,
    )


def _judge(claim: Claim, evidence: Evidence | None) -> Comparison:
    is_complete = not evidence or Completion.of(evidence.bundled).is_complete
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", IncompleteWarning)
        try:
            checks = list(claim.checks(*([evidence.bundled] if evidence else [])))
        except NotComparable as error:
            return Comparison(claim=claim.text, verdict=Verdict.NOT_COMPARABLE, reason=str(error))
        except Exception:
            if is_complete:
                raise
            checks = []  # They are written for the whole grid; the item can be drawn mid-run.
    judged = judge_claim(claim.text, checks)
    # What has finished first, or has not failed, need not be typical.
    if not is_complete or any(issubclass(one.category, IncompleteWarning) for one in caught):
        return judged.in_doubt("Some replications are missing.")
    return judged
