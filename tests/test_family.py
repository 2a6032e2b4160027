"""Every algorithm is a composition: each learns, is stored and resumes, and each variant reduces to its base."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import zero
from tests.envs import Corridor, OneStep, Slide
from tests.helpers import collect, learn, same_weights, scramble, small
from tests.test_cache import mixed
from tests.test_learning import COIN, TASKS, hybrid
from tests.test_resume import crash_at
from zero import presets
from zero.errors import ConfigError
from zero.model.runtime import Eager
from zero.policy.base import Context
from zero.policy.search import consensus

# Whoever takes the last stone loses. Either seat can beat a random player most of the time.
NIM = "openspiel:nim(pile_sizes=2;3)"
PPO_MODE = {"collect_with_pure_policy": True}
RECURRENT = [
    ("muzero", {}),
    ("efficientzero", {"model.value_prefix": 3}),
    ("stochastic_muzero", {}),
    ("stochastic_muzero", {"model.value_prefix": 2, "model.chance_outcomes": 2}),
]


@pytest.mark.parametrize(
    ("algo", "mode"),
    [
        *((algo, {}) for algo in presets.PRESETS),
        ("muzero", PPO_MODE),
        ("alphazero", PPO_MODE),
        ("efficientzero", {"model.value_prefix": 4}),
    ],
)
def test_it_learns_is_loaded_and_resumes(algo, mode):
    env, score = (NIM, 0.7) if algo == "alphazero" else (Slide if algo in ("ddpg", "td3") else Corridor, 0.9)
    agent = learn(env, algo, score, mode)
    agent.save("model.zero")
    loaded = zero.Agent.load("model.zero", env)
    assert loaded.algo == algo and loaded.config == agent.config
    assert loaded.evaluate(20).returns.tolist() == agent.evaluate(20).returns.tolist()

    ppo = mode == PPO_MODE or algo == "unizero_ppo"
    config = mode | {"checkpoint_every": 50, "eval_episodes": 2} | ({} if ppo else {"replay.capacity": 150})
    whole = small(env, algo, config).train(500)
    with pytest.raises(ZeroDivisionError):
        small(env, algo, config, run_dir="run").train(500, crash_at(300))
    resumed = small(env, algo, config, run_dir="run", resume=True)
    assert 200 < resumed.steps < 400 and same_weights(resumed.train(500), whole)


@pytest.mark.parametrize(("algo", "mode"), [("muzero", {}), ("muzero", PPO_MODE), ("stochastic_muzero", {})])
def test_the_recurrent_model_learns_sampled_actions(algo, mode):
    learn(hybrid, algo, 0.9, mode | {"model.hidden": 64, "model.width": 32})


def test_a_recurrent_model_from_ppo_mode_can_plan_and_go_on_by_search():
    learn(Corridor, "muzero", 0.9, PPO_MODE).save("model.zero")
    agent = zero.Agent.load("model.zero", Corridor, "muzero")
    assert not agent.config.collect_with_pure_policy and agent.evaluate(30).mean > 0.8
    assert agent.train(500, progress=False).evaluate(30).mean > 0.8


def test_efficientzero_with_its_extras_off_is_muzero():
    off = {"model.value_prefix": 0, "replay": {"priority": 0, "stale_after": None, "search_value_after": None}}
    plain, stripped, full = (
        small(Corridor, algo, config).train(150, progress=False)
        for algo, config in (("muzero", None), ("efficientzero", off), ("efficientzero", {"model.value_prefix": 0}))
    )
    assert same_weights(stripped, plain) and not same_weights(full, plain)


@pytest.mark.parametrize("algo", ["unizero", "muzero"])
@pytest.mark.parametrize(("drawn", "simulations"), [([0, 1, 2], (20, 20)), ([0, 0, 1, 2], (3, 4))])
def test_sampling_every_action_is_the_full_search(algo, drawn, simulations, monkeypatch):
    """Each action is drawn in proportion to its prior. Where one is drawn twice, the searches are one step deep."""

    def search(sampled):
        monkeypatch.setattr("zero.env.interface.MAX_ENUMERATED", 0 if sampled else 3)
        config = {"search": {"simulations": simulations[sampled], "prior_weight": 1}}
        config["model.critics"] = 0  # with critics, only the root samples
        config["search"] |= {"candidates": len(drawn)} if sampled else {}
        agent = small(
            lambda: OneStep(Corridor().observation_space, Corridor().action_space, lambda *_: 0), algo, config
        )
        model, policy = scramble(agent.model), agent._policies.search
        model.policy.weight.data[:], model.policy.bias.data[:] = 0, torch.tensor(np.log(np.bincount(drawn)))
        if sampled:
            policy._noise = lambda count, rng: np.float32(99 * np.eye(3)[drawn])[None].repeat(count, 0)
        percept, rng = model.interface.empty(5), np.random.default_rng(0)
        percept.observation[0][:] = rng.normal(size=(5, 2))
        assert policy.sampled == sampled
        return policy.search(policy.look(Context.start(model, 5), percept, rng), percept.mask, None, explore=False)

    full, sampled = search(False), search(True)
    assert sampled.policy @ np.eye(3)[drawn] == pytest.approx(full.policy, abs=1e-4)
    assert sampled.q == pytest.approx(full.q[:, drawn], abs=1e-5)


@pytest.mark.parametrize(("algo", "config"), RECURRENT)
def test_a_path_in_the_tree_is_what_training_unrolls(algo, config):
    agent = small(Corridor, algo, config)
    model, policy, rng = scramble(agent.model), agent._policies.search, np.random.default_rng(0)
    observations, actions = rng.normal(size=(8, 2)).astype(np.float32), rng.integers(3, size=8)
    with torch.no_grad():
        inputs = (torch.tensor(array[None]).float() for array in (observations, actions[:, None], np.arange(8)))
        unrolled = model.unroll([next(inputs)], *inputs)
    percept, values, rewards = model.interface.empty(1), [], []
    percept.observation[0][:] = observations[0]
    state = policy.look(Context.start(model, 1), percept, None).memory
    for t, action in enumerate(actions[:7]):
        step = policy._step(None, state, np.array([action]))
        if algo == "stochastic_muzero":
            assert step.chance[0] and (step.reward[0], step.discount[0]) == (0, 1)
            step = policy._step(None, step.state, unrolled.code[t : t + 1].numpy())
        state = step.state
        values.append(step.value[0])
        rewards.append(step.reward[0])
    with torch.no_grad():
        assert values[:-1] == pytest.approx(model.value.mean(unrolled.imagined.value_output)[1:].tolist(), abs=1e-4)
        read, sums = unrolled.outcome, torch.tensor(rewards)
        if model.prefix:
            read, sums = model.prefix.unroll(read, sums, unrolled.starts)
        assert sums.tolist() == pytest.approx(model.reward.mean(model.reward(read)).tolist(), abs=1e-4)


def test_a_value_prefix_restarts_at_its_horizon_and_with_each_episode():
    prefix = small(Corridor, "efficientzero", {"model.value_prefix": 3}).model.prefix
    starts = torch.tensor([[1, 0, 0, 0, 0, 1, 0]]).bool()
    sums = prefix.unroll(torch.zeros(7, 32), torch.arange(1.0, 8), starts)[1]
    assert sums.tolist() == [1, 3, 6, 4, 9, 6, 13]


def test_efficientzero_has_a_value_prefix_for_images():
    assert small(TASKS["no channels"], "efficientzero").model.prefix.horizon == 4
    assert small(Corridor, "efficientzero").model.prefix is None


def test_an_unroll_never_crosses_into_another_episode():
    model = scramble(small(Corridor, "muzero").model)
    with torch.no_grad():
        step = torch.tensor([[5.0, 6, 0, 1, 2]])
        unrolled = model.unroll([torch.arange(10.0).view(1, 5, 2)], torch.zeros(1, 5, 1), step)
    same = torch.isclose(unrolled.imagined.params, unrolled.prediction.params, atol=1e-6).all(1)
    assert same.tolist() == [True, False, True, False]


@pytest.mark.parametrize(("algo", "config"), RECURRENT)
def test_the_exported_leaf_equals_the_eager_one(algo, config):
    agent = small(mixed, algo, config)
    rng, search = np.random.default_rng(0), agent._policies.search
    segment = collect(agent, 4).collector.buffer.sample(7, 1, rng)
    scramble(agent.model)
    view = next(search.retrace(segment, rng))[1]
    state = search._state(view.memory, view.actions)
    for _ in range(5):
        inputs = state, rng.integers(2, size=7), search._noise(7, rng)
        for fast, eager in zip(outputs := search._leaf(*inputs), Eager(search._leaf.module)(*inputs), strict=True):
            np.testing.assert_allclose(fast, eager, atol=2e-5, rtol=1e-5)
        state = outputs[4]


def test_a_choice_that_the_policy_has_given_up_is_still_sampled_if_legal():
    action = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1)])
    agent = small(lambda: OneStep(COIN, action, lambda *_: 0), "muzero")
    model, percept = agent.model, agent.model.interface.empty(2000)
    model.policy.bias.data[0], percept.mask[:, 2] = 30, False
    view = agent._policies.search.look(Context.start(model, 2000), percept, np.random.default_rng(0))
    shares = np.bincount(view.actions[..., 0].astype(int).ravel()) / view.logits.size
    assert shares == pytest.approx([0.925, 0.075], abs=0.01)


def test_the_greedy_action_among_samples_by_hand():
    # Choice 1 has 0.6 of the weight, though the best single sample has choice 0.
    actions, policy = np.float32([[[0, 9], [1, 2], [1, 5]]]), np.float32([[0.4, 0.2, 0.4]])
    assert consensus(actions, policy, 1)[0] == pytest.approx([1, 4])
    assert consensus(actions, policy, 0)[0] == pytest.approx([0.6, 6])


def test_puct_explores_by_drawing_from_its_visits():
    agent = small(lambda: OneStep(COIN, COIN, lambda *_: 0), "muzero", {"search": {"rule": "puct"}})
    model, policy = scramble(agent.model), agent._policies.search
    _, decision = policy.act(Context.start(model, 3000), model.interface.empty(3000), np.random.default_rng(0))
    share = decision["policy"][np.arange(3000), decision["action"][:, 0].astype(int)]
    assert share.min() > 0 and share.mean() == pytest.approx((decision["policy"] ** 2).sum(1).mean(), abs=0.015)


@pytest.mark.parametrize(
    ("env", "algo", "config", "message"),
    [
        (Corridor, "alphazero", {}, "needs a game"),
        ("openspiel:pig", "alphazero", {}, "game with chance"),
        ("openspiel:kuhn_poker", "alphazero", {}, "hidden information"),
        ("pettingzoo:classic/rps-v2", "alphazero", {}, "hidden information"),
        (NIM, "alphazero", {"observation.drop": "moves"}, "cannot name it"),
        (Corridor, "muzero", {"replay.span": 1}, "replay.span=1"),
        (Corridor, "stochastic_muzero", {"learn.latent_coef": 0}, "latent_coef must be above 0"),
        (NIM, "alphazero", {"learn.model_coef": 2}, "needs a learned model"),
        (NIM, "unizero", {"model.context": 2}, "context must be 1"),
        (Corridor, "unizero", {"model.value_prefix": 2}, "belongs to the recurrent model"),
        (Corridor, "unizero", {"model.kind": "recurrent"}, "use 'muzero'"),
        (Corridor, "muzero", {"model.context": 8}, "belongs to the transformer"),
        (Corridor, "muzero", {"learn.chunk": 1}, "at least 2"),
        (Corridor, "muzero", {"replay.importance": 0.5}, "needs replay.priority"),
        (Corridor, "muzero", {"replay": {"reanalyse": 0, "search_value_after": 5}}, "needs replay.reanalyse"),
        (Corridor, "muzero", {"eval_opponent": "perfect"}, "two players"),
        (Corridor, "efficientzero", {"model.value_prefix": 9}, "learn.chunk"),
        (Corridor, "efficientzero", PPO_MODE | {"replay.priority": 0.1}, "belongs to search mode"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(env, algo, config, message):
    with pytest.raises(ConfigError, match=message):
        zero.Agent(env, algo, config=config)


def test_a_stored_setting_that_a_new_one_leaves_idle_is_dropped():
    zero.Agent(Corridor, "efficientzero", config={"replay.importance": 0.4}).save("model.zero")
    assert zero.Agent.load("model.zero", config={"replay.priority": 0}).config.replay.importance == 1


def test_a_model_is_not_loaded_as_another_kind():
    zero.Agent(Corridor, "muzero").save("model.zero")
    with pytest.raises(ConfigError, match="model of muzero"):
        zero.Agent.load("model.zero", algo="unizero")
