"""The message for an optional dependency that is not installed."""

from importlib.util import find_spec


class MissingExtraError(ImportError):
    """An optional dependency is needed and not installed."""


def require_extra(extra: str, purpose: str) -> None:
    """Raise unless the package `extra` ("torch" or "xgboost") can be imported."""
    if find_spec(extra) is None:
        # The name sstudy on PyPI belongs to another package, so install from the source.
        raise MissingExtraError(
            f'{purpose} needs {extra}: run `pip install ".[{extra}]"` in a checkout of sstudy.',
            name=extra,
        )
