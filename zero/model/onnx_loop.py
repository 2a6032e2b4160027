"""An ONNX graph with a loop in it. A trace would hold one copy of the body for each repeat."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from zero.model.runtime import Eager, to_onnx

Stage = Callable[..., Sequence[Tensor]]


class _Method(nn.Module):
    def __init__(self, owner: nn.Module, method: Stage):
        super().__init__()
        self.owner, self.method = owner, method

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.method(*inputs))


def looped(
    owner: nn.Module,
    stages: tuple[Stage, Stage, Stage],
    carried: int,
    repeats: int,
    inputs: dict[str, np.ndarray],
    outputs: list[str],
) -> bytes:
    """Three methods of `owner` in turn. The second is repeated, on the first `carried` results of the first."""
    import onnx  # slow to import, and only an export needs it
    from onnx import helper

    begin, body, end = (_Method(owner, stage) for stage in stages)
    values = Eager(begin)(*inputs.values())
    first, before, after, last = (
        [f"{time}{index}" for index in range(len(values))] for time in ("first", "before", "after", "last")
    )
    before, after, last = before[:carried], after[:carried], last[:carried]

    def traced(stage: _Method, example: Sequence[np.ndarray], takes: list[str], gives: list[str]) -> Any:
        model = onnx.load_from_string(to_onnx(stage, example, takes, gives))
        return onnx.compose.add_prefix(model, f"{stage.method.__name__}/", rename_inputs=False, rename_outputs=False)

    whole = traced(begin, [*inputs.values()], [*inputs], first)
    inner = traced(body, values[:carried], before, after).graph
    tail = traced(end, values, last + first[carried:], outputs).graph
    weights, aliases = dict[tuple, Any](), []
    for weight in [*whole.graph.initializer, *inner.initializer, *tail.initializer]:
        kept = weights.setdefault((weight.data_type, *weight.dims, weight.raw_data), weight)
        aliases += [] if kept is weight else [helper.make_node("Identity", [kept.name], [weight.name])]

    def typed(names: list[str], examples: Sequence[np.ndarray]) -> list[Any]:
        kinds = ((helper.np_dtype_to_tensor_dtype(each.dtype), [None] * each.ndim) for each in examples)
        return [helper.make_tensor_value_info(name, *kind) for name, kind in zip(names, kinds, strict=False)]

    count, going = np.array(repeats, np.int64), np.array(True)
    loop_body = helper.make_graph(
        [*inner.node, helper.make_node("Identity", ["going"], ["going_on"])],
        "body",
        typed(["repeat", "going", *before], [count, going, *values]),
        typed(["going_on", *after], [going, *values]),
    )
    loop = helper.make_node("Loop", ["repeats", "", *first[:carried]], last, body=loop_body)
    constants = [*weights.values(), onnx.numpy_helper.from_array(count, "repeats")]
    nodes = [*aliases, *whole.graph.node, loop, *tail.node]
    whole.graph.CopyFrom(helper.make_graph(nodes, "agent", whole.graph.input, tail.output, constants))
    return whole.SerializeToString()
