"""A matrix game with a mixed equilibrium, in which plain self-play cycles."""

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule

import dicegym

PAYOFFS = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]]) / 2
"""Rock, paper, scissors, in which rock's win counts double."""
EQUILIBRIUM = np.array([0.25, 0.5, 0.25])
NOTHING = np.ones(1, np.float32)


class MatrixGame(ParallelEnv):
    metadata = {"name": "matrix"}  # noqa: RUF012
    render_mode = None
    possible_agents = ("row", "column")

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def reset(self, seed=None, options=None):
        self.agents, self.left = list(self.possible_agents), 50
        return self.each(NOTHING), self.each({})

    def step(self, actions):
        won, self.left = PAYOFFS[actions["row"], actions["column"]], self.left - 1
        self.agents = self.agents if self.left else []
        ends = self.each(not self.left), self.each(False)
        return self.each(NOTHING), {"row": won, "column": -won}, *ends, self.each({})


class Policies(BaseCallback):
    def _on_training_start(self):
        self.seen = []

    def _on_step(self):
        return True

    def _on_rollout_start(self):
        with torch.no_grad():
            now = self.model.policy.get_distribution(torch.ones(1, 1)).distribution
        self.seen.append(now.probs[0].numpy())


def last_policies(algorithm, seed, **settings):
    model = algorithm(
        "MlpPolicy",
        dicegym.to_sb3(MatrixGame, 8, learners="all"),
        learning_rate=LinearSchedule(1.5, 0.5, 1),
        n_steps=16,
        gamma=0.0,
        policy_kwargs={"net_arch": [], "optimizer_class": torch.optim.SGD},
        seed=seed,
        **settings,
    )
    model.learn(30_000, policies := Policies())
    return np.array(policies.seen[-60:])


def exploitability(policies):
    return (policies @ PAYOFFS.T).max(1)
