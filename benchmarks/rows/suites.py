"""Public suites and problems from operations: what planning reaches from defaults, and what it adds."""

from dataclasses import replace
from statistics import fmean

from benchmarks.rows.parts import CARTPOLE, PPO, SEARCH, THREE, sb3, zero
from benchmarks.spec import Figure, Row, Side, Summary

# TD-MPC2's scores at 100k frames, from the results folder of its repository.
CONTROL = {
    "cartpole-swingup": 839,
    "acrobot-swingup": 179,
    "cheetah-run": 519,
    "walker-walk": 962,
    "walker-run": 723,
    "reacher-hard": 414,
    "finger-spin": 948,
    "ball_in_cup-catch": 981,
}
MINATAR = {"Asterix": 20, "Breakout": 25, "SpaceInvaders": 70}
OPERATIONS = {"battery": "zoo.operations.battery:Battery-v0", "inventory": "zoo.operations.inventory:Inventory-v0"}
CATCH = "zoo.catch.catch:PixelCatch-v0"
# With one simulation the action is a draw of the policy, so this is the same learner without its search.
NO_SEARCH = {"search.simulations": 1, "search.prior_weight": 1, "eval_with_pure_policy": True}
TUNING_SEEDS = (100,)


def control(task: str, algo: str = SEARCH, steps: int = 50_000, **config) -> Side:
    return zero(algo, f"dmc/{task}", steps, final_episodes=10, both_ways=algo == SEARCH, config=config)


def minatar(game: str, algo: str = SEARCH, steps: int = 200_000, **config) -> Side:
    config |= {"env_kwargs": {"max_episode_steps": 2500}}
    also = {"both_ways": algo == SEARCH} | ({"exported": True} if game == "Breakout" and algo == SEARCH else {})
    return zero(algo, f"MinAtar/{game}-v1", steps, final_episodes=50, config=config, **also)


def operations(task: str, algo: str = SEARCH, steps: int = 30_000) -> Side:
    return zero(algo, OPERATIONS[task], steps, final_seed=770_000, both_ways=algo == SEARCH)


def suite(
    name: str, title: str, sides: dict[str, Side], targets: dict[str, str], mean: str | None = None, **row
) -> Row:
    """Each task's final score, its score without the search if it has one, and its time."""
    scores = {side: Figure(f"{side}: final score", side, "score", targets.get(side, "")) for side in sides}
    lines: list = []
    for side, score in scores.items():
        lines.append(score)
        if sides[side].args.get("both_ways") and not sides[side].args.get("config", {}).get("eval_with_pure_policy"):
            lines.append(Figure(f"{side}: its policy alone", side, "score_without_search"))
        lines.append(Figure(f"{side}: CPU seconds", side, "seconds"))
    if mean is not None:
        lines.append(Summary("Mean of the final scores", list(scores.values()), lambda t: fmean(map(fmean, t)), mean))
    return Row(name, title, sides, lines, **{"seeds": THREE} | row)


def unplanned(side: Side) -> Side:
    return replace(side, label="zero, without its search")


SUITES = [
    suite(
        "control",
        "DeepMind Control at 50k decisions",
        {task: control(task) for task in CONTROL},
        {task: f">= {score / 2}" for task, score in CONTROL.items()},
        ">= 750",
        note="From states, with each action held for two frames; 10 episodes of evaluation. A task's target is half of "
        f"TD-MPC2's published score. TD-MPC2's mean is {fmean(CONTROL.values()):.0f}.",
        quick={"cartpole-swingup": {"steps": 4000, "final_episodes": 2}},
    ),
    suite(
        "control_no_search",
        "The same learner, trained and run without search",
        {task: unplanned(control(task, **NO_SEARCH)) for task in CONTROL},
        {},
        ">= 620",
    ),
    suite("control_sac", "`sac` on the same tasks", {task: control(task, "sac") for task in CONTROL}, {}, ""),
    suite(
        "minatar",
        "MinAtar at 200k steps",
        {game: minatar(game) for game in MINATAR},
        {game: f">= {score}" for game, score in MINATAR.items()},
        "",
        note="The `-v1` ids with their sticky actions, episodes cut at 2,500 steps, and 50 episodes of evaluation.",
    ),
    suite(
        "minatar_no_search",
        "The same learner, trained and run without search",
        {game: unplanned(minatar(game, **NO_SEARCH)) for game in MINATAR},
        {},
        "",
    ),
    suite("minatar_dqn", "`dqn` on the same games", {game: minatar(game, "dqn") for game in MINATAR}, {}, ""),
    suite(
        "operations",
        "Battery and Inventory at 30k steps",
        {task: operations(task) for task in OPERATIONS}
        | {"battery_sac": operations("battery", "sac"), "inventory_dqn": operations("inventory", "dqn")},
        {"battery": ">= 1980", "inventory": ">= -660"},
        note="100 episodes from seed 770,000. On them the optimum of Battery, by dynamic programming, is 2,083, and "
        "the best capped base-stock rule of Inventory scores -654.",
    ),
    suite(
        "operations_ppo",
        "PPO mode on noisy rewards, at 200k steps",
        {task: operations(task, PPO, 200_000) for task in OPERATIONS}
        | {"frozen_lake": zero(PPO, "FrozenLake-v1", 200_000, final_seed=770_000)}
        | {
            f"sb3_{task}": sb3("PPO with VecNormalize", "ppo_normalised", env, 200_000, final_seed=770_000)
            for task, env in (OPERATIONS | {"frozen_lake": "FrozenLake-v1"}).items()
        },
        {},
    ),
    suite(
        "catch",
        "Catch from 64x64 pixels at 4k steps",
        {algo: zero(algo, CATCH, 4000, both_ways=algo != "dqn") for algo in (SEARCH, "efficientzero", "dqn")},
        dict.fromkeys((SEARCH, "efficientzero"), ">= 0.95"),
    ),
    suite(
        "muzero_classic",
        "`muzero` on CartPole at 30k steps and Acrobot at 60k",
        {"cartpole": zero("muzero", CARTPOLE, 30_000), "acrobot": zero("muzero", "Acrobot-v1", 60_000)},
        {"cartpole": "> 475", "acrobot": "> -110"},
    ),
    suite(
        "untouched",
        "Tasks of the same suites that were not tuned on",
        {task: control(task) for task in ("hopper-stand", "quadruped-walk", "finger-turn_easy", "pendulum-swingup")}
        | {"Seaquest": minatar("Seaquest")},
        {},
        seeds=(0,),
    ),
    suite(
        "tuning",
        "A short form of these suites, to tune on",
        {task: control(task, steps=20_000) for task in ("cheetah-run", "walker-walk", "reacher-hard")}
        | {game: minatar(game, steps=60_000) for game in ("Asterix", "Breakout")}
        | {task: operations(task) for task in OPERATIONS},
        {},
        seeds=TUNING_SEEDS,
    ),
]
