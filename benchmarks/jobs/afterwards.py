"""What becomes of a trained agent: as an exported file, after more training, and on a changed task."""

import copy
import tempfile
from statistics import fmean

import numpy as np

import zero
from benchmarks.jobs.protocol import FINAL_SEED

ONE_THREAD = {"threads": 1}


def exported_score(agent: zero.Agent, episodes: int, seed: int) -> float:
    """Of the file alone, with all episodes in one batch. For plain spaces without masks."""
    import onnxruntime  # after zero, which turns its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        agent.export(f"{folder}/agent.onnx")
        session = onnxruntime.InferenceSession(f"{folder}/agent.onnx", options)
    envs, returns, live = [agent.make_env() for _ in range(episodes)], np.zeros(episodes), np.arange(episodes)
    seen = [env.reset(seed=seed + index)[0] for index, env in enumerate(envs)]
    state = np.zeros((episodes, session.get_inputs()[0].shape[1]), np.float32)
    while len(live):
        actions, _, state = session.run(None, {"state": state, "observation": np.stack(seen)})
        steps = [envs[index].step(action) for index, action in zip(live, actions, strict=True)]
        returns[live] += [step[1] for step in steps]
        going = np.array([not (step[2] or step[3]) for step in steps])
        seen, live, state = [steps[row][0] for row in np.flatnonzero(going)], live[going], state[going]
    return fmean(returns)


def scores_after(agent: zero.Agent, budgets: list[int], episodes: int) -> dict[str, float]:
    scores = {}
    with tempfile.TemporaryDirectory() as folder:
        agent.save(path := f"{folder}/agent.zero")
        for steps in budgets:
            for name, each in ("in_memory", copy.deepcopy(agent)), ("loaded", zero.Agent.load(path, config=ONE_THREAD)):
                scores[f"{name}_{steps}"] = each.train(steps, progress=False).evaluate(episodes, FINAL_SEED).mean
    return scores


def tuned_score(agent: zero.Agent, env_kwargs: dict, steps: int, episodes: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        agent.save(path := f"{folder}/agent.zero")
        tuned = zero.Agent.load(path, config=ONE_THREAD | {"env_kwargs": env_kwargs})
    return tuned.train(steps, progress=False).evaluate(episodes, FINAL_SEED).mean
