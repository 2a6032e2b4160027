"""What must not cost an agent its score: more training, an outlier, or being exported."""

from dataclasses import replace
from statistics import fmean

from benchmarks.rows.parts import CARTPOLE, LANDER, PENDULUM, PPO, SEARCH, THREE, zero
from benchmarks.rows.suites import minatar
from benchmarks.spec import Figure, Row, Summary

MORE_STEPS = (128, 500, 5000)
FILED = {"final_episodes": 50, "exported": True, "both_ways": True}
BUDGETS = {
    CARTPOLE: {SEARCH: 15_000, PPO: 40_000, "dqn": 30_000},
    LANDER: {SEARCH: 100_000, PPO: 200_000, "dqn": 150_000},
}
TRAINED = {
    f"{env}_{algo}": zero(
        algo, env, steps, more_steps=MORE_STEPS, **FILED if algo == SEARCH else {"final_episodes": 50}
    )
    for env, budgets in BUDGETS.items()
    for algo, steps in budgets.items()
}
HEAVIER = {"g": 13.0}
CLEAN = {algo: (CARTPOLE, steps) for algo, steps in BUDGETS[CARTPOLE].items()} | {"sac": (PENDULUM, 10_000)}
GLITCHES = [(place, when) for place in ("observation", "reward") for when in ("start", "middle")]
EXPORTED = {
    f"{LANDER}_{SEARCH}": replace(TRAINED[f"{LANDER}_{SEARCH}"], kept_in="more_training"),
    f"{LANDER}_quarter": zero(SEARCH, LANDER, 25_000, **FILED),
    "Pendulum": zero(SEARCH, PENDULUM, 12_000, **FILED),
    "Pendulum_quarter": zero(SEARCH, PENDULUM, 3000, **FILED),
    "Breakout": replace(minatar("Breakout"), kept_in="minatar"),
    "Breakout_quarter": minatar("Breakout", steps=50_000),
}


def lowest_share(kind: str):
    return lambda result: min(result[f"{kind}_{steps}"] for steps in MORE_STEPS) / result["score"]


def loss(scores: list[list[float]]) -> float:
    clean, spoilt = map(fmean, scores)
    return 100 * (clean - spoilt) / abs(clean)


def gap(result: dict) -> float:
    return abs(result["score_exported"] - result["score"]) / (result["interval"][1] - result["score"])


ROBUSTNESS = [
    Row(
        "more_training",
        "More training of an agent that has solved its task",
        TRAINED,
        [
            figure
            for side in TRAINED
            for figure in (
                Figure(f"{side.partition('_')[0]}: score", side, "score"),
                Figure("Lowest share of it, in memory", side, lowest_share("in_memory"), ">= 0.9"),
                Figure("Lowest share of it, loaded", side, lowest_share("loaded"), ">= 0.9"),
            )
        ],
        note="After a further 128, 500 or 5,000 steps; 50 episodes.",
    ),
    Row(
        "heavier_pendulum",
        "Tuning on Pendulum with 1.3 times the gravity",
        {
            "fresh": zero(SEARCH, PENDULUM, 8000, config={"env_kwargs": HEAVIER}),
            "tuned": zero(SEARCH, PENDULUM, 8000, tuning=(HEAVIER, 4000)),
        },
        [
            Figure("A fresh run of 8,000 steps", "fresh", "score"),
            Figure("4,000 steps of an agent from the usual gravity", "tuned", "score_tuned"),
        ],
    ),
    Row(
        "outliers",
        "One observation or reward of a million",
        {algo: zero(algo, *task, final_episodes=30) for algo, task in CLEAN.items()}
        | {
            f"{algo}_{place}_{when}": zero(
                algo, env, steps, final_episodes=30, glitch=(place, 20 if when == "start" else steps // 2)
            )
            for algo, (env, steps) in CLEAN.items()
            for place, when in GLITCHES
        },
        [
            line
            for algo in CLEAN
            for line in (
                Figure("Clean score", algo, "score"),
                *(
                    Summary(
                        f"Percent lost: {place}, at the {when}",
                        [Figure("", side, "score") for side in (algo, f"{algo}_{place}_{when}")],
                        loss,
                        "<= 10",
                    )
                    for place, when in GLITCHES
                ),
            )
        ],
        THREE,
        "`sac` on Pendulum, and the others on CartPole. A loss is of the mean over the seeds.",
    ),
    Row(
        "export",
        "The exported file of a search agent",
        EXPORTED,
        [
            figure
            for side in EXPORTED
            for figure in (
                Figure(f"{side.partition('_')[0]} at {EXPORTED[side].args['steps']:,} steps: agent", side, "score"),
                Figure("Its policy alone", side, "score_without_search"),
                Figure("File", side, "score_exported"),
                Figure("Gap, in half-widths of the agent's interval", side, gap, "<= 1"),
            )
        ],
    ),
]
