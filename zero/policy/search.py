"""Act by searching the world model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from zero import mcts
from zero.config import Config
from zero.env.interface import Percept
from zero.model.world_model import Prediction, WorldModel
from zero.policy.base import Context, Policy, View

MAX_ENUMERATED = 256
PUCT_NOISE = 0.25


class Node(nn.Module):
    """A node's K actions and their priors: every action of one small Discrete, or else samples.

    Samples are already distributed like the policy, so their prior is uniform (Hubert et al. 2021).
    """

    def __init__(self, model: WorldModel, config: Config):
        super().__init__()
        self.model, self.prior_weight, self.discount = model, config.search.prior_weight, config.discount
        distribution = model.distribution
        self.sampled = distribution.size > 1 or not 0 < distribution.logits <= MAX_ENUMERATED
        self.count = config.search.candidates if self.sampled else distribution.logits

    def expand(self, prediction: Prediction, params: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The value, the actions [N, K, size] and their logits [N, K]."""
        value = self.model.value.mean(prediction.value_output)
        if self.sampled:
            actions = self.model.distribution.sample(params, noise)
            return value, actions, torch.zeros_like(actions[:, :, 0])
        every = torch.arange(self.count, dtype=params.dtype, device=params.device)
        return value, (0 * params + every)[:, :, None], params * self.prior_weight


class RootStep(Node):
    """Returns the fields of a `View`."""

    def forward(
        self, memory: Tensor, action: Tensor, step: Tensor, mask: Tensor, noise: Tensor, *observation: Tensor
    ) -> tuple[Tensor, ...]:
        memory, prediction = self.model.observe(memory, action, step, observation)
        return memory, *self.expand(prediction, self.model.distribution.masked(prediction.params, mask), noise)


class LeafStep(Node):
    """Returns the fields of an `mcts.Step`. A node's state is its memory, and then any sampled actions."""

    def forward(self, state: Tensor, choice: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        model, distribution = self.model, self.model.distribution
        if self.sampled:
            memory, actions = state.split([model.memory_size, self.count * distribution.size], 1)
            index = choice[:, None].long() * distribution.size + torch.arange(distribution.size, device=state.device)
            memory, prediction, reward, continues = model.imagine(memory, actions.gather(1, index))
        else:
            memory, prediction, reward, continues = model.imagine(state, choice[:, None])
        params = prediction.params
        if prediction.legal_logits is not None:
            doubt = (prediction.legal_logits.sigmoid() + 1e-12).log()
            params = params + nn.functional.pad(doubt, (0, distribution.params - distribution.logits))
        if len(set(distribution.choices)) > 1:
            params = distribution.masked(params, torch.from_numpy(distribution.full_mask()).to(state.device))
        value, actions, logits = self.expand(prediction, params, noise)
        state = torch.cat([memory, actions.flatten(1)], 1) if self.sampled else memory
        return reward, self.discount * continues, logits, value, state


class SearchPolicy(Policy):
    def __init__(self, model: WorldModel, config: Config):
        super().__init__(model)
        self.config = config.search
        root = RootStep(model, config)
        self.sampled = root.sampled
        self._root, self._leaf = self._runtime(root), self._runtime(LeafStep(model, config))
        # Greedy search draws the same samples everywhere, the first of them the policy's likeliest action.
        self._fixed_noise = model.distribution.noise((1, root.count * root.sampled), np.random.default_rng(0))
        self._fixed_noise[:, :1] = 0

    def look(self, context: Context, percept: Percept, rng: np.random.Generator | None) -> View:
        noise = self._noise(len(context.step), rng)
        return View(
            *self._root(context.memory, context.action, context.step, percept.mask, noise, *percept.observation)
        )

    def decide(self, view: View, mask: np.ndarray, rng: np.random.Generator | None) -> dict[str, np.ndarray]:
        result = self.search(view, mask, rng, explore=rng is not None)
        return {
            "action": view.actions[np.arange(len(mask)), result.action],
            "value": result.value,
            "policy": result.policy,
            "candidates": view.actions,
        }

    def search(self, view: View, mask: np.ndarray, rng: np.random.Generator | None, explore: bool) -> mcts.Result:
        def step(state: np.ndarray, choice: np.ndarray) -> mcts.Step:
            return mcts.Step(*self._leaf(state, choice, self._noise(len(choice), rng)))

        root = mcts.Root(
            view.logits, view.value, self._state(view.memory, view.actions), None if self.sampled else mask
        )
        seed = np.zeros(len(mask), np.int64) if rng is None else int(rng.integers(2**62))
        return mcts.search(root, step, self._rule(explore), seed=seed)

    def follow(self, view: View, choices: Sequence[int]) -> np.ndarray:
        """The actions along a path of the greedy search from the single root `view`."""
        state, actions = self._state(view.memory, view.actions), []
        for choice in choices:
            options = state[0, self.model.memory_size :] if self.sampled else view.actions
            actions.append(options.reshape(view.actions.shape[1:])[choice])
            state = self._leaf(state, np.array([choice]), self._noise(1, None))[-1]
        return np.array(actions)

    def _state(self, memory: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.concatenate([memory, actions.reshape(len(memory), -1)], 1) if self.sampled else memory

    def _rule(self, explore: bool) -> mcts.Gumbel | mcts.PUCT:
        # The floor follows the value's own error, so it scales with the rewards.
        floor = max(self.config.q_floor * self.model.value_error.item(), 1e-30)
        if self.config.rule == "puct":
            return mcts.PUCT(self.config.simulations, noise=PUCT_NOISE * explore, min_q_range=floor)
        return mcts.Gumbel(self.config.simulations, noise=float(explore), min_q_range=floor, leaves_per_call=16)

    def _noise(self, count: int, rng: np.random.Generator | None) -> np.ndarray:
        if rng is None or not self.sampled:
            return self._fixed_noise.repeat(count, 0)
        return self.model.distribution.noise((count, self.config.candidates), rng)
