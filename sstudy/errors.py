"""The errors and warnings that sstudy raises. Each message names its cause."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class SstudyError(Exception):
    """Base of the errors that the command line prints without a traceback."""


class StudyError(SstudyError, ValueError):
    """A study is defined, or asked for, in a way that cannot work."""


class CodeChangedError(StudyError):
    """The stored results were made by other code."""


class OutputError(StudyError):
    """A replication returned something that cannot be stored."""


class StoreError(SstudyError):
    """A store cannot be opened, read or written."""


class WorkerError(SstudyError):
    """Workers cannot be placed or started."""


class CheckError(WorkerError):
    """A check found results that the user's own script would not give."""


class SstudyWarning(UserWarning):
    """Base of the warnings about results."""


class IncompleteWarning(SstudyWarning):
    """Some replications failed, have not run, or gave no finite value."""


def suggestion(name: object, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to a misspelt one, if any is near."""
    nearest = get_close_matches(str(name), list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise SstudyError(
            f'This needs {module}: run `pip install ".[{extra}]"` in a checkout of sstudy.'
        )
