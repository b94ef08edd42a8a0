"""The arguments of a conditional-independence test, checked and turned into matrices."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sstudy_methods.inputs import Encoding, Standardiser, require_aligned, require_rows
from sstudy_methods.result import TestResult

MIN_ROWS = 20
NO_EVIDENCE = TestResult(statistic=0, pvalue=1)


@dataclass(frozen=True)
class Block:
    """An argument's varying columns at mean 0 and variance 1, and the way back to its units."""

    values: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, data: Any, name: str) -> Self:
        matrix = _encode(data, name)
        scaler = Standardiser.fit(matrix)
        kept = scaler.varies
        return cls(scaler.transform(matrix)[:, kept], scaler.mean[kept], scaler.scale[kept])

    def in_own_units(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.mean


@dataclass(frozen=True)
class Problem:
    """Is `x` independent of `y` given `z`? Each is a standardised (rows, columns) matrix."""

    blocks: tuple[Block, Block, Block]

    @classmethod
    def of(cls, x: Any, y: Any, z: Any) -> Self:
        given = {"x": x, "y": y} | ({} if z is None else {"z": z})
        require_aligned(**given)
        for name in ("x", "y"):
            if np.ndim(given[name]) == 2 and np.shape(given[name])[1] == 0:
                raise ValueError(f"{name} has no columns.")
        blocks = {name: Block.of(data, name) for name, data in given.items()}
        require_rows(MIN_ROWS, **{name: block.values for name, block in blocks.items()})
        nothing = Block(blocks["x"].values[:, :0], np.zeros(0), np.ones(0))
        return cls((blocks["x"], blocks["y"], blocks.get("z", nothing)))

    @property
    def x(self) -> np.ndarray:
        return self.blocks[0].values

    @property
    def y(self) -> np.ndarray:
        return self.blocks[1].values

    @property
    def z(self) -> np.ndarray:
        return self.blocks[2].values

    @property
    def n_rows(self) -> int:
        return len(self.x)

    @property
    def is_trivial(self) -> bool:
        """Whether x or y is constant, and so independent of everything."""
        return not (self.x.size and self.y.size)

    @property
    def has_rare_events(self) -> bool:
        """Whether x and y each have a column that mostly holds one value.

        Their events may then never coincide, and a variance estimated from the rows collapses.
        The tests keep it at or above what independent residuals would have.
        """
        shares = ((values == np.median(values, axis=0)).mean(axis=0) for values in (self.x, self.y))
        return all((share > 0.5).any() for share in shares)


def _encode(data: Any, name: str) -> np.ndarray:
    # Simulations pass plain arrays, for which pandas would cost as much as a linear test.
    is_plain = type(data) is np.ndarray and data.dtype == float and data.ndim in (1, 2)
    if is_plain and data.size and np.isfinite(data).all():
        return data.reshape(len(data), -1)
    encoding = Encoding.fit(data, name)
    # A factor's first indicator is one minus the sum of the others.
    is_factor = np.array([levels is not None for levels in encoding.levels], dtype=bool)
    is_first = np.diff(encoding.sources, prepend=-1) > 0
    return encoding.transform(data, name)[:, ~(is_first & is_factor[encoding.sources])]


def is_binary(values: np.ndarray) -> np.ndarray:
    """Return whether each column takes at most two values."""
    return ((values == values.min(axis=0)) | (values == values.max(axis=0))).all(axis=0)
