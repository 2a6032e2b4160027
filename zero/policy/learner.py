"""What every way of learning shares: minibatches, the optimiser and the world model's losses."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from zero.config import Config
from zero.errors import NonFiniteError
from zero.model.base import Model
from zero.ops.returns import explained_variance, gae
from zero.policy.optimiser import AdamW
from zero.replay.buffer import ReplayBuffer
from zero.replay.segment import GameSegment, observation_names

VALUE_ERROR_RATE = 0.1


class Minibatch:
    """Chunks of a segment, run through the model. Indexing gives a tensor [N * T, ...]."""

    def __init__(self, model: Model, chunks: GameSegment):
        self.model, self.chunks = model, chunks
        columns = chunks.columns
        observation = [self._tensor(columns[name]) for name in observation_names(columns)]
        self.unrolled = model.unroll(
            observation, self._tensor(columns["action"]), self._tensor(columns["step"].astype(np.float32))
        )
        self.params = model.distribution.masked(self.unrolled.prediction.params, self["mask"])
        self._acted = self["acted"].float()
        if "weight" in chunks.targets:  # of prioritised replay
            self._acted *= self["weight"]
        self._weight = self.weights(1.0)

    def __getitem__(self, name: str) -> Tensor:
        return self._tensor(self.chunks[name]).flatten(0, 1)

    def mean(self, values: Tensor) -> Tensor:
        """Over the steps at which an action was taken."""
        return values @ self._weight

    def weights(self, importance: Tensor | float) -> Tensor:
        """Of a weighted mean over those steps."""
        weights = self._acted * importance
        return weights / weights.sum().clamp(min=1e-9)

    def imagined(self) -> tuple[Tensor, Tensor] | None:
        """The policy's params and the value's output at imagined states. As in the tree, no real mask binds them."""
        if self.unrolled.imagined is None:
            return None
        params, value_output, _ = self.unrolled.imagined
        return self.model.distribution.masked(params, self._tensor(self.model.distribution.full_mask())), value_output

    def model_losses(self, config: Config) -> dict[str, Tensor]:
        losses = self.model.losses(self.unrolled, self.__getitem__, config.learn)
        return {f"loss/{name}": self.mean(loss) for name, loss in losses.items()}

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.model.device)


class Learner(ABC):
    def __init__(self, model: Model, config: Config, rng: np.random.Generator):
        self.model, self.config, self.rng = model, config, rng
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self.optimizer, self._rate = AdamW(self._parameters, config.learn.weight_decay), 0.0
        self._history: dict[str, list[float]] = defaultdict(list)

    @property
    @abstractmethod
    def ticks_kept(self) -> int:
        """How many steps of each environment the buffer must hold."""

    @abstractmethod
    def _learn(self, buffer: ReplayBuffer, fresh: GameSegment) -> None: ...

    def learn(self, buffer: ReplayBuffer, ticks: int, progress: float) -> dict[str, float]:
        """One round, after `ticks` new ticks that began at share `progress` of the budget. Returns metrics."""
        self._rate = self.config.learn.learning_rate * (1 - progress)
        self._history.clear()
        fresh = buffer.latest(ticks)
        if fresh["acted"].any():
            self.model.cover(fresh["reward"])
            self._learn(buffer, fresh)
        means = {name: sum(values) / len(values) for name, values in self._history.items()}
        return means | {"learning_rate": self._rate}

    def state(self) -> dict[str, np.ndarray]:
        return self.optimizer.state()

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.optimizer.restore(arrays)

    def _fit_statistics(self, fresh: GameSegment) -> None:
        acted = fresh["acted"]
        now, following = (
            [torch.as_tensor(leaf[acted], device=self.model.device) for leaf in fresh.percept(rows).observation]
            for rows in (slice(fresh.burn_in, -1), slice(fresh.burn_in + 1, None))
        )
        self.model.fit(now, following)

    def _bootstrap(self, segment: GameSegment, value: np.ndarray, td_lambda: float | np.ndarray) -> np.ndarray:
        """Make the lambda-returns of `value` [N, T + 1] the segment's value targets. Returns the advantages."""
        acted, sign = segment["acted"], np.where(segment["passed"], -1, 1) if "passed" in segment.columns else 1
        discount = sign * self.config.discount
        advantage = gae(segment["reward"], value, segment["terminated"], acted, discount, td_lambda)
        value = value[:, :-1]
        returns = value + advantage
        segment.targets["return"] = returns = np.where(acted, returns, 0).astype(np.float32)
        if not np.isfinite(returns).all():
            raise NonFiniteError("A value target is NaN or infinite.")
        error = math.sqrt(np.square((returns - value)[acted], dtype=np.float64).mean())
        running = self.model.value_error
        running += (error - running) * (VALUE_ERROR_RATE if running.item() else 1.0)
        self.model.value.fit(returns[acted], running.item())
        self._history["explained_variance"].append(explained_variance(value[acted], returns[acted]))
        return advantage

    def _minibatches(self, segment: GameSegment) -> Iterator[Minibatch]:
        length = min(self.config.learn.chunk, self.config.learn.batch_size, segment.length)
        starts = segment.chunk_starts(length)
        count = max(round(len(starts) * length / self.config.learn.batch_size), 1)
        for part in np.array_split(self.rng.permutation(starts), count):
            yield Minibatch(self.model, self._prepare(segment.chunks(part, length)))

    def _prepare(self, chunks: GameSegment) -> GameSegment:
        return chunks

    def _descend(self, loss: Tensor, metrics: dict[str, Tensor]) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self.config.learn.max_grad_norm, foreach=True)
        for name, tensor in (metrics | {"gradient_norm": norm}).items():
            if not math.isfinite(value := tensor.item()):
                raise NonFiniteError(f"The learner's {name} is {value}. A lower learn.learning_rate may help.")
            self._history[name].append(value)
        self.optimizer.step(self._rate)
