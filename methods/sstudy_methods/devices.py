"""Decides where networks run."""

import os
from typing import TYPE_CHECKING, TypeAlias

from sstudy_methods.extras import require_extra

if TYPE_CHECKING:
    import torch

DeviceLike: TypeAlias = "str | torch.device | None"


def resolve_device(device: DeviceLike) -> "torch.device":
    """Return the torch device for `device`.

    None means the environment variable SSTUDY_DEVICE, which the engine sets to the
    device that it allotted to a worker, and otherwise the CPU.
    """
    require_extra("torch", "Training a network")
    import torch

    name = device if device is not None else os.environ.get("SSTUDY_DEVICE") or "cpu"
    try:
        resolved = torch.device(name)
    except RuntimeError:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N'; got {name!r}.") from None
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device is {str(resolved)!r}, but torch finds {torch.cuda.device_count()} GPUs. "
            "Pass device='cpu', or install a CUDA build of torch."
        )
    return resolved
