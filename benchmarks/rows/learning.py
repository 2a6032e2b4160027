"""How soon UniZero learns, beside its peers."""

from benchmarks.figures import seconds_to, steps_to
from benchmarks.rows.parts import (
    CARTPOLE,
    FIVE,
    LANDER,
    PPO,
    SEARCH,
    THREE,
    final_scores,
    lightzero,
    race,
    sb3,
    zero,
)
from benchmarks.spec import Figure, Row

# Tasks that played no part in choosing the defaults, as (id, steps). Once tuned on, a task leaves this list.
HELD_OUT = [
    ("popgym-MineSweeperEasy-v0", 30_000),
    ("popgym-NoisyPositionOnlyCartPoleEasy-v0", 30_000),
]

SB3_DQN = sb3("DQN", "dqn_lander", LANDER, 200_000, eval_every=8192, stop_at=200)
LANDER_COST = [
    Figure("CPU seconds of the whole run", "zero", "seconds", "< 300", on_seeds=5),
    Figure("Peak megabytes", "zero", "megabytes", "< 1000", on_seeds=5),
]

LEARNING = [
    Row(
        "lander_ppo",
        "LunarLander-v3, PPO mode",
        {
            "zero": zero(PPO, LANDER, 200_000, eval_every=16_384, solved_at=200, both_ways=True),
            "sb3_ppo": sb3("PPO", "ppo_lander", LANDER, 1_000_000, eval_every=16_384, stop_at=200),
        },
        [*final_scores(200), *race("sb3_ppo", 200, ">= 3", ">= 4"), *LANDER_COST],
        FIVE,
        "zero trains for 200k steps; SB3 until it solves the task, for at most 1M.",
        quick={"zero": {"final_episodes": 20}, "sb3_ppo": {"steps": 200_000}},
    ),
    Row(
        "lander_search",
        "LunarLander-v3, search mode",
        {
            "zero": zero(SEARCH, LANDER, 100_000, eval_every=8192, solved_at=200, both_ways=True),
            "sb3_dqn": SB3_DQN,
        },
        [*final_scores(200), *race("sb3_dqn", 200, ">= 2", ">= 2"), *LANDER_COST],
        FIVE,
        "zero trains for 100k steps; SB3 until it solves the task, for at most 200k.",
    ),
    Row(
        "cartpole_ppo",
        "CartPole-v1, PPO mode",
        {
            "zero": zero(PPO, CARTPOLE, 60_000, eval_every=1000, solved_at=475),
            "sb3_ppo": sb3("PPO", "ppo_cartpole", CARTPOLE, 100_000, eval_every=1000, stop_at=475),
        },
        [final_scores(475)[0], *race("sb3_ppo", 475)],
        FIVE,
        "zero trains for 60k steps; SB3 until it solves the task, for at most 100k.",
        quick={"zero": {"final_episodes": 20, "short_curve": True}, "sb3_ppo": {}},
    ),
    Row(
        "cartpole_search",
        "CartPole-v1, search mode",
        {
            "zero": zero(SEARCH, CARTPOLE, 15_000, eval_every=1000, solved_at=475),
            "lightzero": lightzero("UniZero", max_seconds=240),
        },
        [
            final_scores(475)[0],
            Figure("Steps to 475", "zero", steps_to(475)),
            Figure("CPU seconds to 475", "zero", seconds_to(475)),
            *race("lightzero", 200, ">= 30"),
            Figure("Last evaluation, up to 200", "lightzero", lambda r: min(r["curve"][-1][2], 200)),
        ],
        FIVE,
        "zero trains for 15k steps. LightZero trains with its own CartPole config, whose episodes end at 200 "
        "steps. It gets the same evaluations as zero, and one more if it is stopped at 240 CPU seconds; an "
        "evaluation ends early once its mean is sure to reach 200. Its environments take no seed, so its "
        "runs do not repeat exactly.",
        quick={"zero": {"final_episodes": 20, "short_curve": True}},
    ),
    Row(
        "warm_start",
        "LunarLander-v3, search mode after 50k steps of PPO",
        {"zero": zero(SEARCH, LANDER, 100_000, eval_every=8192, stop_at=200, ppo_steps=50_000)},
        [
            Figure("Steps of search to 200", "zero", steps_to(200)),
            Figure("CPU seconds to 200, PPO included", "zero", seconds_to(200)),
        ],
        THREE,
        "Compare `lander_search`, which starts from nothing.",
    ),
    Row(
        "held_out",
        "Tasks that the defaults were not tuned on",
        {
            f"{name}_{env}_{steps}": side
            for env, steps in HELD_OUT
            for name, side in {
                "zero_search": zero(SEARCH, env, steps),
                "zero_ppo": zero(PPO, env, steps),
                "sb3_ppo": sb3("PPO, defaults", "ppo_default", env, steps),
            }.items()
        },
        [
            Figure(f"{env}, score at {steps // 1000}k steps", f"{name}_{env}_{steps}", "score")
            for env, steps in HELD_OUT
            for name in ("zero_search", "zero_ppo", "sb3_ppo")
        ],
    ),
]
