"""Methods by name: the bundled ones, those of plug-ins, and those that a user registers."""

import difflib
import functools
import warnings
from collections.abc import Callable
from importlib import metadata
from typing import Any, get_args

from sstudy_methods.registry import Device, Kind, Method, methods

ENTRY_POINT_GROUP = "sstudy_methods.plugins"


def register(
    name: str,
    call: Callable[..., Any],
    *,
    kind: Kind,
    device: Device = "cpu",
    extra: str | None = None,
    replace: bool = False,
) -> None:
    """Make a test function or an estimator class available by name.

    A package registers its methods when a module is imported, and names that module
    in the entry-point group ``sstudy_methods.plugins``.

    Parameters
    ----------
    kind
        "two-sample" is called as ``(x, y)`` and "independence" as ``(x, y, z)``.
        The other kinds build a scikit-learn estimator.
    device
        "cuda" if a GPU makes it faster. That is a preference: it must also run on the CPU.
    extra
        The optional dependency that its defaults need, such as "torch".
    replace
        Whether it may take over a name that is in use, other than a bundled method's.
    """
    if not callable(call):
        raise TypeError(f"call must be a function or a class; got {call!r}.")
    for argument, value, allowed in (("kind", kind, Kind), ("device", device, Device)):
        if value not in get_args(allowed):
            raise ValueError(f"{argument} must be one of {get_args(allowed)}; got {value!r}.")
    method = Method(name=name, call=call, kind=kind, device=device, extra=extra)
    _import_bundled()
    if not replace and methods().get(name, method) != method:
        raise ValueError(f"{name!r} is already registered. Choose another, or pass replace=True.")
    if methods().get(name, method).is_bundled:
        raise ValueError(
            f"{name!r} is a bundled method, and a study's workers would still run that one. "
            "Choose another name."
        )
    methods()[name] = method


def get(name: str) -> Callable[..., Any]:
    """Return the function or class registered as `name`, such as "published.acoinp"."""
    return describe(name).call


def describe(name: str) -> Method:
    """Return the record of the method registered as `name`."""
    _import_providers()
    if name not in methods():
        close = difflib.get_close_matches(name, methods())
        hint = f"Did you mean {' or '.join(map(repr, close))}? " if close else ""
        raise KeyError(
            f"No method is named {name!r}. {hint}`sstudy methods` lists them all. Ray's "
            "workers lack those that a script registers: put {name: sm.get(name)} in the grid."
        )
    return methods()[name]


def available(kind: Kind | None = None) -> list[Method]:
    """Return the registered methods, of one kind or of all, ordered by kind and name."""
    if kind is not None and kind not in get_args(Kind):
        raise ValueError(f"kind must be one of {get_args(Kind)}; got {kind!r}.")
    _import_providers()
    chosen = (method for method in methods().values() if kind in (None, method.kind))
    return sorted(chosen, key=lambda method: (method.kind, method.name))


def _import_bundled() -> None:
    import sstudy_methods.density
    import sstudy_methods.independence
    import sstudy_methods.independence.gcit
    import sstudy_methods.published.density
    import sstudy_methods.published.generative
    import sstudy_methods.published.independence
    import sstudy_methods.published.two_sample
    import sstudy_methods.two_sample  # noqa: F401


@functools.cache
def _import_providers() -> None:
    _import_bundled()
    for plugin in metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            plugin.load()
        except Exception as error:  # Someone else's broken package must not hide our methods.
            warnings.warn(f"Could not load the plug-in {plugin.name!r}: {error!r}", stacklevel=2)
