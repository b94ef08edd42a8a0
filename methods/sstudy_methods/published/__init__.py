"""The papers' settings, as partial applications of the top-level methods.

Several of these do not hold their error rate. They are here to reproduce the papers.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sstudy_methods.exports import exported_names, find_export

if TYPE_CHECKING:
    from sstudy_methods.published.density import *  # noqa: F403
    from sstudy_methods.published.generative import *  # noqa: F403
    from sstudy_methods.published.independence import *  # noqa: F403
    from sstudy_methods.published.two_sample import *  # noqa: F403


def _families() -> Iterator[ModuleType]:
    import sstudy_methods.published.independence as independence

    yield independence
    import sstudy_methods.published.generative as generative

    yield generative
    import sstudy_methods.published.two_sample as two_sample

    yield two_sample
    import sstudy_methods.published.density as density

    yield density


def __getattr__(name: str) -> Any:
    return find_export(__name__, name, _families())


def __dir__() -> list[str]:
    return exported_names(_families())
