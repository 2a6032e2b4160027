"""The path of an accelerator. All of it but CUDA's own calls also runs on the CPU."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import zero
from tests.envs import Corridor, Slide
from tests.helpers import collect, learn, play, same_weights, scramble, small
from tests.test_cache import mixed
from tests.test_family import NIM
from zero import storage
from zero.model import staged
from zero.model.base import Model
from zero.model.precision import dtype_on, mixed_precision, no_tf32, tensor_on
from zero.policy.sequences import Minibatch
from zero.worker.placement import device_for, place

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))
LIMITED = {"constraint.cost_limit": 1}
AGENTS = [
    (Corridor, "unizero", LIMITED),
    (mixed, "unizero", {"search.rule": "puct"}),
    (mixed, "unizero_ppo", {}),
    (Slide, "efficientzero", {"model.value_prefix": 2}),
    (mixed, "stochastic_muzero", {"model.chance_outcomes": 1}),
    (NIM, "alphazero", {"search.eval_simulations": 8}),
    (Corridor, "dqn", LIMITED),
    (Slide, "td3", {}),
    (mixed, "sac", {}),
]


class Watch(TorchDispatchMode):
    """Refuses what a CUDA graph cannot hold: reading a value on the host, and tensors made from the host's data."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not any(name in str(operation) for name in ("_local_scalar_dense", "lift_fresh", "nonzero")), operation
        return operation(*args, **kwargs or {})


def like_a_graph(work, device):
    """As with a graph, the results of each replay land in the same tensors."""
    outputs = work()

    def replay():
        with Watch():
            for kept, new in zip(outputs, work(), strict=True):
                kept.copy_(new)
        return outputs

    return replay


@pytest.fixture(params=["cpu", GPU])
def accelerate(request, monkeypatch):
    """Call it to get the settings of an agent on the accelerator. The CPU stands in for one from then on."""

    def settings():
        if request.param == "cpu":
            monkeypatch.setattr(Model, "resident", True)
            monkeypatch.setattr(staged, "captured", like_a_graph)
        return {"device": request.param}

    return settings


@pytest.mark.parametrize(("env", "algo", "config"), AGENTS)
def test_a_model_acts_alike_on_either_device_and_trains_on(env, algo, config, accelerate):
    agent = small(env, algo, config)
    scramble(agent.model)
    agent.save("cpu.zero")
    expected = agent.collect_data(5)
    moved = zero.Agent.load("cpu.zero", env, config=accelerate())
    for name, column in moved.collect_data(5).items():
        np.testing.assert_allclose(column.astype(float), expected[name].astype(float), atol=2e-3, err_msg=name)
    if not agent.config.model.model_free:
        assert moved.explain().line
    moved.train(70, progress=False).save("moved.zero")
    back = zero.Agent.load("moved.zero", config={"device": "cpu"})
    assert not same_weights(back, agent) and back.model.device.type == "cpu"
    assert all(torch.equal(a, b.cpu()) for a, b in zip(back.model.parameters(), moved.model.parameters(), strict=True))


def test_it_learns_there_in_bfloat16(accelerate):
    learn(Corridor, "unizero", 0.9, accelerate() | {"learn.bfloat16": True, "model.hidden": 32, "model.width": 16})


def test_a_search_step_sends_handles_and_no_states(accelerate):
    agent = small(Corridor, "unizero", accelerate() | {"model.width": 256})
    collect(agent, 3)
    plans = agent._policies.search._leaf._plans
    assert all(plan.host.nbytes <= 32 * rows + 64 for rows, plan in plans.items()) and 1 <= len(plans) <= 5
    assert isinstance(agent._trainer.collector.context.memory, torch.Tensor)


@pytest.mark.parametrize(("env", "algo", "config"), AGENTS)
def test_no_step_mixes_devices(env, algo, config, monkeypatch):
    """The meta device refuses a tensor that was left on the CPU."""
    monkeypatch.setattr(Model, "resident", True)
    plans, build = [], staged._Plan.__init__
    monkeypatch.setattr(staged._Plan, "__init__", lambda plan, *args: plans.append(plan) or build(plan, *args))
    small(env, algo, config).evaluate(1)
    assert plans
    for plan in plans:
        module = copy.deepcopy(plan.module).to("meta")
        if hasattr(module, "store"):
            module.store = module.store.to("meta")
        assert all(output.is_meta for output in module(*(tensor.to("meta") for tensor in plan.inputs)))


@pytest.mark.parametrize("algo", ["unizero", "muzero"])
def test_bfloat16_stays_out_of_the_heads(algo):
    agent = small(mixed, algo)
    segment = collect(agent, 8).collector.buffer.latest(4)
    exact = Minibatch(scramble(agent.model), segment).unrolled.prediction.value_output
    with mixed_precision(agent.model.device, True):
        rounded = Minibatch(agent.model, segment).unrolled.prediction.value_output
    assert rounded.dtype == torch.float32 and 1e-5 < (rounded - exact).abs().max() < 0.1


@pytest.mark.parametrize(
    ("width", "gpu", "ranks", "device"),
    [(64, True, 1, "cpu"), (1024, False, 1, "cpu"), (1024, True, 1, "cuda"), (1024, True, 4, "cuda:3")],
)
def test_auto_takes_a_gpu_for_a_large_model(width, gpu, ranks, device, monkeypatch):
    agent, asked = zero.Agent(Corridor, config={"model.width": width}), []
    monkeypatch.setenv("WORLD_SIZE", str(ranks)), monkeypatch.setenv("LOCAL_RANK", str(ranks - 1))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    monkeypatch.setattr(torch, "zeros", lambda _, dtype, device: asked.append(device) or torch.ones(1))
    device_for(agent.model, agent.config)
    assert asked == [device]


def test_agents_act_in_several_threads_at_once(accelerate):
    agents = [small(Slide, algo, accelerate()) for algo in ("unizero", "muzero", "unizero_ppo")]
    for agent in agents:
        scramble(agent.model)

    def episodes(agent):
        return np.concatenate([play(agent.actor(), Slide(), seed)[0] for seed in range(4)])

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(episodes, agents * 2))
    for found, agent in zip(together, agents * 2, strict=True):
        np.testing.assert_allclose(found, episodes(agent), atol=1e-5)


def test_a_run_from_a_gpu_that_this_machine_lacks_resumes():
    small(Corridor, "dqn", run_dir="run").train(300, lambda report: report.stop())
    header, arrays = storage.read(state := "run/checkpoint/state.safetensors", "checkpoint")
    header["config"]["device"] = "cuda:99"
    storage.write(state, "checkpoint", header, arrays)
    assert zero.Agent.resume("run", Corridor).train().steps >= 300


def test_a_device_is_given_no_float64_that_apples_lacks():
    model = small(Slide, "unizero").model
    place(model, torch.device("meta"))
    assert {tensor.is_meta for tensor in model.state_dict().values() if tensor.dtype == torch.float64} == {False}
    assert model.device.type == "meta" and dtype_on(torch.device("mps"), np.dtype(np.float64)) == np.float32
    assert tensor_on(torch.device("cpu"), np.zeros(1)).dtype == torch.float64


def test_tf32_is_off_while_zero_computes_and_the_users_choice_afterwards():
    backends = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    before = [backend.fp32_precision for backend in backends]
    with no_tf32(torch.device("cuda")):
        assert [backend.fp32_precision for backend in backends] == ["ieee"] * 2
    assert [backend.fp32_precision for backend in backends] == before != ["ieee"] * 2
