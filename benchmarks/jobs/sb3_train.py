"""Train Stable-Baselines3. Keys: `env`, `steps`, `seed`, `preset`, and those of `protocol.Run`."""

# ruff: noqa: C408

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from benchmarks.jobs.protocol import Run, serve


class GridFeatures(BaseFeaturesExtractor):
    """One 3x3 convolution and one dense layer: SB3's own CNN needs images larger than MinAtar's 10x10."""

    def __init__(self, space: gym.spaces.Box):
        super().__init__(space, features_dim=128)
        height, width, channels = space.shape
        dense = nn.Linear(16 * (height - 2) * (width - 2), self.features_dim)
        self.layers = nn.Sequential(nn.Conv2d(channels, 16, 3), nn.ReLU(), nn.Flatten(), dense, nn.ReLU())

    def forward(self, grid):
        return self.layers(grid.permute(0, 3, 1, 2))


# The values are RL Zoo's, with constant rates and clip ranges. It has none for MinAtar, which takes Atari's.
# fmt: off
PRESETS = {
    "ppo_default": dict(algo=sb3.PPO),
    "ppo_normalised": dict(algo=sb3.PPO, normalise=True),
    "ppo_lander": dict(
        algo=sb3.PPO, envs=16, n_steps=1024, batch_size=64, n_epochs=4, gamma=0.999, gae_lambda=0.98,
        ent_coef=0.01,
    ),
    "dqn_lander": dict(
        algo=sb3.DQN, learning_rate=6.3e-4, batch_size=128, buffer_size=50_000, learning_starts=0,
        target_update_interval=250, train_freq=4, gradient_steps=-1, exploration_steps=12_000,
        exploration_final_eps=0.1, policy_kwargs=dict(net_arch=[256, 256]),
    ),
    "ppo_cartpole": dict(
        algo=sb3.PPO, envs=8, n_steps=32, batch_size=256, n_epochs=20, gamma=0.98, gae_lambda=0.8,
        learning_rate=1e-3,
    ),
    "ppo_minatar": dict(
        algo=sb3.PPO, envs=8, n_steps=128, batch_size=256, n_epochs=4, learning_rate=2.5e-4, clip_range=0.1,
        ent_coef=0.01, policy_kwargs=dict(features_extractor_class=GridFeatures, net_arch=[]),
    ),
    "ppo_hopper": dict(
        algo=sb3.PPO, normalise=True, n_steps=512, batch_size=32, n_epochs=5, gamma=0.999, gae_lambda=0.99,
        learning_rate=9.80828e-5, ent_coef=0.00229519, max_grad_norm=0.7, vf_coef=0.835671,
        policy_kwargs=dict(log_std_init=-2, ortho_init=False, activation_fn=nn.ReLU, net_arch=[256, 256]),
    ),
    "sac_pendulum": dict(algo=sb3.SAC, learning_rate=1e-3),
    "sac_hopper": dict(algo=sb3.SAC, learning_starts=10_000),
}
# fmt: on


def make_env(env_id: str) -> gym.Env:
    if env_id.startswith("MinAtar/") and env_id not in gym.registry:
        import minatar.gym

        minatar.gym.register_envs()
    if env_id.startswith("popgym-"):
        import popgym  # noqa: F401
    return gym.make(env_id)


def greedy_returns(model, env_id: str, episodes: int, seed: int) -> np.ndarray:
    """Play all the episodes side by side, with one call of the policy a step."""
    envs = [make_env(env_id) for _ in range(episodes)]
    playing = {i: env.reset(seed=seed + i)[0] for i, env in enumerate(envs)}
    normaliser = model.get_vec_normalize_env()
    returns = np.zeros(episodes)
    while playing:
        batch = np.stack(list(playing.values()))
        actions, _ = model.predict(normaliser.normalize_obs(batch) if normaliser else batch, deterministic=True)
        for i, action in zip(list(playing), actions, strict=True):
            playing[i], reward, terminated, truncated, _ = envs[i].step(action)
            returns[i] += reward
            if terminated or truncated:
                del playing[i]
    return returns


class Observer(BaseCallback):
    def __init__(self, run: Run, evaluate):
        super().__init__()
        self.run, self.evaluate = run, evaluate

    def _on_rollout_start(self) -> None:
        # SB3 has no hook after an update; the start of the next rollout is the same moment.
        self.run.observe(self.model.num_timesteps, self.evaluate)

    def _on_step(self) -> bool:
        return not self.run.solved


def measure(job: dict) -> dict:
    run = Run(job)
    settings = dict(PRESETS[job["preset"]])
    algo = settings.pop("algo")
    envs = make_vec_env(lambda: make_env(job["env"]), settings.pop("envs", 1), seed=job["seed"])
    if settings.pop("normalise", False):
        envs = VecNormalize(
            envs, norm_obs=isinstance(envs.observation_space, gym.spaces.Box), gamma=settings.get("gamma", 0.99)
        )
    if "exploration_steps" in settings:
        # SB3 takes a share of the budget, and ours is larger than the one RL Zoo tuned for.
        settings["exploration_fraction"] = settings.pop("exploration_steps") / job["steps"]
    model = algo("MlpPolicy", envs, seed=job["seed"], device="cpu", **settings)

    def evaluate(episodes: int, seed: int) -> np.ndarray:
        return greedy_returns(model, job["env"], episodes, seed)

    model.learn(job["steps"], callback=Observer(run, evaluate))
    run.observe(model.num_timesteps, evaluate)
    result = run.summary(model.num_timesteps)
    if "stop_at" not in job:
        result["score"] = run.final_score(evaluate)
    return result


if __name__ == "__main__":
    serve(measure)
