"""AgileRL: masked PPO on the Gymnasium vector env."""

import os

# AgileRL imports wandb and Hugging Face's hub. Neither may contact a server.
os.environ |= {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false", "HF_HUB_OFFLINE": "1"}

import gymnasium
import numpy as np
import torch
from agilerl.algorithms import PPO
from agilerl.rollouts import collect_rollouts
from task import ENV_ID, RULES, must_beat_random

ENVS = 64

torch.manual_seed(0)
np.random.seed(0)  # noqa: NPY002 (AgileRL shuffles with NumPy's global generator.)
envs = gymnasium.make_vec(
    ENV_ID,
    ENVS,
    autoreset_mode="SameStep",  # AgileRL's rollouts have no step that only restarts a game.
    opponents="random",
    reward="score",
    illegal="raise",
    **RULES,
)
ppo = PPO(
    envs.single_observation_space,
    envs.single_action_space,
    net_config={"latent_dim": 64, "encoder_config": {"hidden_size": [128]}},
    num_envs=ENVS,
    learn_step=32 * ENVS,
    batch_size=256,
    lr=2e-3,
    gamma=0.95,
    share_encoders=False,
    # With GAE, AgileRL 2.58 ends each episode one step early, which hides a last reward from the
    # moves that led to it. Its Monte Carlo returns are right.
    rollout_buffer_config={"use_gae": False},
)
seen, info = envs.reset(seed=0)
done, scores = np.zeros(ENVS), np.zeros(ENVS)
for _ in range(40):
    _, seen, done, scores, info = collect_rollouts(
        ppo, envs, last_obs=seen, last_done=done, last_scores=scores, last_info=info
    )
    ppo.learn()

must_beat_random(lambda seen, masks: ppo.get_action(seen, masks)[0])
