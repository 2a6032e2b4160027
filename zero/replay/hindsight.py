"""Hindsight relabelling (Andrychowicz et al. 2017): replay steps as if a goal that they led to had been theirs."""

from dataclasses import replace

import numpy as np

from zero.config import Config
from zero.env.goals import Goals
from zero.env.interface import Percept
from zero.ops.schedule import at
from zero.replay.episodes import Episodes
from zero.replay.segment import GameSegment, Path, observation_names

MAX_PATH = 64  # each step of a path has its reward computed again


class Hindsight:
    """The part of a sequence that lies in one episode takes one goal, achieved at its last step or later."""

    def __init__(self, goals: Goals, episodes: Episodes, config: Config):
        self.goals, self.episodes, self.buffer, self.config = goals, episodes, episodes.buffer, config
        self._achieved, self._desired = (f"observation{index}" for index in (goals.achieved, goals.desired))

    def check(self, fresh: GameSegment) -> None:
        """The rewards that are computed for the real goals must be those that were paid, but for that of a fall."""
        rows = fresh["acted"] & (np.abs(fresh["reward"]) < self.buffer.limit("reward"))
        achieved, desired = (fresh.columns[n][:, fresh.burn_in + 1 :][rows] for n in (self._achieved, self._desired))
        usual = ~self._falls(achieved, desired, fresh["notes"][rows], fresh["terminated"][rows])
        self.goals.check(*(each[usual] for each in (achieved, desired, fresh["notes"][rows], fresh["reward"][rows])))

    def relabel(self, segment: GameSegment, progress: float, rng: np.random.Generator) -> GameSegment:
        if not (ratio := at(self.config.hindsight.ratio, progress)):
            return segment
        assert segment.origin
        buffer, columns, steps = self.buffer, dict(segment.columns), slice(segment.burn_in, -1)
        envs, first = (array[:, None] for array in segment.origin)
        ticks = first + np.arange(-segment.burn_in, segment.length + 1)
        ended = ~columns["acted"]
        piece = np.arange(len(envs))[:, None], ended.cumsum(1) - ended
        chance, share = (each[piece] for each in rng.random((2, *ticks.shape)))
        end = self.episodes.ends(ticks.clip(0), envs)
        soonest = np.minimum(end, first + segment.length)
        reached = soonest + (share * (end - soonest + 1)).astype(np.int64)
        goal = buffer.columns[self._achieved][reached % buffer.size, envs]
        if radius := at(self.config.hindsight.noise, progress):
            goal = goal + radius * in_unit_ball(ticks.shape, goal.shape[2:], rng)[piece]
        chosen = chance < ratio
        columns[self._desired] = desired = columns[self._desired].copy()
        desired[chosen] = goal[chosen]
        changed, envs = chosen[:, steps] & segment["acted"], np.broadcast_to(envs, segment["acted"].shape)
        where = ticks[:, steps][changed], envs[changed], desired[:, steps][changed]
        for name, new in zip(("reward", "terminated"), self._outcome(*where), strict=True):
            columns[name] = columns[name].copy()
            columns[name][:, steps][changed] = new
        # What follows a new termination in its episode would not have happened.
        stops = np.zeros_like(ended)
        stops[:, steps] = columns["terminated"][:, steps] & changed
        stopped_in = np.maximum.accumulate(np.where(stops, piece[1], -1), 1)
        columns["acted"] = columns["acted"].copy()
        columns["acted"][:, 1:] &= stopped_in[:, :-1] != piece[1][:, 1:]
        paths = [path._replace(known=path.known & ~changed) for path in segment.paths]
        if "goal" in self.config.replay.lower_bounds:
            paths.append(self._path(changed, reached[:, steps][changed], *where))
        return replace(segment, columns=columns, paths=tuple(paths), rewritten=True)

    def _outcome(self, ticks: np.ndarray, envs: np.ndarray, goal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reward and the termination of stored steps under another goal."""
        columns, now, after = (
            self.buffer.columns,
            (ticks % self.buffer.size, envs),
            ((ticks + 1) % self.buffer.size, envs),
        )
        achieved, desired, notes = columns[self._achieved][after], columns[self._desired][after], columns["notes"][now]
        reward, fell = (
            self.goals.reward(achieved, goal, notes),
            self._falls(achieved, desired, notes, columns["terminated"][now]),
        )
        paid = self.buffer.tamed("reward", columns["reward"][now][fell])
        reward[fell] += paid - self.goals.reward(achieved[fell], desired[fell], notes[fell])
        return reward, fell | self.goals.terminated(achieved, goal, notes)

    def _falls(self, achieved: np.ndarray, desired: np.ndarray, notes: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """The endings that have nothing to do with their goal. They stay under any other, with their penalty."""
        ended[ended] = ~self.goals.terminated(achieved[ended], desired[ended], notes[ended])
        return ended

    def _path(
        self, known: np.ndarray, reached: np.ndarray, ticks: np.ndarray, envs: np.ndarray, goal: np.ndarray
    ) -> Path:
        """The stored steps from each of `ticks` until its goal is `reached`, or the first MAX_PATH of them."""
        reached = np.minimum(reached, ticks + MAX_PATH)
        total, onward, going, ticks = np.zeros(len(ticks)), np.ones(len(ticks)), np.arange(len(ticks)), ticks.copy()
        while len(going):
            reward, terminated = self._outcome(ticks[going], envs[going], goal[going])
            total[going] += onward[going] * reward
            onward[going] *= self.config.discount * ~terminated
            ticks[going] += 1
            going = going[~terminated & (ticks[going] < reached[going])]
        open_ended, columns = onward > 0, self.buffer.columns
        last = reached[open_ended] % self.buffer.size, envs[open_ended]
        leaves = [goal[open_ended] if n == self._desired else columns[n][last] for n in observation_names(columns)]
        spread = np.zeros((2, *known.shape))
        spread[:, known] = total, onward
        return Path(known, spread[0], spread[1], Percept(leaves, columns["mask"][last]) if open_ended.any() else None)


def in_unit_ball(count: tuple[int, ...], shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Uniform points [*count, *shape]."""
    size = int(np.prod(shape))
    direction = rng.standard_normal((*count, size))
    points = direction / np.linalg.norm(direction, axis=-1, keepdims=True) * rng.random((*count, 1)) ** (1 / size)
    return points.reshape(*count, *shape)
