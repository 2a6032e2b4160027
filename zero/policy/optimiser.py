"""AdamW through torch's function. Its optimiser class imports the compiler, which takes longer than a short run."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

MOMENTS = ("exp_avg", "exp_avg_sq")


class AdamW:
    """Only matrices decay."""

    def __init__(self, parameters: list[nn.Parameter], weight_decay: float):
        self.parameters, self.weight_decay = sorted(parameters, key=lambda p: p.ndim <= 1), weight_decay
        self._state: dict[int, dict[str, Tensor]] = defaultdict(dict)  # of the parameters that have had a gradient

    @torch.no_grad()
    def step(self, rate: float) -> None:
        groups: dict[bool, list[tuple[Tensor, ...]]] = defaultdict(list)
        for index, parameter in enumerate(self.parameters):
            if parameter.grad is not None:
                if not (state := self._state[index]):
                    state |= {name: torch.zeros_like(parameter) for name in MOMENTS}
                    state["step"] = torch.zeros((), device=parameter.device)
                row = parameter, parameter.grad, state["exp_avg"], state["exp_avg_sq"], state["step"]
                groups[parameter.ndim > 1].append(row)
        for decays, rows in groups.items():
            weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
            adamw(
                weights, gradients, means, squares, [], steps, fused=True, amsgrad=False, maximize=False,
                beta1=0.9, beta2=0.99, eps=1e-6, lr=rate, weight_decay=self.weight_decay * decays,
            )  # fmt: skip

    def state(self) -> dict[str, np.ndarray]:
        return {f"{i}/{name}": t.cpu().numpy() for i, state in self._state.items() for name, t in state.items()}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        for index in {int(key.partition("/")[0]) for key in arrays}:
            parameter = self.parameters[index]
            for name, shape in (dict.fromkeys(MOMENTS, parameter.shape) | {"step": torch.Size()}).items():
                dtype = torch.float32 if name == "step" else parameter.dtype
                stored = torch.tensor(arrays[f"{index}/{name}"], dtype=dtype, device=parameter.device)
                if stored.shape != shape:
                    raise ValueError("the optimiser's state does not fit the model")
                self._state[index][name] = stored
