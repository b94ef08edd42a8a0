"""Each item's state and cost, for ``--list``."""

from collections.abc import Sequence
from importlib.util import find_spec

from sstudy.errors import CodeChangedError
from sstudy_studies.datasets import MissingData
from sstudy_studies.experiment import Experiment
from sstudy_studies.reproduction.catalogue import position
from sstudy_studies.reproduction.request import Completion, Request

HEADER = ["item", "state", "experiment", "CPU min", "title"]


def list_items(experiments: Sequence[Experiment], request: Request) -> list[list[str]]:
    """Return a row per item. Nothing is run or written."""
    stored = request.stored_studies()
    rows = {}
    for experiment in experiments:
        state = _state(experiment, request, stored)
        cost = f"{experiment.cpu_minutes.get(request.scale, 0):,g}"
        remark = "" if experiment.in_paper else " (only when named)"
        for item in experiment.items:
            place = not experiment.in_paper, position(item)
            rows[place] = [item.id, state, experiment.name, cost, item.title + remark]
    return [rows[place] for place in sorted(rows)]


def _state(experiment: Experiment, request: Request, stored: Sequence[str]) -> str:
    # Only a study that has run is built, since building one may download its data.
    if experiment.name in stored:
        try:
            return str(Completion.of(request.stored(request.studies(experiment)[1])))
        except CodeChangedError:
            return "code changed"
        except MissingData:
            return "needs data"
    if missing := [extra for extra in experiment.extras if find_spec(extra) is None]:
        return f"needs {' and '.join(missing)}"
    return "not run" if experiment.study else "no simulation"
