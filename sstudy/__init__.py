"""Simulation studies that resume, scale to clusters and give the same numbers everywhere."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sstudy.errors import (
    CheckError,
    CodeChangedError,
    IncompleteWarning,
    OutputError,
    SstudyError,
    SstudyWarning,
    StoreError,
    StudyError,
    WorkerError,
)

if TYPE_CHECKING:
    from sstudy.api import Study, load, study
    from sstudy.definition.dependencies import depends_on
    from sstudy.definition.precision import Mean, Rate
    from sstudy.original import do_simulation_study
    from sstudy.results import Results

# Workers and `sstudy status` import this package too, and need none of these.
_LAZY = {
    "Study": "sstudy.api",
    "load": "sstudy.api",
    "study": "sstudy.api",
    "depends_on": "sstudy.definition.dependencies",
    "Mean": "sstudy.definition.precision",
    "Rate": "sstudy.definition.precision",
    "do_simulation_study": "sstudy.original",
    "Results": "sstudy.results",
}

__all__ = [
    "CheckError",
    "CodeChangedError",
    "IncompleteWarning",
    "Mean",
    "OutputError",
    "Rate",
    "Results",
    "SstudyError",
    "SstudyWarning",
    "StoreError",
    "Study",
    "StudyError",
    "WorkerError",
    "depends_on",
    "do_simulation_study",
    "load",
    "study",
]

__version__ = "1.0.0"


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'sstudy' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
