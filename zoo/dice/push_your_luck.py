"""A small game of chance. Importing this module registers it as PushYourLuck-v0."""

from functools import cache

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ROLL, BANK = range(2)
TURNS, SIDES = 10, 6


class PushYourLuck(gym.Env):
    """In each of ten turns, roll a die into the pot or bank the pot. A 1 empties it, and so does the game's end."""

    observation_space = spaces.Box(0, TURNS * SIDES, (2,))  # the turns left, and the pot
    action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.turns, self.pot = TURNS, 0
        return np.array([self.turns, self.pot], np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward, die = self.pot * (action == BANK), self.np_random.integers(1, SIDES + 1)
        self.turns, self.pot = self.turns - 1, self.pot + die if action == ROLL and die > 1 else 0
        return np.array([self.turns, self.pot], np.float32), reward, self.turns == 0, False, {}


@cache
def best_return(turns: int = TURNS, pot: int = 0) -> float:
    """The expected return of the best play."""
    if not turns:
        return 0.0
    rolled = best_return(turns - 1, 0) + sum(best_return(turns - 1, pot + die) for die in range(2, SIDES + 1))
    return max(rolled / SIDES, pot + best_return(turns - 1, 0))


if "PushYourLuck-v0" not in gym.registry:
    gym.register("PushYourLuck-v0", PushYourLuck)
