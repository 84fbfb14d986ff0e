"""Tianshou: masked DQN on the Gymnasium env."""

import gymnasium
import numpy as np
import torch
from task import ENV_ID, RULES, must_beat_random
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net


def make_env():
    env = gymnasium.make(ENV_ID, opponents="random", reward="score", illegal="raise", **RULES)
    # Tianshou looks for the mask beside the observation, under these two names.
    mask = gymnasium.spaces.Box(0, 1, (env.action_space.n,), bool)
    return gymnasium.wrappers.TransformObservation(
        env,
        lambda seen: {"obs": seen, "mask": env.unwrapped.action_masks()},
        gymnasium.spaces.Dict(obs=env.observation_space, mask=mask),
    )


torch.manual_seed(0)
np.random.seed(0)  # noqa: NPY002 (Tianshou explores with NumPy's global generator.)
env, envs = make_env(), DummyVectorEnv([make_env] * 16)
net = Net(
    state_shape=env.observation_space["obs"].shape,
    action_shape=env.action_space.n,
    hidden_sizes=[128],
)
policy = DiscreteQLearningPolicy(
    model=net, action_space=env.action_space, eps_training=0.3, eps_inference=0.05
)
algorithm = DQN(
    policy=policy,
    optim=AdamOptimizerFactory(lr=2e-3),
    gamma=0.9,
    n_step_return_horizon=3,
    target_update_freq=50,
)
collector = Collector(algorithm, envs, VectorReplayBuffer(60_000, 16), exploration_noise=True)
algorithm.run_training(
    OffPolicyTrainerParams(
        training_collector=collector,
        max_epochs=1,
        epoch_num_steps=60_000,
        collection_step_num_env_steps=160,
        update_step_num_gradient_steps_per_sample=0.05,
        batch_size=256,
        show_progress=False,
    )
)


def act(seen, masks):
    batch = Batch(obs=Batch(obs=seen, mask=masks), info={})
    return policy.add_exploration_noise(policy(batch).act, batch)


must_beat_random(act)
