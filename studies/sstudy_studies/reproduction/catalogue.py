"""Find the bundled experiments, and choose among their items."""

import dataclasses
import importlib
import pkgutil
import re
from collections import Counter
from collections.abc import Sequence

from sstudy.errors import StudyError, suggestion
from sstudy_studies import experiments
from sstudy_studies.experiment import Experiment, Item


def discover() -> tuple[list[Experiment], list[str]]:
    """Return the experiments, the paper's first, and a message for each module that is broken."""
    found: list[Experiment] = []
    broken = []
    for module in pkgutil.walk_packages(experiments.__path__, f"{experiments.__name__}."):
        try:
            values = vars(importlib.import_module(module.name)).values()
        except Exception as error:
            broken.append(f"Importing {module.name} raised {error!r}; its items are left out.")
            continue
        for value in values:
            members = value if isinstance(value, list | tuple) else [value]
            found += [new for new in members if isinstance(new, Experiment) and new not in found]
    names = Counter(name for experiment in found for name in _names(experiment))
    if repeated := [name for name, count in names.items() if count > 1]:
        raise StudyError(f"Two experiments use the name {repeated[0]!r}.")
    return sorted(found, key=lambda one: (not one.in_paper, min(map(position, one.items)))), broken


def select(catalogue: Sequence[Experiment], names: Sequence[str]) -> list[Experiment]:
    """Return the experiments behind `names`, each with only the items that were asked for."""
    if not names:
        return [experiment for experiment in catalogue if experiment.in_paper]
    known = [name for experiment in catalogue for name in _names(experiment)]
    names = [name.lower() for name in names]
    for name in names:
        if name not in known:
            raise StudyError(
                f"There is no item {name!r}.{suggestion(name, known)} "
                "`sstudy reproduce --list` shows them all."
            )
    return [
        dataclasses.replace(experiment, items=items)
        for experiment in catalogue
        if (items := [one for one in experiment.items if {one.id, experiment.name} & set(names)])
    ]


def position(item: Item) -> tuple[int, int, str]:
    """Order items as the paper numbers them: tables, figures, then the rest."""
    if numbered := re.match(r"(table|figure)-(\d+)", item.id):
        return int(numbered[1] == "figure"), int(numbered[2]), item.id
    return 2, 0, item.id


def _names(experiment: Experiment) -> set[str]:
    return {experiment.name, *(item.id for item in experiment.items)}
