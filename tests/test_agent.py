"""The public object: repeatable training, evaluation, acting and worker processes."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import zero
from tests.envs import Corridor, Sabotaged, Steady
from tests.helpers import output_of, play, same_weights, scramble, small
from zero.errors import ConfigError, EnvError


def test_another_process_trains_the_same_weights_while_evaluating(algo):
    output_of(
        "-c",
        f"""
from tests.helpers import small
agent = small("LunarLander-v3", {algo!r}, {{"eval_every": 100, "eval_episodes": 1}}, seed=3)
agent.train(400, lambda report: agent.evaluate(2, pure_policy=report.steps % 2)).save("other.zero")
""",
    )
    other = zero.Agent.load("other.zero")
    assert same_weights(other, small("LunarLander-v3", algo, seed=3).train(400))
    assert not same_weights(other, small("LunarLander-v3", algo, seed=4).train(400))


def test_evaluating_leaves_the_global_generators_alone():
    def restless():
        return Sabotaged(Corridor(), lambda o, r, *rest: (o, random.random() + np.random.random(), *rest))

    agent = small(restless, "unizero_ppo")
    before = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
    agent.evaluate(3)
    np.testing.assert_equal((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()), before)


@pytest.mark.parametrize(("algo", "env_id"), [("unizero_ppo", "CartPole-v1"), ("unizero", "Pendulum-v1")])
def test_the_users_loop_in_a_new_process_scores_as_evaluate_does(algo, env_id):
    agent = small(env_id, algo).train(300)
    agent.save("model.zero")
    printed = output_of(
        "-c",
        f"""
import gymnasium, zero
from tests.helpers import play
actor = zero.Agent.load("model.zero").actor()
print([play(actor, gymnasium.make({env_id!r}), seed)[1] for seed in range(7, 11)])
""",
    )
    assert json.loads(printed) == pytest.approx(agent.evaluate(4, seed=7).returns, rel=1e-4)


def test_a_batch_of_uneven_episodes_plays_as_each_does_alone(algo):
    agent = small(Corridor, algo, {"num_envs": 1})
    scramble(agent.model, seed=1)
    together = agent.evaluate(23, seed=5)
    alone = [play(agent.actor(), Corridor(), seed) for seed in range(5, 28)]
    assert len(set(together.lengths)) > 2
    assert together.lengths.tolist() == [len(actions) for actions, _ in alone]
    assert together.returns.tolist() == [total for _, total in alone]
    assert together.costs.tolist() == (together.lengths / 2).tolist()
    assert together.interval == pytest.approx(stats.ttest_1samp(together.returns, 0).confidence_interval())


def test_an_endless_episode_is_cut_with_a_warning():
    with pytest.warns(UserWarning, match="eval_max_steps"):
        assert small(Steady, "unizero_ppo", {"eval_max_steps": 30}).evaluate(2).returns.tolist() == [30, 30]


def test_the_callback_reads_metrics_and_stops_and_no_file_is_written(algo):
    agent, reports = small(Corridor, algo), []
    agent.train(1000, lambda report: reports.append(report) or (len(reports) == 3 and report.stop()))
    assert agent.steps == reports[2].steps < 200
    common = {"score", "entropy", "explained_variance", "loss/next_state", "seconds/env", "seconds/learn"}
    assert set(reports[2].metrics) >= common | ({"kl", "clip_fraction"} if algo == "unizero_ppo" else set())
    agent.train(callback=reports.append)
    assert 1000 <= agent.steps < 1004
    assert reports[-1].metrics["learning_rate"] < 0.15 * reports[0].metrics["learning_rate"]
    agent.train(100, lambda report: reports.append(report) or report.stop())
    share = (100 / 1000 * 100 / 1100) ** 0.5
    assert reports[-1].metrics["learning_rate"] == pytest.approx(share * reports[0].metrics["learning_rate"], rel=0.01)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("steps", [0, -5, 2.5, "many", True, float("nan"), float("inf")])
def test_a_bad_budget_is_refused(steps):
    with pytest.raises(ConfigError, match="steps must be a whole number"):
        small(Corridor, "unizero").train(steps)


def test_an_actor_names_bad_input():
    actor = small(Corridor, "unizero_ppo").actor()
    observation, info = Corridor().reset(seed=0)
    with pytest.raises(EnvError, match="pass the info"):
        actor.act(observation)
    with pytest.raises(EnvError, match="pass the info"):
        actor.act(observation, {})
    with pytest.raises(EnvError, match="observation alone"):
        actor.act((observation, info))
    with pytest.raises(EnvError, match="shape"):
        actor.act(observation[None], info)
