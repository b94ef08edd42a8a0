"""Loads a file's studies without running them, even if the file has no __main__ guard."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

_is_loading = ContextVar("is_loading", default=False)

# Not the file's own name, which may be that of a library.
_MODULE_NAME = "__study__"


class RunWhileLoading(BaseException):
    """A file that was only to be loaded has reached its own call of `run`."""

    def __init__(self, study: object) -> None:
        self.study = study


def stop_if_loading(study: object) -> None:
    if _is_loading.get():
        raise RunWhileLoading(study)


@contextmanager
def loading() -> Iterator[None]:
    token = _is_loading.set(True)
    try:
        yield
    finally:
        _is_loading.reset(token)


def objects_in(file: Path) -> dict[str, Any]:
    """Execute `file` up to its first `run`, and return its names."""
    module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)
    file = file.resolve()
    module.__file__ = str(file)
    sys.path.insert(0, str(file.parent))
    # The file may parse the command line, which is ours.
    sys.argv = [str(file)]
    try:
        with loading():
            exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    except RunWhileLoading as stopped:
        return vars(module) | {"": stopped.study}
    return vars(module)
