"""The measuring rules that every side shares. Runs in the peers' environments too, so it imports none."""

import json
import resource
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import contextmanager
from statistics import fmean

# Training environments take small seeds; these blocks are far from them and from each other.
SOLVE_SEED, SOLVE_EPISODES = 1_000_000, 20
FINAL_SEED, FINAL_EPISODES = 2_000_000, 100

# (episodes, seed) -> the return of each greedy episode, episode i being seeded with seed + i.
Evaluate = Callable[[int, int], Sequence[float]]


def cpu_seconds() -> float:
    """CPU time since the process began, with that of finished children such as a compiler."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


class Run:
    """The clock and the learning curve of one training run.

    Reads `eval_every` (no curve without it), `stop_at` (a score), `success_above` (a return), `final_episodes` and
    `final_seed` from the job.
    """

    def __init__(self, job: dict):
        self.job = job
        self.curve: list[tuple[int, float, float]] = []  # steps, CPU seconds, score
        self._excluded = 0.0

    @property
    def seconds(self) -> float:
        return cpu_seconds() - self._excluded

    @property
    def solved(self) -> bool:
        return self.reached(self.job.get("stop_at"))

    def reached(self, score: float | None) -> bool:
        """Whether the latest evaluation scored this much."""
        return score is not None and bool(self.curve) and self.curve[-1][2] >= score

    @contextmanager
    def off_the_clock(self):
        start = cpu_seconds()
        try:
            yield
        finally:
            self._excluded += cpu_seconds() - start

    def observe(self, steps: int, evaluate: Evaluate) -> None:
        """Call after each round of learning: evaluates if a multiple of the interval has been passed."""
        every = self.job.get("eval_every")
        last = self.curve[-1][0] if self.curve else 0
        if every and steps // every > last // every:
            self.record(steps, evaluate)

    def record(self, steps: int, evaluate: Evaluate) -> None:
        seconds = self.seconds
        with self.off_the_clock():
            self.curve.append((steps, seconds, fmean(evaluate(SOLVE_EPISODES, SOLVE_SEED))))
        print(*self.curve[-1], file=sys.stderr, flush=True)

    def summary(self, steps: int) -> dict:
        return {"steps": steps, "seconds": self.seconds, "megabytes": peak_megabytes(), "curve": self.curve}

    def final_score(self, evaluate: Evaluate) -> float:
        """The mean return, or the share of successes where the job defines one."""
        with self.off_the_clock():
            returns = evaluate(self.job.get("final_episodes", FINAL_EPISODES), self.job.get("final_seed", FINAL_SEED))
        self.losses = sum(value < 0 for value in returns)  # in a game of two players
        if "success_above" in self.job:
            return fmean(value > self.job["success_above"] for value in returns)
        return fmean(returns)


def serve(measure: Callable[[dict], dict]) -> None:
    """Be a job: pass the command line's JSON to `measure` and print what it returns."""
    print("\n" + json.dumps(measure(json.loads(sys.argv[1]))), flush=True)
