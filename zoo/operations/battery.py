"""Trade a battery on a power market for a week, one decision an hour. The best policy earns about 2,083."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CAPACITY, POWER, EFFICIENCY = 10.0, 2.5, 0.93  # MWh, MW, and the share kept on the way in and on the way out
WEEK = 168
# The price strays from its daily course by an autoregressive process.
MEMORY, DEVIATION = 0.8, 6.0


def daily_price(hour: int) -> float:
    return 50 - 14 * math.cos(math.tau * (hour - 3) / 24) + 9 * math.cos(math.tau * (hour - 7) / 12)


class Battery(gym.Env):
    """Shows the charge, the price, the time of day and the hours left. An action above 0 buys, and one below sells."""

    observation_space = spaces.Box(-np.inf, np.inf, (5,))
    action_space = spaces.Box(-POWER, POWER, (1,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.hour, self.charge, self.premium = 0, 0.0, 0.0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        charge = min(max(self.charge + float(action[0]), 0.0), CAPACITY)
        stored, price = charge - self.charge, daily_price(self.hour) + self.premium
        bought = stored / EFFICIENCY if stored > 0 else stored * EFFICIENCY
        self.hour, self.charge = self.hour + 1, charge
        self.premium = MEMORY * self.premium + self.np_random.normal(0, DEVIATION)
        return self._observe(), -price * bought, self.hour == WEEK, False, {}

    def _observe(self) -> np.ndarray:
        clock, price = math.tau * self.hour / 24, daily_price(self.hour) + self.premium
        return np.array([self.charge, price, math.sin(clock), math.cos(clock), WEEK - self.hour], np.float32)


gym.register("Battery-v0", Battery)
