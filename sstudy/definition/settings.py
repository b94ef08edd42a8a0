"""Libraries' precision, which a script sets at its top. Workers do not execute that part."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple


class _Setting(NamedTuple):
    default: Any
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], None]


_SETTINGS = {
    "decimal": _Setting(
        28,
        lambda decimal: decimal.getcontext().prec,
        lambda decimal, digits: setattr(decimal.getcontext(), "prec", digits),
    ),
    "jax": _Setting(
        False,
        lambda jax: jax.config.jax_enable_x64,
        lambda jax, is_double: jax.config.update("jax_enable_x64", is_double),
    ),
    "mpmath": _Setting(
        53,
        lambda mpmath: mpmath.mp.prec,
        lambda mpmath, bits: setattr(mpmath.mp, "prec", bits),
    ),
    "torch": _Setting(
        "float32",
        lambda torch: str(torch.get_default_dtype()).removeprefix("torch."),
        lambda torch, name: torch.set_default_dtype(getattr(torch, name)),
    ),
}


def changed_settings() -> dict[str, Any]:
    """Return, by library, the precisions that are not the default."""
    loaded = _SETTINGS.keys() & sys.modules.keys()
    found = {name: _SETTINGS[name].read(sys.modules[name]) for name in loaded if sys.modules[name]}
    return {name: value for name, value in found.items() if value != _SETTINGS[name].default}


def apply_settings(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        _SETTINGS[name].write(import_module(name), value)
