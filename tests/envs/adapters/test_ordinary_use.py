"""What people do with an env without reading its manual."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
import torch

import dicegym
from dicegym.envs import qwixx_v0
from tabletop import PASS, sheet

pytestmark = pytest.mark.filterwarnings("ignore:.*illegal")


def test_any_integer_scalar_is_an_action():
    env = gymnasium.make("dicegym/Qwixx-v0")
    seen = []
    for action in (PASS, torch.tensor(PASS), np.array(PASS), np.uint8(PASS)):
        env.reset(seed=0)
        seen.append(env.step(action)[0])
    assert np.ptp(seen, axis=0).max() == 0
    for action in (torch.tensor(44.0), torch.tensor(True)):
        with pytest.raises(dicegym.InputError, match="an integer"):
            env.step(action)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_of_an_env_that_nobody_seeded_roll_their_own_dice(duplicate):
    (env := qwixx_v0.parallel_env()).reset()
    games = set()
    for each in map(duplicate, [env] * 8):
        assert each.position() == env.position()
        games.add(str([(each.reset(), each.position())[1] for _ in range(3)]))
    assert len(games) == 8


def test_where_seats_differ_a_gymnasium_learner_draws_its_seat_from_the_games_seed():
    env = gymnasium.make("dicegym/Qwixx-v0", variant="connected", num_players=3).unwrapped
    place = env.observation_layout["seat"]
    envs = gymnasium.make_vec("dicegym/Qwixx-v0", 600, variant="connected", num_players=3)
    seats = envs.reset(seed=1)[0][:, place].argmax(1)
    assert np.bincount(seats) == pytest.approx([200] * 3, rel=0.2)
    snapshots = []
    for slot in range(6):
        seen, info = env.reset(seed=1, options={"slot": slot})
        assert seen[place].argmax() == env.seat == seats[slot]
        snapshots.append(env.snapshot())
        earned = 0
        while "score" not in info:
            _, reward, *_, info = env.step(info["action_mask"].argmax())
            earned += reward
        assert earned == (3 * info["win_share"] - 1) / 2
    assert [env.restore(each, seed=5)[0][place].argmax() for each in snapshots] == [*seats[:6]]


@pytest.mark.parametrize("game", ["qwixx", "snowman"])
def test_threads_that_share_a_batch_take_turns(game):
    shared, alone = (dicegym.make_batch(game, 2000) for _ in range(2))
    actions = shared.reset(seed=0).masks.argmax(2)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(shared.step, [actions] * 90))
    alone.reset(seed=0)
    for _ in range(90):
        alone.step(actions)
    assert np.array_equal(shared.state(), alone.state())


def test_variations_with_equal_rules_are_built_once(monkeypatch):
    from dicegym.envs.qwixx.game import Qwixx

    built, build = [], Qwixx.__init__
    monkeypatch.setattr(Qwixx, "__init__", lambda *a, **k: built.append(1) or build(*a, **k))
    batch = dicegym.make_batch("qwixx", 1000, rule_variations=lambda i: {"locks_to_end": 1 + i % 2})
    assert (batch.rules_of(999)["locks_to_end"], len(built)) == (2, 3)


def test_a_finished_position_of_bonus_a_is_refused_without_a_search(monkeypatch):
    from dicegym.envs.qwixx.variants import variant_position

    monkeypatch.setattr(variant_position, "MAX_SEARCHED", 3)
    env, up = qwixx_v0.parallel_env(variant="bonus-a", num_players=1), [*range(2, 13)]
    with pytest.raises(dicegym.InputError, match="3 rows are closed"):
        env.reset(options={"position": {"sheets": [sheet(red=up, yellow=up, green=up[::-1])]}})
    with pytest.raises(dicegym.InputError, match="among the first 3 states"):
        env.reset(options={"position": {"sheets": [sheet(red=up[:9], yellow=up[:9])]}})
