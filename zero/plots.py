"""Pictures: learning curves, and one decision's search."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from zero import presets, storage
from zero.errors import ConfigError, FileError
from zero.migrations import settings_to_version_2
from zero.storage import PathLike
from zero.worker.run_dir import RunDir

if TYPE_CHECKING:
    from zero.policy.actor import Explanation

CURVE_POINTS = 400
MAX_ACTIONS_SHOWN = 20
MAX_LINE_SHOWN = 6
DEFAULT = "eval_score, or else score"
PLAIN, CHOSEN = "#9db4cc", "#d9662b"
# Names come from the user, and a dollar sign in one must not start a formula.
LITERAL: dict[str, Any] = {"parse_math": False}


def plot_runs(runs: PathLike | Iterable[PathLike], path: PathLike | None = None, metric: str | None = None) -> Figure:
    """`metric` against steps. Runs that differ only in their seed give a mean, and a band from lowest to highest.

    By default it is the score of the evaluations, with that of the exploring episodes faint behind it.

    Each of `runs` is a run directory, or a directory that holds some. Under the score of runs with a cost limit stand
    their cost, with the limit dashed, and their multiplier.
    """
    groups, envs = defaultdict(list), dict[str, dict[str, Any]]()
    found = _find_runs([runs] if isinstance(runs, str | Path) else runs)  # type: ignore[arg-type]
    identities = [_identity(run, envs) for run in found]
    # An environment may be given the run's seed.
    of_seed = {name for _, pairs in identities for name, _ in pairs if name.startswith("env.")} if found[1:] else set()
    of_seed = {name for name in of_seed if all(dict(pairs).get(name) == str(seed) for seed, pairs in identities)}
    for run, (_, pairs) in zip(found, identities, strict=True):
        groups[tuple(pair for pair in pairs if pair[0] not in of_seed)].append(_read_curves(run, metric))
    if not groups:
        raise ConfigError("Give at least one run directory to plot.")
    metric = metric or DEFAULT
    limited = metric in (DEFAULT, "score") and any("cost" in curves for group in groups.values() for curves in group)
    names = [metric, *("cost", "multiplier") * limited]
    figure = Figure(figsize=(7.5, 4.5 + 2.5 * limited), layout="constrained")
    panels = dict(zip(names, figure.subplots(len(names), sharex=True, squeeze=False)[:, 0], strict=True))
    for index, group in enumerate(groups.values()):
        for name, axes in (panels | ({"cost_limit": panels["cost"]} if limited else {})).items():
            if curves := [each[name] for each in group if name in each]:
                mean, low, high, steps = _band(curves)
                style = "o" if len(steps) == 1 else "--" if name == "cost_limit" else "-"
                axes.plot(steps, mean, style, color=f"C{index}")
                axes.fill_between(steps, low, high, color=f"C{index}", alpha=0.2, linewidth=0)
    handles = [*panels[metric].lines]
    for index, group in enumerate(groups.values()):
        if metric == DEFAULT and (curves := [each["score"] for each in group if "score" in each]):
            mean, _, _, steps = _band(curves)
            panels[metric].plot(steps, mean, color=f"C{index}", alpha=0.3, linewidth=1)
            panels[metric].set_title("Faint: while exploring", loc="right", fontsize=8, color="grey")
    labels = [_label(key, groups) + f" ({len(group)} runs)" * (len(group) > 1) for key, group in groups.items()]
    for text in figure.legend(handles, labels, loc="outside upper left", frameon=False).get_texts():
        text.set(**LITERAL)
    for name, axes in panels.items():
        axes.set(xlabel="environment steps" * (name == names[-1]), ylabel="score" if name == DEFAULT else name)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    return _finish(figure, path)


def plot_search(explanation: Explanation, path: PathLike | None = None) -> Figure:
    """The prior, visits, q and improved policy of each action, and the principal line."""
    ranked = np.lexsort((-explanation.policy, -explanation.visits))
    shown = np.union1d(ranked[:MAX_ACTIONS_SHOWN], [explanation.choice])
    rows, colours = np.arange(len(shown)), [CHOSEN if i == explanation.choice else PLAIN for i in shown]
    figure = Figure(figsize=(10, 1.7 + 0.32 * len(shown)), layout="constrained")
    panels = {
        "prior": explanation.prior,
        "visits": explanation.visits,
        "q": explanation.q,
        "improved policy": explanation.policy,
    }
    all_axes = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, values) in zip(all_axes, panels.items(), strict=True):
        if title == "q":  # only the gaps matter, so this axis need not start at 0
            faces = [colour if explanation.visits[i] else "white" for colour, i in zip(colours, shown, strict=True)]
            axes.scatter(values[shown], rows, 60, facecolors=faces, edgecolors=colours, zorder=2)
            axes.ticklabel_format(axis="x", useOffset=False)
            axes.grid(axis="y", alpha=0.3)
        else:
            axes.bar_label(
                axes.barh(rows, values[shown], color=colours),
                fmt="%d" if title == "visits" else "%.2f",
                padding=2,
            )
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=title == "visits"))
        axes.margins(x=0.25)
        axes.set_title(
            title + " (hollow: unvisited)" * (title == "q" and not explanation.visits[shown].all()),
            fontsize=10,
        )
        axes.spines[["top", "right"]].set_visible(False)
    all_axes[0].set_yticks(rows, [_short(explanation.actions[i]) for i in shown], **LITERAL)
    all_axes[0].set(ylabel="action", ylim=(len(shown) - 0.4, -0.6))
    line = [
        *map(_short, explanation.line[:MAX_LINE_SHOWN]),
        *["…"] * (len(explanation.line) > MAX_LINE_SHOWN),
    ]
    taken = _short(explanation.actions[explanation.choice])
    figure.suptitle(f"Took {taken}, with value {explanation.value:.4g}", **LITERAL)
    figure.supxlabel("Principal line: " + " → ".join(line), fontsize=10, wrap=True, **LITERAL)
    return _finish(figure, path)


def _find_runs(paths: Iterable[PathLike]) -> list[RunDir]:
    found: dict[Path, RunDir] = {}
    for path in map(RunDir, paths):
        inside = [RunDir(file.parent) for file in sorted(path.path.glob(f"*/{path.metrics.name}"))]
        if not (runs := [path] if path.metrics.exists() else inside):
            raise FileError(f"There is no run in {path.path}.")
        found |= {run.path: run for run in runs}
    return list(found.values())


def _identity(run: RunDir, envs: dict[str, dict[str, Any]]) -> tuple[int, tuple[tuple[str, str], ...]]:
    """The seed; and the task, the algorithm and the settings. `envs` has what each callable built in its first run."""
    with storage.checking(run.settings):
        settings = json.loads(storage.existing_file(run.settings, "settings").read_text("utf-8-sig"))
        stored = settings["config"]
        config = presets.validate(stored if "algo" in stored else settings_to_version_2(stored))
        env, algo = settings["env"] or "", presets.algo_of(config)
        built = dict(settings.get("identity", {}))
        built = envs.setdefault(built.pop("callable", ""), built)
        mode = " in PPO mode" if config.collect_with_pure_policy and algo != "unizero_ppo" else ""
    values = [(k, str(v)) for k, v in presets.flatten(config) if k not in presets.MACHINE_SETTINGS]
    values += [(name, str(value)) for name, value in sorted(built.items())]
    return settings.get("seed"), (("", f"{env} {algo}{mode}".strip()), *values)


def _label(identity: tuple[tuple[str, str], ...], others: Iterable[tuple]) -> str:
    """The name, and the settings in which runs of that name differ."""
    (_, name), *settings = identity
    namesakes = [other for other in others if other[0] == identity[0]]
    own = [f"{key}={value}" for key, value in settings if any((key, value) not in other for other in namesakes)]
    return ", ".join([name, *own])


def _read_curves(run: RunDir, metric: str | None) -> dict[str, np.ndarray]:
    """The steps and values [2, points] of `metric`, and of those of a cost limit that the run has."""
    with storage.checking(run.metrics), open(run.metrics, newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        # A row that lacks its last column is still being written.
        rows = [row for row in reader if None not in row.values()]
        points = {
            name: [(float(row["steps"]), float(row[name])) for row in rows if row.get(name)]
            for name in (metric or "eval_score", "score", "cost", "cost_limit", "multiplier")
        }
    if metric is None:
        metric, points[DEFAULT] = DEFAULT, points["eval_score"] or points["score"]
    if not points[metric]:
        wanted = "score" if metric == DEFAULT else metric
        present = [name for name in reader.fieldnames or () if any(row[name] for row in rows)]
        raise ConfigError(f"{run.metrics} has no values of {wanted!r}. It has: {', '.join(present) or 'none yet'}.")
    return {name: np.array(each).T for name, each in points.items() if each}


def _band(curves: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Over all the runs, at the steps that all of them cover."""
    steps = np.unique(np.concatenate([curve[0] for curve in curves]))
    last = min(curve[0, -1] for curve in curves)
    steps = steps[(steps >= min(max(curve[0, 0] for curve in curves), last)) & (steps <= last)]
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, CURVE_POINTS).round().astype(int))]
    table = np.array([np.interp(steps, *curve) for curve in curves])
    return table.mean(0), table.min(0), table.max(0), steps


def _short(action: Any) -> str:
    if isinstance(action, dict):
        return " ".join(f"{key}={_short(part)}" for key, part in action.items())
    if isinstance(action, tuple):
        return "(" + ", ".join(map(_short, action)) + ")"
    return np.array2string(np.asarray(action), precision=2, threshold=6, edgeitems=2, suppress_small=True)


def _finish(figure: Figure, path: PathLike | None) -> Figure:
    if path is not None:
        if Path(path).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
            raise ConfigError(f"A picture's name must end in .png, .svg, .pdf or .jpg, not {str(path)!r}.")
        with storage.replacing(path) as partial:
            figure.savefig(partial, dpi=130)
    return figure
