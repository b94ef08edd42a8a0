"""A study, packed so that a new interpreter runs exactly the code that was fingerprinted."""

import linecache
import logging
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

import sstudy
from sstudy.definition.script import MODULE_NAME, RunWhileLoading, loading
from sstudy.definition.steps import innermost
from sstudy.errors import StudyError, WorkerError
from sstudy.execution.payload.arrays import Arrays, Segment, mapped
from sstudy.execution.payload.environment import Environment
from sstudy.execution.payload.pickling import patches_of, pickle_study
from sstudy.execution.worker.study import LoadedStudy, Setup
from sstudy.fingerprint.parts import Expected, Fingerprinter, differing_imports
from sstudy.fingerprint.settings import apply_settings, changed_settings
from sstudy.fingerprint.syntax import source_of


@dataclass(frozen=True, kw_only=True)
class Payload:
    release: str
    setup: Setup
    search_path: list[str]
    environment: Environment
    code: bytes
    """The functions and levels, the names of its file, the patches to libraries, and logging."""
    segments: list[Segment]
    expected: Expected
    home: tuple[str, str]
    """The study's file and its text, for tracebacks where the file is not."""
    floating_point_errors: dict[str, Any]
    settings: dict[tuple[str, str], Any]


def pack(study: LoadedStudy, fingerprinter: Fingerprinter) -> tuple[Payload, Arrays]:
    filename = getattr(
        getattr(innermost(study.calls.function), "__code__", None), "co_filename", ""
    )
    patches = patches_of(fingerprinter)
    arrays = Arrays()
    contents = study.calls, _namespace(fingerprinter), patches, _logging()
    payload = Payload(
        release=_release(),
        setup=study.setup,
        search_path=list(sys.path),
        environment=Environment.of(fingerprinter),
        code=pickle_study(contents, fingerprinter, arrays),
        segments=arrays.segments,
        expected={k: v for k, v in fingerprinter.expected().items() if k[:2] not in patches},
        home=(filename, source_of(filename)),
        floating_point_errors=dict(np.geterr()),
        settings=changed_settings(),
    )
    return payload, arrays


def unpack(payload: Payload, data: int) -> LoadedStudy:
    """Make this process like the runner's. `data` is the descriptor of the file of arrays."""
    if payload.release != _release():
        raise WorkerError(f"The runner has {payload.release}, but a worker has {_release()}.")
    payload.environment.enter()
    sys.path[:] = dict.fromkeys([*payload.search_path, *sys.path])
    filename, source = payload.home
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    apply_settings(payload.settings)
    try:
        with loading():
            contents = pickle.loads(payload.code, buffers=mapped(payload.segments, data))
            calls, namespace, patches, log = contents
            for (module, name), value in patches.items():
                setattr(import_module(module), name, value)
            different = differing_imports(payload.expected, payload.setup.own_packages)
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
    if log:
        logging.basicConfig(level=log[0])
        logging.root.handlers[0].setFormatter(log[1])
    if namespace:
        innermost(calls.function).__globals__.update(namespace)
    if (home := payload.setup.home) in ("__main__", MODULE_NAME):
        # A process pool sends a function by its name.
        vars(sys.modules.setdefault(home, ModuleType(home))).update(namespace)
    return LoadedStudy(calls, payload.setup)


def _namespace(fingerprinter: Fingerprinter) -> dict[str, Any]:
    """Return the globals that the study uses: cloudpickle misses those named in a string."""
    if not fingerprinter.travels_by_value(fingerprinter.home):
        return {}
    home, values = fingerprinter.home, fingerprinter.namespace
    names = {name.name for name in fingerprinter.reached.values() if name.module == home}
    for name in fingerprinter.possible_names().values():
        with suppress(StudyError):
            if name.module == home and pickle_study(name.value, fingerprinter, Arrays()):
                names.add(name.name)
    return {name: values[name] for name in names if name in values}


def _logging() -> tuple[int, logging.Formatter | None] | None:
    """Another machine may not reach the script's log file, so it logs to standard error."""
    handlers = logging.root.handlers
    formatter = handlers[0].formatter if handlers else None
    return (
        (logging.root.level, formatter if type(formatter) is logging.Formatter else None)
        if handlers
        else None
    )


def _release() -> str:
    return f"sstudy {sstudy.__version__} on Python {sys.version_info[0]}.{sys.version_info[1]}"
