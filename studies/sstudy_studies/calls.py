"""Call a bundled test and a user's test in the same way."""

import inspect
from collections.abc import Callable
from typing import Any


def pvalue_of(test: Callable[..., Any], *data: Any, **offered: Any) -> float:
    """Return the p-value of ``test(*data)``, passing only those of `offered` that it names.

    Experiments offer `rng`, `device` and reduced settings such as `n_permutations`. The test
    may return a p-value, or anything with a `pvalue`.
    """
    parameters = inspect.signature(test).parameters
    result = test(*data, **{name: value for name, value in offered.items() if name in parameters})
    pvalue = getattr(result, "pvalue", result)
    try:
        pvalue = float(pvalue)
    except (TypeError, ValueError):
        raise TypeError(
            f"A test must return one p-value, or an object with a `pvalue`; got {result!r:.200}."
        ) from None
    # NaN passes: it is stored, and counted in every summary.
    if pvalue < 0 or pvalue > 1:
        raise ValueError(f"A p-value must lie in [0, 1]; got {pvalue}.")
    return pvalue
