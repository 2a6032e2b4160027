"""A person against an agent, in the terminal."""

import click
import numpy as np

from zero.agent import Agent
from zero.env.games.play import SelfPlay
from zero.env.games.rules import Game, Position


def play_game(agent: Agent, seat: int, seed: int, pure_policy: bool | None) -> None:
    """One game, in which the person is player `seat`."""
    actor, env = agent.actor(pure_policy), agent.make_env().unwrapped
    assert isinstance(env, SelfPlay)
    with SelfPlay(env.game) as env:
        (observation, info), game, won, ended = env.reset(seed=seed), env.game, 0.0, False
        while not ended:
            position = env.position
            if position.player == seat:
                click.echo(f"\n{game.describe(position)}")
                move = _ask(game, position)
            else:
                move = actor.act(observation, info)
                hidden = game.uncertainty == "hidden information"
                click.echo("The agent has moved." if hidden else f"The agent plays {game.name(position, move)}.")
            observation, reward, terminated, truncated, info = env.step(move)
            won, ended = won + (reward if position.player == seat else -reward), terminated or truncated
        click.echo(f"\n{game.describe(env.position)}")
    click.echo("You win." if won > 0 else "The agent wins." if won < 0 else "A draw.")


def _ask(game: Game, position: Position) -> int:
    names = {move: game.name(position, move) for move in np.flatnonzero(position.legal).tolist()}
    click.echo("  ".join(name if name == str(move) else f"{move}={name}" for move, name in names.items()))
    # A move's number wins over another's name, and a name in its own case over one in another.
    known = {name.lower(): move for move, name in names.items()} | {name: move for move, name in names.items()}
    known |= {str(move): move for move in names}
    while True:
        text = click.prompt("Your move").strip()
        if (move := known.get(text, known.get(text.lower()))) is not None:
            return move
        click.echo(f"{text!r} is not a legal move. Type one of the numbers or names above.")
