"""Tracing a module for ONNX Runtime is most of a short run, so the tests trace each architecture once."""

import io
import pickle

from zero.model.runtime import to_onnx

_graphs = {}


def architecture(module):
    """All of the module but the values of its weights, which a live graph does not hold."""
    weights = {id(tensor): (name, *tensor.shape) for name, tensor in module.state_dict(keep_vars=True).items()}
    pickler = pickle.Pickler(file := io.BytesIO())
    pickler.persistent_id = lambda part: weights.get(id(part))
    pickler.dump(module)
    return file.getvalue()


def cached_to_onnx(module, example, inputs, outputs, live=False):
    if not live or any(getattr(part, "has_custom_encoder", False) for part in module.modules()):
        return to_onnx(module, example, inputs, outputs, live)
    key = architecture(module.eval()), *((array.shape[1:], array.dtype) for array in example)
    if key not in _graphs:
        _graphs[key] = to_onnx(module, example, inputs, outputs, live)
    return _graphs[key]
