"""Every row of the benchmark. To add one, put a `Row` in `SECTIONS`."""

from benchmarks.figures import seconds_to, steps_to
from benchmarks.spec import Figure, Ratio, Row, Side

# Tasks that played no part in choosing the defaults, as (id, steps). Once tuned on, a task leaves this list.
HELD_OUT = [("Acrobot-v1", 30_000), ("FrozenLake-v1", 30_000), ("popgym-PositionOnlyCartPoleEasy-v0", 30_000)]

FIVE, THREE = (0, 1, 2, 3, 4), (0, 1, 2)
SEARCH, PPO = "unizero", "unizero_ppo"
MODES = {SEARCH: "zero, search mode", PPO: "zero, PPO mode"}
LANDER, CARTPOLE = "LunarLander-v3", "CartPole-v1"
BRIEFLY = {"steps": 2000, "final_episodes": 5}


def zero(algo: str, env: str, steps: int, **args) -> Side:
    return Side(MODES[algo], "zero_train", {"algo": algo, "env": env, "steps": steps, **args})


def sb3(label: str, preset: str, env: str, steps: int, **args) -> Side:
    return Side(f"SB3 {label}", "sb3_train", {"env": env, "steps": steps, "preset": preset, **args}, "sb3")


def speed(algo: str | None, measure: str, label: str = "zero", **args) -> Side:
    args |= {"algo": algo} if algo else {}
    return Side(MODES.get(algo, label), "zero_speed", {"measure": measure, **args})


def steps_per_second(result: dict) -> float:
    return result["steps"] / result["seconds"]


def final_scores(threshold: float) -> list[Figure]:
    return [
        Figure("Final score", "zero", "score", f">= {threshold}", on_seeds=4),
        Figure("Final score with search", "zero", "score_with_search"),
        Figure("Final score without search", "zero", "score_without_search"),
    ]


def race(peer: str, score: float, time_target: str = "", steps_target: str = "") -> list[Figure | Ratio]:
    """Steps and time until an evaluation first reaches `score`, for zero and a peer."""
    steps = [Figure(f"Steps to {score}", side, steps_to(score)) for side in ("zero", peer)]
    seconds = [Figure(f"CPU seconds to {score}", side, seconds_to(score)) for side in ("zero", peer)]
    return [
        *steps,
        Ratio("Steps, peer / zero", steps[1], steps[:1], steps_target),
        *seconds,
        Ratio("Time, peer / zero", seconds[1], seconds[:1], time_target),
    ]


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
            "sb3_dqn": sb3("DQN", "dqn_lander", LANDER, 200_000, eval_every=8192, stop_at=200),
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
            "lightzero": Side(
                "LightZero UniZero",
                "lightzero_train",
                {"env": CARTPOLE, "max_seconds": 240, "eval_every": 1000, "stop_at": 200},
                "lightzero",
            ),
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
            f"{name}_{env.replace('/', '-')}": side
            for env, steps in HELD_OUT
            for name, side in {
                "zero_search": zero(SEARCH, env, steps),
                "zero_ppo": zero(PPO, env, steps),
                "sb3_ppo": sb3("PPO, defaults", "ppo_default", env, steps),
            }.items()
        },
        [
            Figure(f"{env}, score at {steps // 1000}k steps", f"{name}_{env.replace('/', '-')}", "score")
            for env, steps in HELD_OUT
            for name in ("zero_search", "zero_ppo", "sb3_ppo")
        ],
    ),
]


def task(name: str, title: str, env: str, steps: tuple[int, int], target: str, control=None, **args) -> Row:
    """Both modes on one kind of input. `steps` is (search, PPO); `control` is a config that must fail."""
    sides, lines = {}, []
    figure = "Share of successes" if "success_above" in args else "Final score"
    for side, algo, budget in ("zero_search", SEARCH, steps[0]), ("zero_ppo", PPO, steps[1]):
        sides[side] = zero(algo, env, budget, **args)
        lines.append(Figure(f"{figure} at {budget // 1000}k steps", side, "score", target, on_seeds=2))
        lines.append(Figure("Steps a CPU second", side, steps_per_second))
        if control:
            sides[f"{side}_control"] = zero(algo, env, budget, config=control)
            failing = target.replace(">=", "<")
            lines.append(Figure(f"{figure} of the control", f"{side}_control", "score", failing, on_seeds=3))
    return Row(name, title, sides, lines, THREE, f"The control sets `{control}`." if control else "")


BREAKOUT, HOPPER = "MinAtar/Breakout-v1", "Hopper-v5"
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
        (150_000, 300_000),
        ">= 200",
    ),
    task(
        "hybrid",
        "Hybrid actions: stopping on a target",
        "zoo.hybrid.env:StopOnTarget-v0",
        (100_000, 300_000),
        ">= 0.9",
        success_above=0.5,
    ),
    task(
        "popgym",
        "Memory: POPGym RepeatPreviousEasy",
        "popgym-RepeatPreviousEasy-v0",
        (100_000, 300_000),
        ">= 0.9",
        control={"model": {"context": 1}},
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
        THREE,
        "RL Zoo has no MinAtar settings, so SB3 takes its Atari ones and a network of one convolution.",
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


def tree(roots: int, actions: int, width: int, simulations: int = 50, aim: str = "", quick=False) -> Row:
    """`aim` adds a target: "best" is 3x the faster peer, "model" is 80% of the time in the model."""
    shape = {"roots": roots, "actions": actions, "width": width, "simulations": simulations}
    best, share = ">= 3" if aim == "best" else "", ">= 0.8" if aim == "model" else ""
    sides, lines = {}, []
    for rule, rule_label in ("gumbel", "Gumbel"), ("puct", "PUCT"):
        rates = {}
        for side, label in ("zero", "zero"), ("mctx", "mctx"), ("lightzero", "LightZero"):
            args = {"side": side, "rule": rule, **shape}
            sides[f"{side}_{rule}"] = Side(label, "tree", args, None if side == "zero" else side)
            rates[side] = Figure(f"{rule_label}, simulations a second", f"{side}_{rule}", "simulations_per_second")
        ours, mctx, lightzero = rates.values()
        lines += [
            *rates.values(),
            Ratio(f"{rule_label}, zero / the faster peer", ours, [mctx, lightzero], best),
            Ratio(f"{rule_label}, zero / LightZero", ours, [lightzero], ">= 1"),
            Figure(
                f"{rule_label}, share of time in the model",
                ours.side,
                "model_share",
                share,
            ),
        ]
    title = f"Roots {roots}, actions {actions}, model width {width}, simulations {simulations}"
    name = f"tree_{roots}x{actions}_width{width}"
    return Row(name, title, sides, lines, quick={side: {} for side in sides if quick})


TREE = [
    tree(256, 18, 8, aim="best", quick=True),
    tree(256, 18, 128, aim="model"),
    tree(1, 4, 128),
    tree(8, 4, 128),
    tree(8, 82, 128, simulations=400),
]

ACTING = [Figure("Steps a second", side, "steps_per_second") for side in ("zero", "lightzero")]
UPDATE = [
    Figure(f"Seconds an update, {size} steps stored", f"zero_{size}", "seconds_per_update") for size in ("1k", "1M")
]
MEMORY = [
    Figure("Megabytes when replay fills", "zero_memory", "megabytes_when_full"),
    Figure("Megabytes at the end", "zero_memory", "megabytes_at_end"),
]
COMMANDS = {"zero_help": "zero --help", "zero_import": "import zero.mcts"}
STORED = {"1k": 1000, "1M": 1_000_000}


def cores(name: str, title: str, slow_env: bool) -> Row:
    sides, lines = {}, []
    for algo, label in MODES.items():
        times = []
        for threads, cores_label in (1, "one core"), (2, "two cores"):
            sides[f"zero_{algo}_{threads}"] = speed(algo, "cores", threads=threads, slow_env=slow_env)
            times.append(Figure(f"Wall seconds, {cores_label}", f"zero_{algo}_{threads}", "wall_seconds"))
        lines += [*times, Ratio(f"Gain for {label}", times[0], times[1:])]
    return Row(name, title, sides, lines, note="Needs two idle cores.")


COSTS = [
    Row(
        "acting",
        "UniZero acting",
        {
            "zero": speed(None, "acting"),
            "lightzero": Side("LightZero UniZero", "lightzero_acting", {"seconds": 5}, "lightzero"),
        },
        [*ACTING, Ratio("zero / LightZero", ACTING[0], ACTING[1:], ">= 15")],
        FIVE,
        "CartPole, width 64, 2 layers, 8 environments, 25 PUCT simulations.",
        quick={"zero": {}, "lightzero": {}},
    ),
    Row(
        "latency",
        "`actor.act` for one environment",
        {f"zero_{algo}": speed(algo, "latency") for algo in MODES},
        [Figure("Microseconds", f"zero_{algo}", "microseconds") for algo in MODES],
        quick={f"zero_{algo}": {} for algo in MODES},
    ),
    Row(
        "replay",
        "A large replay",
        {f"zero_{size}": speed(None, "update", stored=stored) for size, stored in STORED.items()}
        | {"zero_memory": speed(None, "memory")},
        [
            *UPDATE,
            Ratio("Update, 1M / 1k", UPDATE[1], UPDATE[:1], "<= 1.2"),
            *MEMORY,
            Ratio("Memory, at the end / when full", MEMORY[1], MEMORY[:1], "<= 1.05"),
        ],
    ),
    cores("cores_fast_env", "The second core, with a fast environment", slow_env=False),
    cores("cores_slow_env", "The second core, with a slow environment", slow_env=True),
    Row(
        "startup",
        "Start-up",
        {side: Side("zero", "startup", {"command": command}) for side, command in COMMANDS.items()},
        [
            Figure(f"`{command}`, {label}", side, key, target)
            for side, command in COMMANDS.items()
            for label, key, target in [
                ("wall seconds", "wall_seconds", "< 0.5"),
                ("torch modules imported", "torch_modules", "<= 0"),
            ]
        ],
        quick={side: {} for side in COMMANDS},
    ),
    Row(
        "checkpoint",
        "Checkpoints",
        {f"zero_{SEARCH}_{size}": speed(SEARCH, "checkpoint", stored=stored) for size, stored in STORED.items()}
        | {f"zero_{PPO}": speed(PPO, "checkpoint", stored=0)},
        [
            *(
                Figure(f"Share of the run, {size} steps stored", f"zero_{SEARCH}_{size}", "share", "< 0.03")
                for size in STORED
            ),
            Figure("Share of the run", f"zero_{PPO}", "share", "< 0.03"),
        ],
    ),
    Row(
        "kill",
        "Resuming a killed run",
        {f"zero_{algo}": Side(label, "kill", {"algo": algo, "kills": 100}) for algo, label in MODES.items()},
        [
            Figure(label, f"zero_{algo}", key, target)
            for algo in MODES
            for label, key, target in [
                ("Kills", "kills", ""),
                ("Ends identical to an unbroken run (1 is yes)", "identical", ">= 1"),
            ]
        ],
    ),
]

SECTIONS = {"Learning": LEARNING, "Kinds of input": INPUTS, "The tree alone": TREE, "Other costs": COSTS}
ROWS = {row.name: row for section in SECTIONS.values() for row in section}
