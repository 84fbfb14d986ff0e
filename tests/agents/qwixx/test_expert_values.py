"""`expert` plays by its own values, for every player count."""

import numpy as np
import pytest

import dicegym
from tabletop import PASS, cross, qwixx_at, random_actions

TOLERANCE = 1e-4
"""Outcomes within 0.000025 of each other count as ties, and one decision can meet a few."""


def decisions(players, games):
    """Return observations and masks, by seat, from games of `heuristic` with random slips."""
    batch, rng = dicegym.make_batch("qwixx", games, num_players=players), np.random.default_rng(0)
    agent = dicegym.load_agent("heuristic", "qwixx", num_players=players)
    step, seen = batch.reset(seed=1), []
    for _ in range(60):
        seen.append((step.observations.copy(), step.masks.copy()))
        chosen = agent.act(np.concatenate(step.observations), np.concatenate(step.masks))
        slips = rng.random((games, players)) < 0.1
        actions = np.where(slips, random_actions(rng, step.masks), chosen.reshape(games, -1))
        step = batch.step(actions)
    return tuple(map(np.concatenate, zip(*seen, strict=True)))


def largest_loss(expert, observations, masks):
    """Return how far the worst action that it ever plays is below the best allowed one."""
    values = expert.action_values(observations, masks)
    played = expert.probabilities(observations, masks) > 1e-9
    assert not (played & ~masks).any()
    return (np.nanmax(values, 1) - np.where(played, values, np.inf).min(1)).max()


def test_it_sees_that_the_other_player_answers_a_cross_that_prepares_a_lock():
    sheets = [
        {"rows": [[4, 5, 6], [4, 5, 6, 7], [8, 7, 5, 4], [12, 9, 8]], "penalties": 1},
        {"rows": [[4, 6, 7, 8], [2, 5, 6], [11, 9, 6, 5], [12, 10, 9, 8, 7]], "penalties": 0},
    ]
    seen = qwixx_at(sheets, [5, 6, 2, 6, 6, 5]).observe("player_0")
    observations, masks = seen["observation"][None], seen["action_mask"][None] > 0
    expert = dicegym.load_agent("expert", "qwixx")
    assert largest_loss(expert, observations, masks) < TOLERANCE
    probs = expert.probabilities(observations, masks)[0]
    assert probs[PASS] > 0
    assert probs[cross("yellow", 11)] < 1


@pytest.mark.parametrize(
    ("players", "games", "greedy"),
    [(2, 200, False), (2, 50, True), (3, 30, True), (4, 20, True), (5, 20, True)],
)
def test_every_action_that_it_plays_has_the_highest_value(players, games, greedy):
    expert = dicegym.load_agent("expert", "qwixx", num_players=players, greedy=greedy)
    observations, masks = map(np.concatenate, decisions(players, games))
    assert largest_loss(expert, observations, masks) < TOLERANCE


@pytest.mark.parametrize("players", [2, 3])
def test_under_a_narrower_mask_it_plays_the_best_action_that_is_left(players):
    expert = dicegym.load_agent("expert", "qwixx", num_players=players)
    observations, masks = map(np.concatenate, decisions(players, 30))
    narrower = masks & (np.random.default_rng(0).random(masks.shape) < 0.6)
    observations, masks, narrower = (x[narrower.any(1)] for x in (observations, masks, narrower))
    assert largest_loss(expert, observations, narrower) < TOLERANCE
    values = np.where(narrower, expert.action_values(observations, masks), np.nan)
    assert np.array_equal(expert.action_values(observations, narrower), values, equal_nan=True)


def test_the_best_values_of_two_players_add_up_to_one():
    expert, (observations, masks) = dicegym.load_agent("expert", "qwixx"), decisions(2, 50)
    values = [expert.action_values(observations[:, s].copy(), masks[:, s]) for s in range(2)]
    assert np.nanmax(values, 2).sum(0) == pytest.approx(1, abs=TOLERANCE)


def test_with_two_players_it_grades_itself_zero():
    assert dicegym.grade("qwixx", "expert", 200, num_players=2).share_lost < 1e-5
