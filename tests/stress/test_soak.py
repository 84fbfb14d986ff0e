"""1,000 million game steps over all player counts and variants, and a long run, in flat memory."""

import os
from pathlib import Path

import numba
import numpy as np
import pytest

import dicegym
from dicegym.train.runs.runner import run_config
from harness import completed, load
from plain_rules import LEGAL, VARIANTS, qwixx_scores
from tabletop import MODULES

GAMES = 2048
ROUNDS = -(-(10**9) // (len(VARIANTS) * GAMES))
SCRIPTED = GAMES // 16
"""The heuristic plays this many of the games, which gets them to the late game."""


def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


@numba.njit
def check_and_choose(observations, masks, low, high, noise, actions):
    """One pass, since NumPy would take longer than the games do."""
    for game in range(len(masks)):
        for seat in range(masks.shape[1]):
            seen, mask, inside, count = observations[game, seat], masks[game, seat], 0, 0
            for i in range(len(seen)):
                inside += (low[i] <= seen[i]) & (seen[i] <= high[i])
            for legal in mask:
                count += legal
            if inside < len(seen) or count == 0:
                raise ValueError("an observation is out of bounds, or a mask is empty")
            left, action = int(noise[game, seat] * count), 0
            for legal in mask:
                left -= legal
                action += left >= 0
            actions[game, seat] = action


@pytest.mark.parametrize(("game", "rules"), VARIANTS)
def test_no_invariant_breaks(game, rules):
    batch = dicegym.make_batch(game, GAMES, copy=False, illegal="raise", **rules)
    space = MODULES[game].env(**rules).observation_space("player_0")["observation"]
    bot, rng = dicegym.load_agent("heuristic", game, **rules), np.random.default_rng(0)
    step, players = batch.reset(seed=2), batch.num_players
    actions, ended, memory = np.zeros((GAMES, players), int), 0, []
    for number in range(ROUNDS):
        noise = rng.random(actions.shape)
        check_and_choose(step.observations, step.masks, space.low, space.high, noise, actions)
        seen, masks = (np.concatenate(a[:SCRIPTED]) for a in (step.observations, step.masks))
        actions[:SCRIPTED] = bot.act(seen, masks).reshape(SCRIPTED, players)
        step = batch.step(actions)
        over = step.terminated | step.truncated
        ended += over.sum()
        last, shares, scores = step.final_observations[over], step.win_shares, step.scores[over]
        assert ((space.low <= last) & (last <= space.high)).all()
        assert not (step.terminated & step.truncated).any()
        assert np.abs(shares @ np.ones(players) - step.terminated).max() < 1e-12
        assert players == 1 or np.abs(step.rewards @ np.ones(players)).max() < 1e-12
        best = (scores == scores.max(1, keepdims=True)) & step.terminated[over, None]
        assert (shares[over][best] > 0).all()
        row = rng.integers(GAMES if number % 2 else SCRIPTED)
        position, seat = batch.position(row), number // 2 % players
        legal = LEGAL[game](position, seat, batch.rules)
        assert set(np.flatnonzero(step.masks[row, seat])) == legal
        if game == "qwixx" and not over[row]:
            assert step.scores[row].tolist() == qwixx_scores(position, batch.rules)
        if number in (ROUNDS // 10, ROUNDS - 1):
            memory.append(megabytes())
    growth = memory[1] - memory[0]
    print(f"\n{game} {rules}: {ROUNDS * GAMES:,} steps, {ended:,} games, {growth:+.1f} MiB")
    assert ended > GAMES and growth < 2


def test_a_long_training_run_keeps_its_memory_flat(tmp_path):
    settings = ["steps=10_000_000", "evaluation.times=40", "hyperparameters.n_epochs=1"]
    settings += ["network={architecture: mlp, widths: [32]}", "evaluation.games=200"]
    memory = []
    run_config(
        completed(load("qwixx", settings)), tmp_path, watch=lambda *_: memory.append(megabytes())
    )
    second, *_, last = (max(memory[start : start + 10]) for start in (10, 20, 30))
    print(f"\ntraining: at most {second:.0f} MiB in its second quarter, and {last:.0f} in its last")
    assert last - second < 20
