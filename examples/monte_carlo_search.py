"""Flat Monte Carlo search: try each move in many random continuations, all in one batch."""

import numpy as np

import dicegym
from dicegym.envs import qwixx_v0

GAMES, ROLLOUTS = 20, 128
rng = np.random.default_rng(0)
env = qwixx_v0.parallel_env()
batch = dicegym.make_batch("qwixx", ROLLOUTS, reward="margin", autoreset=False, copy=False)
random = dicegym.load_agent("random", "qwixx", seed=0)


def search(mask):
    # A new seed for the copies, so that the search does not see the real dice to come.
    step = batch.restore(env.snapshot(), seed=rng.integers(2**63))
    first_moves = np.resize(np.flatnonzero(mask), ROLLOUTS)
    returns, first = np.zeros(ROLLOUTS), True
    while not step.terminated.all():
        actions = (rng.random(step.masks.shape) + step.masks).argmax(2)
        if first:
            actions[:, 0], first = first_moves, False
        step = batch.step(actions)
        returns += step.rewards[:, 0]
    return max(np.flatnonzero(mask), key=lambda move: returns[first_moves == move].mean())


won = 0.0
for game in range(GAMES):
    seen, infos = env.reset(seed=game)
    while env.agents:
        mine, theirs = seen["player_0"], seen["player_1"]
        moves = (
            search(mine["action_mask"]),
            random.act(theirs["observation"], theirs["action_mask"]),
        )
        seen, _, _, _, infos = env.step(dict(zip(env.agents, moves, strict=True)))
    won += infos["player_0"]["win_share"]
print(f"Won {won / GAMES:.0%} of {GAMES} games against random")
