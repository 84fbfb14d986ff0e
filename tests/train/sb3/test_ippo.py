import copy
from functools import partial

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize

import dicegym
from dicegym.envs import qwixx_v0, snowman_v0
from dicegym.train import IPPO, NetworkPolicy, SelfPlay
from dicegym.train.config.loading import load
from dicegym.train.sb3.muon import Muon
from tabletop import SHORT
from toy_games.scripted import InTurn, Together

GAMMA, LAMBDA = 0.9, 0.7
SMALL = {"policy_kwargs": {"net_arch": [8]}, "seed": 0}


class Diary(BaseCallback):
    """Each slot's steps, as (observation, had a choice, reward, info if the episode ended)."""

    def _on_training_start(self):
        self.slots, self.rollouts = [[] for _ in range(self.model.n_envs)], []

    def _on_step(self):
        for slot, steps in enumerate(self.slots):
            chose = self.locals["action_masks"][slot].sum() > 1
            info = self.locals["infos"][slot] if self.locals["dones"][slot] else None
            steps.append((self.model._last_obs[slot], chose, self.locals["rewards"][slot], info))
        return True

    def _on_rollout_end(self):
        found = []
        if rollout := copy.deepcopy(self.model.rollout_buffer).finish():
            decisions, advantages, rows = rollout
            found = torch.stack([decisions.values, advantages], 1)[rows].tolist()
        self.rollouts.append((len(self.slots[0]), found))


def plain_advantages(steps, value):
    """For each decision in a slot's steps: when its outcome was known, its value, its advantage."""
    results = []
    for start in (time for time, step in enumerate(steps) if step[1]):
        advantage, weight, known, current, earned = 0, 1, None, value(steps[start][0]), 0
        for time in range(start, len(steps)):
            seen, chose, reward, ending = steps[time]
            if chose and time > start:
                advantage += weight * (earned + GAMMA * value(seen) - current)
                weight, current, earned, known = (
                    weight * GAMMA * LAMBDA,
                    value(seen),
                    0,
                    known or time + 1,
                )
            earned += reward
            if ending:
                last = value(ending["terminal_observation"]) * ending["TimeLimit.truncated"]
                advantage += weight * (earned + GAMMA * last - current)
                known = known or time + 1
                break
        results += [(known, value(steps[start][0]), advantage)] if known else []
    return results


@pytest.mark.parametrize(
    "make_env",
    [
        partial(qwixx_v0.parallel_env, num_players=3, reward="margin", **SHORT),
        partial(snowman_v0.parallel_env, max_cycles=7),
        partial(Together, mask_in="info"),
        partial(InTurn, mask_in="info"),
    ],
)
def test_each_decision_is_learnt_from_once_with_the_advantage_of_a_plain_version(make_env):
    venv, diary = dicegym.to_sb3(make_env, 3, learners="all"), Diary()
    model = IPPO("MlpPolicy", venv, 0.0, n_steps=5, gamma=GAMMA, gae_lambda=LAMBDA, **SMALL)
    model.policy.mlp_extractor.value_net[0].weight.data /= 1 + 999 * (venv.backend.game is None)
    model.learn(100, diary)
    known = {}

    def value(seen):
        if seen.tobytes() not in known:
            known[seen.tobytes()] = model.policy.predict_values(torch.tensor(seen)[None]).item()
        return known[seen.tobytes()]

    before = 0
    for end, found in diary.rollouts:
        every = [row for steps in diary.slots for row in plain_advantages(steps[:end], value)]
        expected = [(value, advantage) for when, value, advantage in every if when > before]
        for column in range(2):
            pair = (sorted(row[column] for row in rows) for rows in (found, expected))
            assert next(pair) == pytest.approx(next(pair), abs=1e-4)
        before = end
    assert len(diary.rollouts) > 2
    assert model.num_timesteps == sum(step[1] for steps in diary.slots for step in steps)


def test_one_forward_pass_serves_the_seats_with_a_choice_and_no_other():
    venv, diary, rows = dicegym.to_sb3(qwixx_v0.parallel_env, 16, learners="all"), Diary(), []
    model = IPPO("MlpPolicy", venv, n_steps=12, **SMALL)
    model.policy.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    model.learn(1, diary)
    assert rows == np.sum([[step[1] for step in steps] for steps in diary.slots], 0).tolist()
    assert max(rows[1::2]) <= 16  # In the color phase only the roller chooses.


def trained(policy, seed, algorithm=IPPO):
    venv = dicegym.to_sb3(qwixx_v0.parallel_env, 16, {"self": 3, "heuristic": 1}, learners="all")
    shape = {"architecture": "qwixx-rows", "layout": qwixx_v0.env().observation_layout}
    shape = shape | {"widths": [8, 8]} if policy != "MlpPolicy" else {}
    model = algorithm(policy, venv, n_steps=8, batch_size=64, policy_kwargs=shape, seed=seed)
    return model.learn(600, callback := SelfPlay(100, 200, past_share=0.5)), callback


@pytest.mark.parametrize("policy", ["MlpPolicy", NetworkPolicy])
def test_a_seed_gives_the_same_weights_twice(policy):
    first, again, other = (trained(policy, s)[0].policy.parameters_to_vector() for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_empty_subclasses_train_the_same_weights_as_their_bases():
    class SamePolicy(NetworkPolicy):
        pass

    class Same(IPPO):
        pass

    models = trained(NetworkPolicy, 1)[0], trained(SamePolicy, 1, Same)[0]
    assert np.array_equal(*(model.policy.parameters_to_vector() for model in models))


@pytest.mark.parametrize(
    "method", ["forward", "evaluate_actions", "extract_features", "_get_action_dist_from_latent"]
)
def test_a_method_that_a_policy_overrides_is_called(method):
    calls = []

    def override(self, *args, **kwargs):
        calls.append(method)
        return getattr(NetworkPolicy, method)(self, *args, **kwargs)

    trained(type("Own", (NetworkPolicy,), {method: override}), 0)
    assert calls


def test_a_hook_that_a_callback_adds_during_training_is_called():
    calls = []

    class Watch(BaseCallback):
        def _on_training_start(self):
            self.model.policy.value_net.register_forward_hook(lambda *_: calls.append(1))

        def _on_step(self):
            return True

    trained(NetworkPolicy, 0)[0].learn(1, [Watch(), SelfPlay()])
    assert len(calls) > 8


def test_without_a_batch_size_a_rollout_is_one_minibatch():
    venv = dicegym.to_sb3(qwixx_v0.parallel_env, 100, learners="all")
    model = IPPO("MlpPolicy", venv, batch_size=None, **SMALL).learn(1)
    assert model.policy.optimizer.state[model.policy.value_net.bias]["step"] == 1


def test_the_number_of_threads_does_not_change_a_compiled_policys_weights(monkeypatch):
    monkeypatch.setattr("dicegym.train.compiled.actor_critic._SHARD", 16)
    before, weights = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            weights.append(trained(NetworkPolicy, 0)[0].policy.parameters_to_vector())
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert np.array_equal(*weights)


@pytest.mark.parametrize("preset", ["qwixx-solo", "snowman"])
def test_the_number_of_threads_does_not_change_a_presets_weights(preset, tmp_path):
    weights = []
    for threads in (1, 2):
        settings = [f"threads={threads}", "steps=1", "evaluation.times=1", "evaluation.games=2"]
        config = load(
            preset, [*settings, "evaluation.regret=false"] if "solo" in preset else settings
        )
        dicegym.train.run(config, tmp_path / str(threads))
        with np.load(tmp_path / str(threads) / "agent.npz") as saved:
            weights.append([saved[key].tobytes() for key in saved if saved[key].dtype.kind == "f"])
    assert weights[0] and weights[0] == weights[1]


def test_past_selves_and_fixed_opponents_take_their_share_of_the_seats():
    model, callback = trained(NetworkPolicy, 0)
    assert len(callback.pool) > 2
    assert model.env.view.learns.reshape(16, 2).sum(0).tolist() == [16, 6]


def test_a_saved_model_goes_on_learning_with_its_optimizers_state(tmp_path):
    model = trained(NetworkPolicy, 0)[0]
    model.save(tmp_path / "model.zip")
    loaded = IPPO.load(
        tmp_path / "model.zip", dicegym.to_sb3(qwixx_v0.parallel_env, 5, learners="all")
    )
    states = (m.policy.optimizer.state_dict()["state"] for m in (model, loaded))
    torch.testing.assert_close(*states)
    loaded.learn(200, reset_num_timesteps=False)
    assert loaded._n_updates > model._n_updates
    dicegym.save_agent(loaded, tmp_path / "agent.npz", "qwixx")
    scores = (
        dicegym.match("qwixx", [a, "random"], 50).scores for a in (loaded, tmp_path / "agent.npz")
    )
    assert np.array_equal(*scores)


def test_a_reset_voids_the_decisions_that_were_open():
    model = IPPO("MlpPolicy", dicegym.to_sb3(qwixx_v0.parallel_env, 8, learners="all"), **SMALL)
    model.learn(1).learn(1, diary := Diary())
    assert len(diary.rollouts[0][1]) < model.num_timesteps
    assert (
        len(diary.rollouts[0][1]) + (model.rollout_buffer._latest >= 0).sum() == model.num_timesteps
    )


def test_it_learns_behind_sb3s_wrappers_and_with_one_learner():
    venv = dicegym.to_sb3(partial(qwixx_v0.parallel_env, num_players=1, illegal="raise"), 64)
    model = IPPO("MlpPolicy", VecNormalize(venv), n_steps=16, batch_size=256, seed=0).learn(15_000)
    assert dicegym.match("qwixx", [model], 300).agents[0].mean_score > 8  # Random play has 0.


@pytest.mark.filterwarnings("ignore:.*Monitor")
def test_an_env_without_masks_needs_use_masking_off():
    model = IPPO("MlpPolicy", "CartPole-v1", n_steps=50, **SMALL)
    with pytest.raises(dicegym.InputError, match="use_masking"):
        model.learn(1)
    assert model.learn(50, use_masking=False).num_timesteps == 50
    with pytest.raises(dicegym.InputError, match="only the masks"):
        IPPO("MlpPolicy", dicegym.to_sb3(Together, 2, learners="all")).learn(1, use_masking=False)
    venv = VecMonitor(dicegym.to_sb3(Together, 2, learners="all"))
    assert IPPO("MlpPolicy", venv, **SMALL).learn(20).ep_info_buffer


def test_stacked_frames_of_all_seats_are_refused_in_a_match():
    venv = VecFrameStack(dicegym.to_sb3(qwixx_v0.parallel_env, 2, learners="all"), 2)
    with pytest.raises(dicegym.InputError, match="took in forced moves"):
        dicegym.match("qwixx", [IPPO("MlpPolicy", venv, **SMALL), "random"], 2)


def test_it_loads_with_the_policy_kwargs_that_it_was_made_with(tmp_path):
    IPPO("MlpPolicy", dicegym.to_sb3(qwixx_v0.parallel_env, 2), **SMALL).save(tmp_path / "a")
    assert (
        type(IPPO.load(tmp_path / "a", policy_kwargs=SMALL["policy_kwargs"]).policy.optimizer)
        is Muon
    )


def test_a_game_without_a_choice_is_refused_and_does_not_spin(monkeypatch):
    monkeypatch.setattr("dicegym.train.sb3.ippo._STEPS_WITHOUT_A_CHOICE", 20)
    venv = dicegym.to_sb3(partial(snowman_v0.parallel_env, max_cycles=1), 2, learners="all")
    with pytest.raises(dicegym.InputError, match="no learner had a choice"):
        IPPO("MlpPolicy", venv, **SMALL).learn(1)


@pytest.mark.parametrize("shape", [(12, 5), (5, 12), (1, 7), (7,)])
def test_muon_takes_the_steps_of_torchs_optimizers(shape):
    torch.manual_seed(0)
    ours, theirs = (torch.zeros(shape, requires_grad=True) for _ in "ab")
    settings = {"lr": 0.1, "weight_decay": 0.1}
    reference = partial(torch.optim.Muon, adjust_lr_fn="match_rms_adamw")
    reference = reference if min(*shape, 2) == len(shape) == 2 else torch.optim.AdamW
    optimizers = Muon([ours], **settings), reference([theirs], **settings)
    for grad in torch.randn(5, *shape):
        ours.grad, theirs.grad = grad.clone(), grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0.04 * theirs.abs().max().item())
