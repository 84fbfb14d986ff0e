"""Solutions, and the agents that are built on values, never write into their arguments."""

import copy

import numpy as np
import pytest

import dicegym
from tabletop import SHORT, SMALL, random_actions

SOLVED = {"qwixx": SHORT | {"num_players": 1}, "snowman": SMALL}


def played(game, **rules):
    batch, rng = dicegym.make_batch(game, 40, **rules), np.random.default_rng(0)
    step = batch.reset(seed=0)
    for _ in range(3):
        step = batch.step(random_actions(rng, step.masks))
    return batch, step.observations[:, 0].copy(), step.masks[:, 0].copy()


def mapped_read_only(folder, *arrays):
    """Map arrays from files, as joblib does. Compiled code that wrote into one would crash."""
    for index, array in enumerate(arrays):
        np.save(folder / f"{index}.npy", array)
    return [np.load(folder / f"{index}.npy", mmap_mode="r") for index in range(len(arrays))]


@pytest.mark.parametrize("game", SOLVED)
def test_a_solution_takes_read_only_arrays(tmp_path, game):
    solution = dicegym.solve(game, **SOLVED[game])
    _, *arrays = played(game, **SOLVED[game])
    mapped = mapped_read_only(tmp_path, *arrays)
    assert np.array_equal(solution.state_values(mapped[0]), solution.state_values(arrays[0]))
    assert np.array_equal(solution.q_values(*mapped), solution.q_values(*arrays), equal_nan=True)
    assert all(map(np.array_equal, mapped, arrays))


@pytest.mark.parametrize("game", SOLVED)
def test_a_solution_leaves_a_position_as_it_is(game):
    solution = dicegym.solve(game, **SOLVED[game])
    position = played(game, **SOLVED[game])[0].position(0)
    before = copy.deepcopy(position)
    solution.position_value(position)
    solution.action_values(position)
    assert position == before


@pytest.mark.parametrize(
    ("name", "game", "rules"),
    [
        ("optimal", "qwixx", SOLVED["qwixx"]),
        ("equilibrium", "snowman", SMALL),
        ("expert", "qwixx", {"num_players": 2}),
        ("expert", "qwixx", {"num_players": 3}),
    ],
)
def test_an_agent_takes_read_only_arrays(tmp_path, name, game, rules):
    agent = dicegym.load_agent(name, game, **rules)
    _, *arrays = played(game, **rules)
    mapped = mapped_read_only(tmp_path, *arrays)
    assert np.array_equal(agent.probabilities(*mapped), agent.probabilities(*arrays))
    assert all(map(np.array_equal, mapped, arrays))
