"""Simulations a second of one tree search, around a small MLP that has the same weights on every side.

Keys: side (zero, mctx, lightzero), rule (gumbel, puct), roots, actions, width, simulations, seed.
Every side explores with its rule's usual noise, and sends one leaf per root to each model call.
"""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.jobs.protocol import serve

DISCOUNT, MAX_CONSIDERED, NOISE_SHARE, CONCENTRATION = 0.997, 16, 0.25, 0.3
MEASURE_SECONDS = 1.0
GIVE_UP_SECONDS = 15.0  # for a single search

Search = Callable[[int], object]  # runs one whole search with this seed


@dataclass
class Problem:
    """The roots, and a model that adds an action's embedding to the state, applies three width x width
    layers to get the next state, and reads reward, value and logits from that with an output layer."""

    embedding: np.ndarray
    layers: list[tuple[np.ndarray, np.ndarray]]  # weight [in, out] and bias
    state: np.ndarray
    logits: np.ndarray
    value: np.ndarray

    @classmethod
    def draw(cls, job: dict) -> Problem:
        rng = np.random.default_rng(job.get("seed", 0))
        roots, actions, width = job["roots"], job["actions"], job["width"]

        def normal(*shape: int, scale: float = 1.0) -> np.ndarray:
            return (scale * rng.standard_normal(shape)).astype(np.float32)

        # Scaled so that outputs vary by about 1: a model that says the same everywhere makes a trivial tree.
        sizes = width, width, width, actions + 2
        layers = [(normal(width, size, scale=(2 / width) ** 0.5), normal(size, scale=0.1)) for size in sizes]
        state = np.tanh(normal(roots, width))
        return cls(normal(actions, width), layers, state, normal(roots, actions), normal(roots))


class TorchModel:
    """NumPy in and out, as both C++ trees need it. Keeps count of its own CPU time."""

    def __init__(self, problem: Problem):
        import torch

        torch.set_num_threads(1)
        self.torch = torch
        self.embedding = torch.from_numpy(problem.embedding)
        self.layers = [(torch.from_numpy(weight), torch.from_numpy(bias)) for weight, bias in problem.layers]
        self.seconds = 0.0

    def __call__(self, state: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, ...]:
        """Reward, value, logits and the next state."""
        start, torch = time.process_time(), self.torch
        *hidden, (last_weight, last_bias), (out_weight, out_bias) = self.layers
        x = torch.from_numpy(state) + self.embedding.index_select(0, torch.from_numpy(action))
        for weight, bias in hidden:
            x = torch.addmm(bias, x, weight).relu_()
        x = torch.addmm(last_bias, x, last_weight).tanh_()
        out, state = torch.addmm(out_bias, x, out_weight).numpy(), x.numpy()
        self.seconds += time.process_time() - start
        return out[:, 0], out[:, 1], out[:, 2:], state


def zero_search(job: dict, problem: Problem, model: TorchModel) -> Search:
    from zero import mcts

    discount = np.full(job["roots"], DISCOUNT, np.float32)
    if job["rule"] == "gumbel":
        rule = mcts.Gumbel(job["simulations"], max_considered=MAX_CONSIDERED)
    else:
        rule = mcts.PUCT(job["simulations"], noise=NOISE_SHARE, concentration=CONCENTRATION)

    def step(state: np.ndarray, action: np.ndarray) -> mcts.Step:
        reward, value, logits, state = model(state, action)
        return mcts.Step(reward, discount[: len(action)], logits, value, state)

    return lambda seed: mcts.search(mcts.Root(problem.logits, problem.value, problem.state), step, rule, seed)


def lightzero_search(job: dict, problem: Problem, model: TorchModel) -> Search:
    """Drives LightZero's C++ trees directly. That spares it the value transforms and the per-root Python
    of its own search classes, so the figure flatters it."""
    from lzero.mcts.ctree.ctree_gumbel_muzero import gmz_tree
    from lzero.mcts.ctree.ctree_muzero import mz_tree

    count, actions, simulations = job["roots"], job["actions"], job["simulations"]
    gumbel = job["rule"] == "gumbel"
    tree = gmz_tree if gumbel else mz_tree
    back_up = gmz_tree.batch_back_propagate if gumbel else mz_tree.batch_backpropagate
    legal, players = [list(range(actions))] * count, [-1] * count

    def search(seed: int) -> object:
        noise = np.random.default_rng(seed).dirichlet([CONCENTRATION] * actions, count).tolist()
        roots, ranges = tree.Roots(count, legal), tree.MinMaxStatsList(count)
        values = [problem.value.tolist()] if gumbel else []
        roots.prepare(NOISE_SHARE, noise, [0.0] * count, *values, problem.logits.tolist(), players)
        ranges.set_delta(0.01)
        rule = (simulations, min(MAX_CONSIDERED, actions), DISCOUNT) if gumbel else (19652, 1.25, DISCOUNT, ranges)
        states = np.empty((simulations + 1, *problem.state.shape), np.float32)
        states[0] = problem.state
        for call in range(1, simulations + 1):
            paths = tree.ResultsWrapper(num=count)
            calls, rows, action, turn = tree.batch_traverse(roots, *rule, paths, players)
            reward, value, logits, states[call] = model(states[calls, rows], np.array(action))
            back_up(call, DISCOUNT, reward.tolist(), value.tolist(), logits.tolist(), ranges, paths, turn)
        return roots.get_values(), roots.get_policies(DISCOUNT, actions) if gumbel else roots.get_distributions()

    return search


def mctx_search(job: dict, problem: Problem) -> Search:
    import jax
    import mctx

    def step(params, key, action, state):
        embedding, (*hidden, (last_weight, last_bias), (out_weight, out_bias)) = params
        x = state + embedding[action]
        for weight, bias in hidden:
            x = jax.nn.relu(x @ weight + bias)
        x = jax.numpy.tanh(x @ last_weight + last_bias)
        out = x @ out_weight + out_bias
        discount = jax.numpy.full(len(out), DISCOUNT)
        return mctx.RecurrentFnOutput(reward=out[:, 0], discount=discount, prior_logits=out[:, 2:], value=out[:, 1]), x

    def search(params, root, seed):
        common = params, jax.random.PRNGKey(seed), root, step, job["simulations"]
        if job["rule"] == "gumbel":
            out = mctx.gumbel_muzero_policy(*common, max_num_considered_actions=MAX_CONSIDERED)
        else:
            out = mctx.muzero_policy(*common, dirichlet_fraction=NOISE_SHARE, dirichlet_alpha=CONCENTRATION)
        return out.action, out.action_weights

    root = mctx.RootFnOutput(prior_logits=problem.logits, value=problem.value, embedding=problem.state)
    params, root = jax.device_put(((problem.embedding, problem.layers), root))
    compiled = jax.jit(search).lower(params, root, 0).compile()
    return lambda seed: jax.block_until_ready(compiled(params, root, seed))


def warm_up(search: Search) -> tuple[float, bool]:
    """The CPU seconds given to a first search, and whether it ended. Compiled code cannot be interrupted,
    so the search runs in a thread that can be abandoned."""
    ended = threading.Event()
    thread = threading.Thread(target=lambda: (search(0), ended.set()), daemon=True)
    start = time.process_time()
    thread.start()
    while thread.is_alive() and time.process_time() - start < GIVE_UP_SECONDS:
        thread.join(0.1)
    if not thread.is_alive() and not ended.is_set():
        raise RuntimeError("the search failed; its traceback is above")
    return time.process_time() - start, ended.is_set()


def measure(job: dict) -> dict:
    if job["rule"] not in ("gumbel", "puct"):
        raise ValueError(f"unknown rule {job['rule']!r}")
    problem, model = Problem.draw(job), None
    if job["side"] == "mctx":
        search = mctx_search(job, problem)
    else:
        model = TorchModel(problem)
        search = {"zero": zero_search, "lightzero": lightzero_search}[job["side"]](job, problem, model)

    simulations = job["roots"] * job["simulations"]
    seconds, ended = warm_up(search)
    if seconds > 5 * MEASURE_SECONDS:  # so slow that warming up is no part of it
        return {"simulations_per_second": simulations / seconds, "upper_bound": not ended}

    searches, start, in_model = 0, time.process_time(), model.seconds if model else 0.0
    while (seconds := time.process_time() - start) < MEASURE_SECONDS:
        searches += 1
        search(searches)
    result = {"simulations_per_second": searches * simulations / seconds}
    if model and job["side"] == "zero":
        result["model_share"] = (model.seconds - in_model) / seconds
    return result


if __name__ == "__main__":
    serve(measure)
    if threading.active_count() > 1:
        os._exit(0)  # an ordinary exit would wait for an abandoned search
