"""Opponents with weights: each seat of each game is drawn on its own."""

from collections import Counter
from functools import partial

import numpy as np
import pytest

import dicegym
from dicegym.envs import qwixx_v0

THREE = partial(qwixx_v0.parallel_env, num_players=3)


class Passer:
    """It ends with a score of -5 for each of its penalties, and no other."""

    def act(self, observations, masks):
        return np.full(len(masks), 44)


def line_ups(venv, steps):
    """For each game that ends, its slot and which of the two opponents crossed anything."""
    crosses, found = THREE().observation_layout["crosses"], []
    venv.reset()
    for _ in range(steps):
        _, _, dones, infos = venv.step(np.full(venv.num_envs, 44))
        for slot in np.flatnonzero(dones):
            seen = infos[slot]["terminal_observation"][crosses].reshape(3, -1)
            found.append((slot, tuple(seen[1:].any(1).tolist())))
    return found


def test_every_line_up_comes_up_as_often_as_the_weights_say_and_in_every_slot():
    opponents = {"random": 3, Passer(): 1, "genetic": 0}
    found = line_ups(dicegym.to_sb3(THREE, 16, opponents, seed=0), 1200)
    counts = Counter(line_up for _, line_up in found)
    shares = [counts[a, b] / len(found) for a in (True, False) for b in (True, False)]
    assert shares == pytest.approx([9 / 16, 3 / 16, 3 / 16, 1 / 16], abs=0.04)
    assert len({line_up for slot, line_up in found if slot == 0}) >= 3


def test_a_batch_and_single_envs_draw_the_same_line_ups():
    batch, singles = (
        line_ups(dicegym.to_sb3(THREE, 3, {"random": 1, Passer(): 1}, 0, engine=engine), 60)
        for engine in ("auto", "pettingzoo")
    )
    assert batch == singles and len({line_up for _, line_up in batch}) > 1


@pytest.mark.parametrize("learners", ["one", "all"])
def test_an_agent_with_memory_keeps_its_rows_while_the_line_ups_change(learners):
    class Remembering:
        def reset(self, where):
            self.used = np.where(where[:, None], 0, getattr(self, "used", 0))

        def act(self, observations, masks):
            used, chooses = observations[:, THREE().observation_layout["used"]], masks.sum(1) > 1
            assert (used >= self.used)[chooses].all()  # Within a game, cells are only used up.
            self.used = np.where(chooses[:, None], used, self.used)
            return masks.argmax(1)

    agent = Remembering()
    rival = "self" if learners == "all" else "random"
    venv = dicegym.to_sb3(THREE, 4, {agent: 1, rival: 1}, 0, learners=learners)
    venv.reset()
    ended = sum(venv.step(venv.action_masks().argmax(1))[2].sum() for _ in range(60))
    assert ended > 4 and agent.used.any()
