"""An agent plays the game that it was made for, however it is given."""

import json
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from pettingzoo.classic.tictactoe import tictactoe
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize

import dicegym
from dicegym import ResultWarning
from dicegym.envs import qwixx_v0
from dicegym.train import SelfPlay
from tabletop import SHORT
from wrappers_for_tests import Reversed

TINY = {"game": "qwixx", "steps": 128, "num_envs": 4, "evaluation": {"games": 6, "times": 1}}


def model_on(make_env, **kwargs):
    venv = dicegym.to_sb3(make_env, 4, seed=0)
    return MaskablePPO("MlpPolicy", venv, n_steps=4, batch_size=16, seed=0, **kwargs).learn(16)


def reversed_env():
    return Reversed(qwixx_v0.parallel_env())


def uses(agent, **rules):
    """Each way of putting an agent into a two-player game."""
    make_env = partial(qwixx_v0.parallel_env, **rules)
    return [
        lambda: dicegym.match("qwixx", [agent, "random"], 2, **rules),
        lambda: dicegym.tournament("qwixx", [agent, "random"], 2, **rules),
        lambda: dicegym.load_agent(agent, "qwixx", **rules),
        lambda: gymnasium.make("dicegym/Qwixx-v0", opponents=agent, **rules),
        lambda: dicegym.to_sb3(make_env, 2, agent),
        lambda: dicegym.to_sb3(make_env, 2, {agent: 1}),
    ]


@pytest.mark.parametrize("name", ["genetic", "ppo", "expert", "optimal", "model"])
def test_a_loaded_agent_is_refused_under_other_rules_wherever_it_is_used(name):
    rules = SHORT if name == "optimal" else {}
    given = model_on(qwixx_v0.parallel_env) if name == "model" else name
    for agent in {dicegym.load_agent(given, "qwixx", **rules), given} - {name}:
        for use in uses(agent, sheet="mixx-b", **rules):
            with pytest.raises(dicegym.InputError, match="sheet=classic, not mixx-b"):
                use()


def test_a_loaded_agent_is_refused_by_grade_too():
    with pytest.raises(dicegym.InputError, match="marks_to_lock=5, not 3"):
        dicegym.grade("qwixx", dicegym.load_agent("ppo", "qwixx", num_players=1), **SHORT)


def test_transfer_holds_for_an_agent_that_was_loaded_with_it():
    plain = dicegym.load_agent("ppo", "qwixx")
    moved = dicegym.load_agent(plain, "qwixx", sheet="mixx-b", transfer=True)
    by_name = dicegym.match("qwixx", ["ppo", "random"], 20, sheet="mixx-b", transfer=True)
    by_object = dicegym.match("qwixx", [moved, "random"], 20, sheet="mixx-b")
    assert np.array_equal(by_name.scores, by_object.scores)
    with pytest.raises(dicegym.InputError, match="transfer"):
        dicegym.match("qwixx", [plain, "random"], 2, sheet="mixx-b")


def test_a_run_behind_a_wrapper_that_keeps_the_size_is_refused_without_it(tmp_path):
    dicegym.train.run(TINY | {"wrappers": ["wrappers_for_tests:Reversed"]}, tmp_path)
    for use in uses(tmp_path):
        with pytest.raises(dicegym.InputError, match="wrappers_for_tests:Reversed"):
            use()
    dicegym.to_sb3(reversed_env, 2, tmp_path).reset()


def test_a_run_behind_a_wrapper_that_changes_nothing_plays_anywhere(tmp_path):
    dicegym.train.run(TINY | {"wrappers": ["wrappers_for_tests:Passing"]}, tmp_path)
    assert dicegym.match("qwixx", [tmp_path, "random"], 2).warnings == []


def test_an_older_file_that_does_not_list_its_wrappers_needs_some(tmp_path):
    dicegym.train.run(TINY | {"wrappers": ["wrappers_for_tests:Reversed"]}, tmp_path)
    contents = dict(np.load(tmp_path / "agent.npz"))
    metadata = json.loads(str(contents["metadata"]))
    del metadata["wrappers"], metadata["altered"]
    np.savez(tmp_path / "old.npz", **contents | {"metadata": json.dumps(metadata)})
    players = [tmp_path / "old.npz", "random"]
    with pytest.raises(dicegym.InputError, match="wrappers_for_tests:Reversed"):
        dicegym.match("qwixx", players, 2)
    assert dicegym.match(reversed_env, players, 2).warnings == []
    with pytest.warns(ResultWarning, match="wrappers_for_tests:Reversed"):
        result = dicegym.match("qwixx", players, 2, transfer=True)
    assert "Reversed" in result.to_dict()["warnings"][0]


@pytest.mark.parametrize("from_disk", [False, True])
@pytest.mark.parametrize("trained_on", [reversed_env, qwixx_v0.parallel_env])
def test_a_model_as_an_opponent_sees_what_it_saw_in_training(tmp_path, trained_on, from_disk):
    model, seen = model_on(trained_on), []
    if from_disk:
        model.save(tmp_path / "model")
        model = MaskablePPO.load(tmp_path / "model")
    model.policy.features_extractor.register_forward_pre_hook(lambda _, x: seen.append(x[0]))
    venv = dicegym.to_sb3(reversed_env, 1, model, seed=3)
    venv.reset()
    venv.step(venv.action_masks().argmax(1))
    assert np.array_equal(seen[0][0], trained_on().reset(seed=3)[0]["player_1"]["observation"])
    if trained_on is reversed_env:
        with pytest.raises(dicegym.InputError, match="Reversed"):
            dicegym.match("qwixx", [model, "random"], 2)


def test_a_model_behind_a_gymnasium_observation_wrapper_is_refused():
    env = gymnasium.make("dicegym/Qwixx-v0")
    env = gymnasium.wrappers.TransformObservation(env, lambda o: o / 2, env.observation_space)
    with pytest.raises(dicegym.InputError, match="TransformObservation"):
        dicegym.load_agent(MaskablePPO("MlpPolicy", env), "qwixx")


def test_a_checkpoint_without_its_vec_normalize_is_refused(tmp_path):
    venv = VecNormalize(dicegym.to_sb3(qwixx_v0.parallel_env, 4))
    MaskablePPO("MlpPolicy", venv, n_steps=4, batch_size=16).learn(16).save(tmp_path / "model")
    with pytest.raises(dicegym.InputError, match="VecNormalize"):
        dicegym.load_agent(MaskablePPO.load(tmp_path / "model"), "qwixx")
    dicegym.load_agent(MaskablePPO.load(tmp_path / "model", venv), "qwixx")


def test_an_agent_of_another_env_is_refused():
    with pytest.raises(dicegym.InputError, match=r"trained on .*tictactoe.*not qwixx_v0"):
        dicegym.load_agent(model_on(tictactoe.env), "qwixx")
    with pytest.raises(dicegym.InputError, match="on qwixx_v0, not"):
        dicegym.to_sb3(tictactoe.env, 2, dicegym.load_agent("heuristic", "qwixx"))


@pytest.mark.filterwarnings("ignore:.*illegal")
def test_a_recurrent_model_plays_with_its_state_as_in_sb3s_own_loop():
    env = gymnasium.make("dicegym/QwixxSolo-v0")
    model = RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 8}, seed=0)
    with torch.no_grad():  # Memory decides, and mostly for actions that can be legal.
        for weights in model.policy.parameters():
            weights.normal_(0, 1)

    def own_loop(slot, remember):
        seen, info = env.reset(seed=1, options={"slot": slot})
        state, actions = None, []
        while "score" not in info:
            action, after = model.predict(seen, state, deterministic=True)
            state, actions = after if remember else None, [*actions, int(action)]
            seen, *_, info = env.step(int(action))
        return actions

    class Spy:
        def __init__(self):
            self.agent, self.actions = (
                dicegym.load_agent(model, "qwixx", num_players=1),
                [[], [], []],
            )
            self.reset, self.masked = self.agent.reset, False

        def act(self, observations, masks):
            chosen = self.agent.act(observations, masks)
            for row in np.flatnonzero(masks.sum(1) > 1):
                self.actions[row].append(chosen[row])
            return chosen

    result = dicegym.match("qwixx", [spy := Spy()], 3, seed=1)
    assert spy.actions == [own_loop(slot, True) for slot in range(3)]
    assert spy.actions != [own_loop(slot, False) for slot in range(3)]
    assert np.array_equal(dicegym.match("qwixx", [model], 3, seed=1).scores, result.scores)


def test_greedy_is_applied_to_a_loaded_agent_and_leaves_the_original():
    step = dicegym.make_batch("qwixx", 50).reset(seed=0)
    seen, masks = step.observations[:, 0], step.masks[:, 0]
    best = dicegym.load_agent("ppo", "qwixx")
    sampling = dicegym.load_agent(best, "qwixx", greedy=False)
    assert sampling.probabilities(seen, masks).max(1).min() < 0.99
    assert best.probabilities(seen, masks).max(1).min() == 1


def test_greedy_is_refused_where_it_cannot_be_applied():
    class Own:
        def act(self, observations, masks):
            return masks.argmax(1)

    with pytest.raises(dicegym.InputError, match="greedy"):
        dicegym.load_agent(Own(), "qwixx", greedy=True)
    model = DQN("MlpPolicy", gymnasium.make("dicegym/Qwixx-v0"), buffer_size=8)
    with pytest.raises(dicegym.InputError, match="greedy=False"):
        dicegym.load_agent(model, "qwixx", greedy=False)


def test_a_run_folder_with_a_built_in_agents_name_is_not_mistaken_in_silence(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dicegym.train.run(TINY, "ppo")
    with pytest.raises(dicegym.InputError, match=r"\./ppo"):
        dicegym.match("qwixx", ["ppo", "heuristic"], 100)
    assert dicegym.match("qwixx", ["./ppo", "heuristic"], 100).agents[0].wins < 10


@pytest.mark.parametrize("kwargs", [{"reward": "score"}, {"render_mode": "ansi"}])
def test_a_match_refuses_an_argument_that_it_has_no_use_for(kwargs):
    with pytest.raises(dicegym.InputError, match=f"{next(iter(kwargs))} has no effect"):
        dicegym.match("qwixx", ["random"] * 2, 2, **kwargs)


def test_self_play_keeps_the_fixed_opponent_that_the_env_was_given():
    class Counter:
        most = 0

        def act(self, observations, masks):
            self.most = max(self.most, len(masks))
            return masks.argmax(1)

    venv = dicegym.to_sb3(qwixx_v0.parallel_env, 400, {"self": 1, (fixed := Counter()): 1}, seed=0)
    MaskablePPO("MlpPolicy", venv, n_steps=4, n_epochs=1).learn(64, SelfPlay())
    assert 150 < fixed.most < 250


def test_self_play_does_not_take_the_seats_of_the_envs_opponents():
    model = MaskablePPO("MlpPolicy", dicegym.to_sb3(qwixx_v0.parallel_env, 2, "genetic"))
    with pytest.raises(dicegym.InputError, match="seats of the env's opponents, genetic"):
        model.learn(2, SelfPlay())


def test_a_model_from_disk_needs_transfer_under_other_rules_as_the_live_one_does(tmp_path):
    model_on(qwixx_v0.parallel_env).save(tmp_path / "model.zip")
    players = [MaskablePPO.load(tmp_path / "model.zip"), "random"]
    with pytest.raises(dicegym.InputError, match="sheet=classic, not mixx-b"):
        dicegym.match("qwixx", players, 2, sheet="mixx-b")
    assert dicegym.match("qwixx", players, 2, sheet="mixx-b", transfer=True).games == 2


def test_a_bare_module_in_snowman_must_be_said_to_give_logits_or_values(tmp_path):
    step = dicegym.make_batch("snowman", 1).reset()
    module = torch.nn.Linear(step.observations.shape[2], step.masks.shape[2])
    with pytest.raises(dicegym.InputError, match="greedy=True if it gives action values"):
        dicegym.match("snowman", [module, "random"], 2)
    with pytest.raises(dicegym.InputError, match="greedy=True if it gives action values"):
        dicegym.save_agent(module, tmp_path / "a.onnx", "snowman")
    dicegym.save_agent(
        dicegym.load_agent(module, "snowman", greedy=True), tmp_path / "a.onnx", "snowman"
    )
    assert dicegym.load_agent(tmp_path / "a.onnx", "snowman").greedy


@pytest.mark.parametrize(
    ("agent", "keywords"),
    [
        ("random", {"greedy": True}),
        ("heuristic", {"greedy": False}),
        (SimpleNamespace(act=lambda observations, masks: masks.argmax(1)), {"seed": 1}),
    ],
)
def test_an_argument_that_an_agent_has_no_use_for_is_refused(agent, keywords):
    with pytest.raises(dicegym.InputError, match=f"{next(iter(keywords))}.* has no effect"):
        dicegym.load_agent(agent, "qwixx", **keywords)


def test_self_play_refuses_a_vec_env_wrapper_that_its_past_selves_would_not_be_behind():
    class Halved(VecEnvWrapper):
        def reset(self):
            return self.venv.reset() / 2

        def step_wait(self):
            raise AssertionError

    model = MaskablePPO("MlpPolicy", Halved(dicegym.to_sb3(qwixx_v0.parallel_env, 4, "self")))
    with pytest.raises(dicegym.InputError, match="past selves"):
        model.learn(4, SelfPlay())
