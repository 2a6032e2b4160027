"""The greedy agent, with any search, as an ONNX file that needs neither torch nor zero."""

import copy
import warnings
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from zero import storage
from zero.env import nested
from zero.model.base import Model
from zero.model.onnx_loop import looped
from zero.model.runtime import to_onnx
from zero.ops.distribution import ILLEGAL
from zero.policy.compose import Policies
from zero.policy.imagined import ModelSearch
from zero.policy.no_ops import now_tried, steps_stayed, without_no_ops
from zero.policy.pure import PolicyStep
from zero.policy.search import consensus, finalists
from zero.policy.tensor_tree import Nodes, TensorTree


class Standalone(nn.Module):
    """A policy with its whole context in one `state`, and with actions in the environment's own terms."""

    def __init__(self, model: Model):
        super().__init__()
        self.model, self.stuck_above = model, model.interface.stuck_above
        self.layout = [model.memory_size, model.distribution.size, 1]
        self.layout += [] if self.stuck_above is None else [model.traits.numbers, 1, model.distribution.logits]

    def forward(self, state: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        noise = torch.from_numpy(self.model.distribution.noise((1, 1), None))
        (memory, values, drawn, _), _, counted = self.look(PolicyStep(self.model), noise, state, inputs)
        return self.answer(drawn[:, 0], values[:, 0], memory, counted)

    def look(
        self, module: nn.Module, noise: Tensor, state: Tensor, inputs: tuple[Tensor, ...]
    ) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
        """The fields of a `View`, the mask, and the end of the next state: its step, and what no-ops need."""
        actions, observation = self.model.interface.actions, inputs[: len(self.model.interface.observations.leaves)]
        memory, action, step, *of_no_ops = state.split(self.layout, 1)
        mask, counted = torch.from_numpy(actions.full_mask)[None], [step + 1]
        if self.model.interface.masked:
            flag_of_column = np.zeros(len(actions.full_mask), np.int64)
            flag_of_column[actions.mask_columns] = np.arange(len(actions.mask_columns))
            mask = inputs[-1][:, torch.from_numpy(flag_of_column)] & mask
        if of_no_ops:
            seen = torch.cat([leaf.reshape(step.shape[0], -1).float() for leaf in observation], 1)
            last_seen, stayed, tried = of_no_ops
            stayed = steps_stayed(stayed[:, 0], seen, last_seen, step[:, 0], torch)
            mask, tried = without_no_ops(mask, tried > 0, stayed > self.model.burn_in, torch)
            counted += [seen, stayed[:, None], tried.float()]
        return module(memory, action, step[:, 0], mask, noise, *observation), mask, torch.cat(counted, 1)

    def answer(self, action: Tensor, value: Tensor, memory: Tensor, counted: Tensor) -> tuple[Tensor, ...]:
        if self.stuck_above is not None:
            *rest, tried = counted.split(self.layout[2:], 1)
            counted = torch.cat([*rest, now_tried(tried > 0, action, value, self.stuck_above, torch).float()], 1)
        columns = self.model.interface.actions.columns(action, torch)
        return *columns.values(), value, torch.cat([memory, action, counted], 1)


class Searching(Standalone):
    """The three stages of `search`, the second of which is repeated."""

    def __init__(self, search: ModelSearch):
        super().__init__(search.model)
        self.search, self.root, self.leaf = search, search.root_step, search.leaf_step
        self.tree, self.noise = (
            TensorTree(search.rule(explore=False, greedy=True)),
            torch.from_numpy(search.greedy_noise),
        )

    def begin(self, state: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        (memory, values, actions, logits), mask, counted = self.look(self.root, self.noise, state, inputs)
        sampled, value = self.search.sampled, self.search.model.net(values)
        logits = torch.zeros_like(logits) if sampled else torch.where(mask, logits, ILLEGAL)
        logits = functional.pad(logits, (0, self.search.tree_columns - self.root.count), value=ILLEGAL)
        nodes = self.tree.plant(torch.cat([memory, actions.flatten(1)], 1) if sampled else memory, logits, value)
        return *nodes, actions, values[:, 0] - value, memory, counted

    def simulate(self, *nodes: Tensor) -> Nodes:
        return self.tree.simulate(Nodes(*nodes), lambda state, choice: self.leaf(state, choice, self.noise))

    def conclude(self, *fields: Tensor) -> tuple[Tensor, ...]:
        *nodes, actions, penalty, memory, counted = fields
        choice, *of_actions = self.tree.conclude(Nodes(*nodes))
        visits, policy, q = (each[:, : self.root.count] for each in of_actions)
        if not self.search.sampled:
            return self.answer(choice[:, None].float(), q.gather(1, choice[:, None])[:, 0] + penalty, memory, counted)
        policy = finalists(policy, visits, torch) if self.model.critics else policy
        action = consensus(actions, policy, len(self.model.distribution.choices), torch)
        return self.answer(action, (policy * q).sum(1) + penalty, memory, counted)


def export_policy(policies: Policies, pure: bool | None, path: storage.PathLike) -> None:
    model, config, interface = copy.deepcopy(policies.model).cpu(), policies.config, policies.model.interface
    pure = policies.is_pure(pure)
    if not pure and config.model.kind == "simulator":
        warnings.warn("An ONNX file cannot hold a game's rules, so this one has the policy alone.", stacklevel=3)
        pure = True
    module = (
        Standalone(model) if pure else Searching(cast(ModelSearch, Policies(model, config, policies.source).search))
    )
    inputs = {"state": np.zeros((1, sum(module.layout)), np.float32)}
    for leaf, example in zip(interface.observations.leaves, interface.observations.empty(1), strict=True):
        inputs[nested.dotted(("observation", *leaf.path))] = example
    if interface.masked:
        inputs["action_mask"] = np.ones((1, interface.actions.full_mask.sum()), bool)
    paths = interface.actions.columns(np.zeros((1, model.distribution.size), np.float32))
    outputs = [*(nested.dotted(("action", *path)) for path in paths), "value", "next_state"]
    if isinstance(module, Searching):
        stages = module.begin, module.simulate, module.conclude
        graph = looped(module, stages, len(Nodes._fields), module.tree.rule.simulations, inputs, outputs)
    else:
        graph = to_onnx(module, list(inputs.values()), list(inputs), outputs)
    with storage.replacing(path) as partial:
        partial.write_bytes(graph)
