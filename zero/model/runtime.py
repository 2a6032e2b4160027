"""Run a torch module on NumPy arrays, fast, on the CPU.

At the small batches of acting, eager torch spends its time between operations. So the same module is traced
once to ONNX and run by ONNX Runtime, which reads the weights from torch's own memory: an update needs no copy.
"""

import io
import threading
import warnings
from collections.abc import Sequence

import numpy as np
import onnxruntime
import torch
from torch import nn

from zero.model.precision import default_dtype

OPSET = 17
TRACE_BATCH = 3
_tracing = threading.RLock()  # the exporter keeps its state in globals


def to_onnx(
    module: nn.Module,
    example: Sequence[np.ndarray],
    inputs: list[str],
    outputs: list[str],
    live: bool = False,
) -> bytes:
    """The module as an ONNX graph for any batch size. With `live`, its weights stay replaceable."""
    example = [np.repeat(array[:1], TRACE_BATCH, 0) for array in example]
    file = io.BytesIO()
    with _tracing, default_dtype(), warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer warns of every constant
        torch.onnx.export(
            module.eval(),
            tuple(map(torch.from_numpy, example)),
            file,  # type: ignore[arg-type]
            # The newer exporter takes twenty times as long, which would be most of a short run.
            dynamo=False,
            opset_version=OPSET,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in inputs + outputs},
            do_constant_folding=not live,
            keep_initializers_as_inputs=live,
        )
    return file.getvalue()


class Eager:
    def __init__(self, module: nn.Module):
        self.module = module

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        with torch.no_grad(), default_dtype():
            outputs = self.module(*(torch.as_tensor(array) for array in arrays))
        return [output.numpy() for output in outputs]


class Exported:
    """Like `Eager`, for a module whose weights are only ever changed in place."""

    def __init__(self, module: nn.Module):
        self.module = module
        self._session: onnxruntime.InferenceSession | None = None

    def __getstate__(self) -> dict[str, object]:
        return {"module": self.module, "_session": None}

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        session = self._session or self._open(arrays)
        return session.run(self._outputs, {name: arrays[index] for name, index in self._inputs})

    def _open(self, example: Sequence[np.ndarray]) -> onnxruntime.InferenceSession:
        inputs = [f"input{index}" for index in range(len(example))]
        self._outputs = [f"output{index}" for index in range(len(Eager(self.module)(*(a[:1] for a in example))))]
        graph = to_onnx(self.module, example, inputs, self._outputs, live=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.add_session_config_entry("session.disable_prepacking", "1")  # a packed weight is a stale copy
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        self._weights = {name: wrap(tensor.numpy()) for name, tensor in self.module.state_dict().items()}
        for name, weight in self._weights.items():
            options.add_initializer(name, weight)
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        # The tracer drops inputs that the module does not use.
        self._inputs = [(node.name, inputs.index(node.name)) for node in self._session.get_inputs()]
        return self._session
