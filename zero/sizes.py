"""The defaults that follow from an environment's spaces."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from zero.config import Config, ModelConfig
from zero.ops.action_layout import MANY_LOGITS

REPLAY_BYTES, LEAST_CAPACITY, MOST_CAPACITY = 10**9, 20_000, 200_000
WARMUP_PER_AMOUNT, MOST_WARMUP = 1000, 2500
MAX_PREDICTED_FEATURES = 512  # of a longer vector the model predicts the latent
WIDE_FEATURES = 48  # a token must hold more than the observation
LEAST_REPLAY_SHARE = 0.125
FEW_ACTIONS = 8  # as many as a search has simulations

# Critics read a vector directly, so most of their updates can leave the transformer out. Any other observation needs
# them all to train its encoder, and pixels cost most.
OF_OBSERVATION: dict[str, dict[str, Any]] = {
    "vector": {"learn.model_share": 0.25, "replay.ratio": 32.0},
    "grid": {"model.predict": "grid", "discount": 0.98, "num_envs": 16, "learn.batch_size": 128, "replay.ratio": 5.0},
    "image": {"learn.latent_coef": 0.3, "learn.batch_size": 128, "replay.ratio": 32.0, "replay.td_lambda": 0.5},
    "other": {"learn.latent_coef": 0.3, "replay.ratio": 32.0},
}
# Critics of continuous actions need width and, where they are cheap, many updates. The search needs more samples.
OF_AMOUNTS = {"model.hidden": 256, "learn.learning_rate": 1.5e-3, "search.candidates": 16, "search.simulations": 28}
OF_AMOUNTS_ON_VECTORS = {"replay.ratio": 128.0, "actor.delay": 2}
# A search of every move on a grid knows far more than the critics, so the policy imitates it, while it is recent.
IMITATING = {
    "replay.imitation": 1.0,
    "replay.capacity": 50_000,
    "search.simulations": 10,
    "search.eval_simulations": 24,
}
# A model of latents says little at first, so the critics learn of other choices only by trying them.
TRYING = {"search.epsilon": 0.1, "search.prior_weight": 0.1, "critic.warmup": 400, "critic.target_rate": 0.1}


@dataclass(frozen=True)
class Traits:
    """All that defaults may know of an environment."""

    # A grid is one small image with values from 0 to 1. `other` is for categories, and for the user's own encoder.
    observation: Literal["vector", "grid", "image", "other"]
    numbers: int  # in an observation
    nbytes: int
    amounts: int  # the continuous dimensions of an action
    listed: int  # the actions, where a search has them all; 0 where it samples
    two_players: bool
    images: bool  # whether the built-in encoder reads any
    logits: int = 0  # the outputs that the discrete choices need


def predicts_vector(model: ModelConfig, traits: Traits) -> bool:
    short = traits.observation == "vector" and traits.numbers <= MAX_PREDICTED_FEATURES
    return model.kind == "transformer" and (model.predict == "observation" or (model.predict == "auto" and short))


def critics_for(traits: Traits) -> int:
    """None for a game, and none where the search tries every action of a plain observation at every step: there the
    policy learns sooner by imitating it. Amounts climb the critics' gradient, and the mean of two is smoother.
    """
    if traits.two_players or (0 < traits.listed <= FEW_ACTIONS and traits.observation in ("vector", "other")):
        return 0
    return 2 if traits.amounts else 1


def replay_share(traits: Traits) -> float:
    """Of the usual replay ratio. With thousands of choices, their output layers are nearly all the cost of a step."""
    return 1.0 if traits.listed else max(MANY_LOGITS / max(traits.logits, MANY_LOGITS), LEAST_REPLAY_SHARE)


def sizes_for(traits: Traits, asked: Config) -> dict[str, Any]:
    """For a planner with critics. Where hindsight relabels goals, a stored search is of no use."""
    if asked.model.kind == "recurrent" and traits.observation != "image":  # it has only a latent, whatever it sees
        traits = replace(traits, observation="other")
    vector = traits.observation == "vector"
    sizes = OF_OBSERVATION[traits.observation] | {
        "model.width": 128 if vector and traits.numbers > WIDE_FEATURES else 64,
        "replay.capacity": min(max(REPLAY_BYTES // traits.nbytes, LEAST_CAPACITY), MOST_CAPACITY),
        "critic.warmup": min(WARMUP_PER_AMOUNT * traits.amounts, MOST_WARMUP),
    }
    if traits.amounts:
        return sizes | OF_AMOUNTS | (OF_AMOUNTS_ON_VECTORS if vector else {})
    if traits.observation == "grid" and traits.listed and not asked.hindsight.ratio:
        return sizes | IMITATING
    return sizes | ({"search.epsilon": 0.05} if vector else TRYING)
