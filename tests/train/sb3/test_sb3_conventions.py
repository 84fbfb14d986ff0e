"""`IPPO` and the envs keep to what SB3's users expect."""

import warnings
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.train import IPPO, NetworkPolicy

SMALL = {"n_steps": 4, "batch_size": 16, "seed": 0}


def venv(learners="one"):
    return dicegym.to_sb3(qwixx_v0.parallel_env, 4, learners=learners)


def weights_of(model):
    return torch.cat([weights.detach().flatten() for weights in model.policy.parameters()])


@pytest.mark.parametrize(("writer", "reader"), [(IPPO, MaskablePPO), (MaskablePPO, IPPO)])
def test_each_goes_on_learning_from_the_others_file(tmp_path, writer, reader):
    (first := writer("MlpPolicy", venv(), **SMALL).learn(32)).save(tmp_path / "model.zip")
    model = reader.load(tmp_path / "model.zip", venv())
    assert weights_of(model).equal(weights_of(first))
    assert 0 < (weights_of(model.learn(32)) - weights_of(first)).abs().max() < 1


def test_the_progress_bar_counts_steps_and_callbacks_and_logs_get_the_usual_names(monkeypatch):
    class Bar:
        def __init__(self, total):
            self.total, self.n = total, 0
            bars.append(self)

        def update(self, count):
            self.n += count

        refresh = close = lambda self: None

    class Spy(callbacks.BaseCallback):
        def _on_step(self):
            for name in ("obs_tensor", "actions", "values", "log_probs", "rewards", "new_obs"):
                assert len(self.locals[name]) == 8
            return True

    bars = []
    monkeypatch.setattr(callbacks, "tqdm", Bar)
    model = IPPO("MlpPolicy", venv("all"), **SMALL).learn(100, Spy(), progress_bar=True)
    assert [bar.n for bar in bars] == [100]
    usual = MaskablePPO("MlpPolicy", venv(), **SMALL).learn(16).logger.name_to_value
    assert model.logger.name_to_value.keys() == usual.keys()


@pytest.mark.parametrize("change", ["no bias", "another width", "another activation"])
def test_a_policy_that_was_changed_by_hand_is_run_by_torch(change):
    shape = {"architecture": "qwixx-rows", "layout": qwixx_v0.parallel_env().observation_layout}
    model = IPPO(NetworkPolicy, venv("all"), policy_kwargs=shape | {"widths": [4, 4]}, **SMALL)
    ops = model.policy.mlp_extractor.ops
    if change == "no bias":
        model.policy.value_net.bias = None
    elif change == "another width":
        ops.layers["critic"] = torch.nn.Linear(ops.layers["critic"].in_features, 2)
        model.policy.value_net = torch.nn.Linear(2, 1)
    else:
        ops._activation = torch.nn.Tanh()

    class Check(callbacks.BaseCallback):
        def _on_step(self):
            values = self.locals["values"]
            expected = self.model.policy.predict_values(self.locals["obs_tensor"]).detach()
            assert torch.allclose(values[values.isfinite()], expected[values.isfinite()], atol=1e-5)
            return True

    model.learn(32, Check())


def test_stock_ppo_on_many_envs_gets_one_warning_which_names_the_masked_one():
    envs = make_vec_env(partial(gymnasium.make, "dicegym/Qwixx-v0"), 10)
    with warnings.catch_warnings(record=True, action="always") as caught:
        PPO("MlpPolicy", envs, n_steps=4, batch_size=40, n_epochs=1).learn(40)
    (warning,) = [str(each.message) for each in caught if "illegal" in str(each.message)]
    assert "MaskablePPO" in warning


def test_a_wrapper_that_drops_the_mask_leaves_the_games_own():
    class NoInfos(BaseParallelWrapper):
        def reset(self, seed=None, options=None):
            seen, infos = self.env.reset(seed=seed, options=options)
            return seen, {agent: {} for agent in infos}

    plain = partial(qwixx_v0.parallel_env, mask_in="info")
    venvs = [dicegym.to_sb3(make, 3, seed=0) for make in (plain, lambda: NoInfos(plain()))]
    for each in venvs:
        each.reset()
    assert np.array_equal(*(each.action_masks() for each in venvs))
