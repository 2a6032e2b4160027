import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from zero.model.heads import MeanHead
from zero.model.normaliser import Normaliser
from zero.ops.distribution import Distribution
from zero.ops.returns import explained_variance
from zero.ops.two_hot import expectation, geometric_bins, two_hot
from zero.policy.optimiser import AdamW


def test_two_hot_by_hand():
    bins = geometric_bins(3, 2.0)
    assert bins.tolist() == [-1, -0.5, -0.25, 0, 0.25, 0.5, 1]
    index, weight = two_hot(torch.tensor([0.625, -1.0, 1.0]), bins)
    assert index.tolist() == [[5, 6], [0, 1], [5, 6]]
    assert weight.tolist() == pytest.approx(np.array([[0.75, 0.25], [1, 0], [0, 1]]), abs=1e-6)


@given(st.floats(-1, 1, width=32))
def test_expectation_inverts_two_hot(value):
    bins = geometric_bins(24, 1.2)
    index, weight = two_hot(torch.tensor([value]), bins)
    assert (weight >= 0).all()
    logits = torch.zeros(1, len(bins)).scatter(1, index, weight).log()
    assert expectation(logits, bins).item() == pytest.approx(value, abs=1e-6)


@given(st.lists(st.integers(0, 20), min_size=1, max_size=6), st.sampled_from([0.0, 1000.0]))
def test_running_statistics_equal_those_of_all_the_data(sizes, offset):
    rng, normaliser = np.random.default_rng(0), Normaliser(3)
    parts = [rng.normal(offset, (0.01, 50, 0), (size, 3)) for size in (2, *sizes)]
    for part in parts:
        normaliser.update(torch.from_numpy(part))
    data = np.concatenate(parts)
    assert normaliser.mean.numpy() == pytest.approx(data.mean(0), rel=1e-5)
    assert normaliser.scale.numpy() == pytest.approx([*data.std(0)[:2], 1], rel=1e-5)


def test_explained_variance():
    target = np.array([1.0, 3.0])
    assert [explained_variance(np.array(p), target) for p in ([1, 3], [2, 2], [1.5, 2.5])] == [1, 0, 0.75]
    assert math.isnan(explained_variance(target, np.ones(2)))


@pytest.fixture
def hybrid():
    """A distribution, its params with one choice masked, and the same parts from torch.distributions."""
    distribution = Distribution((3, 2), (True, False))
    mask = torch.from_numpy(distribution.full_mask()) & torch.tensor([1, 0, 1, 1, 1, 1]).bool()
    raw = torch.randn(1, distribution.params, generator=torch.Generator().manual_seed(0))
    params = distribution.masked(raw, mask[None])
    mean, log_std = distribution._gaussian(params)
    first = torch.distributions.Categorical(logits=raw[0, :3] + torch.tensor([0, -math.inf, 0]))
    second = torch.distributions.Categorical(logits=raw[0, 3:5])
    return distribution, params, first, second, torch.distributions.Normal(mean[0], log_std[0].exp())


def test_log_probability_and_entropy_equal_torchs(hybrid):
    distribution, params, first, second, normal = hybrid
    action = torch.tensor([2, 1, 0.3, -1.2])
    expected = first.log_prob(action[0]) + second.log_prob(action[1]) + normal.log_prob(action[2:]).sum()
    assert distribution.log_prob(params, action[None, None]).item() == pytest.approx(expected.item(), rel=1e-5)
    entropy = first.entropy() + second.entropy() + normal.entropy().sum()
    assert distribution.entropy(params).item() == pytest.approx(entropy.item(), rel=1e-5)


def test_samples_follow_the_distribution_and_no_noise_is_its_mode(hybrid):
    distribution, params, first, second, normal = hybrid
    drawn = distribution.sample(params, torch.from_numpy(distribution.noise((1, 40_000), np.random.default_rng(0))))[0]
    for column, part in enumerate((first, second)):
        assert (drawn[:, column].long().bincount() / len(drawn)).numpy() == pytest.approx(part.probs.numpy(), abs=0.01)
    assert not (drawn[:, 0] == 1).any()
    assert ((drawn[:, 2:] - normal.mean) / normal.stddev).mean(0).numpy() == pytest.approx([0, 0], abs=0.02)
    assert drawn[:, 2:].std(0).numpy() == pytest.approx(normal.stddev.numpy(), rel=0.02)
    mode = distribution.sample(params, torch.from_numpy(distribution.noise((1, 1), None)))[0, 0]
    assert mode.tolist() == [first.mode, second.mode, *normal.mean]


def test_a_mean_head_learns_means_and_errors_and_keeps_them_when_its_units_move():
    head, hidden = MeanHead(2, True), torch.eye(2).repeat(2, 1)
    targets = torch.tensor([999.0, 1016.0, 1001.0, 1024.0])  # 1000 give or take 1, and 1020 give or take 4
    head.fit(targets.numpy(), 2.0)
    optimizer = torch.optim.SGD(head.parameters(), 0.05)
    for _ in range(600):
        optimizer.zero_grad()
        head.loss(head(hidden), targets).sum().backward()
        optimizer.step()
    assert head.precision(head(hidden))[:2].tolist() == pytest.approx([1, 1 / 4], abs=0.01)
    head.fit(np.array([-5000.0, 0.0]), 2.0)
    assert head.spread > 500
    assert head.mean(head(hidden))[:2].tolist() == pytest.approx([1000, 1020], abs=0.01)


def test_the_optimiser_steps_as_torchs_own_does():
    ours, theirs = ([torch.nn.Parameter(torch.ones(shape)) for shape in (3, (2, 2))] for _ in range(2))
    groups = [{"params": theirs[:1], "weight_decay": 0}, {"params": theirs[1:], "weight_decay": 0.3}]
    optimiser, reference = AdamW(ours, 0.3), torch.optim.AdamW(groups, 0.1, (0.9, 0.99), 1e-6)
    for step in range(5):
        for first, second in zip(ours, theirs, strict=True):
            first.grad = second.grad = torch.arange(first.numel()).view_as(first).sin() + step
        optimiser.step(0.1)
        reference.step()
    torch.testing.assert_close(ours, theirs)
