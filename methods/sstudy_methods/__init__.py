"""Two-sample tests, conditional-independence tests and density estimators.

Top-level names have defaults that hold their error rate; `published` has the papers' variants.
Each family is imported on first use, and torch only when a network is trained.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sstudy_methods import published
from sstudy_methods.catalogue import available, describe, get, register
from sstudy_methods.exports import exported_names, find_export
from sstudy_methods.registry import Method
from sstudy_methods.result import TestResult, permutation_pvalue

if TYPE_CHECKING:
    from sstudy_methods.density import *  # noqa: F403
    from sstudy_methods.independence import *  # noqa: F403
    from sstudy_methods.independence.gcit import *  # noqa: F403
    from sstudy_methods.neural import *  # noqa: F403
    from sstudy_methods.two_sample import *  # noqa: F403

__all__ = [
    "Method",
    "TestResult",
    "available",
    "describe",
    "get",
    "permutation_pvalue",
    "published",
    "register",
]


def _families() -> Iterator[ModuleType]:
    import sstudy_methods.independence as independence

    yield independence
    import sstudy_methods.independence.gcit as gcit

    yield gcit
    import sstudy_methods.neural as neural

    yield neural
    import sstudy_methods.two_sample as two_sample

    yield two_sample
    import sstudy_methods.density as density

    yield density


def __getattr__(name: str) -> Any:
    return find_export(__name__, name, _families())


def __dir__() -> list[str]:
    return __all__ + exported_names(_families())
