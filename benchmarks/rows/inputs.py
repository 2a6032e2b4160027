"""One row for each kind of observation and action."""

from benchmarks.rows.parts import BREAKOUT, BRIEFLY, MODES, PPO, SEARCH, THREE, sb3, speed, steps_per_second, zero
from benchmarks.spec import Figure, Ratio, Row


def task(name: str, title: str, env: str, steps: tuple[int, int], target: str, **args) -> Row:
    """Both modes on one kind of input. `steps` is (search, PPO)."""
    sides, lines = {}, []
    figure = "Share of successes" if "success_above" in args else "Final score"
    for side, algo, budget in ("zero_search", SEARCH, steps[0]), ("zero_ppo", PPO, steps[1]):
        sides[side] = zero(algo, env, budget, **args)
        lines.append(Figure(f"{figure} at {budget // 1000}k steps", side, "score", target, on_seeds=2))
        lines.append(Figure("Steps a CPU second", side, steps_per_second))
    return Row(name, title, sides, lines, THREE)


HOPPER, REPEAT = "Hopper-v5", "popgym-RepeatPreviousEasy-v0"
BREAKOUT_SCORES = [Figure("Final score", side, "score") for side in ("zero_search", "zero_ppo", "sb3_ppo")]
HOPPER_SIDES = {
    "zero_search": zero(SEARCH, HOPPER, 100_000),
    "zero_ppo": zero(PPO, HOPPER, 100_000),
    "sb3_ppo": sb3("PPO", "ppo_hopper", HOPPER, 100_000),
    "sb3_sac": sb3("SAC", "sac_hopper", HOPPER, 100_000),
}

INPUTS = [
    task("pendulum", "Continuous actions: Pendulum-v1", "Pendulum-v1", (20_000, 100_000), ">= -200"),
    task(
        "continuous_lander",
        "Continuous actions: LunarLander-v3",
        "LunarLanderContinuous-v3",
        (50_000, 300_000),
        ">= 200",
    ),
    task(
        "hybrid",
        "Hybrid actions: stopping on a target",
        "zoo.hybrid.env:StopOnTarget-v0",
        (30_000, 300_000),
        ">= 0.9",
        success_above=0.5,
    ),
    task("popgym", "Memory: POPGym RepeatPreviousEasy", REPEAT, (100_000, 300_000), ">= 0.9"),
    Row(
        "popgym_control",
        "The same with a context of one step",
        {
            "zero_search": zero(SEARCH, REPEAT, 100_000, config={"model": {"context": 1}}),
            "zero_ppo": zero(PPO, REPEAT, 300_000, config={"model": {"context": 1}}),
        },
        [Figure("Final score", side, "score", "< 0.9") for side in ("zero_search", "zero_ppo")],
    ),
    task(
        "minigrid",
        "Dict observations: MiniGrid DoorKey 5x5",
        "MiniGrid-DoorKey-5x5-v0",
        (100_000, 200_000),
        ">= 0.9",
        config={"observation": {"drop": ["mission"]}},
    ),
    Row(
        "breakout",
        "Grids: MinAtar Breakout at 300k steps",
        {
            "zero_search": zero(SEARCH, BREAKOUT, 300_000),
            "zero_ppo": zero(PPO, BREAKOUT, 300_000),
            "sb3_ppo": sb3("PPO", "ppo_minatar", BREAKOUT, 300_000),
        },
        [
            *BREAKOUT_SCORES,
            Ratio("Score, search mode / SB3", BREAKOUT_SCORES[0], BREAKOUT_SCORES[2:], ">= 2"),
            *(Figure("Steps a CPU second", score.side, steps_per_second) for score in BREAKOUT_SCORES),
        ],
        note="RL Zoo has no MinAtar settings, so SB3 takes its Atari ones and a network of one convolution.",
        quick={"zero_search": BRIEFLY, "sb3_ppo": BRIEFLY},
    ),
    Row(
        "hopper",
        "MuJoCo: Hopper-v5 at 100k steps",
        HOPPER_SIDES,
        [
            *(Figure("Final score", side, "score") for side in HOPPER_SIDES),
            *(Figure("CPU seconds", side, "seconds") for side in HOPPER_SIDES),
        ],
        quick={"zero_search": BRIEFLY, "sb3_ppo": BRIEFLY},
    ),
    Row(
        "atari",
        "Images: Atari Pong for 10k steps",
        {f"zero_{algo}": speed(algo, "atari") for algo in MODES},
        [
            Figure(label, f"zero_{algo}", read, target)
            for label, read, target in [
                ("Steps a second", "steps_per_second", ""),
                ("Bytes a stored step", "bytes_per_step", ""),
                ("The same in frames", lambda r: r["bytes_per_step"] / r["frame_bytes"], "<= 1.2"),
            ]
            for algo in MODES
        ],
    ),
]
