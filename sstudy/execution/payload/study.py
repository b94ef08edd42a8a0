"""A study, packed so that another process runs exactly the code that was fingerprinted."""

import linecache
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import sstudy
from sstudy.definition.design import Design, innermost
from sstudy.definition.script import RunWhileLoading, loading
from sstudy.errors import WorkerError
from sstudy.execution.payload.environment import Environment
from sstudy.execution.payload.pickling import pickle_study
from sstudy.execution.worker.shared_state import Constants, data_in, learning_state
from sstudy.fingerprint.parts import Checks, Fingerprinter, failed_checks
from sstudy.fingerprint.settings import apply_settings, changed_settings
from sstudy.fingerprint.syntax import source_of
from sstudy.fingerprint.values import find_by_name


@dataclass(frozen=True, kw_only=True)
class Payload:
    release: str
    search_path: list[str]
    environment: Environment
    code: bytes
    """The function, the levels, its file's names, and by description the data among those."""
    imported_data: dict[str, tuple[str, str]]
    model_holders: list[str]
    """The descriptions of those that hold a model which would resume from its last fit."""
    uses_partial_fit: bool
    checks: Checks
    own_packages: list[str]
    home: tuple[str, str]
    """The study's file and its text, for tracebacks where the file is not."""
    injected: tuple[str, ...]
    factors: tuple[str, ...]
    required_outputs: tuple[str, ...]
    threads: int
    give_up_after: int
    # Settings that a script makes at its top, which workers do not execute.
    warning_filters: list[tuple[Any, ...]]
    floating_point_errors: dict[str, Any]
    settings: dict[tuple[str, str], Any]


def pack(design: Design, fingerprinter: Fingerprinter) -> Payload:
    levels = [(level.factor, level.value) for level in design.grid.levels]
    filename = getattr(getattr(innermost(design.function), "__code__", None), "co_filename", "")
    # cloudpickle misses the names that are looked up in a string, as with globals()[name].
    namespace = {
        n.name: n.value for n in fingerprinter.reached.values() if fingerprinter.is_at_home(n)
    }
    digests = fingerprinter.value_digests()
    uses_partial_fit = any(found.uses_partial_fit for found in digests.values())
    holders = {
        text for text in digests if _has_any(learning_state(digests[text], uses_partial_fit))
    }
    data = {
        text: name
        for text, name in fingerprinter.reached.items()
        if text in holders or _has_any(data_in(name.value))
    }
    imported = {text: name[:2] for text, name in data.items() if fingerprinter.is_imported(name)}
    sent = {text: name.value for text, name in data.items() if text not in imported}
    sent |= {
        f"level {level.factor}={level.label!r}": level.value
        for level in design.grid.levels
        if _has_any(data_in(level.value))
    }
    return Payload(
        release=_release(),
        search_path=list(sys.path),
        environment=Environment.of(fingerprinter),
        code=pickle_study((design.function, levels, namespace, sent), fingerprinter),
        imported_data=imported,
        model_holders=sorted(holders),
        uses_partial_fit=uses_partial_fit,
        checks=fingerprinter.checks(),
        own_packages=fingerprinter.origins.own_packages,
        home=(filename, source_of(filename)),
        injected=design.injected,
        factors=design.grid.factors,
        required_outputs=tuple(design.precision),
        threads=design.threads,
        give_up_after=design.give_up_after,
        warning_filters=[
            (action, message, (category.__module__, category.__qualname__), module, line)
            for action, message, category, module, line in warnings.filters
            if isinstance(category, type)
        ],
        floating_point_errors=dict(np.geterr()),
        settings=changed_settings(),
    )


def unpack(payload: Payload) -> tuple[Callable[..., Any], list[tuple[str, Any]], Constants]:
    """Make this process like the runner's; return the function, the levels and their data."""
    if payload.release != _release():
        raise WorkerError(f"The runner has {payload.release}, but a worker has {_release()}.")
    payload.environment.enter()
    sys.path[:] = dict.fromkeys([*payload.search_path, *sys.path])
    filename, source = payload.home
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    apply_settings(payload.settings)
    try:
        with loading():
            function, levels, namespace, data = pickle.loads(payload.code)
            different = failed_checks(payload.checks, payload.own_packages)
    except RunWhileLoading:
        raise WorkerError(
            "The study imports a module that runs a study when it is imported. Put that call "
            'under `if __name__ == "__main__":`.'
        ) from None
    if different:
        raise WorkerError(
            f"A fresh import differs from what the runner holds: {', '.join(different)}. If the "
            "file was edited, reload it or start again. If the value is set while the program "
            "runs, or drawn at random, keep it in the study's own file or make it a factor."
        )
    np.seterr(**payload.floating_point_errors)
    if namespace:
        innermost(function).__globals__.update(namespace)
    _show_every_warning(payload.warning_filters)
    data |= {text: find_by_name(*name) for text, name in payload.imported_data.items()}
    holders = {text: data[text] for text in payload.model_holders}
    unread = {module for module, name in payload.checks if not name}
    return function, levels, Constants(data, holders, payload.uses_partial_fit, unread)


def _has_any(found: Iterator[Any]) -> bool:
    return next(found, None) is not None


def _show_every_warning(runner_filters: list[tuple[Any, ...]]) -> None:
    """Let warnings through to be counted, but keep those that the user made errors as errors."""
    of_libraries = [rule for rule in warnings.filters if rule[0] == "ignore" and rule[1]]
    of_runner = []
    if any(action == "error" for action, *_ in runner_filters):
        for action, message, category, module, line in runner_filters:
            if found := find_by_name(*category):
                of_runner.append(
                    (action if action == "error" else "always", message, found, module, line)
                )
    warnings.resetwarnings()
    warnings.filters[:] = of_runner + of_libraries  # type: ignore[index]
    warnings.simplefilter("ignore", ResourceWarning, append=True)
    warnings.simplefilter("always", append=True)


def _release() -> str:
    return f"sstudy {sstudy.__version__} on Python {sys.version_info[0]}.{sys.version_info[1]}"
