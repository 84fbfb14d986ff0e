"""Whole games as text. Neither a step nor a whole game may pay for quitting or for nonsense."""

import pickle
import re
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import dicegym
from dicegym import InputError, make_text_game
from dicegym.envs import qwixx_v0
from dicegym.envs.core.game import make_game
from dicegym.solvers import cache
from dicegym.solvers.qwixx import backward_induction
from plain_rules import cells_of
from tabletop import SHORT

SOLITAIRE = {"num_players": 1, **SHORT}
SOLVED = ["classic", *(name for name in make_game("qwixx").variants if name != "shuffled")]


def passing(prompt, info):
    return "pass"


def nonsense(prompt, info):
    return "I give up."


def replying_as(name, **rules):
    agent = dicegym.load_agent(name, "qwixx", seed=0, **rules)

    def reply(prompt, info):
        action = agent.act(info["observation"], info["action_mask"])
        return re.findall(r"(?m)^- (.*)", prompt)[info["action_mask"][:action].sum()]

    return reply


def play(env, seed, first, steps=1000, then=None, options=None):
    """Reply with `first` for some steps, and with `then` after. Give the rewards and last info."""
    (prompt, info), rewards, over = env.reset(seed=seed, options=options), [], False
    while not over:
        reply = (first if len(rewards) < steps else then)(prompt, info)
        prompt, reward, over, truncated, info = env.step(reply)
        assert reward <= 0 and not truncated and prompt in env.observation_space
        rewards.append(reward)
    return rewards, info


def assert_nonsense_is_worse_than_passing(env, player, margin, options=None):
    """Wherever the nonsense comes, passing to the end would give the same game and more reward."""
    for seed, steps in enumerate([0, 1, 3, 6]):
        passed, by_passes = play(env, seed, player, steps, passing, options)
        resigned, by_nonsense = play(env, seed, player, steps, nonsense, options)
        assert by_nonsense["score"] == by_passes["score"]
        assert by_nonsense.get("illegal", False) == (len(passed) > steps)
        assert sum(resigned) <= sum(passed) - margin * (len(passed) > steps) + 1e-9


def assert_mean_is_zero(errors):
    assert abs(np.mean(errors)) <= 3.5 * np.std(errors) / np.sqrt(len(errors)) + 1e-3


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_it_is_a_gymnasium_env_and_works_in_a_vector_env():
    text = make_text_game("qwixx", **SOLITAIRE)
    check_env(text.make_env())
    envs = gymnasium.vector.SyncVectorEnv([text.make_env] * 2)
    envs.reset(seed=0)
    prompts, _, terminated, _, _ = envs.step(("pass", "☃"))
    assert terminated.tolist() == [False, True]
    assert "Legal moves:" in prompts[0] and prompts[1] == "The game is over. Your score is -5."


def test_a_game_has_the_prompts_and_rewards_of_the_dataset():
    text = make_text_game("qwixx", **SOLITAIRE)
    env, player = text.make_env(), replying_as("heuristic", **SOLITAIRE)
    prompt, info = env.reset(seed=4)
    rows = [row for row in text.dataset(100, seed=4) if row["episode"] == 0]
    for row in rows:
        assert prompt == row["prompt"] == text.prompt(info["observation"], info["action_mask"])
        move = player(prompt, info)
        prompt, reward, over, _, info = env.step([{"role": "assistant", "content": move}])
        assert reward == row["rewards"][row["moves"].index(move)]
    assert over
    for steps, row in enumerate(rows):
        assert play(env, 4, player, steps, nonsense)[0][-1] <= min(row["rewards"]) - 1


@pytest.mark.parametrize("variant", SOLVED)
def test_in_every_variant_the_return_is_the_expected_score_less_the_optimum(variant, monkeypatch):
    """So a model that ends a game with penalties loses exactly the points that it gives up."""
    # Whole solutions take minutes, so solve only the positions with two cells left in each row.
    late = partial(backward_induction.solve, used=[9] * 4)
    monkeypatch.setattr(backward_induction, "solve", late)
    tables = []

    def solved_once(game, solve, unpack):
        tables[:] = tables or [unpack(solve())]
        return tables[0]

    monkeypatch.setattr(cache, "cached", solved_once)
    rules = {"num_players": 1, "variant": variant, "marks_to_lock": 1, "penalty_points": 2}
    rows = [
        [row[9 if i > 1 else 8][1]]
        for i, row in enumerate(cells_of({}, qwixx_v0.env(**rules).rules))
    ]
    options = {"position": {"sheets": [{"rows": rows}]}}
    optimum = dicegym.solve("qwixx", **rules).position_value(options["position"])
    env, player = make_text_game("qwixx", **rules).make_env(), replying_as("heuristic", **rules)
    for reply in (player, passing):
        games = [play(env, seed, reply, options=options) for seed in range(150)]
        assert_mean_is_zero([sum(rewards) - (info["score"] - optimum) for rewards, info in games])
    assert_nonsense_is_worse_than_passing(env, player, 1, options)


@pytest.mark.parametrize("players", [2, 3, 4, 5])
def test_with_opponents_quitting_costs_the_whole_win_share(players):
    env = make_text_game("qwixx", num_players=players).make_env()
    player = replying_as("heuristic", num_players=players)
    quitting = [sum(play(env, seed, passing)[0]) for seed in range(12)]
    assert_mean_is_zero(np.add(quitting, 1 / players))
    assert np.mean([sum(play(env, seed, player)[0]) for seed in range(6)]) > np.mean(quitting)
    assert_nonsense_is_worse_than_passing(env, player, 0.01)


def test_a_model_that_often_replies_with_nonsense_still_gains_by_playing_well():
    env, rng = make_text_game("qwixx", **SOLITAIRE).make_env(), np.random.default_rng(0)

    def mean_return(player, share):
        def reply(prompt, info):
            return (nonsense if rng.random() < share else player)(prompt, info)

        return np.mean([sum(play(env, seed, reply)[0]) for seed in range(150)])

    perfect = replying_as("optimal", **SOLITAIRE)
    returns = [mean_return(perfect, share) for share in (0, 0.1, 0.4, 1)]
    assert returns[0] == 0 and returns == sorted(returns, reverse=True)
    assert returns[2] > mean_return(passing, 0.4) > returns[3]


def test_a_copy_of_an_env_is_small_and_plays_on_in_the_same_way():
    env = make_text_game("qwixx", **SOLITAIRE).make_env()
    env.reset(seed=0)
    stored = pickle.dumps(env)
    assert len(stored) < 100_000
    assert pickle.loads(stored).step("pass")[:4] == env.step("pass")[:4]


def test_misuse_is_named_and_changes_nothing():
    env = make_text_game("qwixx", **SOLITAIRE).make_env()
    with pytest.raises(RuntimeError, match="call reset"):
        env.step("pass")
    env.reset(seed=0)
    with pytest.raises(InputError, match="a reply must be a str"):
        env.step(44)
    assert env.step("")[2]
    with pytest.raises(RuntimeError, match="call reset"):
        env.step("pass")
