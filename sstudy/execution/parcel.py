"""A study, packed so that another process runs exactly the code that was fingerprinted."""

import functools
import io
import linecache
import marshal
import pickle
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np

import sstudy
from sstudy.definition.design import Design
from sstudy.definition.fingerprint import Checks, Fingerprinter, failed_checks, innermost
from sstudy.definition.origins import locate
from sstudy.definition.reach import find_by_name
from sstudy.definition.seeds import global_generators
from sstudy.definition.syntax import source_of
from sstudy.errors import StudyError, WorkerError
from sstudy.execution.constants import Constants, data_in
from sstudy.execution.loading import RunWhileLoading, loading

_CACHED_FUNCTION = type(functools.cache(len))


@dataclass(frozen=True, kw_only=True)
class Parcel:
    release: str
    search_path: list[str]
    code: bytes
    """The function, the levels, and by description the data among them."""
    imported_data: dict[str, tuple[str, str]]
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
    torch_dtype: str | None


def pack(design: Design, fingerprinter: Fingerprinter) -> Parcel:
    levels = [(level.factor, level.value) for level in design.grid.levels]
    filename = getattr(getattr(innermost(design.function), "__code__", None), "co_filename", "")
    torch = sys.modules.get("torch")
    torch_dtype = str(torch.get_default_dtype()).removeprefix("torch.") if torch else "float32"
    data = {text: name for text, name in fingerprinter.reached.items() if _has_data(name.value)}
    imported = {text: name[:2] for text, name in data.items() if fingerprinter.is_imported(name)}
    sent = {text: name.value for text, name in data.items() if text not in imported}
    sent |= {
        f"level {level.factor}={level.label!r}": level.value
        for level in design.grid.levels
        if _has_data(level.value)
    }
    return Parcel(
        release=_release(),
        search_path=list(sys.path),
        code=_pickle((design.function, levels, sent), fingerprinter),
        imported_data=imported,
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
        torch_dtype=None if torch_dtype == "float32" else torch_dtype,
    )


def unpack(parcel: Parcel) -> tuple[Callable[..., Any], list[tuple[str, Any]], Constants]:
    """Make this process like the runner's; return the function, the levels and their data."""
    if parcel.release != _release():
        raise WorkerError(f"The runner has {parcel.release}, but a worker has {_release()}.")
    sys.path[:] = dict.fromkeys([*parcel.search_path, *sys.path])
    filename, source = parcel.home
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    try:
        with loading():
            function, levels, data = pickle.loads(parcel.code)
            different = failed_checks(parcel.checks, parcel.own_packages)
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
    np.seterr(**parcel.floating_point_errors)
    if parcel.torch_dtype:
        import torch

        torch.set_default_dtype(getattr(torch, parcel.torch_dtype))
    _show_every_warning(parcel.warning_filters)
    data |= {text: find_by_name(*name) for text, name in parcel.imported_data.items()}
    return function, levels, Constants(data)


def _has_data(value: Any) -> bool:
    return next(data_in(value), None) is not None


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


def _pickle(value: object, fingerprinter: Fingerprinter) -> bytes:
    # A module that was loaded straight from a file cannot be imported by name either.
    by_value = [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in fingerprinter.origins.own_packages
        and (fingerprinter.travels_by_value(name) or not locate(name))
        and name == getattr(module, "__name__", None)
        and name not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    file = io.BytesIO()
    try:
        _Pickler(file).dump(value)
    except Exception as error:
        raise StudyError(
            f"The study cannot be sent to its workers: {error}. Something that it uses holds an "
            "open file, a connection or a lock; make that inside the function."
        ) from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # SciPy's distributions hold NumPy's global generator. A copy of it would escape seeding,
        # and give every worker the same draws.
        for position, generator in enumerate(global_generators()):
            if value is generator:
                return _global_generator, (position,)
        # cloudpickle drops a function's file name, which tracebacks need.
        if type(value) is CodeType:
            return marshal.loads, (marshal.dumps(value),)
        if type(value) is _CACHED_FUNCTION and _is_by_value(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _is_by_value(function: Any) -> bool:
    modules = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    return function.__module__ in modules or "<locals>" in function.__qualname__


def _global_generator(position: int) -> Any:
    return global_generators()[position]


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)
