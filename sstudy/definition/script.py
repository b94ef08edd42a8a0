"""Loads a file's studies without running them, even if the file has no __main__ guard."""

import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

_is_loading = ContextVar("is_loading", default=False)

# Not the file's own name, which may be that of a library.
MODULE_NAME = "__study__"


class RunWhileLoading(BaseException):
    """A file that was only to be loaded has reached its own call of `run`."""

    def __init__(self, study: object, db: Any) -> None:
        self.study = study
        self.db = db


class Loaded(NamedTuple):
    objects: dict[str, Any]
    db: Any = None
    """The store that the file's own call names."""
    unread: str = ""
    """The text after that call."""


def stop_if_loading(study: object, db: Any) -> None:
    if _is_loading.get():
        raise RunWhileLoading(study, db)


@contextmanager
def loading() -> Iterator[None]:
    token = _is_loading.set(True)
    try:
        yield
    finally:
        _is_loading.reset(token)


def load_file(file: Path) -> Loaded:
    """Execute `file` up to its first `run`."""
    module = sys.modules[MODULE_NAME] = ModuleType(MODULE_NAME)
    file = file.resolve()
    module.__file__ = str(file)
    sys.path.insert(0, str(file.parent))
    # The file may parse the command line, which is ours.
    sys.argv = [str(file)]
    try:
        with loading():
            exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    except RunWhileLoading as stopped:
        line = traceback.extract_tb(stopped.__traceback__)[1].lineno
        unread = "".join(linecache.getlines(str(file))[line:])
        return Loaded(vars(module) | {"": stopped.study}, stopped.db, unread)
    return Loaded(vars(module))
