"""DeepMind Control (Tassa et al. 2018) as Gymnasium environments, with ids such as dmc/walker-walk."""

from typing import Any

import gymnasium as gym
import numpy as np
from dm_control import suite
from gymnasium import spaces

FRAME_SIZE = (240, 320)


def register_envs() -> None:
    for domain, task in suite.ALL_TASKS:
        gym.register(f"dmc/{domain}-{task}", f"{__name__}:ControlEnv", kwargs={"domain": domain, "task": task})


class ControlEnv(gym.Env):
    """The observation is the task's state as one vector. An action is held for `action_repeat` of its steps."""

    def __init__(self, domain: str, task: str, action_repeat: int = 2, render_mode: str | None = None):
        self._env, self.action_repeat, self.render_mode = suite.load(domain, task), action_repeat, render_mode
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": round(1 / (self._env.control_timestep() * action_repeat)),
        }
        size, actions = (
            sum(int(np.prod(part.shape)) for part in self._env.observation_spec().values()),
            self._env.action_spec(),
        )
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self.action_space = spaces.Box(actions.minimum.astype(np.float32), actions.maximum.astype(np.float32))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._env.task.random.seed(self.np_random.integers(2**31))
        return _flattened(self._env.reset()), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = 0.0
        for _ in range(self.action_repeat):
            step = self._env.step(action)
            reward += float(step.reward)
            if step.last():
                break
        terminated = step.last() and step.discount == 0
        return _flattened(step), reward, bool(terminated), step.last() and not terminated, {}

    def render(self) -> Any:
        return self._env.physics.render(*FRAME_SIZE, camera_id=0)

    def close(self) -> None:
        self._env.close()


def _flattened(step: Any) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in step.observation.values()], dtype=np.float32)
