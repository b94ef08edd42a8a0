"""Run the chosen experiments one after another, and write what they give."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import sstudy
from sstudy.errors import SstudyError, StoreError
from sstudy_methods.extras import MissingExtraError, require_extra
from sstudy_studies.datasets import MissingData
from sstudy_studies.experiment import Experiment
from sstudy_studies.reproduction.items import Evidence, Made, make, not_made
from sstudy_studies.reproduction.report import tally, write_report
from sstudy_studies.reproduction.request import Completion, Request


def build(experiments: Sequence[Experiment], request: Request, tell: Callable[[str], None]) -> bool:
    """Return whether every item was made from complete results."""
    try:
        request.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SstudyError(f"Cannot make the folder {request.out}: {error.strerror}.") from None
    started = time.monotonic()
    made = {
        item.id: not_made(item, "The command has not reached it.")
        for experiment in experiments
        for item in experiment.items
    }
    for experiment in experiments:
        for one in _make_items(experiment, _after(time.monotonic() - started, request)):
            made[one.item.id] = one
            state = one.problem or ("" if one.comparisons else "written")
            verdicts = tally(one.comparisons) if one.is_written else ""
            tell(f"{one.item.id}: {'. '.join(filter(None, [verdicts, state]))}")
        # After every experiment, so that a run that is killed leaves a page too.
        page = write_report(list(made.values()), request)
    tell(f"Wrote {page}.")
    if unfinished := [name for name, one in made.items() if one.problem]:
        tell(f"Not complete: {', '.join(unfinished)}.")
    return not unfinished


def _after(seconds: float, request: Request) -> Request:
    """The time limit is for all the experiments together."""
    if request.max_time is None:
        return request
    left = request.max_time - seconds
    return replace(request, max_time=left, simulate=request.simulate and left > 0)


def _make_items(experiment: Experiment, request: Request) -> Iterator[Made]:
    try:
        evidence = _gather(experiment, request)
        progress = Completion.of(evidence.shown) if evidence else None
    except StoreError:
        raise  # Every other experiment needs the store too.
    except Exception as error:
        why = _explain(error)
        yield from (not_made(item, why) for item in experiment.items)
        return
    for item in experiment.items:
        if progress and not progress.n_done:
            yield not_made(item, f"No results: {progress}.")
            continue
        try:
            yield make(item, evidence, request.out)
        except Exception as error:
            # Experiments are written for their whole grid.
            if progress and not progress.is_complete:
                yield not_made(item, f"Too few results: {progress} ({error!r:.200}).")
            else:
                yield not_made(item, _explain(error))


def _explain(error: Exception) -> str:
    """Return the message of a foreseen error. Any other is a bug, so show where it arose."""
    if isinstance(error, SstudyError | MissingData | MissingExtraError):
        return str(error)
    traceback.print_exception(error)
    return f"Failed with {error!r:.300}."


def _gather(experiment: Experiment, request: Request) -> Evidence | None:
    if request.simulate or experiment.study is None:
        for extra in experiment.extras:
            require_extra(extra, experiment.name)
    if experiment.study is None:
        return None
    try:
        bundled, extended = request.studies(experiment)
    except MissingData:
        if request.simulate or experiment.name not in request.stored_studies():
            raise
        latest = sstudy.load(request.db, experiment.name)
        caveat = "Drawn from the latest stored run, whose scale cannot be checked without its data."
        return Evidence(shown=latest, bundled=latest, departure=caveat, doubt=caveat)
    if request.simulate:
        shown = extended.run(
            request.db,
            workers=request.workers,
            ray=request.ray,
            on_change=request.on_change,
            max_time=request.max_time,
        )
    else:
        shown = request.stored(extended)
    return Evidence(
        shown=shown,
        bundled=shown if extended is bundled else request.stored(bundled),
        departure=experiment.departures.get(request.scale, ""),
        doubt="The smoke scale settles nothing." if request.scale == "smoke" else "",
    )
