"""Tell the user how training goes: the callback's report, the progress bar, CSV and TensorBoard."""

import csv
import math
import sys
import time
from dataclasses import dataclass

from tqdm import tqdm

from zero.worker.run_dir import RunDir

COLUMNS = (
    *("steps", "episodes", "score", "eval_score", "steps_per_second"),
    *("loss/policy", "loss/value", "loss/reward", "loss/termination", "loss/next_state", "loss/legal"),
    *("loss/imagined", "loss/turn", "loss/chance", "loss/afterstate", "loss/cost", "loss/cost_value"),
    *("loss/q", "loss/cost_q", "model_trust"),
    *("cost", "deployed_cost", "eval_cost", "cost_limit", "multiplier", "temperature"),
    *("entropy", "kl", "clip_fraction", "explained_variance", "gradient_norm", "learning_rate"),
    *("seconds/env", "seconds/act", "seconds/learn", "seconds/eval", "seconds/checkpoint"),
)
LOG_LINE_SECONDS = 10.0


@dataclass
class Report:
    """What the callback is given after each round of learning."""

    steps: int
    metrics: dict[str, float]
    stopped: bool = False

    def stop(self) -> None:
        """End `train` after this round. Calling `train()` again finishes the budget."""
        self.stopped = True


class Progress:
    """A bar in a terminal or a notebook; in a log file, a plain line now and then."""

    def __init__(self, done: int, total: int, show: bool):
        live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(initial=done, total=total, unit="step", unit_scale=True, disable=not (show and live))
        self._lines, self._first, self._done, self._total, self._score = (
            show and not live,
            done,
            done,
            total,
            "",
        )
        self._start = self._printed = time.monotonic()

    def update(self, done: int, score: float | None) -> None:
        done, self._score = min(done, self._total), self._score if score is None else f"score {score:.4g}"
        self._bar.set_postfix_str(self._score, refresh=False)
        self._bar.update(done - self._done)
        self._done = done
        if self._lines and done < self._total and time.monotonic() - self._printed > LOG_LINE_SECONDS:
            self._print()

    def close(self) -> None:
        self._bar.close()
        if self._lines:
            self._print()

    def _print(self) -> None:
        self._printed = time.monotonic()
        line = tqdm.format_meter(
            self._done, self._total, self._printed - self._start, ncols=0, unit="step", unit_scale=True,
            postfix=self._score, initial=self._first,
        )  # fmt: skip
        print(line, file=sys.stderr, flush=True)


class MetricFiles:
    def __init__(self, run: RunDir, kept_bytes: int, steps: int):
        """Rows past `kept_bytes` or `steps` came after the checkpoint, and will be made again."""
        from tensorboardX import SummaryWriter  # slow to import, and only runs with a directory need it

        self._file = open(run.metrics, "a", newline="")  # noqa: SIM115
        self._file.truncate(min(kept_bytes, self.size))
        with open(run.metrics, newline="", encoding="utf-8-sig") as file:  # a run keeps the columns that it began with
            self._csv = csv.DictWriter(self._file, next(csv.reader(file), COLUMNS), extrasaction="ignore")
        if not self.size:
            self._csv.writeheader()
            self._file.flush()
        self._board = SummaryWriter(
            str(run.path / "tensorboard"),
            purge_step=steps + 1,
            flush_secs=10,
            filename_suffix=f".{time.time_ns()}",
        )

    @property
    def size(self) -> int:
        return self._file.seek(0, 2)

    def write(self, report: Report) -> None:
        known = {name: value for name, value in report.metrics.items() if not math.isnan(value)}
        self._csv.writerow({"steps": report.steps} | {name: f"{value:.9g}" for name, value in known.items()})
        self._file.flush()
        for name, value in known.items():
            self._board.add_scalar(name, value, report.steps)

    def close(self) -> None:
        self._board.close()
        self._file.close()
