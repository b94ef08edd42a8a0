"""Replays a training step as a CUDA graph: launching its kernels one by one takes far longer."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

# Recording costs several steps, which a batch size that changes every epoch never earns back.
_STEPS_BEFORE_RECORDING = 6


class Replay:
    """Runs `step(rows)`, which must be the same work on the same tensors at every call."""

    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator
        self._rows = torch.empty(0)
        self._n_calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, step: Callable[[Tensor], None], rows: Tensor) -> None:
        if not rows.is_cuda:
            step(rows)
            return
        if rows.shape != self._rows.shape:
            self._rows, self._n_calls, self._graph = torch.empty_like(rows), 0, None
        self._rows.copy_(rows)
        self._n_calls += 1
        if self._graph is not None:
            self._graph.replay()
        elif self._n_calls < _STEPS_BEFORE_RECORDING:
            step(self._rows)
        else:
            self._graph = self._step_and_record(step)

    def _step_and_record(self, step: Callable[[Tensor], None]) -> torch.cuda.CUDAGraph:
        device = self._rows.device
        main, side = torch.cuda.current_stream(device), _recording_stream(device)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            # This real step also makes libraries set up their workspaces outside the graph.
            step(self._rows)
            graph = torch.cuda.CUDAGraph()
            graph.register_generator_state(self._generator)
            with torch.cuda.graph(graph, stream=side):
                step(self._rows)
        main.wait_stream(side)
        return graph


@functools.cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
