"""The plots of the docs, from kept results."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from benchmarks.rows import ROWS
from benchmarks.runner import results_of

LEARNING_PANELS = ["lander_ppo", "lander_search", "cartpole_ppo", "cartpole_search"]
LANDER_SIDES = [
    ("lander_ppo", "zero", "C0"),
    ("lander_search", "zero", "C2"),
    ("lander_ppo", "sb3_ppo", "C1"),
    ("lander_search", "sb3_dqn", "C3"),
]


def learning_curves(store: Path) -> Figure | None:
    figure = Figure(figsize=(10, 6), layout="constrained")
    drawn = {}
    for name, axes in zip(LEARNING_PANELS, figure.subplots(2, 2).flat, strict=True):
        row = ROWS[name]
        for seed, result in zip(row.seeds, results_of(row, "zero", store), strict=True):
            if result:
                steps, _, scores = columns(result["training_curve"])
                (drawn[f"seed {seed}"],) = axes.plot(steps, scores, color=f"C{seed}", linewidth=1.2)
                steps, _, scores = columns(result["curve"])
                axes.plot(steps, scores, ".", color=f"C{seed}", alpha=0.6)
        if not axes.lines:
            axes.text(0.5, 0.5, "not measured", ha="center", transform=axes.transAxes)
        axes.axhline(row.sides["zero"].args["solved_at"], color="grey", linestyle="--", linewidth=0.8)
        axes.set(title=row.title, xlabel="environment steps", ylabel="return")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if not drawn:
        return None
    drawn["training episodes"] = Line2D([], [], color="grey")
    drawn["greedy evaluation"] = Line2D([], [], color="grey", marker=".", linestyle="")
    figure.legend(drawn.values(), drawn.keys(), loc="outside lower center", ncols=len(drawn), frameon=False)
    return figure


def lander_against_time(store: Path) -> Figure | None:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    drawn = {}
    for name, side, colour in LANDER_SIDES:
        for result in filter(None, results_of(ROWS[name], side, store)):
            _, seconds, scores = columns(result["curve"])
            (line,) = axes.plot(seconds, scores, color=colour, linewidth=1.2, alpha=0.8)
            drawn[ROWS[name].sides[side].label] = line
    if not drawn:
        return None
    axes.axhline(200, color="grey", linestyle="--", linewidth=0.8)
    axes.set(title="LunarLander-v3, a line a seed", xlabel="CPU seconds of training, one thread")
    # An untrained greedy lander can score thousands below zero, which would flatten the rest.
    axes.set(ylabel="return, 20 greedy episodes", xlim=(0, None), ylim=(-400, 320))
    axes.legend(drawn.values(), drawn.keys(), loc="lower right")
    return figure


def columns(curve: list[list[float]]) -> list[list[float]]:
    return [[point[i] for point in curve] for i in range(3)]


def write_plots(folder: Path, store: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for plot in learning_curves, lander_against_time:
        if figure := plot(store):
            figure.savefig(folder / f"{plot.__name__}.png", dpi=100)
