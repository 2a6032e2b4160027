import pytest
import torch
from gymnasium import spaces

from tests.envs import Corridor, OneStep
from tests.helpers import collect, scramble, small
from zero.policy import ppo
from zero.policy.sequences import Minibatch


def test_the_surrogate_by_hand():
    ratio, advantage = torch.tensor([1.5, 0.5, 1.5, 0.5, 5.0, 1.1]), torch.tensor([2.0, 2, -2, -2, -2, 2])
    assert ppo.clipped_surrogate(ratio, advantage, 0.2, None).tolist() == pytest.approx([2.4, 1, -3, -1.6, -10, 2.2])
    assert ppo.clipped_surrogate(ratio, advantage, 0.2, 3.0).tolist() == pytest.approx([2.4, 1, -3, -1.6, -6, 2.2])


def hybrid():
    action = spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 2, (2,))])
    return OneStep(spaces.Box(900, 1100, (2,)), action, lambda o, a: a[1].sum(), mask=lambda o: [1, o[0] > 1000, 1])


@pytest.mark.parametrize(("env", "layers"), [(Corridor, 1), (Corridor, 2), (hybrid, 1)])
def test_the_ratio_starts_at_1_in_every_rollout(env, layers, monkeypatch):
    agent, rounds, compute = (
        small(env, "unizero_ppo", {"model": {"layers": layers}}),
        [[]],
        ppo.compute_loss_ppo,
    )

    mixed = []

    def spy(batch, *rest):
        log_prob = agent.model.distribution.log_prob(batch.params, batch["action"][:, None])[:, 0]
        rounds[-1].append(
            ((log_prob - batch["log_prob"]).exp() - 1)[batch["acted"] & batch["fresh"]].abs().max().item()
        )
        mixed.append(not batch["mask"].all() and not batch["acted"].all())
        return compute(batch, *rest)

    monkeypatch.setattr(ppo, "compute_loss_ppo", spy)
    agent.train(1000, lambda report: rounds.append([]), progress=False)
    assert len(rounds) > 15 and sum(mixed) > 0.9 * len(mixed)
    assert max(errors[0] for errors in rounds[:-1]) < 1e-4
    assert max(errors[-1] for errors in rounds[:-1]) > 1e-2


def rollout_of(agent):
    scramble(agent.model)
    trainer = collect(agent, 16)
    rollout = trainer.collector.buffer.latest(16)
    trainer.learner.estimate_advantages(trainer.collector.buffer, rollout)
    return rollout


def test_the_surrogates_gradient_reaches_the_encoder_and_the_attention():
    agent = small(Corridor, "unizero_ppo")
    _, metrics = ppo.compute_loss_ppo(Minibatch(agent.model, rollout_of(agent)), agent.config)
    metrics["loss/policy"].backward()
    for part in (agent.model.dynamics.encoder, agent.model.action_encoder, agent.model.transformer):
        assert all(parameter.grad.abs().max() > 1e-6 for parameter in part.parameters())


def test_the_loss_is_the_weighted_sum_of_its_parts():
    config = {"ppo": {"value_coef": 0.3, "entropy_coef": 0.7}, "learn": {"model_coef": 0.11}}
    agent = small(Corridor, "unizero_ppo", config)
    loss, parts = ppo.compute_loss_ppo(Minibatch(agent.model, rollout_of(agent)), agent.config)
    world = sum(parts[f"loss/{name}"] for name in ("reward", "termination", "next_state", "legal"))
    expected = parts["loss/policy"] + 0.3 * parts["loss/value"] - 0.7 * parts["entropy"] + 0.11 * world
    assert loss.item() == pytest.approx(expected.item())


def replaying(config):
    """A minibatch in which another policy took the replayed steps."""
    agent = small(Corridor, "unizero_ppo", {"model": {"value": "bins"}} | config)
    collect(agent, 50)
    rollout, trainer = rollout_of(agent), agent._trainer
    return agent, trainer.learner._epochs(trainer.collector.buffer, rollout)[0]


def policy_gradient(agent, segment):
    batch = Minibatch(agent.model, segment)
    loss = ppo.compute_loss_ppo(batch, agent.config)[1]["loss/policy"]
    return batch, torch.autograd.grad(loss, batch.params)[0]


def test_replayed_steps_train_the_value_and_leave_the_policy_alone():
    agent, segment = replaying({})
    batch, gradient = policy_gradient(agent, segment)
    replayed = ~batch["fresh"] & batch["acted"]
    value_loss = ppo.compute_loss_ppo(batch, agent.config)[1]["loss/value"]
    (of_value,) = torch.autograd.grad(value_loss, batch.unrolled.prediction.value_output)
    assert replayed.sum() > 10 and not gradient[replayed].any() and of_value[replayed].any(-1).all()


def test_a_young_run_replays_only_its_latest_fifth(monkeypatch):
    agent = small(Corridor, "unizero_ppo")
    trainer = collect(agent, 200)
    buffer, firsts = trainer.collector.buffer, []
    segment = buffer.segment
    monkeypatch.setattr(buffer, "segment", lambda *args: firsts.extend(args[1]) or segment(*args))
    for _ in range(10):
        trainer.learner._epochs(buffer, buffer.latest(16))
    assert min(firsts) == 160 and max(firsts) == 184


def test_no_step_pushes_its_ratio_past_the_clip():
    agent, segment = replaying({"ppo.clip_ratio": 1e-3})
    agent.model.policy.bias.data[0] += 0.1
    batch, gradient = policy_gradient(agent, segment)
    moved = agent.model.distribution.log_prob(batch.params, batch["action"][:, None])[:, 0] - batch["log_prob"]
    beyond = batch["acted"] & (moved.abs() > 2e-3) & (moved * batch["scaled_advantage"] > 0)
    assert (beyond & batch["fresh"]).sum() > 10
    assert not gradient[beyond].any() and gradient[batch["acted"] & ~beyond].any()


def test_without_replay_the_policys_loss_is_the_textbooks():
    agent = small(Corridor, "unizero_ppo", {"ppo.replay_steps": 0})
    rollout = rollout_of(agent)
    scramble(agent.model, seed=1)
    batch = Minibatch(agent.model, rollout)
    acted, action = batch["acted"], batch["action"][:, 0].long()
    ratio = (torch.distributions.Categorical(logits=batch.params).log_prob(action) - batch["log_prob"]).exp()[acted]
    advantage = batch["advantage"][acted]
    advantage = (advantage - advantage.mean()) / advantage.std(correction=0)
    expected = -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
    assert ppo.compute_loss_ppo(batch, agent.config)[1]["loss/policy"].item() == pytest.approx(expected.item(), 1e-4)


def test_ppo_mode_never_searches(monkeypatch):
    monkeypatch.setattr("zero.mcts.search", lambda *args, **kwargs: 1 / 0)
    agent = small(Corridor, "unizero_ppo").train(100, progress=False)
    agent.evaluate(2)
    with pytest.raises(ZeroDivisionError):
        agent.evaluate(2, pure_policy=False)
