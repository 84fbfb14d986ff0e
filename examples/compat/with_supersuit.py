"""SuperSuit's observation wrappers, on both faces, and training through them."""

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
    )  # They need a plain vector.
    for wrap in wrappers:
        env = wrap(env)
    return env


for wrapper in WRAPPERS:
    api_test(make_env(MODULE.env, [wrapper]), 100)
    parallel_api_test(make_env(MODULE.parallel_env, [wrapper]), 100)

venv = dicegym.to_sb3(make_env, 32, opponents="heuristic", seed=0)
model = MaskablePPO("MlpPolicy", venv, n_steps=32, batch_size=256, n_epochs=2).learn(3000)
print(f"Trained for {model.num_timesteps} steps on observations of {venv.observation_space.shape}")
