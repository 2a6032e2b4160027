"""Act in the user's own loop, one observation at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zero.env.interface import find_mask
from zero.errors import ConfigError, EnvError
from zero.policy.base import Context, Policy, View
from zero.policy.search import SearchPolicy


@dataclass(frozen=True)
class Explanation:
    """The search behind one decision. The first five fields have an entry for each action it could take."""

    actions: list[Any]
    prior: np.ndarray
    visits: np.ndarray
    q: np.ndarray
    policy: np.ndarray
    choice: int  # the search's pick; of sampled actions the one taken is a weighted mean of those like it
    line: list[Any]  # the most visited path of actions
    value: float


class Actor:
    """Acts as `Agent.evaluate` does, and remembers the episode so far."""

    value: float  # the estimated return from the last observation, in reward units

    def __init__(self, policy: Policy):
        self._policy, self._interface = policy, policy.model.interface
        self.reset()

    def reset(self) -> None:
        """Call at the start of each episode."""
        self._context = Context.start(self._policy.model, 1)
        self._last: tuple[View, np.ndarray] | None = None
        self.value = float("nan")

    def act(self, observation: Any, info: dict | None = None) -> Any:
        """A valid action for a raw observation. `info` is needed where it carries the action mask."""
        percept = self._interface.empty(1)
        self._interface.write(percept, 0, observation, info)
        self._interface.check(percept)
        # Such an environment gives a mask with each first observation. Later, an info without one allows every action.
        expected = self._interface.masked and (info is None or self._last is None)
        if expected and find_mask(observation, info) is None:
            raise EnvError("This environment masks its actions, so pass the info too: act(observation, info).")
        view, decision = self._policy.act(self._context, percept, None)
        self._last, self.value = (view, percept.mask), float(decision["value"][0])
        return self._interface.actions.decode(decision["action"])[0]

    def explain(self) -> Explanation:
        """The search behind the last `act`."""
        if not isinstance(self._policy, SearchPolicy):
            raise ConfigError("This actor does not search; make one with actor(pure_policy=False).")
        if self._last is None:
            raise ConfigError("There is no decision to explain yet; call act first.")
        (view, mask), decode = self._last, self._interface.actions.decode
        result = self._policy.search(view, mask, None, explore=False)
        shown = np.arange(view.logits.shape[1]) if self._policy.sampled else np.flatnonzero(mask[0])
        prior = np.exp(view.logits[0] - view.logits[0].max())
        return Explanation(
            actions=decode(view.actions[0, shown]),
            prior=prior[shown] / prior.sum(),
            visits=result.visits[0, shown],
            q=result.q[0, shown],
            policy=result.policy[0, shown],
            choice=int(np.searchsorted(shown, result.action[0])),
            line=decode(self._policy.follow(view, result.principal_line(0))),
            value=float(result.value[0]),
        )
