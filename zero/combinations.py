"""Which settings make sense together."""

from zero.config import Config, Section
from zero.errors import ConfigError
from zero.sizes import Traits

Rule = tuple[bool, list[str], str]  # whether it applies, the settings that are then idle, and why
OF_PLANNING = ["replay.reanalyse", "replay.entropy_coef", "replay.stale_after", "replay.search_value_after"]


def idle_settings(config: Config, traits: Traits) -> dict[str, str]:
    """The settings that the others, or the spaces, leave without any effect, and why."""
    rules = _of_spaces(traits) + _of_replay(config) + _of_planners(config, traits.two_players)
    rules += _of_critics(config, traits.amounts) + _of_modes(config)
    return {name: reason for applies, names, reason in rules if applies for name in names}


def _section(config: Config, name: str) -> list[str]:
    section: Section = getattr(config, name)
    return [f"{name}.{key}" for key in type(section).model_fields]


def _of_spaces(traits: Traits) -> list[Rule]:
    convolutions = ["model.channels", "model.convolutions", "model.centred_maps"]
    return [
        (not traits.images, convolutions, "the built-in encoder reads no image here"),
        (traits.observation == "vector", ["replay.augment", "observation.channels"], "it needs an image"),
        (traits.listed > 0, ["search.candidates"], "the search has all of these actions, and samples none"),
    ]


def _of_replay(config: Config) -> list[Rule]:
    replay, target = config.replay, config.critic.target if config.model.model_free else "lambda"
    counts_steps = "n_step" in (target, *replay.lower_bounds)
    return [
        (not replay.priority, ["replay.importance"], "it needs replay.priority"),
        (replay.reanalyse == 0, ["replay.search_value_after"], "it needs replay.reanalyse above 0"),
        ((replay.search_value_after or 0) >= replay.capacity, ["replay.search_value_after"], "no step gets that old"),
        (not counts_steps, ["replay.n_step"], "it needs an n_step target or bound"),
        (target not in ("lambda", "retrace"), ["replay.td_lambda"], "it needs a lambda or retrace target"),
        (single_steps(config), ["replay.span"], "one-step targets need no sequences"),
        (not config.hindsight.ratio, ["hindsight.noise"], "it needs hindsight.ratio"),
    ]


def _of_planners(config: Config, two_players: bool) -> list[Rule]:
    kind = config.model.kind
    return [
        (kind != "transformer", ["model.heads", "model.context", "model.predict"], "it belongs to the transformer"),
        (kind != "recurrent", ["model.value_prefix", "model.chance_outcomes"], "it belongs to the recurrent model"),
        (
            kind not in ("transformer", "recurrent"),
            ["learn.model_coef", "learn.latent_coef"],
            "it needs a learned model",
        ),
        (config.model.model_free, ["model.spare_bins"], "it belongs to the algorithms that can plan"),
        (not two_players, ["eval_opponent"], "it needs a game of two players"),
    ]


def _of_critics(config: Config, amounts: int) -> list[Rule]:
    model = config.model
    of_planner = model.critics > 0 and not model.model_free and not config.collect_with_pure_policy
    return [
        (model.kind != "q", ["critic.double", "critic.epsilon"], "it belongs to dqn"),
        (model.deterministic, ["actor.temperature", "actor.entropy_target"], "it belongs to sac"),
        (not model.deterministic, ["actor.noise", "actor.target_noise"], "it belongs to ddpg and td3"),
        (config.actor.temperature is not None, ["actor.entropy_target"], "the temperature is fixed"),
        (model.kind != "actor_critic", ["model.deterministic"], "it needs an actor-critic"),
        (model.kind != "actor_critic" and not of_planner, _section(config, "actor"), "it needs an actor-critic"),
        (not (model.model_free or of_planner), _section(config, "critic"), "it needs critics that learn from replay"),
        (not model.model_free, ["critic.target"], "it belongs to dqn, ddpg, td3 and sac"),
        (of_planner and not amounts, ["actor.temperature", "actor.entropy_target"], "it needs continuous actions"),
        (model.kind == "simulator", ["model.critics"], "it needs a learned model"),
        (not of_planner, ["learn.model_share", "replay.imitation"], "it belongs to search mode with critics"),
    ]


def _of_modes(config: Config) -> list[Rule]:
    ppo_mode = config.collect_with_pure_policy
    replayed = [*_section(config, "replay"), "hindsight.ratio", "hindsight.noise", "search.epsilon"]
    planned = [*_section(config, "search"), *OF_PLANNING, "model.value", "learn.chunk"]
    planned += ["collect_with_pure_policy", "eval_with_pure_policy"]
    return [
        (ppo_mode and not config.model.model_free, replayed, "it belongs to search mode"),
        (ppo_mode or config.model.model_free, ["learn.bfloat16"], "it belongs to search mode"),
        (not ppo_mode, _section(config, "ppo"), "it belongs to PPO mode"),
        (config.model.model_free, planned, "it belongs to the algorithms that can plan"),
        (config.constraint.cost_limit is None, _section(config, "constraint")[1:], "it needs constraint.cost_limit"),
    ]


def single_steps(config: Config) -> bool:
    """Whether replay draws each step alone, which gives a minibatch the most variety."""
    sequences = config.replay.priority or "n_step" in config.replay.lower_bounds
    return config.model.model_free and config.critic.target == "one_step" and not sequences


def refuse_contradictions(config: Config, traits: Traits) -> None:
    model, learn, two_players = config.model, config.learn, traits.two_players
    sequence = (
        {"learn.rollout": learn.rollout} if config.collect_with_pure_policy else {"replay.span": config.replay.span}
    )
    for name, length in ({"learn.chunk": learn.chunk, "learn.batch_size": learn.batch_size} | sequence).items():
        if model.kind == "recurrent" and length < max(model.prefix_steps, 2):
            raise ConfigError(
                f"A recurrent model cannot unroll further than {name}={length}, which must be at least 2 and at "
                f"least model.value_prefix={model.prefix_steps}."
            )
    if model.chance_outcomes and learn.latent_coef == 0:
        raise ConfigError("Chance outcomes are learned from the next latent, so learn.latent_coef must be above 0.")
    if model.chance_outcomes and model.critics:
        raise ConfigError("A model with chance outcomes learns from its search, so model.critics must be 0.")
    if model.model_free and not model.critics:
        raise ConfigError("model.critics must be at least 1 for an algorithm that has nothing else to learn from.")
    if two_players and model.critics and not model.model_free:
        raise ConfigError("In a game of two players a planner learns from its search, so model.critics must be 0.")
    if two_players and model.kind == "transformer" and model.context > 1:
        raise ConfigError("In a game of two players model.context must be 1: an agent sees only its own turns.")
    if two_players and (config.constraint.cost_limit is not None or config.replay.lower_bounds):
        raise ConfigError("Cost limits and lower bounds are for one player: with two, a return depends on the other.")
    _refuse_impossible_targets(config, traits)


def _refuse_impossible_targets(config: Config, traits: Traits) -> None:
    replay, relabels = config.replay, bool(config.hindsight.ratio)
    if "goal" in replay.lower_bounds and not relabels:
        raise ConfigError("The lower bound 'goal' applies to relabelled steps, so it needs hindsight.ratio.")
    if relabels and replay.reanalyse not in (None, 1) and not config.model.critics:
        raise ConfigError("A stored search was for the old goal, so with hindsight replay.reanalyse must be 1.")
    if relabels and replay.imitation:
        raise ConfigError("A stored search was for the old goal, so with hindsight replay.imitation must be 0.")
    if replay.n_step > replay.span and "replay.n_step" not in idle_settings(config, traits):
        raise ConfigError(f"replay.n_step={replay.n_step} does not fit in replay.span={replay.span}; raise that too.")
