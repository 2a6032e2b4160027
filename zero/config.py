"""Every setting, typed and explained. An algorithm and its spaces change some defaults; see `presets`."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_serializer, field_validator, model_validator

from zero.ops.schedule import Amount, Share

TUPLE_KEY = "$tuple"


def _about(description: str, **limits: Any) -> Any:
    return Field(description=description, **limits)


def _one_needs_no_list(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class ObservationConfig(Section):
    drop: Annotated[tuple[str, ...], _about("Keys to ignore; a dot joins nested keys.")] = ()
    channels: Annotated[Literal["auto", "first", "last"], _about("Where an image keeps its channels.")] = "auto"
    read_as: Annotated[
        Literal["auto", "vector", "image"],
        _about("A matrix with sides of 8 or more, as numbers that each have their own scale or as one picture."),
    ] = "auto"

    _listed = field_validator("drop", mode="before")(_one_needs_no_list)


class ModelConfig(Section):
    kind: Annotated[
        Literal["transformer", "recurrent", "simulator", "q", "actor_critic"],
        _about("What the search runs on: UniZero's model, MuZero's, or a game's own rules. The last two have none."),
    ] = "transformer"
    width: Annotated[int, _about("Size of a token.", ge=4, le=4096)] = 64
    hidden: Annotated[int, _about("Size of the hidden layers.", ge=4, le=16384)] = 128
    layers: Annotated[int, _about("Transformer layers, residual blocks, or a critic's hidden layers.", ge=1, le=32)] = 1
    heads: Annotated[int, _about("Attention heads; they divide the width.", ge=1, le=64)] = 2
    context: Annotated[int, _about("Steps that a layer sees, the present included.", ge=1, le=256)] = 4
    channels: Annotated[int, _about("Channels of an image's first convolution.", ge=1, le=1024)] = 16
    convolutions: Annotated[int, _about("Residual convolutions, once an image has been shrunk.", ge=0, le=64)] = 0
    centred_maps: Annotated[
        bool, _about("Read an image's feature maps less their means, and their maxima over all cells beside them.")
    ] = True
    value: Annotated[
        Literal["bins", "mean"],
        _about("The value as a distribution, which plans better, or as one number, which adapts sooner."),
    ] = "bins"
    spare_bins: Annotated[
        int, _about("Bins on each side that let a range widen with no change in its predictions.", ge=0, le=256)
    ] = 16
    predict: Annotated[
        Literal["auto", "observation", "grid", "latent"],
        _about("What the model predicts next; `auto` is the observation if that is a short vector, else its latent."),
    ] = "auto"
    value_prefix: Annotated[
        int | None,
        _about("Predict sums of up to this many rewards, by an LSTM; `None` is 4 with images, else 0.", ge=0, le=1024),
    ] = 0
    chance_outcomes: Annotated[
        int, _about("Outcomes that chance can have after an action; 0 for a model without chance.", ge=0, le=1024)
    ] = 0
    critics: Annotated[
        int, _about("Networks that estimate Q. A planner without any learns by imitating its search.", ge=0, le=32)
    ] = 0
    deterministic: Annotated[bool, _about("The actor gives one action, as in DDPG, and not a distribution.")] = False

    @property
    def prefix_steps(self) -> int:
        return 4 if self.value_prefix is None else self.value_prefix

    @property
    def model_free(self) -> bool:
        return self.kind in ("q", "actor_critic")

    @model_validator(mode="after")
    def _heads_divide_width(self) -> ModelConfig:
        if self.kind == "transformer" and self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class LearnConfig(Section):
    rollout: Annotated[int, _about("Steps of each environment between rounds of learning.", ge=1)] = 32
    batch_size: Annotated[int, _about("Steps in a minibatch.", ge=1, le=2**20)] = 256
    chunk: Annotated[
        int, _about("Consecutive steps in a training sequence; a recurrent model unrolls that far.", ge=1, le=1024)
    ] = 8
    learning_rate: Annotated[float, _about("AdamW's rate; it falls to 0 over the budget.", gt=0)] = 3e-3
    weight_decay: Annotated[float, _about("AdamW's decay of weight matrices.", ge=0)] = 0.01
    max_grad_norm: Annotated[float, _about("A longer gradient is scaled to this length.", gt=0)] = 2.0
    model_coef: Annotated[float, _about("Weight of the world model's losses.", ge=0)] = 1.0
    model_share: Annotated[
        float,
        _about("Share of the replayed steps that train the whole model, not only critics and policy.", gt=0, le=1),
    ] = 1.0
    bfloat16: Annotated[
        bool | None, _about("Learn in search mode with the large layers in bfloat16; by default where that is faster.")
    ] = None
    latent_coef: Annotated[
        float | None,
        _about("Weight among those of the loss on the next state; by default 10 with images, else 1.", ge=0),
    ] = None


class SearchConfig(Section):
    rule: Annotated[Literal["gumbel", "puct"], _about("How the tree selects actions.")] = "gumbel"
    simulations: Annotated[int, _about("Model steps for each decision.", ge=1, le=10_000)] = 8
    eval_simulations: Annotated[
        int | None, _about("The same outside training; by default as many.", ge=1, le=10_000)
    ] = None
    candidates: Annotated[
        int, _about("Actions sampled at a node, where the space is not enumerated.", ge=2, le=1024)
    ] = 8
    q_floor: Annotated[float, _about("Gaps in q below this share of the value error are not scaled up.", gt=0)] = 0.15
    epsilon: Annotated[
        float, _about("Share of training steps that take any action of the root instead of the search's.", ge=0, lt=1)
    ] = 0.0
    prior_weight: Annotated[
        float, _about("Factor on the policy's logits in the tree; below 1 it keeps exploring.", gt=0, le=1)
    ] = 0.9


class ReplayConfig(Section):
    capacity: Annotated[int, _about("Steps kept.", ge=1)] = 20_000
    ratio: Annotated[float, _about("Steps replayed for each step collected.", gt=0, le=4096)] = 16.0
    span: Annotated[int, _about("Consecutive steps over which a return is summed.", ge=1, le=4096)] = 32
    td_lambda: Annotated[float, _about("Lambda of the value target's return.", ge=0, le=1)] = 0.9
    reanalyse: Annotated[
        float | None,
        _about("Share of replayed steps searched afresh; the default is in [Algorithms](algorithms.md).", ge=0, le=1),
    ] = None
    imitation: Annotated[
        float,
        _about("Weight of the stored search in the policy's target, beside critics.", ge=0, le=1),
    ] = 0.0
    entropy_coef: Annotated[
        float | None,
        _about(
            "Weight of the entropy bonus. Without critics it is by default 0.01 for sampled actions, and else falls "
            "from 0.1 to 0 over 20k steps; listed actions have none in games or with chance outcomes.",
            ge=0,
        ),
    ] = None
    priority: Annotated[
        float, _about("Replay a span in proportion to its value error to this power; 0 is uniform.", ge=0, le=1)
    ] = 0.0
    importance: Annotated[float, _about("How much of that bias the importance weights undo.", ge=0, le=1)] = 1.0
    stale_after: Annotated[
        int | None, _about("A return's horizon shrinks with its age, to one step at this many steps.", ge=1)
    ] = None
    search_value_after: Annotated[
        int | None, _about("Reanalysed steps of at least this age take the search's value as their target.", ge=0)
    ] = None
    augment: Annotated[bool, _about("Shift and brighten replayed images of at least 21 pixels a side.")] = False
    lower_bounds: Annotated[
        tuple[Literal["episode", "n_step", "goal"], ...],
        _about("Returns that a value target never falls below: any of `episode`, `n_step` and `goal`."),
    ] = ()
    n_step: Annotated[int, _about("Steps of an n-step target or bound.", ge=1, le=4096)] = 3

    _listed = field_validator("lower_bounds", mode="before")(_one_needs_no_list)


class CriticConfig(Section):
    target: Annotated[
        Literal["one_step", "n_step", "lambda", "retrace"], _about("The return that a critic learns.")
    ] = "n_step"
    target_rate: Annotated[
        float, _about("Share of the way that the target network follows in each update.", gt=0, le=1)
    ] = 0.03
    double: Annotated[bool, _about("Double Q: the present network picks the action that the target values.")] = True
    warmup: Annotated[
        int | None,
        _about("Steps before the first update; by default 500 to 10,000, rising with the continuous dimensions.", ge=0),
    ] = None
    epsilon: Annotated[Share, _about("Chance of a random action, or its schedule.")] = (1.0, 0.05, 0.1)


class ActorConfig(Section):
    delay: Annotated[int, _about("Updates of the critics for each of the actor.", ge=1, le=1000)] = 1
    noise: Annotated[
        Amount, _about("Deviation of a deterministic actor's noise before tanh, held in 0.02 to 2.7; or its schedule.")
    ] = (0.6, 0.03, 0.8)
    target_noise: Annotated[float, _about("Deviation of the noise on the action that a target values.", ge=0)] = 0.0
    temperature: Annotated[
        float | None, _about("Weight of the entropy, in units of the rewards' RMS; by default it is tuned.", ge=0)
    ] = None
    entropy_target: Annotated[
        float | None, _about("What it is tuned to; by default -1 a dimension and 30% of the choices' most, falling.")
    ] = None


class ConstraintConfig(Section):
    cost_limit: Annotated[
        Amount | None, _about("Highest mean of an episode's sum of `info['cost']`, or its schedule.")
    ] = None
    margin: Annotated[float, _about("Training aims this share below the limit.", ge=0, lt=1)] = 0.15
    initial: Annotated[float, _about("The multiplier once the first episode has ended.", ge=0, le=20)] = 0.7
    integral: Annotated[
        float, _about("How fast the multiplier's logarithm moves, over a budget, at an error of 100%.", ge=0)
    ] = 12.0
    proportional: Annotated[float, _about("The multiplier's term in that error itself.", ge=0)] = 0.1
    derivative: Annotated[float, _about("Its term in the rise of that error.", ge=0)] = 0.0
    check_share: Annotated[
        float, _about("Share of the steps that measure the cost without exploration.", ge=0, le=0.9)
    ] = 0.1


class HindsightConfig(Section):
    ratio: Annotated[
        Share, _about("Share of replayed steps whose goal becomes one that was reached later, or its schedule.")
    ] = 0.0
    noise: Annotated[Amount, _about("Radius of a ball in which such a goal is moved, or its schedule.")] = 0.0
    reward_index: Annotated[
        int | None, _about("The goal's component of a reward that is a vector. The agent earns their sum.", ge=0)
    ] = None


class PPOConfig(Section):
    clip_ratio: Annotated[float, _about("How far the probability ratio may leave 1.", gt=0, lt=1)] = 0.2
    gae_lambda: Annotated[float, _about("Lambda of the advantage estimate.", ge=0, le=1)] = 0.95
    value_coef: Annotated[
        float | None, _about("Weight of the value loss; by default 2 if the observation is predicted, else 0.3.", ge=0)
    ] = None
    entropy_coef: Annotated[
        float | None,
        _about(
            "Weight of the entropy bonus; by default 0.01, at first 0.04 on categories, and 0.02 to 0 for a `Box`.",
            ge=0,
        ),
    ] = None
    epochs: Annotated[int, _about("Passes over each rollout.", ge=1, le=1000)] = 4
    replay_steps: Annotated[int, _about("Most recent steps that the value and the model replay; 0 for none.", ge=0)] = (
        12_000
    )
    dual_clip: Annotated[float | None, _about("Largest ratio that counts where the advantage is negative.", gt=1)] = (
        None
    )
    value_clip: Annotated[
        float | None, _about("How far a value may move in a round, in deviations of the return.", gt=0)
    ] = None
    target_kl: Annotated[float | None, _about("A round ends once its KL passes this.", gt=0)] = None


class Config(Section):
    algo: Annotated[
        str, _about("The algorithm whose defaults these began as. It is chosen by the argument `algo`.")
    ] = "unizero"
    discount: Annotated[float, _about("Discount of future rewards.", ge=0, le=1)] = 0.995
    num_envs: Annotated[int, _about("Environments collecting side by side.", ge=1, le=4096)] = 4
    collect_with_pure_policy: Annotated[bool, _about("Skip the search and learn by PPO.")] = False
    eval_with_pure_policy: Annotated[bool, _about("Evaluate and act without the search.")] = False
    env_kwargs: Annotated[dict[str, Any], _about("Keyword arguments of the environment.")] = {}
    device: Annotated[
        str, _about("The torch device; `auto` is a GPU for a model of over 1M weights, and else the CPU.")
    ] = "auto"
    threads: Annotated[
        int | None,
        _about("Cores for learning; by default 1 for a model of up to 1M weights, and else all.", ge=1, le=1024),
    ] = None
    env_workers: Annotated[
        int | None,
        _about("Processes that step environments; by default used for slow ones.", ge=0, le=1024),
    ] = None
    checkpoint_every: Annotated[int, _about("Environment steps between checkpoints.", ge=1)] = 10_000
    eval_every: Annotated[
        int | None,
        _about("Steps between evaluations, 0 for none; by default five a budget, with a `run_dir`.", ge=0),
    ] = None
    eval_episodes: Annotated[int, _about("Episodes in such an evaluation.", ge=1, le=100_000)] = 10
    eval_opponent: Annotated[
        str, _about("In a game of two players: `random`, `perfect`, or `mcts:N` for N simulations.")
    ] = "random"
    eval_max_steps: Annotated[
        int, _about("Where an evaluation cuts an episode, if the environment has no time limit.", ge=1)
    ] = 10_000
    observation: ObservationConfig = Field(default_factory=ObservationConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    learn: LearnConfig = Field(default_factory=LearnConfig)
    search: SearchConfig = Field(default_factory=SearchConfig)
    replay: ReplayConfig = Field(default_factory=ReplayConfig)
    ppo: PPOConfig = Field(default_factory=PPOConfig)
    critic: CriticConfig = Field(default_factory=CriticConfig)
    actor: ActorConfig = Field(default_factory=ActorConfig)
    constraint: ConstraintConfig = Field(default_factory=ConstraintConfig)
    hindsight: HindsightConfig = Field(default_factory=HindsightConfig)

    @field_validator("env_kwargs")
    @classmethod
    def _can_be_stored(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            kwargs = _with_tuples(kwargs)
            for name, value in kwargs.items():
                if (stored := _with_tuples(json.loads(json.dumps(_without_tuples(value))))) != value:
                    raise ValueError(f"a file would turn {name}={value!r} into {stored!r}")
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"{error}; build the environment in a callable instead") from None
        return kwargs

    @field_serializer("env_kwargs")
    def _for_json(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        return _without_tuples(kwargs)


def _without_tuples(value: Any) -> Any:
    """JSON would turn a tuple into a list."""
    if isinstance(value, dict):
        return {key: _without_tuples(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        parts = [*map(_without_tuples, value)]
        return {TUPLE_KEY: parts} if isinstance(value, tuple) else parts
    return value


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        parts = {key: _with_tuples(part) for key, part in value.items()}
        return tuple(parts[TUPLE_KEY]) if parts.keys() == {TUPLE_KEY} else parts
    return [*map(_with_tuples, value)] if isinstance(value, list) else value
