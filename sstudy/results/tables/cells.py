"""A table's cell for an estimate."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A number with its standard error. An incomplete one carries a star.

    `unit` follows both numbers, and `is_best` sets the first in bold.

    >>> str(Estimate(0.8031, 0.0349)), str(Estimate(95.4, 0.52, 1, unit="%"))
    ('0.803 (0.035)', '95.4% (0.5%)')
    """

    value: float
    mcse: float | None = None
    digits: int = 3
    incomplete: bool = False
    unit: str = ""
    is_best: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, self.parts()))

    def parts(self) -> tuple[str, str]:
        """Return the value and the error, as they are printed."""
        star = "*" * self.incomplete
        if self.mcse is None or math.isnan(self.value):
            return self._printed(self.value) + star, ""
        return self._printed(self.value), f"({self._printed(self.mcse)}){star}"

    def rounded(self, number: float) -> str:
        return f"{number:z.{self.digits}{'f' if abs(number) < 1e9 else 'e'}}"

    def _printed(self, number: float) -> str:
        return "n/a" if math.isnan(number) else self.rounded(number) + self.unit
