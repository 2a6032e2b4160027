"""What every way of learning shares: rounds, running statistics and the optimiser."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn

from zero import ranks
from zero.config import Config
from zero.errors import NonFiniteError
from zero.model.base import Model
from zero.model.precision import tensor_on
from zero.policy.optimiser import AdamW
from zero.policy.target_network import TargetNetwork
from zero.replay.buffer import ReplayBuffer
from zero.replay.sampler import Sampler
from zero.replay.segment import GameSegment

# The column of each signal that a model values, and its target.
SIGNALS = {"reward": "return", "cost": "cost_return"}


class Learner(ABC):
    sampler: Sampler | None = None
    target: TargetNetwork | None = None

    def __init__(self, model: Model, config: Config, rng: np.random.Generator):
        self.model, self.config, self.rng = model, config, rng
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self.optimizer, self._progress = AdamW(self._parameters, config.learn.weight_decay), 0.0
        self._rate, self._rate_share = config.learn.learning_rate, 1.0
        self._history: dict[str, list[float]] = defaultdict(list)

    @property
    @abstractmethod
    def ticks_kept(self) -> int:
        """How many steps of each environment the buffer must hold."""

    @abstractmethod
    def _learn(self, buffer: ReplayBuffer, fresh: GameSegment) -> None: ...

    def learn(self, buffer: ReplayBuffer, ticks: int, progress: float, rate_share: float = 1.0) -> dict[str, float]:
        """One round, after `ticks` new ticks that began at share `progress` of the budget. Returns metrics."""
        self._progress, self._rate = progress, self.config.learn.learning_rate * (1 - progress) * rate_share
        self._rate_share = rate_share
        self._history.clear()
        fresh = buffer.latest(ticks)
        if ranks.everywhere(fresh["acted"].any()):
            self._learn(buffer, fresh)
        means = {name: sum(values) / len(values) for name, values in self._history.items()}
        return means | {"learning_rate": self._rate}

    def idle_because(self) -> str | None:
        """Why nothing has been learned yet, if that is so."""
        if self.target and not self.target.updates:
            return f"Nothing is learned before critic.warmup={self.target.warmup:,} steps."
        return None

    def shared_tensors(self) -> list[Tensor]:
        """Those that must be equal on all ranks."""
        modules = [self.model, *([self.target.lagging] if self.target else [])]
        return [tensor for module in modules for tensor in module.state_dict().values()]

    def state(self) -> dict[str, np.ndarray]:
        """What is the same on all ranks."""
        return self.optimizer.state() | (self.target.state() if self.target else {})

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        if self.target:
            self.target.restore(arrays)
        self.optimizer.restore(arrays)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return tensor_on(self.model.device, array)

    def _fit_statistics(self, fresh: GameSegment) -> None:
        """New statistics change what a model does, so one that learns at a share of the rate takes that share in."""
        if self._rate_share < 1 and ranks.gather(self.rng.random())[0] > self._rate_share:
            return
        acted = np.pad(fresh["acted"], ((0, 0), (0, 1)))
        seen = acted | np.roll(acted, 1, 1)
        leaves = fresh.percept(slice(fresh.burn_in, None)).observation
        self.model.fit([self._tensor(leaf[seen]) for leaf in leaves], self._tensor(acted[seen]))

    def _fit_critics(self, segment: GameSegment) -> None:
        for name, critic in zip(SIGNALS, self.model.critics.signals if self.model.critics else (), strict=False):
            critic.fit(self._tensor(segment[name][segment["acted"]]))

    def _replay(self, buffer: ReplayBuffer, fresh: GameSegment) -> GameSegment | None:
        """A sample that the running statistics cover, unless some rank's has nothing to learn from."""
        assert self.sampler
        segment = self.sampler.sample(buffer, fresh, self._progress, self.rng)
        if not ranks.everywhere(segment["acted"].any()):
            return None
        if segment.rewritten:
            self._fit_statistics(segment)
        return segment

    def _discount(self, segment: GameSegment) -> float | np.ndarray:
        return (np.where(segment["passed"], -1, 1) if "passed" in segment.columns else 1) * self.config.discount

    def _updates(self, steps: int) -> int:
        """Into how many minibatches that many steps go. All ranks must make as many updates."""
        return max(round(min(ranks.gather(steps)) / self.config.learn.batch_size), 1)

    def _set_returns(self, segment: GameSegment, name: str, returns: np.ndarray) -> None:
        segment.targets[name] = np.where(segment["acted"], returns, 0).astype(np.float32)
        if not np.isfinite(segment[name]).all():
            raise NonFiniteError("A value target is NaN or infinite.")

    def _descend(self, loss: Tensor, metrics: dict[str, Tensor], parameters: list[nn.Parameter] | None = None) -> None:
        """One step of `parameters`, by default all of them."""
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward(inputs=parameters)
        parameters = parameters or self._parameters
        ranks.average_gradients(parameters)
        norm = torch.nn.utils.clip_grad_norm_(parameters, self.config.learn.max_grad_norm, foreach=True)
        metrics = metrics | {"gradient_norm": norm}
        for name, value in zip(metrics, torch.stack([*metrics.values()]).tolist(), strict=True):  # in one transfer
            if not math.isfinite(value):
                raise NonFiniteError(f"The learner's {name} is {value}. A lower learn.learning_rate may help.")
            self._history[name].append(value)
        self.optimizer.step(self._rate)
