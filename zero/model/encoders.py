"""Observations and actions as tokens."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from zero import ranks
from zero.config import ModelConfig
from zero.env import nested
from zero.env.observations import Leaf, ObservationCodec
from zero.errors import ConfigError
from zero.model.normaliser import InputNormaliser
from zero.model.precision import large_layers
from zero.ops.constants import constant
from zero.ops.distribution import Distribution

MAX_GRID_SIDE = 12  # convolutions shrink an image until no side is longer
LARGEST_ORIGIN = 2.0**62


class Branch(nn.Module):
    """Maps some leaves of the observation, each [N, ...], to [N, hidden]."""

    def fit(self, observation: Sequence[Tensor]) -> None:
        """Take new observations into the running statistics, if there are any."""


class Lookup(nn.Module):
    """The sum of one learned vector for each of several integers."""

    def __init__(self, start: np.ndarray, count: np.ndarray, size: int):
        super().__init__()
        self.offset = tuple((np.cumsum(count) - count - start).tolist())
        bound = len(count) ** -0.5
        self.table = nn.Parameter(torch.empty(int(count.sum()), size).uniform_(-bound, bound))

    def forward(self, values: Tensor) -> Tensor:
        if self.offset == (0,):  # one plain index, which exports as a single operation
            return nn.functional.embedding(values.long().reshape(-1), self.table)
        index = values.long() + constant(self.offset, torch.int64, values.device)
        return nn.functional.embedding(index, self.table).sum(1)


class VectorFeatures(Branch):
    """The vector leaves side by side, normalised: [N, size]."""

    origin: Tensor  # taken from wide numbers before they become float32, so that a timestamp keeps its last digits

    def __init__(self, leaves: dict[int, Leaf]):
        super().__init__()
        self.sizes = {index: math.prod(leaf.space.shape) for index, leaf in leaves.items()}
        self.size = sum(self.sizes.values())
        self._wide = [not np.can_cast(leaf.space.dtype, np.float32) for leaf in leaves.values()]
        self.normaliser = InputNormaliser(self.size)
        self.register_buffer("origin", torch.zeros(self.size, dtype=torch.int64))

    def features(self, observation: Sequence[Tensor]) -> Tensor:
        parts = [observation[index].reshape(-1, size) for index, size in self.sizes.items()]
        for place, origin in self._origins():
            part = parts[place]
            parts[place] = (part if part.is_floating_point() else part.long()) - origin
        return torch.cat([part.float() for part in parts], 1)

    def embed(self, features: Tensor) -> Tensor:
        return self.normaliser(features)

    def forward(self, observation: Sequence[Tensor]) -> Tensor:
        return self.embed(self.features(observation))

    def fit(self, observation: Sequence[Tensor]) -> None:
        for place, origin in () if self.normaliser.count else self._origins():
            rows = np.concatenate(ranks.gather(observation[[*self.sizes][place]].cpu().numpy()))
            middle = np.median(rows.reshape(len(rows), -1), 0).clip(-LARGEST_ORIGIN, LARGEST_ORIGIN)
            origin.copy_(torch.from_numpy(middle.astype(np.int64)))
        self.normaliser.update(self.features(observation))

    def _origins(self) -> list[tuple[int, Tensor]]:
        """The place of each wide leaf, and its part of `origin`."""
        ends = enumerate(zip(accumulate(self.sizes.values()), self.sizes.values(), strict=True))
        return [(place, self.origin[end - size : end]) for place, (end, size) in ends if self._wide[place]]


class VectorBranch(VectorFeatures):
    def __init__(self, leaves: dict[int, Leaf], hidden: int):
        super().__init__(leaves)
        self.linear = nn.Linear(self.size, hidden)

    def embed(self, features: Tensor) -> Tensor:
        return self.linear(super().embed(features))


class CategoryBranch(Branch):
    def __init__(self, index: int, leaf: Leaf, config: ModelConfig):
        super().__init__()
        self.index, self.size = index, math.prod(leaf.space.shape)
        self.lookup = Lookup(*leaf.categories, config.hidden)

    def forward(self, observation: Sequence[Tensor]) -> Tensor:
        return self.lookup(observation[self.index].reshape(-1, self.size))


class ResidualConvolution(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps).add_(maps).relu_()


class ImageBranch(Branch):
    """Each channel is normalised by its own statistics, so pixels and small codes are both well scaled."""

    def __init__(self, index: int, leaf: Leaf, config: ModelConfig):
        super().__init__()
        shape = (1, 1, *leaf.space.shape)[-4:]
        self.index, self.shape = index, shape
        # From [N, stack, ...] to [N, height, width, stack, channel].
        self.order = (0, 2, 3, 1, 4) if leaf.channels_last else (0, 3, 4, 1, 2)
        height, width, stack, colours = (shape[axis - 1] for axis in self.order[1:])
        self.grid = (height, width, stack * colours)
        self.normaliser = InputNormaliser(channels := stack * colours)
        layers: list[nn.Module] = []
        while not layers or max(height, width) > MAX_GRID_SIDE:
            stride = [4 if side > 4 * MAX_GRID_SIDE else 2 if side > MAX_GRID_SIDE else 1 for side in (height, width)]
            kernel, outputs = [max(s, 3) for s in stride], config.channels * min(1 << len(layers) // 2, 4)
            layers += [
                nn.Conv2d(channels, outputs, (kernel[0], kernel[1]), (stride[0], stride[1]), 1),
                nn.ReLU(inplace=True),
            ]
            height, width = ((n + 2 - k) // s + 1 for n, k, s in zip((height, width), kernel, stride, strict=True))
            channels = outputs
        layers += [ResidualConvolution(channels, channels, 3, padding=1) for _ in range(config.convolutions)]
        self.convolutions = nn.Sequential(*layers)
        self.cells, self.width = (height, width), channels * height * width
        self.linear = nn.Linear(self.width, config.hidden)
        self.anywhere = nn.Linear(channels, config.hidden) if config.centred_maps else None

    def pixels(self, observation: Sequence[Tensor]) -> Tensor:
        return observation[self.index].reshape(-1, *self.shape).permute(self.order).reshape(-1, *self.grid)

    def forward(self, observation: Sequence[Tensor]) -> Tensor:
        return self.embed(self.pixels(observation))

    @large_layers
    def embed(self, pixels: Tensor) -> Tensor:
        maps = self.convolutions(self.normaliser.of_images(pixels).permute(0, 3, 1, 2))
        if self.anywhere is None:
            return self.linear(maps.permute(0, 2, 3, 1).reshape(-1, self.width))
        # What is the same in every cell acts as a bias with hundreds of weights. Adam moves them all at once, which
        # switches most hidden units off for good.
        centred = (maps - maps.mean((2, 3), keepdim=True)).permute(0, 2, 3, 1).reshape(-1, self.width)
        placed = nn.functional.layer_norm(self.linear(centred), (self.linear.out_features,))
        return placed + self.anywhere(nn.functional.max_pool2d(maps, self.cells).flatten(1))

    def fit(self, observation: Sequence[Tensor]) -> None:
        self.normaliser.update(self.pixels(observation).flatten(1, 2).float())


class UserBranch(Branch):
    """The user's module, given a batch of raw observations nested like their space."""

    def __init__(self, module: nn.Module, codec: ObservationCodec, hidden: int):
        super().__init__()
        self.module, self.codec = module.eval(), codec
        unread = {leaf.path for leaf in codec.leaves if leaf.kind == "moves"}
        self.space = nested.prune(codec.space, unread.__contains__)
        with torch.no_grad():
            output = self._run([torch.from_numpy(leaf) for leaf in codec.empty(2)])
        if not (isinstance(output, Tensor) and output.ndim == 2 and len(output) == 2):
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise ConfigError(f"The encoder must return [batch, features]; for a batch of 2 it gave {found}.")
        self.linear = nn.Linear(output.shape[1], hidden)

    def _run(self, observation: Sequence[Tensor]) -> Tensor:
        values = {
            leaf.path: value.long() if leaf.kind == "category" else value.float()
            for leaf, value in zip(self.codec.leaves, observation, strict=True)
        }
        return self.module(nested.assemble(self.space, values))

    def forward(self, observation: Sequence[Tensor]) -> Tensor:
        return self.linear(self._run(observation))


class ObservationEncoder(nn.Module):
    """One branch for each kind of leaf, summed into a hidden layer."""

    def __init__(self, codec: ObservationCodec, config: ModelConfig, custom: nn.Module | None):
        super().__init__()
        self.parts: list[Branch] = []
        if custom is not None:
            self.parts.append(UserBranch(custom, codec, config.hidden))
        else:
            if vectors := {i: leaf for i, leaf in enumerate(codec.leaves) if leaf.kind == "vector"}:
                self.parts.append(VectorBranch(vectors, config.hidden))
            kinds = {"category": CategoryBranch, "image": ImageBranch}
            others = [(i, leaf) for i, leaf in enumerate(codec.leaves) if leaf.kind in kinds]
            self.parts += [kinds[leaf.kind](i, leaf, config) for i, leaf in others]
        self.branches = nn.ModuleList(self.parts)
        self.output = nn.Sequential(nn.ReLU(), nn.Linear(config.hidden, config.width))

    def forward(self, observation: Sequence[Tensor]) -> Tensor:
        hidden = [branch(observation) for branch in self.parts]
        return self.output(sum(hidden[1:], hidden[0]))

    def fit(self, observation: Sequence[Tensor]) -> None:
        for branch in self.parts:
            branch.fit(observation)


class ActionEncoder(nn.Module):
    def __init__(self, distribution: Distribution, width: int):
        super().__init__()
        self.distribution = distribution
        counts = np.array(distribution.choices, np.int64)
        self.lookup = Lookup(0 * counts, counts, width) if len(counts) else None
        self.linear = nn.Linear(len(distribution.squashed), width) if distribution.squashed else None

    def forward(self, action: Tensor) -> Tensor:
        factors, parts = len(self.distribution.choices), []
        if self.lookup is not None:
            parts.append(self.lookup(action if self.linear is None else action[:, :factors]))
        if self.linear is not None:
            parts.append(self.linear(self.distribution.squash(action[:, factors:])))
        return sum(parts[1:], parts[0])
