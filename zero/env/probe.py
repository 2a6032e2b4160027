"""The check before training: play a few steps, and name each common mistake."""

import pickle
import random
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch

from zero.config import Config
from zero.env.batch import STEP, TRAINING_SEEDS, EnvBatch, unpack
from zero.env.games.play import SelfPlay
from zero.env.identity import Identity, identity
from zero.env.interface import GameTraits, Interface, find_mask
from zero.env.notes import Notes
from zero.env.observations import MOVES_KEY, check_dropped_keys
from zero.env.source import EnvSource
from zero.env.wrappers import WrapperStatistics, has_time_limit, seed_global_generators
from zero.errors import ConfigError, EnvError
from zero.ops.distribution import Distribution

PROBE_STEPS = 8
COST_SEARCH_STEPS = 2000  # some environments name a cost only when there is one


@dataclass(frozen=True)
class Probe:
    interface: Interface
    step_seconds: float
    has_time_limit: bool
    notes: Notes | None  # what hindsight keeps of each step
    draws_globally: bool  # from `random`, `numpy.random` or torch's generator
    has_statistics: bool  # in a wrapper that normalises
    identity: Identity  # of a callable's environment


def probe(source: EnvSource, config: Config) -> Probe:
    """It seeds the global generators, so the caller must keep the user's state."""
    seed_global_generators(0)
    with closing(source.make()) as env, closing(source.make()) as other:
        if env.unwrapped is other.unwrapped:
            raise EnvError(
                "The callable returns the same environment each time, but several copies are needed. "
                "Build it inside the callable: `lambda: MyEnv(...)`."
            )
        for name in ("observation_space", "action_space"):
            space = getattr(env, name, None)
            if not isinstance(space, gym.Space):
                raise EnvError(f"Set the environment's {name} to a space of gymnasium.spaces, not {space!r}.")
        check_dropped_keys(env.observation_space, config.observation)
        described, undrawn = {} if isinstance(source.env, str) else identity(source.env, env, other), _global_state()
        interface = Interface(
            env.observation_space, env.action_space, config, _starts_masked(env), _game_traits(env, config)
        )
        seconds = _time_steps(EnvBatch([other], interface))
        if interface.constrained and not any("cost" in info for info in _infos(env, interface, COST_SEARCH_STEPS)):
            raise ConfigError(
                f"constraint.cost_limit is set, but the environment reported no cost in {COST_SEARCH_STEPS:,} steps. "
                "Put one in info['cost'] at each step, 0 where there is none."
            )
        notes = Notes.like(next(_infos(env, interface, 1))) if config.hindsight.ratio else None
        habits = _global_state() != undrawn, bool(WrapperStatistics.held_by(env))
        return Probe(interface, seconds, has_time_limit(env), notes, *habits, described)


def _global_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


def _infos(env: gym.Env, interface: Interface, steps: int) -> Iterator[dict]:
    """Those of random, legal steps."""
    layout, rng, live = interface.actions.layout, np.random.default_rng(0), False
    distribution = Distribution(layout.choices, layout.squashed)
    for step in range(steps):
        if not live:
            observation, info = env.reset(seed=TRAINING_SEEDS[0] + step)
        interface.write(percept := interface.empty(1), 0, observation, info)
        params = distribution.masked(torch.zeros(1, distribution.params), torch.from_numpy(percept.mask))
        action = distribution.sample(params, torch.from_numpy(distribution.noise((1, 1), rng)))[0].numpy()
        observation, _, terminated, truncated, info = unpack(env.step(interface.actions.decode(action)[0]))
        live = not (terminated or truncated)
        yield info


def _game_traits(env: gym.Env, config: Config) -> GameTraits | None:
    game = env.unwrapped.game if isinstance(env.unwrapped, SelfPlay) else None
    if config.model.kind == "simulator":
        if not game:
            raise ConfigError(
                "alphazero searches a game's own rules, so it needs a game of OpenSpiel or PettingZoo, such as "
                "'openspiel:connect_four'. For any other environment use muzero or unizero, which learn the rules."
            )
        if MOVES_KEY in config.observation.drop:
            raise ConfigError(f"alphazero builds its positions from {MOVES_KEY!r}, so observation.drop cannot name it.")
        if game.uncertainty:
            raise ConfigError(f"alphazero cannot search a game with {game.uncertainty}; use stochastic_muzero.")
    return GameTraits(game.players, game.channels) if game else None


def _starts_masked(env: gym.Env) -> bool:
    try:
        start = env.reset(seed=TRAINING_SEEDS[0])
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise EnvError(
            f"reset has the old `gym` signature ({error}). Define `reset(self, *, seed=None, options=None)`."
        ) from None
    if not (isinstance(start, tuple) and len(start) == 2 and isinstance(start[1], dict)):
        raise EnvError("reset must return (observation, info), with info a dict; old `gym` left the info out.")
    return find_mask(*start) is not None


def _time_steps(batch: EnvBatch) -> float:
    layout = batch.interface.actions.layout
    action, seconds, live = np.zeros((1, layout.size), np.float32), [], False
    for _ in range(PROBE_STEPS):
        start = time.perf_counter()
        outcome = batch.advance(action, np.array([STEP if live else TRAINING_SEEDS[0]]))
        if live:
            seconds.append(time.perf_counter() - start)
        live = not outcome.ended[0]
        if not outcome.percept.mask[0, batch.interface.actions.full_mask].all():
            batch.interface.masked = batch.interface.predicts_masks = True
        if factors := len(layout.choices):
            action[0, :factors] = outcome.percept.mask.reshape(factors, -1).argmax(1)
    return float(np.median(seconds))
