"""Which settings make sense together."""

from zero.config import Config, PPOConfig, ReplayConfig
from zero.errors import ConfigError


def idle_settings(config: Config, two_players: bool) -> dict[str, str]:
    """The settings that the others leave without any effect, and why."""
    kind, replay, ppo_mode = config.model.kind, config.replay, config.collect_with_pure_policy
    rules: list[tuple[bool, list[str], str]] = [
        (not replay.priority, ["replay.importance"], "it needs replay.priority"),
        (replay.reanalyse == 0, ["replay.search_value_after"], "it needs replay.reanalyse above 0"),
        ((replay.search_value_after or 0) >= replay.capacity, ["replay.search_value_after"], "no step gets that old"),
        (ppo_mode, [f"replay.{name}" for name in ReplayConfig.model_fields], "it belongs to search mode"),
        (ppo_mode, ["search.epsilon"], "it belongs to search mode"),
        (not ppo_mode, [f"ppo.{name}" for name in PPOConfig.model_fields], "it belongs to PPO mode"),
        (kind != "transformer", ["model.heads", "model.context", "model.predict"], "it belongs to the transformer"),
        (kind != "recurrent", ["model.value_prefix", "model.chance_outcomes"], "it belongs to the recurrent model"),
        (config.model.predict == "observation", ["learn.latent_coef"], "it needs a latent to predict"),
        (kind == "simulator", ["learn.model_coef", "learn.latent_coef"], "it needs a learned model"),
        (
            kind == "simulator" or two_players,
            ["search.candidates", "replay.entropy_coef"],
            "a game's moves are never sampled",
        ),
        (not two_players, ["eval_opponent"], "it needs a game of two players"),
    ]
    return {name: reason for applies, names, reason in rules if applies for name in names}


def refuse_contradictions(config: Config, two_players: bool) -> None:
    model, learn = config.model, config.learn
    sequence = (
        {"learn.rollout": learn.rollout} if config.collect_with_pure_policy else {"replay.span": config.replay.span}
    )
    for name, length in ({"learn.chunk": learn.chunk, "learn.batch_size": learn.batch_size} | sequence).items():
        if model.kind == "recurrent" and length < max(model.value_prefix, 2):
            raise ConfigError(
                f"A recurrent model cannot unroll further than {name}={length}, which must be at least 2 and at "
                f"least model.value_prefix={model.value_prefix}."
            )
    if model.chance_outcomes and learn.latent_coef == 0:
        raise ConfigError("Chance outcomes are learned from the next latent, so learn.latent_coef must be above 0.")
    if two_players and model.kind == "transformer" and model.context > 1:
        raise ConfigError("In a game of two players model.context must be 1: an agent sees only its own turns.")
