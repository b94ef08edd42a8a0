"""The rows that each member of a stack trains on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

Array: TypeAlias = np.ndarray | Tensor
Rows: TypeAlias = np.ndarray | Sequence[np.ndarray]


def as_tensor(array: Array, device: torch.device) -> Tensor:
    """Return `array` in float32 on `device`, without a copy if it is that already."""
    if isinstance(array, np.ndarray):
        array = torch.from_numpy(np.require(array, np.float32, ["C", "W"]))
    return array.to(device, torch.float32)


def gather(tensors: Sequence[Tensor], rows: Tensor, members: Tensor) -> tuple[Tensor, ...]:
    """Return a (members, rows, columns) batch from each tensor.

    A tensor is common to all, (rows, columns), or has a slab for each member. `rows` has
    a line for each of `members`, or one line for them all.
    """
    batch = []
    for tensor in tensors:
        index = rows if tensor.ndim == 2 else rows + members[:, None] * tensor.shape[1]
        picked = tensor.flatten(0, -2).index_select(0, index.flatten())
        batch.append(picked.view(*index.shape, tensor.shape[-1]).expand(len(members), -1, -1))
    return tuple(batch)


@dataclass(frozen=True)
class RowSets:
    """Row numbers, padded to one length: a line for each member, or one line for them all."""

    table: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, rows: Rows, n_members: int, n_rows: int) -> Self:
        lines = [np.asarray(rows)] if len(rows) == 0 or np.ndim(rows[0]) == 0 else list(rows)
        if len(lines) not in (1, n_members):
            raise ValueError(f"Expected rows for {n_members} members; got {len(lines)}.")
        counts = np.array([len(line) for line in lines])
        if counts.min() == 0:
            raise ValueError("Every member needs at least one row.")
        table = np.stack([np.resize(line, counts.max()) for line in lines])
        if table.dtype.kind not in "iu" or table.min() < 0 or table.max() >= n_rows:
            raise ValueError(f"Rows must be integers from 0 to {n_rows - 1}.")
        return cls(table.astype(np.int64, copy=False), counts)

    @property
    def length(self) -> int:
        return self.table.shape[1]

    def take(self, members: np.ndarray) -> Self:
        if len(self.table) == 1:
            return self
        return type(self)(self.table[members], self.counts[members])

    def shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """Return one epoch's order. Members with fewer rows than the longest go round again."""
        order = rng.permutation(self.length)
        shuffled = np.empty_like(self.table)
        for count in np.unique(self.counts):
            lines = self.counts == count
            shuffled[lines] = self.table[lines][:, np.resize(order[order < count], self.length)]
        return shuffled
