"""All that a model knows of its environment."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space

from zero.config import Config, ObservationConfig
from zero.env.actions import ActionCodec
from zero.env.observations import MASK_KEY, MOVES_KEY, ObservationCodec
from zero.errors import EnvError
from zero.sizes import Traits

MAX_ENUMERATED = 256


@dataclass
class Percept:
    """What N environments show: an array [N, ...] for each leaf of the observation, and the legal actions."""

    observation: list[np.ndarray]
    mask: np.ndarray

    def __getitem__(self, rows: Any) -> Percept:
        return Percept([leaf[rows] for leaf in self.observation], self.mask[rows])


@dataclass(frozen=True)
class GameTraits:
    """What a game's adapter knows that its spaces do not show."""

    players: int
    channels: Literal["auto", "first", "last"]


class Interface:
    """The two spaces, whether the environment is known to mask actions, and whether it is a game.

    `masked` becomes true whenever training meets a mask. Only a model that was built knowing so `predicts_masks`.
    `stuck_above` is what training has found of actions that change nothing; see `policy.no_ops`.
    """

    stuck_above: float | None = None

    def __init__(
        self, observation_space: Space, action_space: Space, config: Config, masked: bool, game: GameTraits | None
    ):
        reading = config.observation
        if game:
            # Only a search on the game's own rules needs its moves.
            drop = reading.drop + (MOVES_KEY,) * (config.model.kind != "simulator") + ("player",) * (game.players == 1)
            channels = game.channels if reading.channels == "auto" else reading.channels
            read_as = "image" if reading.read_as == "auto" else reading.read_as
            reading = ObservationConfig(drop=drop, channels=channels, read_as=read_as)
        self.observations = ObservationCodec(observation_space, reading, game=bool(game))
        self.actions = ActionCodec(action_space)
        self.masked = self.starts_masked = self.predicts_masks = masked
        self.game = game
        self.constrained = config.constraint.cost_limit is not None
        self.reward_index = config.hindsight.reward_index
        self.two_players = game is not None and game.players == 2

    @property
    def listed(self) -> bool:
        """Whether a search tries every action. In a game few moves are legal at a time, so it does however many."""
        layout = self.actions.layout
        return layout.size == 1 and (0 < layout.logits <= MAX_ENUMERATED or self.game is not None)

    def traits(self, own_encoder: bool) -> Traits:
        codec = self.observations
        kind: Literal["vector", "grid", "image", "other"] = "image" if codec.has_image else "other"
        if not own_encoder and all(leaf.kind == "vector" for leaf in codec.leaves):
            kind = "vector"
        elif not own_encoder and len(codec.leaves) == 1 and codec.leaves[0].is_grid:
            kind = "grid"
        sizes = [(math.prod(leaf.space.shape), leaf.space.dtype.itemsize) for leaf in codec.leaves]
        numbers, nbytes = sum(count for count, _ in sizes), sum(map(math.prod, sizes))
        layout = self.actions.layout
        actions, images = (len(layout.squashed), layout.logits * self.listed), codec.has_image and not own_encoder
        return Traits(kind, numbers, max(nbytes, 1), *actions, self.two_players, images, layout.logits)

    def empty(self, count: int) -> Percept:
        return Percept(self.observations.empty(count), self.actions.full_mask[None].repeat(count, 0))

    def write(
        self, percept: Percept, row: int, observation: Any, info: Any, terminated: bool = False, truncated: bool = False
    ) -> None:
        """Copy one environment's output into an `empty` percept.

        After a time limit the final value is that of the legal actions, unless the mask says that there are none.
        """
        self.observations.write(percept.observation, row, observation)
        if not terminated and (mask := find_mask(observation, info)) is not None:
            self.actions.write_mask(percept.mask[row], mask)
            if truncated and not self.actions.leave_a_choice(percept.mask[row]):
                percept.mask[row] = self.actions.full_mask

    def refuse_other_spaces(self, env: Interface) -> None:
        """Bounds of observations may differ, since the model never reads them."""
        ours, theirs = (
            [
                (leaf.path, leaf.space if leaf.kind == "category" else (leaf.space.shape, leaf.space.dtype))
                for leaf in side.observations.leaves
                if leaf.kind != "moves" or len(self.observations.leaves) == len(env.observations.leaves)
            ]
            for side in (self, env)
        )
        for name, same, model, found in (
            ("observation", ours == theirs, self.observations.space, env.observations.space),
            ("action", self.actions.space == env.actions.space, self.actions.space, env.actions.space),
        ):
            if not same:
                raise EnvError(f"The model is for the {name} space {model}, but the environment has {found}.")

    def check(self, percept: Percept) -> None:
        self.observations.check(percept.observation)
        if percept.mask.size and not percept.mask.all():
            self.actions.check_masks(percept.mask)


def find_mask(observation: Any, info: Any) -> Any:
    if info and (mask := info.get(MASK_KEY)) is not None:
        return mask
    if type(observation) is not np.ndarray and isinstance(observation, Mapping):
        return observation.get(MASK_KEY)
    return None
