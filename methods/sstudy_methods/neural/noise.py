"""The random numbers that a stack of networks draws."""

import math

import torch
from torch import Tensor


class Noise:
    """Draws tensors whose first axis is the stack's `size` members.

    If `shared`, every member gets the same numbers, so that members differ by their data
    alone. The results are then broadcast views: do not write to them.
    """

    def __init__(self, size: int, seed: int, device: torch.device, shared: bool = False) -> None:
        self.size = size
        self.device = device
        self.shared = shared
        self.generator = torch.Generator(device).manual_seed(seed)

    def normal(self, *shape: int) -> Tensor:
        drawn = self._empty(self._drawn(shape)).normal_(generator=self.generator)
        return drawn.expand(self.size, *shape)

    def uniform(self, *shape: int) -> Tensor:
        drawn = self._empty(self._drawn(shape)).uniform_(generator=self.generator)
        return drawn.expand(self.size, *shape)

    def constant(self, value: float, *shape: int) -> Tensor:
        """Return a tensor of `value` that the members do not share."""
        return self._empty((self.size, *shape)).fill_(value)

    def dropout_mask(self, shape: torch.Size, rate: float, dtype: torch.dtype) -> Tensor:
        """Return zeros with probability `rate`, and otherwise the value that makes the mean 1."""
        # One draw of 64 bits serves eight units; `F.dropout` makes a slow draw for each.
        count = math.prod(self._drawn(shape))
        words = torch.empty(math.ceil(count / 8), dtype=torch.int64, device=self.device)
        octets = words.random_(-(2**63), None, generator=self.generator).view(torch.uint8)
        threshold = round(256 * rate)
        mask = octets[:count].ge_(threshold).to(dtype).mul_(256 / (256 - threshold))
        return mask.view(self._drawn(shape)).expand(self.size, *shape)

    def _empty(self, shape: tuple[int, ...]) -> Tensor:
        # Named, since the user may have changed torch's default.
        return torch.empty(shape, dtype=torch.float32, device=self.device)

    def _drawn(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (1 if self.shared else self.size, *shape)
