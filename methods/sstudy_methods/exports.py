"""Lets a package offer its submodules' public names without importing them up front."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any


def find_export(package: str, name: str, modules: Iterable[ModuleType]) -> Any:
    """Return `name` from the first of `modules` that lists it in `__all__`."""
    # Tools probe modules for private names, which is no reason to import anything.
    if not name.startswith("_"):
        for module in modules:
            if name in getattr(module, "__all__", ()):
                return getattr(module, name)
    raise AttributeError(f"module {package!r} has no attribute {name!r}")


def exported_names(modules: Iterable[ModuleType]) -> list[str]:
    return [name for module in modules for name in module.__all__]
