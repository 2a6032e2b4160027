"""The command line. It imports the library only once a command runs, so that --help is instant."""

import ast
import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from zero.errors import ZeroError

if TYPE_CHECKING:
    from zero.agent import Agent

FINAL_SEED, LEAST_FINAL_STEPS = 1_000_000, 1000
# In some countries a dot sets off thousands, and a comma the decimals.
DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
AMBIGUOUS = re.compile(rf"{DOTTED_THOUSANDS.pattern}|[-+]?\d+(,\d+)+")
WORDS = {"true": True, "false": False, "none": None, "null": None}


def literal(text: str) -> Any:
    """A value as people type it: 1e5, 200_000, TRUE, [a, b] or a bare word."""
    text = text.strip()
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        listed = text.startswith("[") and text.endswith("]") and "[" not in text[1:]
        return [literal(part) for part in text[1:-1].split(",")] if listed else text


class Count(click.ParamType):
    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if DOTTED_THOUSANDS.fullmatch(text := str(value).strip()):
            self.fail(f"{value!r} is ambiguous; write {text.replace('.', '')} or {text.partition('.')[0]}.", param, ctx)
        try:
            if (number := float(value)).is_integer() and number >= 0:
                return int(value) if str(value).isdecimal() else int(number)
        except ValueError:
            pass
        self.fail(f"{value!r} is not a whole number, such as 200000, 200_000 or 2e5.", param, ctx)


def _pairs(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} must have the form name=value.")
        if AMBIGUOUS.fullmatch(text.split("=", 1)[1].strip()):
            raise click.BadParameter(f"{text} is ambiguous. Write 100000 or 0.5, and several as [1, 2] or (1, 2).")
    return {name.strip(): literal(value) for name, value in (text.split("=", 1) for text in texts)}


def _options(*decorators: Callable) -> Callable:
    return lambda function: functools.reduce(lambda f, decorate: decorate(f), reversed(decorators), function)


def _plain_errors(command: Callable) -> Callable:
    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            command(*args, **kwargs)
        except ZeroError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.errno is None:
                raise
            raise click.ClickException(f"{error.strerror}: {error.filename or 'a file of the run'}") from None
        except KeyboardInterrupt:
            click.echo("Interrupted. `zero resume RUN_DIR` continues a run.", err=True)
            raise SystemExit(130) from None

    return run


final_option = click.option(
    "--episodes",
    type=Count(),
    default=100,
    show_default=True,
    help="Episodes of the final score; 0 skips it.",
)
env_option = click.option("--env", help="An id or a config script, in place of the stored id.")
setting_options = _options(
    click.option("--set", "settings", multiple=True, callback=_pairs, metavar="NAME=VALUE", help="A setting."),
    click.option(
        "--env-kwarg", "env_kwargs", multiple=True, callback=_pairs, metavar="NAME=VALUE",
        help="A keyword argument of the environment.",
    ),
)  # fmt: skip
training_options = _options(
    click.option(
        "--algo",
        help="unizero (the default), unizero_ppo, muzero, efficientzero, stochastic_muzero, alphazero, dqn, ddpg, td3 "
        "or sac.",
    ),
    click.option("--max-env-step", "--steps", type=Count(), help="Steps to train.  [default: 100000]"),
    click.option("--seed", type=Count(), help="[default: 0]"),
    click.option("--run-dir", type=click.Path(), help="[default: a new directory in runs/]"),
    click.option("--resume", is_flag=True, help="Continue the run in that directory, if there is one."),
    setting_options,
    final_option,
    _plain_errors,
)
playing_options = _options(
    click.argument("model", type=click.Path()),
    env_option,
    click.option("--seed", type=Count(), default=FINAL_SEED, show_default=True, help="Of the first episode."),
    click.option("--pure-policy/--search", default=None, help="Whether to plan.  [default: as stored]"),
    setting_options,
    _plain_errors,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="zero")
def main() -> None:
    """Train planning agents on Gymnasium environments."""


@main.command()
@click.argument("env_or_config_script")
@training_options
def train(env_or_config_script: str, **options: Any) -> None:
    """Train on a Gymnasium id, or as a config script says."""
    from zero.entry import read_target

    _train(read_target(env_or_config_script), **options)


def run_script(main_config: Mapping[str, Any]) -> None:
    """Make a config script runnable by itself, with the options of `zero train`."""
    click.command()(training_options(lambda **options: _train(main_config, **options)))()


@main.command()
@click.argument("run_dir", type=click.Path())
@env_option
@click.option("--max-env-step", "--steps", type=Count(), help="Train this many more steps instead.")
@final_option
@_plain_errors
def resume(run_dir: str, env: str | None, max_env_step: int | None, episodes: int) -> None:
    """Finish an interrupted run."""
    from zero.agent import Agent

    _conclude(Agent.resume(run_dir, **_read_env(env)).train(max_env_step), Path(run_dir), episodes)


@main.command("eval")
@click.option("--episodes", type=Count(), default=100, show_default=True)
@click.option("--opponent", help="In a game of two: random, perfect, mcts:N, or a model.  [default: as stored]")
@playing_options
def evaluate(episodes: int, opponent: str | None, seed: int, pure_policy: bool | None, **options: Any) -> None:
    """Score a model file, or the latest model of a run."""
    stored = opponent and Path(opponent).expanduser().exists()
    rival = _load(str(opponent), options["env"], {}, options["env_kwargs"]) if stored else opponent
    click.echo(_load(**options).evaluate(episodes, seed, pure_policy, rival))


@main.command()
@click.option("--video", type=click.Path(), help="An .mp4 or a .gif.  [default: play.mp4]")
@click.option("--first/--second", default=True, help="Your seat in a game of two.  [default: first]")
@click.option("--episodes", type=Count(), default=1, show_default=True)
@click.option("--search-picture", type=click.Path(), help="Also draw one decision's search, in this file.")
@click.option("--at-step", type=Count(), default=0, show_default=True, help="Which decision that is.")
@playing_options
def play(
    video: str | None, first: bool, episodes: int, search_picture: str | None, at_step: int, seed: int,
    pure_policy: bool | None, **options: Any,
) -> None:  # fmt: skip
    """Play against a model of a game of two players, or record a video of a model playing."""
    agent = _load(**options)
    if search_picture:
        from zero.plots import plot_search

        plot_search(agent.explain(at_step, seed), search_picture)
        click.echo(f"Wrote {search_picture}")
    if agent.model.interface.two_players and not video:
        from zero.terminal import play_game

        for game in range(0 if search_picture else episodes):
            play_game(agent, (game + (not first)) % 2, seed + game, pure_policy)
        return
    video = video or "play.mp4"
    click.echo(f"Wrote {video}: {agent.deploy(video, episodes, seed, pure_policy)}")


@main.command()
@click.argument("run_dirs", nargs=-1, required=True, type=click.Path())
@click.option("-o", "--output", type=click.Path(), default="curves.png", show_default=True)
@click.option("--metric", help="A column of metrics.csv.  [default: eval_score, with score behind it]")
@_plain_errors
def plot(run_dirs: tuple[str, ...], output: str, metric: str | None) -> None:
    """Draw learning curves. Runs that differ only in their seed share a band."""
    from zero.plots import plot_runs

    plot_runs(run_dirs, output, metric)
    click.echo(f"Wrote {output}")


def _train(
    main_config: Mapping[str, Any],
    settings: dict,
    env_kwargs: dict,
    resume: bool,
    episodes: int,
    **arguments: Any,
) -> None:
    from zero import entry, presets

    given = {name: value for name, value in arguments.items() if value is not None}
    changes = presets.merge(settings, {"env_kwargs": env_kwargs}) | given
    agent, run_dir = entry.train(presets.merge(main_config, changes), resume)
    _conclude(agent, run_dir, episodes)


def _conclude(agent: Agent, run_dir: Path, episodes: int) -> None:
    from zero import ranks

    if ranks.own():
        return
    click.echo(f"Wrote {run_dir / 'latest.zero'}")
    if episodes:
        episodes, limit = agent._trainer.affordable(episodes)
        limit = limit and max(limit, LEAST_FINAL_STEPS)
        result = agent._task.evaluate(None, episodes, FINAL_SEED, max_steps=limit)
        click.echo(f"Final score: {result}" + (f"; cut at {limit:,} steps" if limit and result.cut.any() else ""))


def _read_env(env: str | None, *other_keys: str) -> dict[str, Any]:
    from zero.entry import env_of, read_target

    target = read_target(env) if env else {}
    return {key: target[key] for key in ("encoder", *other_keys) if key in target} | {"env": env_of(target)}


def _load(model: str, env: str | None, settings: dict, env_kwargs: dict) -> Agent:
    from zero import presets
    from zero.agent import Agent

    target = _read_env(env, "env_kwargs")
    config = presets.merge({"env_kwargs": target.pop("env_kwargs", {})}, settings)
    return Agent.load(model, config=presets.merge(config, {"env_kwargs": env_kwargs}), **target)
