"""Sorts the configurations of all runs into generations: sets whose code belongs together."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from sstudy.store.history import StudyHistory
from sstudy.versions import Version, conflicts


class Lineage(NamedTuple):
    generation: int
    version: Version
    """That of the latest run that asked for the configuration."""
    first_run: int
    last_run: int


def lineages(
    history: StudyHistory, keys: Mapping[int, str], with_results: Container[int]
) -> dict[int, Lineage]:
    """What a run adds joins the latest generation that it agrees with, unless it is in that one."""
    runs = list(history.runs.values())
    first_run: dict[int, int] = {}
    last_run: dict[int, int] = {}
    for number in sorted({run.plan: n for n, run in reversed([*enumerate(runs)])}.values()):
        for at in history.plan(runs[number].plan).configurations:
            first_run.setdefault(at, number)
    for number in sorted({run.plan: n for n, run in enumerate(runs)}.values()):
        last_run |= dict.fromkeys(history.plan(runs[number].plan).configurations, number)
    version = {at: history.version(runs[n].id, at) for at, n in last_run.items()}

    added: dict[int, list[int]] = {}
    for at, number in first_run.items():
        added.setdefault(number, []).append(at)
    generations: list[tuple[set[str], set[Version]]] = []
    found: dict[int, Lineage] = {}
    for new in added.values():
        own_keys, own = {keys[at] for at in new}, {version[at] for at in new if at in with_results}
        chosen = len(generations)
        for number, (taken, versions) in reversed([*enumerate(generations)]):
            if not conflicts(versions | own) - conflicts(versions) - conflicts(own):
                chosen = number if taken.isdisjoint(own_keys) else chosen
                break
        if chosen == len(generations):
            generations.append((set(), set()))
        generations[chosen][0].update(own_keys)
        generations[chosen][1].update(own)
        found |= {at: Lineage(chosen, version[at], first_run[at], last_run[at]) for at in new}
    return found
