"""Things outside the code on which only some of a study depends."""

from collections.abc import Callable
from typing import Any, TypeVar

from sstudy.errors import StudyError

T = TypeVar("T")

ATTRIBUTE = "sstudy_depends_on"


def depends_on(*items: Any) -> Callable[[T], T]:
    """Mark a method or a step as depending on files (their contents) or on any values.

    If one changes, only the configurations that use the marked function count as changed.

    >>> @depends_on("fit.R")
    ... def fit_in_r(data): ...
    """

    def mark(function: T) -> T:
        try:
            setattr(function, ATTRIBUTE, Dependencies(items))
        except (AttributeError, TypeError):
            raise StudyError(f"{function!r:.80} cannot be marked; wrap it in a function.") from None
        return function

    return mark


class Dependencies:
    def __init__(self, items: tuple[Any, ...]) -> None:
        self.items = items
