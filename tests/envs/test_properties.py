"""Seeded random play, held against the rules as stated in plain Python."""

import numpy as np
import pytest

import dicegym
from plain_rules import LEGAL, VARIANTS, qwixx_scores
from tabletop import MODULES, random_actions


def mixed_play(game, rules, games, steps, **keywords):
    """Mostly the heuristic, which gets to the late game, with random moves among its own."""
    batch = dicegym.make_batch(game, games, illegal="raise", **rules, **keywords)
    bot, rng = dicegym.load_agent("heuristic", game, **rules), np.random.default_rng(0)
    step = batch.reset(seed=1)
    for _ in range(steps):
        flat = step.observations.reshape(-1, step.observations.shape[2])
        actions = bot.act(flat, step.masks.reshape(len(flat), -1)).reshape(games, -1)
        wild = rng.random(actions.shape) < 0.2
        step = batch.step(np.where(wild, random_actions(rng, step.masks), actions))
        yield batch, step


@pytest.mark.parametrize(("game", "rules"), VARIANTS)
def test_masks_and_scores_follow_from_the_position_and_positions_restore_the_game(game, rules):
    env = MODULES[game].parallel_env(**rules)
    for batch, step in mixed_play(game, rules, 6, 120):
        for i in range(6):
            position = batch.position(i)
            seen, _ = env.reset(options={"position": position})
            assert env.position() == position
            for seat, agent in enumerate(env.agents):
                legal = LEGAL[game](position, seat, env.rules)
                assert set(np.flatnonzero(step.masks[i, seat])) == legal
                assert np.array_equal(seen[agent]["observation"], step.observations[i, seat])
            if game == "qwixx" and not step.terminated[i]:
                assert step.scores[i].tolist() == qwixx_scores(position, env.rules)


@pytest.mark.parametrize(("game", "rules"), VARIANTS)
def test_observations_keep_their_bounds_and_outcomes_add_up(game, rules):
    space = MODULES[game].parallel_env(**rules).observation_space("player_0")["observation"]
    ended = 0
    for batch, step in mixed_play(game, rules, 300, 200):
        over = step.terminated | step.truncated
        ended += over.sum()
        for seen in (step.observations, step.final_observations[over]):
            assert ((space.low <= seen) & (seen <= space.high)).all()
        assert step.masks.any(2).all()
        assert not (step.terminated & step.truncated).any()
        assert step.win_shares.sum(1) == pytest.approx(step.terminated * 1.0)
        if batch.num_players > 1:
            assert np.abs(step.rewards.sum(1)).max() < 1e-12
        best = step.scores == step.scores.max(1, keepdims=True)
        assert (step.win_shares[best & step.terminated[:, None]] > 0).all()
    assert ended > 100


@pytest.mark.parametrize("game", MODULES)
def test_score_rewards_add_up_to_the_score(game):
    totals = np.zeros((100, 2))
    for _, step in mixed_play(game, {}, 100, 150, reward="score"):
        totals += step.rewards
        assert np.array_equal(totals, step.scores)
        totals[step.terminated | step.truncated] = 0


def first_dice(seed, **options):
    batch = dicegym.make_batch("qwixx", 60_000, num_players=1, features="raw")
    step = batch.reset(seed=seed)
    if options:
        step = batch.reset()
    return np.rint(step.observations[:, 0, batch.observation_layout["dice"]] * 6).astype(int)


def test_dice_are_uniform_and_neighbouring_seeds_slots_and_episodes_unrelated():
    dice = first_dice(0)
    counts = np.bincount((dice - 1).reshape(-1, 3) @ [36, 6, 1])
    chi_squared = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert 140 < chi_squared < 300  # 215 degrees of freedom, at about four deviations.
    next_seed = first_dice(1)
    neighbours = [dice[:-1], dice[1:], next_seed[:-1], first_dice(0, next_episode=True)[:-1]]
    correlations = np.corrcoef(np.hstack(neighbours).T) - np.eye(24)
    assert np.abs(correlations).max() < 4.5 / np.sqrt(60_000)
