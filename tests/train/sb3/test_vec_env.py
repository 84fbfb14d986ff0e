import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.classic.tictactoe import tictactoe
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.distributions import MaskableCategorical
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor, VecNormalize

import dicegym
from dicegym.agents.neural.network import read_agent
from dicegym.envs import qwixx_v0
from dicegym.envs.stepping.engine import Engine
from dicegym.train import NetworkPolicy, SelfPlay
from dicegym.train.export.sb3_weights import export
from tabletop import GYMNASIUM, MODULES, PLAYER_COUNTS, SMALL, fixed_choice
from wrappers_for_tests import Doubled


def trajectory(venv, steps):
    course = [venv.reset()]
    for step in range(steps):
        masks = get_action_masks(venv)
        seen, rewards, dones, infos = venv.step(
            np.array([fixed_choice(mask, step) for mask in masks])
        )
        for info in infos:
            info.get("episode", {}).pop("t", None)
        course.append((masks, seen, rewards, dones, tuple(infos)))
    return course


@pytest.mark.filterwarnings("ignore:.*illegal")
@pytest.mark.parametrize(("game", "players"), PLAYER_COUNTS)
def test_sb3s_checker_passes(game, players):
    check_env(gymnasium.make(GYMNASIUM[game], num_players=players).unwrapped)


@pytest.mark.parametrize("api", ["parallel_env", "env"])
@pytest.mark.parametrize(
    ("game", "rules", "opponents"),
    [
        ("qwixx", {"num_players": 1}, "heuristic"),
        ("qwixx", {"num_players": 3, "reward": "margin", "features": "raw"}, ["random", "ppo"]),
        ("snowman", {**SMALL, "max_cycles": 14, "mask_in": "info"}, {"random": 1, "heuristic": 2}),
    ],
)
def test_the_batched_short_cut_gives_the_trajectories_of_single_envs(api, game, rules, opponents):
    make_env = partial(getattr(MODULES[game], api), **rules)
    batched, single = (
        dicegym.to_sb3(make_env, 5, opponents, 3, engine=e) for e in ("auto", "pettingzoo")
    )
    assert [isinstance(venv.backend, Engine) for venv in (batched, single)] == [True, False]
    course = trajectory(batched, 80)
    assert sum(step[3].sum() for step in course[1:]) >= 5
    assert data_equivalence(course, trajectory(single, 80))


def test_a_slot_holds_one_players_own_game_to_its_loss():
    env = gymnasium.make("dicegym/Qwixx-v0")
    seen, _ = env.reset(seed=3, options={"slot": 1})
    first, *steps = trajectory(dicegym.to_sb3(qwixx_v0.parallel_env, 2, "heuristic", 3), 60)
    assert np.array_equal(first[1], seen)
    for number, (masks, _, rewards, dones, _) in enumerate(steps):
        seen, reward, over, _, _ = env.step(fixed_choice(masks[1], number))
        assert (rewards[1], dones[1]) == (reward, over)
        if over:
            break
    infos = steps[number][-1]
    assert np.array_equal(infos[1]["terminal_observation"], seen)
    assert infos[1]["episode"] == {"r": -1, "l": number + 1}
    assert infos[1]["TimeLimit.truncated"] is False


def test_a_users_wrapper_applies_to_the_learner_and_not_to_built_in_opponents():
    bare = partial(qwixx_v0.parallel_env, reward="score", mask_in="info")
    plain, wrapped = (
        trajectory(dicegym.to_sb3(make, 3, "ppo", 0), 40)
        for make in (bare, lambda: Doubled(bare()))
    )
    for (_, seen, rewards, *_), (_, twice, doubled, *_) in zip(plain[1:], wrapped[1:], strict=True):
        assert np.array_equal(np.tile(seen, 2), twice)
        assert np.array_equal(2 * rewards, doubled)


def test_masks_survive_sb3s_wrappers_and_subprocesses():
    venv = VecNormalize(
        VecMonitor(dicegym.to_sb3(partial(qwixx_v0.env, illegal="raise"), 4, "self"))
    )
    model = MaskablePPO("MlpPolicy", venv, n_steps=16, batch_size=32, n_epochs=1)
    model.learn(200, callback=SelfPlay(refresh_every=1))
    assert dicegym.match("qwixx", [model, "random"], 10, illegal="raise").games == 10
    start_method = "fork" if sys.platform == "linux" else "spawn"
    workers = SubprocVecEnv([partial(gymnasium.make, "dicegym:dicegym/Qwixx-v0")], start_method)
    workers.reset()
    assert get_action_masks(workers).shape == (1, 45)
    workers.close()


def test_in_other_games_the_learners_seat_rotates_and_it_sees_its_losses():
    venv = dicegym.to_sb3(tictactoe.env, 4, "random", seed=0)
    first, *steps = trajectory(venv, 40)
    assert first.sum(1).tolist() == [0, 1, 0, 1]
    starts = [seen[0].sum() for _, seen, _, dones, _ in steps if dones[0]]
    assert starts[:4] == [1, 0, 1, 0]
    assert {-1, 1} <= {reward for _, _, rewards, _, _ in steps for reward in rewards}


def test_self_play_seats_the_current_policy_and_past_selves():
    venv = dicegym.to_sb3(qwixx_v0.parallel_env, 16, "self")
    model = MaskablePPO("MlpPolicy", venv, n_steps=8, batch_size=64, n_epochs=1, learning_rate=0.01)
    callback = SelfPlay(refresh_every=1, snapshot_every=256, pool_size=3)
    model.learn(1500, callback=callback)
    callback.on_rollout_start()
    seated, seen = [agent.source for agent in venv.view.dispatcher.table.agents], venv.reset()
    current = export(model, game="qwixx", greedy=False).scores(seen)
    assert (len(callback.pool), len(seated)) == (3, 3)
    assert [np.array_equal(agent.scores(seen), current) for agent in seated] == [True, False, False]


def test_self_play_without_its_callback_is_refused():
    with pytest.raises(dicegym.InputError, match="SelfPlay"):
        trajectory(dicegym.to_sb3(qwixx_v0.parallel_env, 2, "self"), 1)


@pytest.mark.parametrize(
    ("game", "architecture"),
    [("qwixx", None), ("qwixx", "qwixx-rows"), ("snowman", "snowman-dice")],
)
def test_an_exported_agent_has_the_models_probabilities(tmp_path, game, architecture):
    venv = dicegym.to_sb3(MODULES[game].parallel_env, 32, seed=0)
    own = {"architecture": architecture, "layout": MODULES[game].env().observation_layout}
    policy, keywords = (NetworkPolicy, own) if architecture else ("MlpPolicy", {})
    model = MaskablePPO(policy, venv, n_steps=8, learning_rate=0.01, policy_kwargs=keywords, seed=0)
    model.learn(256).save(tmp_path / "model")
    export(model, game=game, greedy=False).save(tmp_path / "agent.npz")
    seen, masks = venv.reset(), venv.action_masks()
    live = dicegym.load_agent(
        MaskablePPO.load(tmp_path / "model"), game, greedy=False
    ).probabilities(seen, masks)
    assert read_agent(tmp_path / "agent.npz").probabilities(seen, masks) == pytest.approx(
        live, abs=1e-5
    )
    assert np.abs(live - masks / masks.sum(1, keepdims=True)).max() > 0.05


def test_the_fast_distribution_is_sb3s():
    venv = dicegym.to_sb3(qwixx_v0.parallel_env, 1)
    own = {"architecture": "qwixx-rows", "layout": qwixx_v0.env().observation_layout}
    policy = MaskablePPO(NetworkPolicy, venv, policy_kwargs=own, seed=0).policy
    logits, masks = torch.randn(45).repeat(20_000, 1), np.tile(np.arange(45) % 9 == 4, (20_000, 1))
    ours, theirs = (
        policy._get_action_dist_from_latent(logits),
        MaskableCategorical(logits=logits, masks=masks),
    )
    ours.apply_masking(masks)
    drawn = ours.sample()
    assert np.bincount(drawn, minlength=45) / 20_000 == pytest.approx(
        theirs.probs[0].numpy(), abs=0.012
    )
    assert torch.allclose(ours.log_prob(drawn), theirs.log_prob(drawn), atol=1e-5)
    assert torch.allclose(ours.entropy(), theirs.entropy(), atol=1e-5)
