"""Bad settings are refused before training, and every accepted one has an effect."""

import functools

import numpy as np
import pytest
import torch
from easydict import EasyDict

import zero
from tests.envs import Corridor, Reach, Slide
from tests.helpers import same_weights, small
from tests.test_learning import picture
from zero import presets
from zero.config import Config
from zero.errors import ConfigError

# Another value for each setting that changes what is learned.
SHARED = {
    "discount": 0.5,
    "num_envs": 3,
    "env_kwargs": {"limit": 3},
    "model.width": 8,
    "model.hidden": 8,
    "model.layers": 2,
    "model.heads": 4,
    "model.context": 2,
    "model.predict": "latent",
    "model.spare_bins": 0,
    "learn.rollout": 12,
    "learn.batch_size": 32,
    "learn.chunk": 4,
    "learn.learning_rate": 1e-4,
    "learn.weight_decay": 0.5,
    "learn.max_grad_norm": 1e-3,
    "learn.model_coef": 0.0,
}
OWN = {
    "unizero": {
        "collect_with_pure_policy": True,
        "model.value": "mean",
        "search.rule": "puct",
        "search.simulations": 3,
        "search.candidates": 3,
        "search.q_floor": 9.0,
        "search.prior_weight": 0.1,
        "search.epsilon": 0.3,
        "replay.capacity": 64,
        "replay.ratio": 3,
        "replay.span": 5,
        "replay.td_lambda": 0.1,
        "replay.reanalyse": 0.0,
        "replay.entropy_coef": 0.5,
        "replay.priority": 0.5,
        "replay.stale_after": 50,
        "replay.search_value_after": 0,
        "replay.lower_bounds": "episode",
        "learn.bfloat16": True,
    },
    "unizero_ppo": {
        "model.value": "bins",
        "ppo.clip_ratio": 1e-4,
        "ppo.gae_lambda": 0.1,
        "ppo.value_coef": 0.01,
        "ppo.entropy_coef": 0.5,
        "ppo.epochs": 3,
        "ppo.replay_steps": 0,
        "ppo.dual_clip": 1.0001,
        "ppo.value_clip": 1e-4,
        "ppo.target_kl": 1e-9,
    },
}
OF_EFFICIENTZERO = {
    "model.layers": 2,
    "model.value_prefix": 2,
    "model.chance_outcomes": 2,
    "learn.latent_coef": 3.0,
    "replay.importance": 0.2,
    "replay.augment": False,
    "model.critics": 1,
}
# For each algorithm, environment and settings to start from.
LIMITED, RELABELLED = {"constraint.cost_limit": 2}, {"hindsight.ratio": 0.5}
OF_PARTS = [
    ("unizero", Slide, {}, {
        "model.critics": 1, "learn.model_share": 0.6, "learn.model_coef": 0, "critic.warmup": 100,
        "critic.target_rate": 1, "actor.delay": 1, "actor.temperature": 0.5, "actor.entropy_target": 0.69,
        "search.candidates": 3, "search.epsilon": 0.3, "replay.td_lambda": 0.1, "replay.imitation": 0.5,
        "replay.reanalyse": 0.5, "replay.search_value_after": 0, "replay.entropy_coef": 0.5, "replay.priority": 0.5,
        "replay.stale_after": 50, "replay.lower_bounds": "episode",
    }),
    ("dqn", Corridor, {}, {
        "model.critics": 2, "model.layers": 1, "critic.target": "retrace", "critic.target_rate": 1,
        "critic.warmup": 100, "critic.epsilon": 0, "replay.n_step": 2, "replay.span": 4,
        "replay.priority": 0.5, "replay.lower_bounds": ["n_step"],
    }),
    ("dqn", Corridor, {"replay.ratio": 32}, {"critic.double": False}),
    ("dqn", Corridor, {"critic.target": "lambda"}, {"replay.td_lambda": 0.3}),
    ("dqn", "pictures", {}, {
        "model.channels": 3, "model.convolutions": 1, "model.centred_maps": False, "replay.augment": True,
    }),
    ("td3", Slide, {}, {"actor.delay": 1, "actor.noise": (1, 0), "actor.target_noise": 0.5}),
    ("sac", Slide, {}, {"model.deterministic": True, "actor.temperature": 0.5, "actor.entropy_target": 0.69}),
    ("sac", Slide, LIMITED, {
        "constraint.cost_limit": 3, "constraint.margin": 0.5, "constraint.initial": 0, "constraint.integral": 1,
        "constraint.proportional": 1, "constraint.derivative": 1, "constraint.check_share": 0,
    }),
    ("sac", Reach, RELABELLED, {"hindsight.ratio": (0.1, 1), "hindsight.noise": 0.2}),
]  # fmt: skip
SAMPLED_ONLY = {"search.candidates", "replay.entropy_coef"}
# These leave the weights alone. Each is tested below or with the feature that it sets.
OTHERS = {
    *("eval_with_pure_policy", "eval_every", "eval_episodes", "eval_max_steps", "checkpoint_every"),
    *("device", "threads", "env_workers", "observation.drop", "observation.channels"),
    *(
        "algo",
        "observation.read_as",
        "model.kind",
        "search.eval_simulations",
        "eval_opponent",
        "hindsight.reward_index",
    ),
}


def pictures():
    return picture((21, 21), np.uint8, 0)


def trained(env, algo, config=None):
    return small(env, algo, config).train(200, progress=False)


baseline = functools.cache(trained)
baseline_without_critics = functools.cache(functools.partial(trained, config={"model.critics": 0}))


def test_no_setting_is_left_out():
    assert set(dict(presets.flatten(Config()))) == OTHERS.union(
        SHARED, *OWN.values(), OF_EFFICIENTZERO, *(part[3] for part in OF_PARTS)
    )


@pytest.mark.parametrize(("algo", "name"), [(algo, name) for algo, own in OWN.items() for name in SHARED | own])
def test_a_setting_changes_the_weights(algo, name):
    env = "Pendulum-v1" if name in SAMPLED_ONLY else Corridor
    changed = trained(env, algo, {name: (SHARED | OWN[algo])[name], "model.critics": 0})
    assert not same_weights(changed, baseline_without_critics(env, algo))


@pytest.mark.parametrize("name", OF_EFFICIENTZERO)
def test_a_setting_of_the_recurrent_model_changes_the_weights(name):
    env = pictures if name == "replay.augment" else Corridor
    assert not same_weights(
        trained(env, "efficientzero", {name: OF_EFFICIENTZERO[name]}), baseline(env, "efficientzero")
    )


@pytest.mark.parametrize(("algo", "env", "base", "changes"), OF_PARTS)
def test_a_setting_of_a_part_changes_the_weights(algo, env, base, changes):
    env = pictures if env == "pictures" else env
    usual = trained(env, algo, base)
    for name, value in changes.items():
        assert not same_weights(trained(env, algo, base | {name: value}), usual), name


def test_evaluation_has_its_own_number_of_simulations():
    agent = small(Corridor, "unizero", {"search.eval_simulations": 21})
    assert agent.explain().visits.sum() == 21 and same_weights(agent.train(200), baseline(Corridor, "unizero"))


def test_without_a_change_the_weights_are_the_same(algo):
    assert same_weights(trained(Corridor, algo), baseline(Corridor, algo))


@pytest.mark.parametrize("pure", [True, False])
def test_either_mode_evaluates_with_or_without_search(algo, pure, monkeypatch):
    agent, search, calls = small(Corridor, algo, {"eval_with_pure_policy": pure}), zero.mcts.search, []
    monkeypatch.setattr("zero.mcts.search", lambda *args, **kwargs: calls.append(1) or search(*args, **kwargs))
    agent.evaluate(1)
    assert bool(calls) != pure


def test_evaluation_and_thread_settings(monkeypatch):
    agent, episodes, threads = (
        small(Corridor, "unizero_ppo", {"eval_every": 150, "eval_episodes": 3, "threads": 3}),
        [],
        [],
    )
    evaluate = agent._task.evaluate
    monkeypatch.setattr(agent._task, "evaluate", lambda *args, **_: episodes.append(args[1]) or evaluate(*args))
    agent.train(400, lambda _: threads.append(torch.get_num_threads()))
    assert episodes == [3, 3, 3] and set(threads) == {3} and torch.get_num_threads() == 1


def test_the_flag_loads_a_model_into_ppo_mode_as_the_name_does():
    zero.Agent(Corridor).save("model.zero")
    by_flag = zero.Agent.load("model.zero", config={"collect_with_pure_policy": True})
    assert by_flag.config == zero.Agent.load("model.zero", algo="unizero_ppo").config


def test_an_easydict_and_dotted_keys_work():
    config = zero.Agent(Corridor, "unizero_ppo", config=EasyDict(ppo={"epochs": 2}, **{"learn.chunk": 4})).config
    assert (config.ppo.epochs, config.learn.chunk) == (2, 4)
    assert config.learn.rollout == presets.PPO_MODE["learn"]["rollout"]


@pytest.mark.parametrize(
    ("algo", "config", "message"),
    [
        ("unizero_ppo", {"ppo": {"clip_raito": 0.1}}, "Did you mean 'ppo.clip_ratio'"),
        ("unizero", {"simulations": 9}, "Did you mean 'search.simulations'"),
        ("unizero", {"discount": 1.5}, "discount: .* less than or equal to 1, not 1.5"),
        ("unizero", {"discount": float("nan")}, "discount"),
        ("unizero", {"search": {"rule": "uct"}}, "'gumbel' or 'puct'"),
        ("unizero", {"search": 5}, "search"),
        ("unizero", {"model": {"heads": 3}}, "multiple of heads"),
        ("unizero", {"ppo": {"epochs": 2}}, "no effect on 'unizero'"),
        ("unizero_ppo", {"replay": {"ratio": 2}}, "no effect on 'unizero_ppo'"),
        ("unizero_ppo", {"collect_with_pure_policy": False}, "contradicts"),
        ("unizero", {"device": "abacus"}, "cannot use 'abacus'"),
        ("unizero", {"env_kwargs": {"scale": object()}}, "callable instead"),
        ("unizero", {"env_kwargs": {"scale": {3: 3}}}, r"into {'3': 3}"),
        ("unizero", [("discount", 0.9)], "mapping"),
        ("dqn", {"search.simulations": 3}, "algorithms that can plan"),
        ("dqn", {"collect_with_pure_policy": True}, "algorithms that can plan"),
        ("dqn", {"actor.delay": 3}, "needs an actor-critic"),
        ("dqn", {"replay.td_lambda": 0.5}, "lambda or retrace"),
        ("dqn", {"replay.n_step": 9}, "does not fit in replay.span=8"),
        ("dqn", {"critic.epsilon": [1, 2]}, "from 0 to 1, or a schedule"),
        ("dqn", {"critic.epsilon": [1, 0, 0]}, "share of the budget"),
        ("dqn", {"constraint.cost_limit": -1}, "at least 0"),
        ("dqn", {"constraint.margin": 0.3}, "needs constraint.cost_limit"),
        ("dqn", {"replay.lower_bounds": "goal"}, "needs hindsight.ratio"),
        ("dqn", {"hindsight.ratio": 0.8}, "'achieved_goal' and 'desired_goal'"),
        ("dqn", {"model.width": 128}, "set model.hidden"),
        ("td3", {}, "need continuous actions"),
        ("sac", {"critic.epsilon": 0.1}, "belongs to dqn"),
        ("sac", {"actor.noise": 0.1}, "belongs to ddpg and td3"),
        ("unizero", {"critic.target": "retrace"}, "belongs to dqn, ddpg"),
        ("muzero", {"critic.warmup": 1}, "needs critics"),
        ("stochastic_muzero", {"model.critics": 1}, "learns from its search"),
        ("sac", {"algo": "dqn"}, "contradicts the argument"),
        ("unizero_ppo", {"learn.model_share": 0.5}, "belongs to search mode with critics"),
        ("dqn", {"model.critics": 0}, "at least 1"),
        ("unizero_ppo", {"replay.lower_bounds": "episode"}, "belongs to search mode"),
        ("unizero_ppo", {"hindsight.ratio": 0.8}, "belongs to search mode"),
        ("unizero_ppo", {"learn.bfloat16": True}, "belongs to search mode"),
        ("uni_zero", {}, "Did you mean 'unizero'"),
    ],
)
def test_a_bad_setting_is_refused(algo, config, message):
    with pytest.raises(ConfigError, match=message):
        zero.Agent(Corridor, algo, config=config)
