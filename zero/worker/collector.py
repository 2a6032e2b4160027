"""Play the training environments, and store what happens."""

import time
from collections import deque
from dataclasses import astuple
from itertools import chain
from typing import Any

import numpy as np

from zero import ranks
from zero.env.batch import STEP, TRAINING_SEEDS, WAIT, Outcome
from zero.env.interface import Percept
from zero.env.notes import Notes
from zero.env.workers import Envs
from zero.policy.base import Context, Policy
from zero.policy.no_ops import LEAST_REPEATS, NoOps
from zero.replay.buffer import ReplayBuffer
from zero.replay.segment import observation_names, percept_columns

SCORE_EPISODES = 20
# A longer episode is not played again on resuming, which keeps memory and checkpoints bounded.
MAX_REPLAYED_STEPS = 50_000


class Collector:
    def __init__(self, policy: Policy, num_envs: int, ticks_kept: int, rng: np.random.Generator, notes: Notes | None):
        self.policy, self.rng = policy, rng
        model = policy.model
        self.context = Context.start(model, num_envs)
        percept, flags = model.interface.empty(num_envs), np.zeros(num_envs, bool)
        example = percept_columns(percept) | policy.columns(num_envs)
        self._two_players, number = model.interface.two_players, np.zeros(num_envs, np.float32)
        told = {"reward": number, "terminated": flags, "truncated": flags}
        if self._two_players:
            told["passed"] = flags
        if model.interface.constrained:
            told["cost"] = number
        if notes:
            told["notes"] = np.zeros((num_envs, notes.size))
        self._told = list(told)  # what is stored of an outcome
        example |= told | {"step": np.zeros(num_envs, np.int32), "acted": flags}
        self.buffer = ReplayBuffer(ticks_kept, example, model.burn_in)
        self.steps = self.episodes = 0
        self.scores: deque[float] = deque(maxlen=SCORE_EPISODES)
        self.seconds = {"env": 0.0, "act": 0.0}
        # Each environment's episode in progress. Its seed and actions are enough to play it again.
        self.live = flags.copy()
        self.seeds = np.zeros(num_envs, np.int64)
        self.returns = np.zeros(num_envs)
        self.actions = [bytearray() for _ in range(num_envs)]
        self.no_ops, self._started = NoOps(), False

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "envs"}

    def attach(self, envs: Envs) -> None:
        """Take newly built environments, and bring them to where this collector stands."""
        self.envs = envs
        if self._started:
            self._replay_episodes()
        else:
            self._arrive(envs.advance(self.context.action, self._orders()))
            self._started = True

    def refresh(self) -> None:
        """Rebuild the cache from the stored steps, as is needed once the weights have changed."""
        self.context, _ = next(self.policy.retrace(self.buffer.latest(0), None))

    def tick(self) -> int:
        """Step each environment once, or reset it if its episode has ended. Returns the steps taken."""
        start = time.perf_counter()
        buffer, acted = self.buffer, self.live
        _, decision = self.policy.act(self.context, self._percept(), self.rng)
        decided = time.perf_counter()
        outcome = self.envs.advance(decision["action"], self._orders())
        buffer.write(**decision, acted=acted, **{name: getattr(outcome, name) for name in self._told})
        for env in np.flatnonzero(acted & (buffer.read("step") < MAX_REPLAYED_STEPS)):
            self.actions[env] += decision["action"][env].tobytes()
        self.steps += (steps := int(np.count_nonzero(acted)))
        buffer.tick += 1
        self._arrive(outcome)
        self.seconds["act"] += decided - start
        self.seconds["env"] += time.perf_counter() - decided
        return steps

    def take_stock(self, ticks: int, discount: float) -> None:
        """Note what the last `ticks` have shown of the environment."""
        interface, buffer = self.policy.model.interface, self.buffer
        if not interface.masked:
            masks = buffer.columns["mask"].take(range(buffer.tick - ticks, buffer.tick + 1), 0, mode="wrap")
            interface.masked = not (masks == interface.actions.full_mask).all()
        if interface.listed and not interface.two_players and not self.no_ops.ruled_out:
            self.no_ops.watch(buffer.latest(ticks))
            if self.no_ops.ruled_out or self.no_ops.repeats >= LEAST_REPEATS:  # a loaded model keeps what it knew
                interface.stuck_above = self.no_ops.stuck_above(discount)

    def metrics(self) -> dict[str, float]:
        """Of all ranks, with the times of this one."""
        scores, episodes, steps = zip(*ranks.gather((self.scores, self.episodes, self.steps)), strict=True)
        metrics = {"score": float(np.mean([*chain.from_iterable(scores)]))} if any(scores) else {}
        metrics |= {"episodes": sum(episodes), "steps_per_second": sum(steps) / sum(self.seconds.values())}
        return metrics | {f"seconds/{name}": spent for name, spent in self.seconds.items()}

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """All but the buffer and the generator, as plain values and arrays."""
        values = {
            "steps": self.steps,
            "episodes": self.episodes,
            "scores": list(self.scores),
            "seconds": self.seconds,
            "largest": self.buffer.largest,
            "no_ops": astuple(self.no_ops),
        }
        arrays = {"live": self.live, "seeds": self.seeds, "returns": self.returns}
        arrays["actions"] = np.frombuffer(b"".join(self.actions), np.uint8)
        return values, arrays | {"action_ends": np.cumsum([len(taken) for taken in self.actions])}

    def restore(self, values: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.steps, self.episodes, self.seconds = values["steps"], values["episodes"], values["seconds"]
        self.scores.extend(values["scores"])
        self.no_ops = NoOps(*values["no_ops"])
        for signal in self.buffer.largest:
            self.buffer.note(signal, np.ravel(values["largest"].get(signal, self.buffer.columns[signal])))
        self.live, self.seeds, self.returns = arrays["live"], arrays["seeds"], arrays["returns"]
        self.actions = [bytearray(part) for part in np.split(arrays["actions"], arrays["action_ends"][:-1])]
        self._started = True

    def _percept(self) -> Percept:
        read = self.buffer.read
        return Percept([read(name) for name in observation_names(self.buffer.columns)], read("mask"))

    def _orders(self) -> np.ndarray:
        for env in np.flatnonzero(~self.live):
            self.seeds[env], self.returns[env] = self.rng.integers(*TRAINING_SEEDS), 0.0
            self.actions[env].clear()
        return np.where(self.live, STEP, self.seeds)

    def _arrive(self, outcome: Outcome) -> None:
        step = (self.buffer.read("step", back=1) + 1) * self.live
        self.buffer.write(**percept_columns(outcome.percept), step=step)
        self.context.step = step.astype(np.float32)
        self.returns += outcome.reward
        self.live = ~outcome.ended
        scores = self.returns[~self.live].tolist()
        if not self._two_players:  # against itself an agent always comes out even
            self.scores.extend(scores)
        self.episodes += len(scores)

    def _replay_episodes(self) -> None:
        """Play each open episode again. One that does not come out as it was stored ends as truncated."""
        length, action = self.buffer.read("step"), np.zeros_like(self.context.action)
        taken = [np.frombuffer(bytes(log), np.float32).reshape(-1, action.shape[1]) for log in self.actions]
        playing, restored = self.live & (length <= MAX_REPLAYED_STEPS), np.zeros_like(self.live)
        orders, step, stored = self.seeds, 0, percept_columns(self._percept())
        while playing.any():
            outcome = self.envs.advance(action, np.where(playing, orders, WAIT))
            seen = percept_columns(outcome.percept)
            for row, env in enumerate(np.flatnonzero(playing)):
                if outcome.ended[row] or step == length[env]:
                    same = all(np.array_equal(seen[name][row], stored[name][env]) for name in seen)
                    playing[env], restored[env] = False, same and not outcome.ended[row]
                else:
                    action[env] = taken[env][step]
                    # An episode that has strayed may forbid the action that was taken.
                    playing[env] = self.policy.model.interface.actions.allows(outcome.percept.mask[row], action[env])
            orders, step = np.full_like(self.seeds, STEP), step + 1
        self.buffer.read("truncated", back=1)[self.live & ~restored & (length > 0)] = True
        self.live = restored
