import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.train import IPPO, MMD
from harness import completed, load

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


@pytest.mark.slow
def test_it_settles_near_a_mixed_equilibrium_where_plain_self_play_cycles():
    assert exploitability(EQUILIBRIUM[None]) == 0
    plain = last_policies(IPPO, 0, ent_coef=0)
    assert exploitability(plain).mean() > 0.3
    favorites = (plain / EQUILIBRIUM).argmax(1)
    assert {*np.diff(favorites) % 3} == {0, 1}  # Each gives way to the one that beats it.
    magnetic = last_policies(MMD, 0, ent_coef=0.5, final_ent_share=0.2)
    assert exploitability(magnetic).mean() < 0.08
    assert magnetic.mean(0) == pytest.approx(EQUILIBRIUM, abs=0.08)


def test_the_kl_penalty_shortens_an_update_and_survives_a_checkpoint(tmp_path):
    moved = []
    for kl_coef in (0, 20):
        venv = dicegym.to_sb3(qwixx_v0.parallel_env, 8, learners="all")
        model = MMD("MlpPolicy", venv, kl_coef=kl_coef, n_epochs=10, clip_range=9, seed=0).learn(1)
        moved.append(model.logger.name_to_value["train/approx_kl"])
    assert moved[1] < moved[0] / 2
    model.save(tmp_path / "model")
    assert MMD.load(tmp_path / "model").kl_coef == 20
    with pytest.raises(dicegym.InputError, match="kl_coef"):
        MMD("MlpPolicy", venv, kl_coef=-1)


def test_its_self_play_has_no_past_selves_unless_they_are_asked_for():
    def past_share(*settings):
        return completed(
            load({"game": "snowman", "algorithm": "MMD"}, settings)
        ).self_play.past_share

    assert past_share() == past_share("self_play.pool_size=3") == 0
    assert past_share("self_play.past_share=0.25") == past_share("algorithm=ippo") == 0.25
