"""The table of methods. Each family adds its own, and `catalogue` looks them up."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["two-sample", "independence", "density", "conditional-density", "regression"]
Device = Literal["cpu", "cuda"]


@dataclass(frozen=True, kw_only=True)
class Method:
    """A registered test function or estimator class."""

    name: str
    call: Callable[..., Any]
    kind: Kind
    device: Device
    extra: str | None
    is_bundled: bool = False

    @property
    def gpus(self) -> int:
        """The number of GPUs to ask for where there are any."""
        return int(self.device == "cuda")

    @property
    def summary(self) -> str:
        """The first line of the method's docstring."""
        call = self.call
        while isinstance(call, functools.partial) and "__doc__" not in vars(call):
            call = call.func
        return inspect.cleandoc(call.__doc__ or "").partition("\n")[0]


@functools.cache
def methods() -> dict[str, Method]:
    """It fills as modules load, so as a constant it would unsettle a study's fingerprint."""
    return {}


def add_bundled(
    name: str,
    call: Callable[..., Any],
    *,
    kind: Kind,
    device: Device = "cpu",
    extra: str | None = None,
) -> None:
    methods()[name] = Method(
        name=name, call=call, kind=kind, device=device, extra=extra, is_bundled=True
    )
