"""Run a torch module on an accelerator, where transfers and kernel launches cost more than small batches do."""

import functools
import threading
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zero.model.precision import default_dtype, dtype_on, no_tf32

ALIGNMENT = 16
WARM_UP_RUNS = 3
# A graph keeps the cuBLAS workspace of the stream that captured it, and torch hands out the same few streams again
# and again. So all graphs of a device share one stream on purpose, and no two run at once.
_one_at_a_time = threading.RLock()


@functools.cache
def _capturing_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def captured(work: Callable[[], list[Tensor]], device: torch.device) -> Callable[[], list[Tensor]]:
    """`work` as a CUDA graph. Each replay reads the tensors that it read, and overwrites those that it returned."""
    if device.type != "cuda":
        return work
    with torch.cuda.device(device):
        # Libraries choose their kernels and workspaces on first use, which must not happen inside a capture.
        stream, graph = _capturing_stream(device), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_RUNS):
                work()
        torch.cuda.current_stream().wait_stream(stream)
        # Other threads, such as the watchdog of a process group, go on using the device.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = work()

    def replay() -> list[Tensor]:
        graph.replay()
        return outputs

    return replay


class Staged:
    """All NumPy inputs go to the device in one transfer, and all outputs come back in one.

    With `keeps_memory` the first input and the first output are tensors, and stay there. A batch is padded to a power
    of two with copies of its first row, so that a few graphs serve every size.
    """

    def __init__(self, module: nn.Module, keeps_memory: bool, replayable: bool):
        self.module, self.kept, self.replayable = module, int(keeps_memory), replayable
        self.device = next(module.parameters()).device
        self._plans: dict[int, _Plan] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plans": {}}

    @torch.no_grad()
    def __call__(self, *inputs: Any) -> list[Any]:
        rows = 1 << (len(inputs[0]) - 1).bit_length()
        with _one_at_a_time, default_dtype(), no_tf32(self.device):
            if rows not in self._plans:
                self._plans[rows] = _Plan(self, rows, inputs)
            return self._plans[rows].run(inputs)  # which waits for the device


class _Plan:
    """The fixed buffers of one batch size, and the graph that reads them."""

    def __init__(self, owner: Staged, rows: int, example: Sequence[Any]):
        self.module, self.kept, self.device = owner.module, owner.kept, owner.device
        arrays = (np.empty((rows, *a.shape[1:]), dtype_on(self.device, a.dtype)) for a in example[self.kept :])
        like = [*map(torch.from_numpy, arrays)]
        size = sum(-(-tensor.nbytes // ALIGNMENT) * ALIGNMENT for tensor in like)
        self.host = torch.zeros(size, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        self.arrived = torch.zeros(size, dtype=torch.uint8, device=self.device)
        self.slots = [view.numpy() for view in _views(self.host, like)]
        self.inputs = [t.new_zeros(rows, *t.shape[1:]) for t in example[: self.kept]] + _views(self.arrived, like)
        self._send(example)
        self._replay = captured(self._work, self.device) if owner.replayable else self._work

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        count = len(inputs[0])
        self._send(inputs)
        packed, *memory = self._replay()
        returned = np.split(packed.to("cpu", copy=True).numpy(), self._ends[:-1])
        arrays = [part.reshape(shape)[:count] for part, (shape, _) in zip(returned, self._layout, strict=True)]
        typed = [array != 0 if flags else array for array, (_, flags) in zip(arrays, self._layout, strict=True)]
        return [*(tensor[:count].clone() for tensor in memory), *typed]

    def _send(self, inputs: Sequence[Any]) -> None:
        count = len(inputs[0])
        for slot, array in zip(self.slots, inputs[self.kept :], strict=True):
            slot[:count], slot[count:] = array, array[:1]
        if self.kept:
            self.inputs[0][:count] = inputs[0]
        # The host's buffer is not written again until the outputs are back, so this need not wait.
        self.arrived.copy_(self.host, non_blocking=True)

    def _work(self) -> list[Tensor]:
        outputs = self.module(*self.inputs)
        returned = outputs[self.kept :]
        self._layout = [(tuple(tensor.shape), tensor.dtype == torch.bool) for tensor in returned]
        self._ends = list(accumulate(tensor.numel() for tensor in returned))
        return [torch.cat([tensor.reshape(-1).float() for tensor in returned]), *outputs[: self.kept]]


def _views(buffer: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    views, start = [], 0
    for tensor in like:
        views.append(buffer[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape))
        start += -(-tensor.nbytes // ALIGNMENT) * ALIGNMENT
    return views
