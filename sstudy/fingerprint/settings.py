"""Settings that a script makes at its top, and that can be read, compared and sent to Ray."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np


class _Setting(NamedTuple):
    default: Any
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], None]


def _attribute(owner: Callable[[Any], Any], name: str, default: Any) -> _Setting:
    return _Setting(
        default,
        lambda library: getattr(owner(library), name),
        lambda library, value: setattr(owner(library), name, value),
    )


def _scikit_learn(name: str, default: Any) -> _Setting:
    return _Setting(
        default,
        lambda sklearn: sklearn.get_config()[name],
        lambda sklearn, value: sklearn.set_config(**{name: value}),
    )


_SETTINGS = {
    ("decimal", "precision"): _attribute(lambda decimal: decimal.getcontext(), "prec", 28),
    ("decimal", "rounding"): _attribute(
        lambda decimal: decimal.getcontext(), "rounding", "ROUND_HALF_EVEN"
    ),
    ("jax", "precision"): _Setting(
        False,
        lambda jax: jax.config.jax_enable_x64,
        lambda jax, is_double: jax.config.update("jax_enable_x64", is_double),
    ),
    ("mpmath", "precision"): _attribute(lambda mpmath: mpmath.mp, "prec", 53),
    ("sklearn", "finiteness check"): _scikit_learn("assume_finite", False),
    ("sklearn", "metadata routing"): _scikit_learn("enable_metadata_routing", False),
    ("sklearn", "transform output"): _scikit_learn("transform_output", "default"),
    ("torch", "determinism"): _Setting(
        0,
        lambda torch: torch.get_deterministic_debug_mode(),
        lambda torch, mode: torch.set_deterministic_debug_mode(mode),
    ),
    ("torch", "precision"): _Setting(
        "float32",
        lambda torch: str(torch.get_default_dtype()).removeprefix("torch."),
        lambda torch, name: torch.set_default_dtype(getattr(torch, name)),
    ),
}


def changed_settings() -> dict[tuple[str, str], Any]:
    """Return, by library and name, the settings that are not the default."""
    loaded = {key: library for key in _SETTINGS if (library := sys.modules.get(key[0]))}
    found = {key: _SETTINGS[key].read(library) for key, library in loaded.items()}
    return {key: value for key, value in found.items() if value != _SETTINGS[key].default}


def apply_settings(settings: Mapping[tuple[str, str], Any]) -> None:
    for key, value in settings.items():
        _SETTINGS[key].write(import_module(key[0]), value)


@contextmanager
def settings_restored() -> Iterator[None]:
    before = changed_settings()
    try:
        yield
    finally:
        changed = changed_settings().items() ^ before.items()
        apply_settings({key: before.get(key, _SETTINGS[key].default) for key, _ in changed})


def strictness(is_used: Callable[[str], bool]) -> dict[str, str]:
    """Describe what has been made an error: that decides which replications fail.

    `is_used` takes a module's name. A notebook makes errors of warnings that no study meets.
    """
    raised = sorted(kind for kind, action in np.geterr().items() if action == "raise")
    filters = [
        (action, getattr(message, "pattern", message), category.__qualname__, bool(module))
        for action, message, category, module, _ in warnings.filters
        if isinstance(category, type)
        and is_used(category.__module__)
        and (action == "error" or not (message or module or category.__module__ != "builtins"))
    ]
    while filters and filters[-1][0] != "error":
        filters.pop()
    found = {"NumPy's floating-point errors": raised, "the warning filters": filters}
    return {name: repr(value) for name, value in found.items() if value}
