"""Act in the user's own loop, one observation at a time."""

from dataclasses import dataclass
from typing import Any

import cloudpickle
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

    value: float  # the estimated return of the last action, in reward units

    def __init__(self, policy: Policy, origin: str):
        self._policy, self._interface, self._origin = policy, policy.model.interface, origin
        self.reset()

    def __repr__(self) -> str:
        manner = "searching" if isinstance(self._policy, SearchPolicy) else "without search"
        return f"<zero actor of {self._origin}, {manner}>"

    def __getstate__(self) -> bytes:
        """Plain pickle cannot hold an encoder's class from a notebook."""
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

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
        # An info without a mask allows every action, unless it is the first of an environment that begins with one.
        first = self._interface.starts_masked and self._last is None
        if (first or (self._interface.masked and info is None)) and find_mask(observation, info) is None:
            raise EnvError(
                "This environment masks its actions, so pass the info too: act(observation, info). "
                "If a method gives the mask, pass {'action_mask': env.action_masks()}."
            )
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
        with self._policy.lock:
            result = self._policy.search(view, mask, None, explore=False)
            line = self._policy.follow(view, result.principal_line(0))
        shown = np.arange(view.logits.shape[1]) if self._policy.sampled else np.flatnonzero(mask[0])
        prior = np.ones(len(shown)) if self._policy.sampled else np.exp(view.logits[0] - view.logits[0].max())
        return Explanation(
            actions=decode(view.actions[0, shown]),
            prior=prior[shown] / prior.sum(),
            visits=result.visits[0, shown],
            q=result.q[0, shown],
            policy=result.policy[0, shown],
            choice=int(np.searchsorted(shown, result.action[0])),
            line=decode(line),
            value=self.value,
        )
