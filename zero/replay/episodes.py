"""Where each stored step's episode ends, and what it earns on the way."""

from itertools import accumulate

import numpy as np

from zero.replay.buffer import ReplayBuffer
from zero.replay.segment import GameSegment, Path

OPEN = np.iinfo(np.int64).max


class Episodes:
    """An index of the buffer. It is derived from it alone, so a checkpoint need not hold it."""

    def __init__(self, buffer: ReplayBuffer, discount: float):
        self.buffer, self.discount, self._seen, self._largest_reward = buffer, discount, 0, 0.0
        shape = buffer.size, buffer.num_envs
        self._end, self._total = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        self._start = np.zeros(buffer.num_envs, np.int64)  # of each open episode

    def update(self) -> None:
        buffer = self.buffer
        if (counted := min(buffer.limit("reward"), buffer.largest["reward"][1])) != self._largest_reward:
            self._largest_reward, self._seen, self._start[:] = counted, 0, 0  # an odd reward may now count for more
        ticks = np.arange(max(self._seen, buffer.oldest), buffer.tick + 1)
        self._end[ticks % buffer.size], self._seen = OPEN, buffer.tick
        for row, env in np.argwhere(~buffer.columns["acted"][ticks[:-1] % buffer.size]).tolist():
            end = ticks[row]
            rows = np.arange(end, max(int(self._start[env]), buffer.oldest) - 1, -1) % buffer.size
            rewards = buffer.tamed("reward", buffer.columns["reward"][rows, env]).tolist()
            self._total[rows, env] = list(accumulate(rewards, lambda rest, reward: reward + self.discount * rest))
            self._end[rows, env], self._start[env] = end, end + 1

    def ends(self, ticks: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """The tick of each step's final observation, or of the latest where the episode goes on."""
        return np.minimum(self._end[ticks % self.buffer.size, envs], self.buffer.tick)

    def observed(self, segment: GameSegment) -> Path:
        """Each step's own way on, known where it led to a termination."""
        assert segment.origin
        envs, first = (array[:, None] for array in segment.origin)
        rows = (first + np.arange(segment.length)) % self.buffer.size
        end, total = self._end[rows, envs], self._total[rows, envs]
        known = (end != OPEN) & self.buffer.columns["terminated"][(end - 1) % self.buffer.size, envs]
        return Path(known, total, np.zeros_like(total), None)
