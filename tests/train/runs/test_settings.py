"""Settings take effect: seen from the agents and algorithms that a user plugs in."""

import json
import sys
from functools import partial
from types import ModuleType

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.train import SelfPlay
from tabletop import SHORT, cli_json

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*cut off", "ignore:.*resumed at step", "ignore:.*writes no agent file"
)

SOLITAIRE = {
    "game": "qwixx",
    "rules": {"num_players": 1},
    "num_envs": 16,
    "steps": 64,
    "evaluation": {"games": 16, "times": 1, "regret": False},
}


class Watcher:
    """Plays its first legal action, and keeps the observations of each call."""

    def __init__(self):
        self.calls = []

    def act(self, observations, masks):
        self.calls.append(observations.copy())
        return masks.argmax(1)


@pytest.fixture
def import_path(monkeypatch):
    """Makes an object importable, and returns what a config calls it."""
    monkeypatch.setitem(sys.modules, "plugged_in", module := ModuleType("plugged_in"))

    def path_of(thing):
        setattr(module, name := f"thing_{len(vars(module))}", thing)
        return f"plugged_in:{name}"

    return path_of


@pytest.fixture
def evaluate(import_path, tmp_path_factory):
    """The evaluation of a run whose algorithm only reports the given agent."""

    def run(agent, config):
        algorithm = import_path(lambda task, seed, steps, report: report(agent, steps))
        result = dicegym.train.run(config | {"algorithm": algorithm}, tmp_path_factory.mktemp("r"))
        return result["evaluation"]

    return run


@pytest.fixture
def first_rollout(import_path, tmp_path_factory):
    """The observations and rewards that PPO first learns from, shaped (steps, envs, ...)."""
    rollouts = []

    class Telling(MaskablePPO):
        def train(self):
            buffer = self.rollout_buffer
            rollouts.append((buffer.observations.copy(), buffer.rewards.copy()))

    own = {"algorithm": import_path(Telling), "hyperparameters": {"n_steps": 4}}

    def run(config, out=None):
        rollouts.clear()
        dicegym.train.run(config | own, out or tmp_path_factory.mktemp("r"), resume=True)
        return rollouts[0]

    return run


def with_dice(dice):
    return SOLITAIRE | {"evaluation": SOLITAIRE["evaluation"] | {"dice": dice}}


def first_rolls(evaluate, config):
    evaluate(watcher := Watcher(), config)
    return watcher.calls[0]


def count_same_rolls(observations, others):
    return (observations == others).all(1).sum()


def test_evaluation_dice_choose_the_evaluations_rolls_and_the_seed_does_not(evaluate):
    usual = first_rolls(evaluate, SOLITAIRE)
    assert count_same_rolls(usual, first_rolls(evaluate, SOLITAIRE | {"seed": 1})) == 16
    assert count_same_rolls(usual, first_rolls(evaluate, with_dice(1))) == 0


def test_an_evaluation_is_a_match_against_the_configs_opponent(evaluate):
    settings = {"opponent": "genetic", "games": 60, "dice": 3}
    figures = evaluate("heuristic", {"game": "qwixx", "evaluation": settings})
    agent = dicegym.match("qwixx", ["heuristic", "genetic"], 60, seed=2**61 + 3).agents[0]
    for name in ("win_rate", "win_share", "win_share_ci", "mean_score"):
        assert figures[name] == getattr(agent, name)


def test_a_run_states_its_agents_regret_and_the_optimum(evaluate):
    rules = {"num_players": 1, **SHORT}
    figures = evaluate("random", {"game": "qwixx", "rules": rules, "evaluation": {"games": 50}})
    grade = dicegym.grade("qwixx", "random", 50, seed=2**61, **SHORT)
    assert (figures["regret"], figures["optimum"]) == (grade.regret, grade.optimum)


def test_a_run_states_that_an_agent_that_only_waits_can_always_be_beaten(evaluate):
    class Waiter(Watcher):
        def probabilities(self, observations, masks):
            return np.eye(masks.shape[1])[masks.argmax(1)]

    rules = {"distance": 1, "points_to_win": 1}
    config = {"game": "snowman", "rules": rules, "evaluation": {"games": 2, "exploitability": True}}
    assert evaluate(Waiter(), config)["exploitability"] == pytest.approx(1, abs=1e-3)


def test_each_seed_trains_on_its_own_dice_and_none_on_the_evaluations(evaluate, first_rollout):
    evaluated = [first_rolls(evaluate, with_dice(dice)) for dice in (0, 1)]
    zero, one = (first_rollout(SOLITAIRE | {"seed": seed})[0][0] for seed in (0, 1))
    for others in (*evaluated, one):
        assert count_same_rolls(zero, others) == 0
    assert count_same_rolls(one, evaluated[1]) == 0


def test_an_own_algorithm_gets_the_dice_that_ppo_trains_on(import_path, first_rollout, tmp_path):
    def train(task, seed, steps, report):
        told.append((task.make_venv(16).reset(), task.make_env().reset(seed=task.dice_seed)[0]))
        report("random", steps)

    told, config = [], SOLITAIRE | {"seed": 5}
    dicegym.train.run(config | {"algorithm": import_path(train)}, tmp_path)
    ((from_venv, from_env),) = told
    assert np.array_equal(from_venv, first_rollout(config)[0][0])
    assert np.array_equal(from_venv[0], from_env["player_0"]["observation"])


def test_rewards_are_scaled_as_told_and_points_by_a_twentieth_if_not(first_rollout):
    points = first_rollout(SOLITAIRE | {"reward_scale": 1})[1]
    assert points.any()
    assert np.array_equal(points, points.round())
    assert first_rollout(SOLITAIRE | {"reward_scale": 3})[1] == pytest.approx(3 * points)
    assert first_rollout(SOLITAIRE)[1] == pytest.approx(points / 20)


@pytest.mark.parametrize(
    ("rules", "regret"),
    [({"num_players": 1, **SHORT}, True), ({"num_players": 1}, False), ({}, False)],
    ids=["regret", "mean score", "win share"],
)
def test_a_search_picks_the_better_agent(import_path, tmp_path, rules, regret):
    def train(task, seed, steps, report):
        tried.add(task.hyperparameters["agent"])
        report(task.hyperparameters["agent"], steps)

    tried, evaluation = set(), {"games": 40, "regret": regret}
    config = {"game": "qwixx", "rules": rules, "evaluation": evaluation}
    (path := tmp_path / "c.yaml").write_text(json.dumps(config | {"algorithm": import_path(train)}))
    search = "hyperparameters.agent=[random, heuristic]"
    result = cli_json("tune", path, "--search", search, "--trials", 4, "--out", tmp_path / "study")
    assert tried == {"random", "heuristic"}
    assert result["best_settings"] == {"hyperparameters.agent": "heuristic"}


def seats_of(venv, *watchers):
    """Everyone has a choice on a game's first roll, so an agent's first call has all its seats."""
    for watcher in watchers:
        watcher.calls.clear()
    venv.reset()
    venv.step(venv.action_masks().argmax(1))
    return [len(watcher.calls[0]) if watcher.calls else 0 for watcher in watchers]


@pytest.mark.parametrize(("num_players", "seats"), [(2, [1000, 200, 400]), (4, [3000, 600, 1200])])
def test_opponents_share_the_seats_by_their_weights(num_players, seats):
    weights = {Watcher(): 5, Watcher(): 1, Watcher(): 2}
    make_env = partial(qwixx_v0.parallel_env, num_players=num_players)
    venv = dicegym.to_sb3(make_env, 1600, weights, seed=0)
    assert seats_of(venv, *weights) == pytest.approx(seats, rel=0.15)


def test_self_play_leaves_fixed_opponents_and_past_selves_their_share_of_the_seats():
    venv, fixed, past = dicegym.to_sb3(qwixx_v0.parallel_env, 1600, "self"), Watcher(), Watcher()
    callback = SelfPlay(refresh_every=1, past_share=0.25, opponents={"self": 3, fixed: 1})
    callback.pool.append(past)
    MaskablePPO("MlpPolicy", venv, n_steps=1, batch_size=1600, seed=0).learn(3200, callback)
    assert seats_of(venv, fixed, past) == pytest.approx([400, 300], rel=0.15)


def test_a_config_mixes_a_fixed_opponent_into_self_play(import_path, first_rollout):
    opponents = {"self": 3, import_path(fixed := Watcher()): 1}
    first_rollout(
        SOLITAIRE | {"rules": {"num_players": 2}, "opponents": opponents, "num_envs": 400}
    )
    assert max(map(len, fixed.calls), default=0) == pytest.approx(100, rel=0.3)


def test_a_model_under_vec_normalize_and_its_past_selves_see_normalized_observations():
    venv = VecNormalize(dicegym.to_sb3(qwixx_v0.parallel_env, 16, "self"))
    model = MaskablePPO("MlpPolicy", venv, n_steps=4, learning_rate=0, seed=0)
    model.learn(64, callback := SelfPlay())
    step = dicegym.make_batch("qwixx", 50).reset(seed=0)
    raw, masks = step.observations[:, 0], step.masks[:, 0]

    def probs(observations):
        distribution = model.policy.get_distribution(torch.as_tensor(observations), masks)
        return distribution.distribution.probs.detach().numpy()

    expected = probs(venv.normalize_obs(raw))
    assert (expected.argmax(1) != probs(raw).argmax(1)).any()
    assert np.array_equal(dicegym.load_agent(model, "qwixx").act(raw, masks), expected.argmax(1))
    for agent in (dicegym.load_agent(model, "qwixx", greedy=False), callback.pool[0]):
        assert agent.probabilities(raw, masks) == pytest.approx(expected, abs=1e-6)


def test_a_full_pool_drops_its_oldest_past_self():
    venv, oldest, newer = dicegym.to_sb3(qwixx_v0.parallel_env, 16, "self"), Watcher(), Watcher()
    callback = SelfPlay(refresh_every=64, snapshot_every=64, pool_size=2)
    callback.pool += [oldest, newer]
    MaskablePPO("MlpPolicy", venv, n_steps=4, n_epochs=1, seed=0).learn(128, callback)
    assert (len(callback.pool), callback.pool[0]) == (2, newer)


def test_a_resumed_run_does_not_train_on_its_first_dice_again(first_rollout, tmp_path):
    first = first_rollout(SOLITAIRE, tmp_path)[0][0]
    max(tmp_path.glob("checkpoints/*.zip")).unlink()  # As if it had crashed before its end.
    (tmp_path / "run.json").unlink()
    assert count_same_rolls(first, first_rollout(SOLITAIRE, tmp_path)[0][0]) == 0


def test_a_truncated_game_of_a_wrapped_env_is_evaluated_as_a_tie_for_all(evaluate):
    config = {
        "game": "snowman",
        "rules": {"num_players": 4, "max_cycles": 4, "mask_in": "info"},
        "wrappers": ["wrappers_for_tests:Doubled"],
        "evaluation": {"games": 3},
    }
    figures = evaluate(Watcher(), config)
    assert (figures["win_rate"], figures["win_share"]) == (0, 1 / 4)
