"""Stock a shop with lost sales (Zipkin 2008) for 100 days. The best capped base-stock rule earns about -654."""

from collections import deque

import gymnasium as gym
import numpy as np
from gymnasium import spaces

MEAN_DEMAND, LARGEST_ORDER, DAYS = 5, 15, 100
HOLDING_COST, LOST_SALE_COST = 1.0, 9.0  # for a unit


class Inventory(gym.Env):
    """Shows the stock and the two orders on their way. Demand is Poisson, and an order can be sold on the third day."""

    observation_space = spaces.Box(0, np.inf, (3,))
    action_space = spaces.Discrete(LARGEST_ORDER + 1)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.day, self.stock, self.orders = 0, 2 * MEAN_DEMAND, deque([MEAN_DEMAND] * 2)
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        demand = int(self.np_random.poisson(MEAN_DEMAND))
        sold = min(demand, self.stock)
        cost = HOLDING_COST * (self.stock - sold) + LOST_SALE_COST * (demand - sold)
        self.orders.append(int(action))
        self.day, self.stock = self.day + 1, self.stock - sold + self.orders.popleft()
        return self._observe(), -cost, False, self.day == DAYS, {"lost": demand - sold}

    def _observe(self) -> np.ndarray:
        return np.array([self.stock, *self.orders], np.float32)


gym.register("Inventory-v0", Inventory)
