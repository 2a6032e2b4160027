"""A small task with hybrid actions. Importing this module registers it as StopOnTarget-v0."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ACCELERATE, TURN, BRAKE = range(3)
TARGET_RADIUS = 0.15
THRUST, BRAKING, TOP_SPEED = 0.05, 0.1, 0.2
STEP_COST, PROGRESS_REWARD = 0.002, 0.1


class StopOnTarget(gym.Env):
    """Accelerate by an amount, turn by an angle, or brake, to come to rest on a target in a square field.

    Stopping on the target pays 1, and leaving the field costs 1. Nearing the target pays a little and each step
    costs a little, so a return above 0.5 means success and nothing else does.
    """

    def __init__(self) -> None:
        self.action_space = spaces.Dict(
            kind=spaces.Discrete(3),
            amount=spaces.Box(0.0, 1.0, (1,)),
            angle=spaces.Box(-math.pi / 2, math.pi / 2, (1,)),
        )
        # The target as the vehicle sees it (ahead, to the left, distance), its speed, position and heading.
        self.observation_space = spaces.Box(-4.0, 4.0, (8,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position = self.target = 0j
        while abs(self.target - self.position) < 2 * TARGET_RADIUS:
            self.position, self.target = (complex(*self.np_random.uniform(-0.7, 0.7, 2)) for _ in range(2))
        self.heading, self.speed = complex(np.exp(1j * self.np_random.uniform(0, math.tau))), 0.0
        return self._observe(), {}

    def step(self, action: dict) -> tuple[np.ndarray, float, bool, bool, dict]:
        before = abs(self.target - self.position)
        if action["kind"] == ACCELERATE:
            self.speed = min(self.speed + THRUST * float(action["amount"][0]), TOP_SPEED)
        elif action["kind"] == TURN:
            self.heading *= complex(np.exp(1j * float(action["angle"][0])))
        else:
            self.speed = max(self.speed - BRAKING, 0.0)
        self.position += self.speed * self.heading
        distance = abs(self.target - self.position)
        success = distance < TARGET_RADIUS and self.speed == 0
        outside = max(abs(self.position.real), abs(self.position.imag)) > 1
        reward = PROGRESS_REWARD * (before - distance) - STEP_COST + success - outside
        return self._observe(), reward, success or outside, False, {"success": success}

    def _observe(self) -> np.ndarray:
        seen = (self.target - self.position) / self.heading
        pose = (self.position.real, self.position.imag, self.heading.real, self.heading.imag)
        return np.array([seen.real, seen.imag, abs(seen), self.speed, *pose], np.float32)


if "StopOnTarget-v0" not in gym.registry:
    gym.register("StopOnTarget-v0", StopOnTarget, max_episode_steps=100)
