"""Catch from pixels: a ball falls down an 8x8 grid to a paddle, drawn at 64x64 in colour."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SIDE, CELL = 8, 8
BALL, PADDLE = (255, 64, 64), (64, 160, 255)


class Catch(gym.Env):
    """The paddle moves left, stays or moves right. A catch pays 1 and a miss -1, and every ball can be caught."""

    observation_space = spaces.Box(0, 255, (SIDE * CELL, SIDE * CELL, 3), np.uint8)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.row, self.column, self.paddle = 0, int(self.np_random.integers(SIDE)), SIDE // 2
        return self._draw(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.row, self.paddle = self.row + 1, min(max(self.paddle + int(action) - 1, 0), SIDE - 1)
        landed = self.row == SIDE - 1
        return self._draw(), landed * (1.0 if self.paddle == self.column else -1.0), landed, False, {}

    def _draw(self) -> np.ndarray:
        cells = np.zeros((SIDE, SIDE, 3), np.uint8)
        cells[-1, self.paddle], cells[self.row, self.column] = PADDLE, BALL
        return cells.repeat(CELL, 0).repeat(CELL, 1)


gym.register("PixelCatch-v0", Catch)
