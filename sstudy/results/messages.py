"""Errors and warnings that several analyses share."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Iterable

from sstudy.errors import StudyError, suggestion

_LISTED = 12


def listing(values: Iterable[object]) -> str:
    texts = [repr(value) for value in values]
    rest = f" and {len(texts) - _LISTED:,} more" if len(texts) > _LISTED else ""
    return ", ".join(texts[:_LISTED]) + rest if texts else "none"


def unknown(what: str, name: object, known: Iterable[object]) -> StudyError:
    choices = list(known)
    hint = suggestion(str(name), [choice for choice in choices if isinstance(choice, str)])
    return StudyError(f"There is no {what} {name!r}; the choices are {listing(choices)}.{hint}")


def require_probability(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise StudyError(f"`{name}` must lie strictly between 0 and 1; got {value!r}.")


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the caller's own line, however deep in this package the cause was found."""
    level = 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not frame.f_globals.get("__name__", "").startswith(("sstudy.results", "contextlib")):
            break
        level += 1
    warnings.warn(message, category, stacklevel=level)
