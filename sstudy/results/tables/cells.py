"""A table's cell for an estimate."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A number with its standard error. An incomplete one carries a star.

    >>> str(Estimate(0.8031, 0.0349))
    '0.803 (0.035)'
    """

    value: float
    mcse: float | None = None
    digits: int = 3
    incomplete: bool = False

    def __str__(self) -> str:
        text = self._rounded(self.value)
        if self.mcse is not None and not math.isnan(self.value):
            text += f" ({self._rounded(self.mcse)})"
        return text + "*" * self.incomplete

    def _rounded(self, number: float) -> str:
        if math.isnan(number):
            return "n/a"
        return f"{number:z.{self.digits}{'f' if abs(number) < 1e9 else 'e'}}"
