"""The agent that plays is the one that was given, and no option is dropped on the way to it."""

import itertools
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecEnvWrapper

import dicegym
from dicegym.envs import qwixx_v0, snowman_v0
from tabletop import PASS, SHORT, SMALL, cli_json

TINY = {"steps": 128, "num_envs": 4, "evaluation": {"games": 6, "times": 1}}


class Forwarding(MaskablePPO):
    def predict(self, *args, **kwargs):
        return super().predict(*args, **kwargs)


class Forgetful(MaskablePPO):
    def predict(self, observation, deterministic=False):
        return super().predict(observation, deterministic=deterministic)


def test_a_subclass_that_only_forwards_predict_gets_the_masks():
    venv = dicegym.to_sb3(qwixx_v0.parallel_env, 2)
    base, subclass = (
        dicegym.match("qwixx", [kind("MlpPolicy", venv, seed=0), "random"], 20)
        for kind in (MaskablePPO, Forwarding)
    )
    assert np.array_equal(base.scores, subclass.scores)
    assert subclass.agents[0].illegal == 0
    with pytest.raises(dicegym.InputError, match="does not accept action_masks"):
        dicegym.load_agent(Forgetful("MlpPolicy", venv), "qwixx")


def test_a_model_that_samples_plays_without_dropout():
    model = MaskablePPO("MlpPolicy", venv := dicegym.to_sb3(snowman_v0.parallel_env, 2))
    model.policy.mlp_extractor.policy_net.append(torch.nn.Dropout())
    agent, seen = dicegym.load_agent(model, "snowman"), (venv.reset(), venv.action_masks())
    model.policy.set_training_mode(True)
    assert np.array_equal(agent.probabilities(*seen), agent.probabilities(*seen))


def changing_sheets():
    sheets = itertools.cycle(["classic", "classic", "mixx-b"])
    return lambda: qwixx_v0.parallel_env(sheet=next(sheets))


@pytest.mark.parametrize("play", [dicegym.match, dicegym.tournament])
@pytest.mark.parametrize("agent", ["ppo", "genetic", dicegym.Mixture({"ppo": 1})])
def test_every_set_of_rules_that_a_function_makes_is_checked(play, agent):
    with pytest.raises(dicegym.InputError, match="sheet=classic, not mixx-b"):
        play(changing_sheets(), [agent, "heuristic"], 6)


def test_agents_that_may_play_other_rules_play_all_that_a_function_makes():
    result = dicegym.match(changing_sheets(), ["ppo", "heuristic"], 6, transfer=True)
    assert result.warnings == [] and "sheet" not in result.rules


@pytest.mark.parametrize("api", ["native", "pgx", "jaxmarl"])
def test_a_jax_policy_is_checked_against_its_env(api):
    pytest.importorskip("jax")
    api = {} if api == "native" else {"api": api}
    agent, other = (
        dicegym.load_agent("ippo", "qwixx"),
        dicegym.make_jax("qwixx", sheet="mixx-b", **api),
    )
    with pytest.raises(dicegym.InputError, match="sheet=classic, not mixx-b"):
        agent.jax_policy(other)
    dicegym.load_agent("ippo", "qwixx", transfer=True).jax_policy(other)
    policy = agent.jax_policy(dicegym.make_jax("qwixx", **api))
    step = dicegym.make_batch("qwixx", 9).reset(seed=0)
    seen = step.observations[:, 0], step.masks[:, 0]
    assert np.array_equal(policy(*seen).argmax(1), agent.act(*seen))


@pytest.mark.parametrize("name", ["random", "ppo", dicegym.Mixture({"heuristic": 1, "ippo": 1})])
def test_an_agents_own_seed_changes_its_choices_in_a_match(name):
    first, again, other = (
        dicegym.match("snowman", [dicegym.load_agent(name, "snowman", seed=seed), "ppo"], 40).scores
        if name != "random"
        else dicegym.match("qwixx", [dicegym.load_agent(name, "qwixx", seed=seed)] * 2, 40).scores
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_an_opponents_own_seed_changes_its_choices_in_an_env():
    def course(seed):
        opponent = dicegym.load_agent("random", "qwixx", seed=seed)
        envs = gymnasium.make_vec("dicegym/Qwixx-v0", 8, opponents=opponent)
        envs.reset(seed=0)
        return [envs.step(np.full(8, PASS))[0] for _ in range(5)]

    assert np.array_equal(course(1), course(1)) and not np.array_equal(course(1), course(2))


def test_a_run_is_graded_under_its_own_rules(tmp_path):
    dicegym.train.run(TINY | {"game": "snowman", "rules": {**SMALL, "max_cycles": 50}}, tmp_path)
    own = dicegym.grade("snowman", tmp_path, tolerance=0.01)
    given = dicegym.grade("snowman", tmp_path / "agent.npz", tolerance=0.01, **SMALL)
    assert own.exploitability == given.exploitability and own.rules["distance"] == SMALL["distance"]
    printed = cli_json("grade", "snowman", tmp_path, "--tolerance=0.01")
    assert (printed["num_players"], printed["exploitability"]) == (2, own.exploitability)


def test_a_two_player_run_of_qwixx_is_graded_with_two_players(tmp_path):
    dicegym.train.run(TINY | {"game": "qwixx"}, tmp_path)
    own = dicegym.grade("qwixx", tmp_path, 4)
    assert own == dicegym.grade("qwixx", tmp_path, 4, num_players=2)
    assert cli_json("grade", "qwixx", tmp_path, "--games=4")["num_players"] == 2
    assert dicegym.grade("qwixx", "heuristic", 4, **SHORT).num_players == 1


class Stubborn:
    def act(self, observations, masks):
        return np.zeros(len(masks), int)


@pytest.mark.filterwarnings("ignore:.*illegal")
def test_compare_obeys_its_options_in_solitaire_and_for_the_rivals():
    alone = dicegym.compare(
        "qwixx", Stubborn(), "random", 4, num_players=1, illegal="warn", **SHORT
    )
    assert alone.measure == "expected_score"
    rules = {"sheet": "mixx-a", "transfer": True}
    assert dicegym.compare("qwixx", "random", "heuristic", 4, against="ppo", **rules).games == 4


@pytest.mark.filterwarnings("ignore:.*illegal", "ignore:.*does not prove")
def test_grade_and_exploit_take_the_options_of_a_match():
    for call in (
        partial(dicegym.grade, "qwixx", Stubborn(), 2, **SHORT),
        partial(dicegym.grade, "qwixx", Stubborn(), 2, num_players=2),
        partial(dicegym.exploit, "qwixx", Stubborn(), 256, 2),
    ):
        with pytest.raises(dicegym.InputError, match="which is illegal"):
            call()
        assert call(illegal="warn").games == 2
    with pytest.raises(dicegym.InputError, match="leave out illegal"):
        dicegym.grade("snowman", "heuristic", illegal="warn", **SMALL)


class Scaled(VecEnvWrapper):
    def __init__(self, venv, by):
        super().__init__(venv)
        self.by = by

    def reset(self):
        return self.venv.reset() * self.by

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return observations * self.by, *rest


def test_a_model_whose_vec_env_wrapper_changed_its_observations_is_refused():
    halved, unchanged = (
        MaskablePPO("MlpPolicy", Scaled(dicegym.to_sb3(qwixx_v0.env, 2), by), n_steps=32).learn(1)
        for by in (0.5, 1)
    )
    with pytest.warns(dicegym.ResultWarning, match="Scaled"):
        assert dicegym.match("qwixx", [unchanged, "random"], 2).games == 2
    with pytest.raises(dicegym.InputError, match=r"needs the wrappers .*: Scaled"):
        dicegym.match("qwixx", [halved, "random"], 2)
