"""Load the tests and estimators that a user names with ``--add``."""

import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.base import clone

import sstudy_methods
from sstudy.errors import StudyError
from sstudy_methods.registry import Kind
from sstudy_studies.experiment import Experiment


@dataclass(frozen=True, kw_only=True)
class Addition:
    """A test, or a function of no arguments that makes an estimator."""

    label: str
    call: Callable[..., Any]
    kind: Kind


def load_addition(text: str) -> Addition:
    """Load ``[LABEL=]module:name``, ``[LABEL=]file.py:name`` or ``[LABEL=]registered-name``."""
    label, _, target = text.rpartition("=")
    source, _, name = target.rpartition(":")
    if not source:
        try:
            method = sstudy_methods.describe(name)
        except KeyError as error:
            raise StudyError(f"--add takes module:function. {error.args[0]}") from None
        return Addition(label=label or name, call=method.call, kind=method.kind)
    found = getattr(_import(source), name, None)
    if found is None:
        raise StudyError(f"--add {text}: {source} has nothing named {name!r}.")
    if hasattr(found, "fit") and not inspect.isclass(found):
        found = partial(clone, found, safe=False)
    try:
        kind = _kind_of(found) if callable(found) else None
    except Exception as error:
        raise StudyError(f"--add {text}: inspecting {name} raised {error!r}.") from error
    if kind is None:
        raise StudyError(
            f"--add {text}: cannot tell what {name} is. Give a test called as (x, y) or "
            "(x, y, z), or an estimator that needs no arguments and has `fit` and either "
            "`pdf` or `predict`. Any other parameter needs a default."
        )
    return Addition(label=label or name, call=found, kind=kind)


def narrow(
    experiments: Sequence[Experiment], additions: Sequence[Addition], *, keep_others: bool
) -> list[Experiment]:
    """Check that every addition has a place, and drop the experiments that take none."""
    labels = [addition.label for addition in additions]
    for addition in additions:
        if labels.count(addition.label) > 1:
            raise StudyError(
                f"Two added methods are labelled {addition.label!r}. Use --add LABEL=module:name."
            )
        if all(experiment.accepts != addition.kind for experiment in experiments):
            raise StudyError(
                f"{addition.label!r} is of kind {addition.kind}, which none of these items takes. "
                "With --list and no ID, the same command shows those that do."
            )
    if keep_others or not additions:
        return list(experiments)
    kinds = {addition.kind for addition in additions}
    return [experiment for experiment in experiments if experiment.accepts in kinds]


def _import(source: str) -> Any:
    file = Path(source).expanduser().resolve() if source.endswith(".py") else None
    if file and not file.is_file():
        raise StudyError(f"--add: there is no file {source}.")
    sys.path.insert(0, str(file.parent if file else Path.cwd()))
    try:
        module = importlib.import_module(file.stem if file else source)
    except Exception as error:
        raise StudyError(f"--add: importing {source} raised {error!r}.") from error
    if file and Path(getattr(module, "__file__", None) or "").resolve() != file:
        raise StudyError(f"--add: a module named {file.stem} is already loaded. Rename {source}.")
    return module


def _kind_of(call: Callable[..., Any]) -> Kind | None:
    match _count_data_arguments(call):
        case 2 if not inspect.isclass(call):
            return "two-sample"
        case 3 if not inspect.isclass(call):
            return "independence"
        case 0 if hasattr(estimator := call(), "fit"):
            if hasattr(estimator, "pdf"):
                is_conditional = _count_data_arguments(estimator.fit) > 1
                return "conditional-density" if is_conditional else "density"
            if hasattr(estimator, "predict"):
                return "regression"
    return None


def _count_data_arguments(call: Callable[..., Any]) -> int:
    """Count `z` even if it is optional: such a test would run on two samples, meaninglessly."""
    return sum(
        (parameter.default is parameter.empty or parameter.name == "z")
        and parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        and parameter.name not in ("rng", "device")
        for parameter in inspect.signature(call).parameters.values()
    )
