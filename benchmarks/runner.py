"""Run one job in a process of its own, and keep its result."""

import json
import os
import platform
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers import python_of
from benchmarks.spec import Row

ROOT = Path(__file__).parent.parent
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}
OFFLINE, NO_GPU = {"WANDB_MODE": "disabled"}, {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}


class JobFailed(Exception):
    pass


@dataclass(frozen=True)
class Job:
    row: Row
    side: str
    seed: int
    store: Path
    quick: bool = False

    def __str__(self) -> str:
        return f"{self.row.name} {self.side} seed {self.seed}"

    @property
    def path(self) -> Path:
        return self.store / (self.row.sides[self.side].kept_in or self.row.name) / f"{self.side}-{self.seed}.json"

    @property
    def args(self) -> dict:
        changes = self.row.quick.get(self.side, {}) if self.quick else {}
        return self.row.sides[self.side].args | changes | {"seed": self.seed}

    def stored(self) -> dict | None:
        """The kept result, unless it was measured with other arguments than the row now has."""
        if not self.path.exists():
            return None
        result = json.loads(self.path.read_text())
        return result if result["args"] == json.loads(json.dumps(self.args)) else None

    def run(self, short_curve: bool = False) -> dict:
        side = self.row.sides[self.side]
        # A short curve changes no figure, so it is not among the arguments that a kept result must match.
        args = self.args | ({"short_curve": True} if short_curve else {})
        threads = ONE_THREAD if self.args.get("threads", 1) == 1 else {}
        done = subprocess.run(
            [python_of(side.peer), "-m", f"benchmarks.jobs.{side.job}", json.dumps(args)],
            cwd=ROOT,
            env=os.environ | OFFLINE | ({} if self.row.gpu else NO_GPU | threads),
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise JobFailed(f"exit status {done.returncode}\n{done.stderr[-3000:]}")
        try:
            result = json.loads(done.stdout.splitlines()[-1], parse_float=lambda x: float(f"{float(x):.6g}"))
        except IndexError, ValueError:
            raise JobFailed(f"its last line is not JSON\n{done.stdout[-3000:]}") from None
        kept = result | {"args": self.args, "machine": machine() + result.get("gpu", "")}
        write_atomically(self.path, json.dumps(kept, separators=(",", ":")) + "\n")
        return result


def jobs_of(row: Row, store: Path, quick: bool = False, seeds: Sequence[int] = ()) -> list[Job]:
    chosen = [seed for seed in row.seeds if seed in seeds] if seeds else row.seeds
    if quick:
        return [Job(row, side, seed, store, quick) for side in row.quick for seed in chosen[:1]]
    return [Job(row, side, seed, store) for side in row.sides for seed in chosen]


def results_of(row: Row, side: str, store: Path, quick: bool = False) -> list[dict | None]:
    """A side's kept result for each of the row's seeds."""
    return [Job(row, side, seed, store, quick).stored() for seed in row.seeds]


def write_atomically(path: Path, text: str) -> None:
    """Another harness process may be reading or writing the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text)
    partial.replace(path)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}, {platform.system()}, Python {platform.python_version()}"
