"""SuperSuit's observation wrappers, on AEC and Parallel envs, its vector env, and training."""

import warnings

import numpy as np
import supersuit
from pettingzoo.test import api_test, parallel_api_test
from sb3_contrib import MaskablePPO
from task import MODULE, RULES

import dicegym

WRAPPERS = [
    lambda env: supersuit.normalize_obs_v0(env, env_min=0, env_max=1),
    lambda env: supersuit.frame_stack_v2(env, 2),
    lambda env: supersuit.agent_indicator_v0(env),
    lambda env: supersuit.dtype_v0(env, np.float64),
]


def make_env(face=MODULE.parallel_env, wrappers=WRAPPERS):
    env = face(
        mask_in="info", reward="score", illegal="raise", **RULES
    )  # The wrappers need a plain vector.
    for wrap in wrappers:
        env = wrap(env)
    return env


for wrapper in WRAPPERS:
    api_test(make_env(MODULE.env, [wrapper]), 100)
    parallel_api_test(make_env(MODULE.parallel_env, [wrapper]), 100)


def copies_of(env):
    return supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), 8)


def different_games(envs, **seed):
    envs.reset(**seed)
    return len({env.par_env.unwrapped.snapshot().states.tobytes() for env in envs.vec_envs})


env = make_env()
assert copies_of(env).metadata["render_fps"] == env.unwrapped.metadata["render_fps"]
assert different_games(copies_of(env)) == 8
env.reset(seed=1)  # From here on, copies share its dice until they are seeded.
assert different_games(copies_of(env), seed=0) == 8
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    assert different_games(copies_of(env)) == 1
assert any("same dice" in str(warning.message) for warning in caught)

venv = dicegym.to_sb3(make_env, 32, opponents="heuristic", seed=0)
model = MaskablePPO("MlpPolicy", venv, n_steps=32, batch_size=256, n_epochs=2).learn(3000)
print(f"Trained for {model.num_timesteps} steps on observations of {venv.observation_space.shape}")
