"""How the SB3 adapter and matches treat a user's own opponents, and count episodes."""

from functools import partial

import numpy as np

import dicegym
from dicegym.envs import qwixx_v0


class Seeded:
    """Plays its first legal action, and keeps the seeds that it is given."""

    def __init__(self):
        self.seeds = []

    def seed(self, seed):
        self.seeds.append(seed)

    def act(self, observations, masks):
        return masks.argmax(1)


def test_agents_get_seeds_of_their_own_that_follow_from_the_matchs():
    one, other = Seeded(), Seeded()
    for seed in (1, 1, 2):
        dicegym.match("qwixx", [one, other], 2, seed)
    assert one.seeds[0] == one.seeds[1] != one.seeds[2]
    assert not set(one.seeds) & set(other.seeds)


def test_an_opponent_that_is_seated_later_is_seeded_too():
    venv = dicegym.to_sb3(qwixx_v0.parallel_env, 2, first := Seeded(), seed=3)
    venv.reset()
    venv.set_opponents(later := Seeded())
    assert len(later.seeds) == 1
    assert later.seeds == first.seeds


def test_every_episode_reports_its_own_return_length_and_score():
    make_env = partial(qwixx_v0.parallel_env, reward="score")
    venv = dicegym.to_sb3(make_env, 3, "random", seed=0)
    venv.reset()
    rewards_so_far, episodes = [[], [], []], 0
    for _ in range(100):
        _, rewards, dones, infos = venv.step(venv.action_masks().argmax(1))
        for earned, reward in zip(rewards_so_far, rewards, strict=True):
            earned.append(reward)
        for row in np.flatnonzero(dones):
            earned, rewards_so_far[row] = rewards_so_far[row], []
            assert infos[row]["episode"]["r"] == infos[row]["score"] == sum(earned)
            assert infos[row]["episode"]["l"] == len(earned)
            episodes += 1
    assert episodes > 6
