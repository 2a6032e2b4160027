"""What Stable-Baselines3 and LightZero call our settings."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

# The same quantity in the same units. Those of LightZero stand in its `policy`, or deeper.
OF_LIGHTZERO = {
    "discount_factor": "discount",
    "collector_env_num": "num_envs",
    "num_simulations": "search.simulations",
    "collect_num_simulations": "search.simulations",
    "eval_num_simulations": "search.eval_simulations",
    "num_of_sampled_actions": "search.candidates",
    "batch_size": "learn.batch_size",
    "learning_rate": "learn.learning_rate",
    "weight_decay": "learn.weight_decay",
    "grad_clip_value": "learn.max_grad_norm",
    "num_unroll_steps": "learn.chunk",
    "replay_buffer_size": "replay.capacity",
    "reanalyze_ratio": "replay.reanalyse",
    "use_augmentation": "replay.augment",
    "embed_dim": "model.width",
    "latent_state_dim": "model.width",
    "num_layers": "model.layers",
    "num_heads": "model.heads",
    "num_channels": "model.channels",
    "lstm_horizon_len": "model.value_prefix",
    "chance_space_size": "model.chance_outcomes",
    "n_evaluator_episode": "eval_episodes",
    "collect_with_pure_policy": "collect_with_pure_policy",
    **{name: f"ppo.{name}" for name in ("clip_ratio", "gae_lambda", "value_coef", "entropy_coef", "epochs")},
}
# For suggestions alone, since some differ in their units.
SYNONYMS = OF_LIGHTZERO | {
    "gamma": "discount",
    "n_envs": "num_envs",
    "lr": "learn.learning_rate",
    "n_steps": "learn.rollout",
    "train_freq": "learn.rollout",
    "game_segment_length": "learn.rollout",
    "n_epochs": "ppo.epochs",
    "clip_range": "ppo.clip_ratio",
    "clip_range_vf": "ppo.value_clip",
    "vf_coef": "ppo.value_coef",
    "ent_coef": "ppo.entropy_coef",
    "buffer_size": "replay.capacity",
    **dict.fromkeys(("gradient_steps", "update_per_collect", "replay_ratio"), "replay.ratio"),
    "td_steps": "replay.n_step",
    **dict.fromkeys(("use_priority", "priority_prob_alpha"), "replay.priority"),
    "priority_prob_beta": "replay.importance",
    "policy_entropy_weight": "replay.entropy_coef",
    **dict.fromkeys(("learning_starts", "train_start_after_envsteps"), "critic.warmup"),
    **dict.fromkeys(("tau", "target_update_interval", "target_update_freq"), "critic.target_rate"),
    **dict.fromkeys(("exploration_fraction", "exploration_initial_eps", "exploration_final_eps"), "critic.epsilon"),
    "policy_delay": "actor.delay",
    "action_noise": "actor.noise",
    "target_policy_noise": "actor.target_noise",
    "target_entropy": "actor.entropy_target",
    "n_sampled_goal": "hindsight.ratio",
    **dict.fromkeys(("net_arch", "policy_kwargs"), "model.hidden"),
    "n_critics": "model.critics",
    **dict.fromkeys(("context_length", "infer_context_length"), "model.context"),
    "ssl_loss_weight": "learn.latent_coef",
    "eval_freq": "eval_every",
    "n_eval_episodes": "eval_episodes",
    "save_freq": "checkpoint_every",
    "cuda": "device",
    "total_timesteps": "max_env_step",
}


def from_lightzero(config: Any) -> tuple[Any, dict[str, Any]]:
    """A config without LightZero's sections, if it has them; and their keys, by dotted names."""
    if not (isinstance(config, Mapping) and isinstance(config.get("policy"), Mapping)):
        return config, {}
    theirs = {key: value for key, value in config.items() if key in ("env", "policy", "exp_name", "wandb_logger")}
    if not isinstance(theirs.get("env", {}), Mapping):
        del theirs["env"]
    return {key: value for key, value in config.items() if key not in theirs}, dict(_leaves(theirs))


def translated(theirs: dict[str, Any], without: Container[str] = ()) -> tuple[dict[str, Any], list[str]]:
    """Our settings for these keys of LightZero's, and the keys that are left."""
    names = {key: OF_LIGHTZERO.get(key.rpartition(".")[2]) for key, value in theirs.items() if value is not None}
    if theirs.get("policy.optim_type") == "SGD":  # its rate is a hundred times Adam's
        names.pop("policy.learning_rate", None)
    taken = {key: name for key, name in names.items() if name and name not in without}
    settings = {name: theirs[key] for key, name in taken.items()}
    if (prefix := settings.get("model.value_prefix")) and isinstance(prefix, int):
        settings["learn.chunk"] = max(prefix, settings.get("learn.chunk", 0))
    return settings, [key for key in theirs if key not in taken]


def _leaves(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]
