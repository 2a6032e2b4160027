"""Kill a run at random moments, and resume it each time. Keys: `algo`, `kills`, `seed`.

Checkpoints are so frequent that many kills land inside one. Each life is a fork of a server that has
imported everything already, so the moments fall in training and not in start-up.
"""

import multiprocessing
import random
import signal
import tempfile
import time
from pathlib import Path

import torch

import zero
from benchmarks.jobs.protocol import serve

CONFIG = {"threads": 1, "num_envs": 4, "checkpoint_every": 40, "eval_every": 0, "learn": {"rollout": 16}}
STEPS_PER_KILL = 300
# A life learns for up to this many rounds. It is then killed after a random share of the time that one takes.
MAX_ROUNDS = 3


def live(job: dict, run_dir: Path, rounds) -> None:
    agent = zero.Agent("LunarLander-v3", job["algo"], job["seed"], run_dir, CONFIG, resume=True)
    agent.train(STEPS_PER_KILL * job["kills"], lambda _: rounds.release(), progress=False)


def measure(job: dict) -> dict:
    context, rng, kills = multiprocessing.get_context("forkserver"), random.Random(job["seed"]), 0
    context.set_forkserver_preload(["zero.agent", "onnx", "torch.onnx"])
    whole = zero.Agent("LunarLander-v3", job["algo"], job["seed"], config=CONFIG)
    start = time.perf_counter()
    whole.train(STEPS_PER_KILL * job["kills"], progress=False)
    round_seconds = (time.perf_counter() - start) * 64 / whole.steps
    with tempfile.TemporaryDirectory() as folder:
        run_dir = Path(folder, "run")
        for _ in range(job["kills"]):
            rounds = context.Semaphore(0)
            life = context.Process(target=live, args=(job, run_dir, rounds))
            life.start()
            waited = rng.randint(0, MAX_ROUNDS)
            while waited and life.is_alive():
                waited -= rounds.acquire(timeout=0.1)
            time.sleep(rng.uniform(0, round_seconds))
            life.kill()
            life.join()
            if life.exitcode not in (0, -signal.SIGKILL):
                raise RuntimeError(f"Resuming failed after {kills} kills.")
            kills += life.exitcode == -signal.SIGKILL
        live(job, run_dir, context.Semaphore(0))
        ours, theirs = zero.Agent.load(run_dir).model.state_dict(), whole.model.state_dict()
    return {"kills": kills, "identical": int(all(torch.equal(ours[name], theirs[name]) for name in theirs))}


if __name__ == "__main__":
    serve(measure)
