import copy
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.env_util import make_vec_env

import dicegym
from dicegym.envs import qwixx_v0, snowman_v0
from dicegym.train.sb3.masked_a2c import MaskableA2C
from dicegym.train.sb3.masked_dqn import MaskableDQN
from tabletop import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*cut off", "ignore:.*writes no agent file")

SOLO = {
    "game": "qwixx",
    "rules": {"num_players": 1},
    "num_envs": 128,
    "steps": 40_000,
    "evaluation": {"games": 500, "times": 1, "regret": False},
}


@pytest.mark.parametrize("algorithm", ["maskable-a2c", "maskable-dqn"])
def test_a_masked_algorithm_beats_random_with_legal_moves_only(tmp_path, algorithm):
    rules = {"num_players": 1, "illegal": "raise"}
    sooner = {"target_update_interval": 2000, "learning_starts": 2000}
    own = {"algorithm": algorithm, "hyperparameters": sooner if "dqn" in algorithm else {}}
    result = dicegym.train.run(SOLO | own | {"rules": rules}, tmp_path)
    trained, random = (
        dicegym.match("qwixx", [a], 2000, **rules).agents[0] for a in (tmp_path, "random")
    )
    assert trained.mean_score > random.mean_score + 15
    assert result["illegal_rate"] == 0


@pytest.mark.filterwarnings("ignore:.*illegal")
@pytest.mark.parametrize("algorithm", ["ppo", "stable_baselines3:A2C"])
def test_an_unmasked_algorithm_reports_its_illegal_rate_and_plays_as_trained(tmp_path, algorithm):
    result = dicegym.train.run(SOLO | {"algorithm": algorithm, "steps": 4096}, tmp_path)
    assert result["illegal_rate"] > 0.5
    assert any("the trained agent chose illegal" in each for each in result["warnings"])
    assert dicegym.match("qwixx", [tmp_path], 100).agents[0].illegal > 0


def test_dqn_plays_itself(tmp_path):
    config = {
        "game": "snowman",
        "rules": {"illegal": "raise", "max_cycles": 20},
        "opponents": "self",
    }
    config |= {
        "algorithm": "maskable-dqn",
        "steps": 12_000,
        "evaluation": {"games": 10, "times": 1},
    }
    assert dicegym.train.run(config, tmp_path)["status"] == "finished"


def test_dqns_target_looks_at_the_legal_actions_of_the_next_state_only():
    env = snowman_v0.parallel_env(max_cycles=6)
    venv = dicegym.to_sb3(partial(snowman_v0.parallel_env, max_cycles=6), 8, seed=0)
    model = MaskableDQN("MlpPolicy", venv, buffer_size=800, learning_starts=10**6, seed=0).learn(
        400
    )
    joined = model.replay_buffer.sample(300).next_observations
    assert model.replay_buffer.timeouts.any()
    allowed = model.q_net_target(joined).detach().numpy() > -1e7
    height = joined[:, env.observation_layout["height"]].numpy()[:, 0] == 1
    forced = allowed.sum(1) == 1
    assert np.array_equal(allowed[~forced, 41], height[~forced])  # Unstacking needs a stack.
    assert 0 < height[~forced].mean() < 1


def test_without_masks_maskable_a2c_takes_a2cs_step():
    settings = {"learning_rate": 0.01, "seed": 0, "n_steps": 8}
    theirs = A2C("MlpPolicy", make_vec_env("CartPole-v1", 4), use_rms_prop=False, **settings)
    start = copy.deepcopy(theirs.policy.state_dict())
    theirs.learn(32)
    ours = MaskableA2C("MlpPolicy", make_vec_env("CartPole-v1", 4), **settings)
    ours.learn(32, use_masking=False)
    for name, weights in ours.policy.state_dict().items():
        assert torch.allclose(weights, theirs.policy.state_dict()[name], atol=1e-4)
    assert not torch.allclose(start["action_net.bias"], ours.policy.action_net.bias, atol=1e-3)


def test_an_algorithm_without_sb3_is_entered_by_its_import_path(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    result = dicegym.train.run(
        SOLO | {"algorithm": "own_algorithm:train", "steps": 100_000}, tmp_path
    )
    assert result["status"] == "finished"
    assert result["evaluation"]["mean_score"] > 60
    assert len((tmp_path / "metrics.csv").read_text().splitlines()) > 3


@pytest.mark.parametrize("rate", [0, 0.25, 1])
def test_dqn_explores_among_the_legal_actions_as_often_as_its_rate_says(rate):
    venv = dicegym.to_sb3(snowman_v0.parallel_env, 1)
    model = MaskableDQN("MlpPolicy", venv, buffer_size=10, seed=0)
    model.exploration_rate = rate
    seen, masks = venv.reset().repeat(4000, 0), np.tile(np.arange(42) < 5, (4000, 1))
    best, _ = model.predict(seen, deterministic=True, action_masks=masks)
    played, _ = model.predict(seen, deterministic=False, action_masks=masks)
    assert played.max() < 5
    assert np.mean(played != best) == pytest.approx(rate * 4 / 5, abs=0.03)


def test_dqns_agent_file_plays_its_best_action_even_in_snowman(tmp_path):
    config = {"game": "snowman", "algorithm": "maskable-dqn", "steps": 16, "num_envs": 16}
    dicegym.train.run(config | {"evaluation": {"games": 2, "times": 1}}, tmp_path)
    venv = dicegym.to_sb3(snowman_v0.parallel_env, 50, seed=0)
    seen, masks = venv.reset(), venv.action_masks()
    model = MaskableDQN.load(max(tmp_path.glob("checkpoints/*.zip")))
    best = np.eye(42)[model.predict(seen, action_masks=masks)[0]]
    assert np.array_equal(dicegym.load_agent(tmp_path, "snowman").probabilities(seen, masks), best)


@pytest.mark.parametrize("setting", [{"n_steps": 3}, {"replay_buffer_class": NStepReplayBuffer}])
def test_dqn_refuses_a_buffer_that_it_would_not_use(setting):
    with pytest.raises(dicegym.InputError, match="its own replay buffer"):
        MaskableDQN("MlpPolicy", dicegym.to_sb3(snowman_v0.parallel_env, 1), **setting)


def test_dqns_policy_keeps_to_legal_actions_without_its_model():
    model = MaskableDQN("MlpPolicy", dicegym.to_sb3(qwixx_v0.parallel_env, 1), buffer_size=10)
    with warnings.catch_warnings(action="ignore"):  # That a policy knows of no VecNormalize.
        pair = [dicegym.match("qwixx", [agent, "random"], 10) for agent in (model, model.policy)]
    assert np.array_equal(pair[0].scores, pair[1].scores)
    assert pair[1].agents[0].illegal == 0
