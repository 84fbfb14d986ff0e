"""`to_sb3` with start states."""

import numpy as np
import pytest
from pettingzoo.classic.tictactoe import tictactoe

import dicegym
from dicegym.envs import qwixx_v0
from tabletop import digest, random_actions, sheet

LATE = [{"sheets": [sheet(3, red=[2, 3, 4]), sheet(penalties)]} for penalties in (0, 2)]
"""Seat 0 has -9 points in both."""


def make_env():
    return qwixx_v0.parallel_env(reward="score")


def play(venv, steps=40):
    """Returns a digest of random play, and the last infos of seat 0's episodes."""
    rng, seen, endings = np.random.default_rng(0), [venv.reset()], []
    for _ in range(steps):
        *arrays, infos = venv.step(random_actions(rng, venv.action_masks()))
        seen += arrays
        endings += [info for info in infos[:: venv.num_envs // 4] if "episode" in info]
    return digest(*seen), endings


@pytest.mark.parametrize("learners", ["one", "all"])
def test_a_batch_and_single_envs_play_the_same_episodes_from_start_states(learners):
    (batched, endings), (single, _) = (
        play(dicegym.to_sb3(make_env, 4, seed=1, engine=e, learners=learners, start_states=LATE))
        for e in ("auto", "pettingzoo")
    )
    assert batched == single
    assert len(endings) > 5
    assert [info["episode"]["r"] for info in endings] == [info["score"] + 9 for info in endings]


@pytest.mark.parametrize("engine", ["auto", "pettingzoo"])
def test_start_states_can_be_replaced_and_removed(engine):
    def venv(**keywords):
        return dicegym.to_sb3(make_env, 4, seed=1, engine=engine, **keywords)

    replaced, removed = venv(start_states=LATE[:1]), venv(start_states=LATE)
    replaced.set_start_states(LATE)
    removed.set_start_states(None)
    assert play(replaced)[0] == play(venv(start_states=LATE))[0] != play(venv())[0]
    assert play(removed)[0] == play(venv())[0]


def test_start_states_follow_each_games_rule_variation():
    variations = [{"penalty_points": 5}, {"penalty_points": 1}]
    venv = dicegym.to_sb3(make_env, 4, seed=0, start_states=LATE, rule_variations=variations)
    starts = {info["score"] - info["episode"]["r"] for info in play(venv)[1]}
    assert starts == {-9, 3}


def test_a_third_party_env_takes_no_start_states():
    with pytest.raises(dicegym.InputError, match="start_states needs one of dicegym's games"):
        dicegym.to_sb3(tictactoe.env, 2, start_states=LATE)
