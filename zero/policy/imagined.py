"""Act by searching a learned model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from zero import mcts
from zero.config import Config
from zero.model.predictor import Predictor
from zero.policy.base import Memory, View
from zero.policy.nodes import ChanceLeafStep, CriticLeafStep, LeafStep
from zero.policy.search import SearchPolicy


class ModelSearch(SearchPolicy):
    """The tree holds each node's state."""

    def __init__(self, model: Predictor, config: Config):
        super().__init__(model, config)
        self._stochastic = bool(config.model.chance_outcomes)
        self.leaf_step = (CriticLeafStep if model.critics else ChanceLeafStep if self._stochastic else LeafStep)(
            model, config
        )
        self._leaf = self._runtime(self.leaf_step)

    def follow(self, view: View, choices: Sequence[int]) -> np.ndarray:
        """With a stochastic model the path ends where chance first moves."""
        state, actions = self._state(view.memory, view.actions), []
        for choice in choices[: 1 if self._stochastic else None]:
            options = self._samples(state) if self.sampled else view.actions
            actions.append(options.reshape(view.actions.shape[1:])[choice])
            state = np.asarray(self._step(None, state, np.array([choice])).state)
        return np.array(actions)

    def _roots(self, view: View, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return self._state(view.memory, view.actions), None if self.sampled else mask

    def _state(self, memory: Memory, actions: np.ndarray) -> np.ndarray:
        return np.concatenate([memory, actions.reshape(len(memory), -1)], 1) if self.sampled else memory

    def _samples(self, state: np.ndarray) -> np.ndarray:
        return state[0, self.model.memory_size :]

    def _step(self, rng: np.random.Generator | None, state: np.ndarray, choice: np.ndarray) -> mcts.Step:
        reward, discount, logits, value, state, *chance = self._leaf(state, choice, self._leaf_noise(len(choice), rng))
        return mcts.Step(reward, discount, logits, value, state, None, *chance)

    def _leaf_noise(self, count: int, rng: np.random.Generator | None) -> np.ndarray:
        # With critics, only the root samples.
        return self.greedy_noise[:, :1].repeat(count, 0) if self.model.critics else self._noise(count, rng)


class StoredLeafStep(nn.Module):
    """A `LeafStep` that reads states from the rows `parent` of a store, and writes new ones to the rows `child`."""

    def __init__(self, step: LeafStep, store: Tensor):
        super().__init__()
        self.step, self.store = step, store

    def forward(self, parent: Tensor, child: Tensor, choice: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        reward, discount, logits, value, state, *chance = self.step(self.store[parent], choice, noise)
        self.store.index_copy_(0, child, state)
        return reward, discount, logits, value, *chance


class ResidentSearch(ModelSearch):
    """The states stay on the device, and the tree holds their rows."""

    _store = torch.zeros(0)
    _used = 0

    def _state(self, memory: Memory, actions: np.ndarray) -> np.ndarray:
        """Begins a new search."""
        count = len(memory)
        if self.sampled:
            memory = torch.cat([memory, torch.as_tensor(actions.reshape(count, -1), device=memory.device)], 1)
        # A simulation takes a second row where it steps through a chance node that has one outcome.
        simulations = max(self.config.simulations, self.config.eval_simulations or 0) * (1 + self._stochastic)
        if (rows := count * (1 + simulations)) > len(self._store):
            self._store = memory.new_zeros(max(rows, 2 * len(self._store)), memory.shape[1])
            self._leaf = self._runtime(StoredLeafStep(self.leaf_step, self._store), keeps_memory=False)
        self._store[:count], self._used = memory, count
        return np.arange(count)

    def _samples(self, state: np.ndarray) -> np.ndarray:
        return self._store[int(state[0]), self.model.memory_size :].cpu().numpy()

    def _step(self, rng: np.random.Generator | None, state: np.ndarray, choice: np.ndarray) -> mcts.Step:
        child = self._used + np.arange(len(choice))
        self._used += len(choice)
        reward, discount, logits, value, *chance = self._leaf(state, child, choice, self._leaf_noise(len(choice), rng))
        return mcts.Step(reward, discount, logits, value, child, None, *chance)
