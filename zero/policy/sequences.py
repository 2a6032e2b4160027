"""What search mode and PPO mode share: value targets for sequences, and minibatches of their chunks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from zero import ranks
from zero.config import Config
from zero.model.precision import tensor_on
from zero.model.predictor import Predictor
from zero.ops.returns import explained_variance, gae
from zero.policy.learner import SIGNALS, Learner
from zero.replay.segment import GameSegment, observation_names

VALUE_ERROR_RATE = 0.1
LEAST_ERROR = 0.01  # in a critic's units
# A survey reads sequences in pieces of at most this many steps, since attention costs the square of their length,
# and a few pieces at a time, which then stay in a CPU's cache.
SURVEY_LENGTH, SURVEY_STEPS, SURVEY_NUMBERS = 17, 600, 200_000


class Batch(ABC):
    """N steps to learn from. Indexing gives a column or a target, as a tensor [N, ...]."""

    features: Tensor
    _weight: Tensor

    @abstractmethod
    def __getitem__(self, name: str) -> Tensor: ...

    def mean(self, values: Tensor) -> Tensor:
        """Over the steps at which an action was taken."""
        return values @ self._weight


def critic_losses(model: Predictor, batch: Batch) -> dict[str, Tensor]:
    """The squared errors of any critics, weighted so that a usual error has a gradient of about 1."""
    if not model.critics:
        return {}
    losses, taken = {}, model.critics.taken(batch["action"])
    usual_error = max(model.value_error.item() / (model.critics.signals[0].unit.item() or 1.0), LEAST_ERROR)
    for name, target, critic in zip(("loss/q", "loss/cost_q"), SIGNALS.values(), model.critics.signals, strict=False):
        miss = taken.of(critic(batch.features, taken.amounts)) - batch[target] / (critic.unit.item() or 1.0)
        losses[name] = batch.mean(miss.square().sum(0)) / (2 * usual_error)
    return losses


class Minibatch(Batch):
    """Chunks of a segment, run through the model."""

    def __init__(self, model: Predictor, chunks: GameSegment):
        self.model, self.chunks = model, chunks
        columns = chunks.columns
        observation = [self._tensor(columns[name]) for name in observation_names(columns)]
        self.unrolled = model.unroll(
            observation, self._tensor(columns["action"]), self._tensor(columns["step"].astype(np.float32))
        )
        self.features = self.unrolled.prediction.features
        self.params = model.distribution.masked(self.unrolled.prediction.params, self["mask"])
        self._acted = self["acted"].float()
        if "weight" in chunks.targets:  # of prioritised replay
            self._acted *= self["weight"]
        self._weight = self.weights(1.0)

    def __getitem__(self, name: str) -> Tensor:
        return self._tensor(self.chunks[name]).flatten(0, 1)

    def weights(self, importance: Tensor | float) -> Tensor:
        """Of a weighted mean over those steps."""
        weights = self._acted * importance
        return weights / weights.sum().clamp(min=1e-9)

    def imagined(self) -> tuple[Tensor, Tensor] | None:
        """The policy's params and the value's output at imagined states. As in the tree, no real mask binds them."""
        if self.unrolled.imagined is None:
            return None
        params, value_output, *_ = self.unrolled.imagined
        return self.model.distribution.unmasked(params), value_output

    def model_losses(self, config: Config) -> dict[str, Tensor]:
        losses = self.model.losses(self.unrolled, self.__getitem__, config.learn)
        return {f"loss/{name}": self.mean(loss) for name, loss in losses.items()}

    def cost_losses(self) -> dict[str, Tensor]:
        """That of the cost critic, if there is one."""
        if self.model.multiplier is None:
            return {}
        return {"loss/cost_value": self.mean(self.model.cost_value_loss(self.unrolled, self.__getitem__))}

    def _tensor(self, array: np.ndarray) -> Tensor:
        return tensor_on(self.model.device, array)


class SequenceLearner(Learner):
    model: Predictor

    def _cover(self, segment: GameSegment) -> None:
        self.model.cover(segment["reward"], segment["cost"] if "cost" in segment.columns else None)

    @torch.no_grad()
    def _survey(self, segment: GameSegment, read: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Tensor:
        """[N, T + 1, ...]: `read` of the features, the mask and the action of each step, with today's weights."""
        columns, burn_in, steps = segment.columns, segment.burn_in, segment.length + 1
        pieces = math.ceil(steps / SURVEY_LENGTH)
        length = math.ceil(steps / pieces)
        rows = np.minimum(length * np.arange(pieces)[:, None] + np.arange(burn_in + length), burn_in + steps - 1)
        arrays = [columns["step"].astype(np.float32), columns["action"], columns["mask"]]
        arrays += [columns[name] for name in observation_names(columns)]
        size = sum(array[0, 0].size for array in arrays)
        group = math.ceil(min(SURVEY_STEPS, SURVEY_NUMBERS / size) * (32 if self.model.resident else 1) / length)
        cut = (self._tensor(a) if pieces == 1 else self._tensor(a[:, rows]).flatten(0, 1) for a in arrays)
        found = []
        for step, action, mask, *observation in zip(*(tensor.split(group) for tensor in cut), strict=True):
            features = self.model.summarise(observation, action, step)
            found.append(read(features, mask[:, burn_in:].flatten(0, 1), action[:, burn_in:].flatten(0, 1)))
        return torch.cat(found).unflatten(0, (-1, pieces * length))[:, :steps]

    def _bootstrap(self, segment: GameSegment, values: np.ndarray, td_lambda: float | np.ndarray) -> np.ndarray:
        """Make the lambda-returns of `values` [N, T + 1, signals] the segment's value targets.

        Returns the advantages [signals, N, T].
        """
        acted, advantages = segment["acted"], []
        for (signal, target), value in zip(SIGNALS.items(), np.moveaxis(values, -1, 0), strict=False):
            advantages.append(
                gae(segment[signal], value, segment["terminated"], acted, self._discount(segment), td_lambda)
            )
            self._set_returns(segment, target, value[:, :-1] + advantages[-1])
        estimate, returns = np.concatenate(
            ranks.gather(np.stack([values[:, :-1, 0][acted], segment["return"][acted]])), 1
        )
        self._history["explained_variance"].append(explained_variance(estimate, returns))
        error = math.sqrt(np.square(returns - estimate, dtype=np.float64).mean())
        running = self.model.value_error
        running += (error - running) * (VALUE_ERROR_RATE * self._rate_share if running.item() else 1.0)
        self.model.value.fit(returns, running.item())
        if self.model.multiplier is not None:
            self.model.cost_value.cover(float(np.abs(segment["cost_return"]).max()))
        return np.stack(advantages)

    def _minibatches(self, segment: GameSegment) -> Iterator[Minibatch]:
        length = min(self.config.learn.chunk, self.config.learn.batch_size, segment.length)
        starts = segment.chunk_starts(length)
        count = self._updates(len(starts) * length)
        for part in np.array_split(self.rng.permutation(starts), count):
            yield Minibatch(self.model, self._prepare(segment.chunks(part, length)))

    def _prepare(self, chunks: GameSegment) -> GameSegment:
        return chunks
