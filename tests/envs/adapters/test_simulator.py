"""The simulator, held to the envs and to the exact solutions."""

import pickle

import gymnasium
import numpy as np
import pytest

import dicegym
from tabletop import (
    FLICK_1,
    MODULES,
    PASS,
    PLAYER_COUNTS,
    PUSH_2,
    REROLL_ALL,
    SHORT,
    SMALL,
    WHOLE,
    cross,
    player,
    random_actions,
    sheet,
    snowman_chance_of,
)

QUICK = {"distance": 1, "points_to_win": 2, "max_cycles": 40}
SETTINGS = [
    *(
        (game, {"num_players": n} | (QUICK if game == "snowman" else {}))
        for game, n in PLAYER_COUNTS
    ),
    ("qwixx", {"sheet": "mixx-a", "marks_to_lock": 1, "reward": "margin", "features": "raw"}),
    ("qwixx", {"variant": "connected", "num_players": 3, "marks_to_lock": 1, "reward": "score"}),
    ("qwixx", {"variant": "bonus-a", "marks_to_lock": 2}),
    ("qwixx", {"variant": "bonus-b", "observe_rules": True}),
    ("qwixx", {"variant": "shuffled", "marks_to_lock": 0}),
    ("snowman", {"num_players": 3, "throw_off": 0.3, "observe_rules": True, "reward": "score"}),
]
DICE = [3, 4, 1, 6, 2, 5]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def played(simulator, rng, count, steps):
    """States after random play of any length up to `steps`."""
    parts = [simulator.initial(count, rng=rng)]
    for _ in range(steps):
        actions = random_actions(rng, simulator.observe(parts[-1])[1])
        parts.append(simulator.step(parts[-1], actions, rng=rng)[0])
    return simulator.concatenate(parts)


@pytest.mark.parametrize(("game", "keywords"), SETTINGS)
def test_the_same_chance_and_actions_give_the_envs_game(game, keywords, rng):
    simulator = dicegym.make_simulator(game, **keywords)
    batch = dicegym.make_batch(game, 60, autoreset=False, **keywords)
    step = batch.reset(seed=4)
    states = simulator.from_env(batch)
    for _ in range(60):
        actions = random_actions(rng, step.masks)
        chance = snowman_chance_of(batch) if game == "snowman" else None
        step = batch.step(actions)
        if chance is None:
            chance = [batch.position(i)["dice"] for i in range(60)]
        states, rewards = simulator.step(states, actions, chance=chance)
        seen = *simulator.observe(states), rewards, states.scores, states.win_shares
        assert all(map(np.array_equal, seen, step))
        assert np.array_equal([states.terminated, states.truncated], step[6:8])
    assert simulator.position(states, 7) == batch.position(7)


@pytest.mark.parametrize(("game", "keywords"), SETTINGS)
def test_a_state_from_an_observation_shows_it_again_to_every_seat(game, keywords, rng):
    simulator = dicegym.make_simulator(game, **keywords)
    states = played(simulator, rng, 40, 50)
    if game == "qwixx":
        states = simulator.concatenate([states, simulator.afterstates(states, 0)[2]])
    observations, masks = simulator.observe(states)
    for seat in range(simulator.num_players):
        decoded = simulator.from_observations(observations[:, seat])
        again = simulator.observe(decoded)
        assert np.array_equal(again[0], np.roll(observations, -seat, 1))
        assert np.array_equal(again[1], np.roll(masks, -seat, 1))
        assert np.array_equal(decoded.win_shares, np.roll(states.win_shares, -seat, 1))


def test_a_move_of_solitaire_is_worth_the_mean_over_its_outcomes(rng):
    solution = dicegym.solve("qwixx", **SHORT)
    simulator = dicegym.make_simulator("qwixx", num_players=1, **SHORT)
    states = played(simulator, rng, 3, 3)
    states = states[~states.terminated]
    observations, masks = (array[:, 0] for array in simulator.observe(states))
    actions = random_actions(rng, masks)
    parents, probabilities, after, _ = simulator.outcomes(states, actions[:, None])
    means = np.bincount(
        parents, probabilities * solution.state_values(simulator.observe(after)[0][:, 0])
    )
    assert set(np.bincount(parents)) == {1, 27_216}
    exact = solution.q_values(observations, masks)[np.arange(len(masks)), actions]
    assert means == pytest.approx(exact, abs=1e-3)


def test_a_pair_of_moves_in_snowman_is_worth_the_mean_over_its_outcomes():
    solution, simulator = (
        dicegym.solve("snowman", **SMALL),
        dicegym.make_simulator("snowman", **SMALL),
    )
    position = {"players": [player(WHOLE, ["arrow", "snowball"]), player(WHOLE[:2], ["snowball"])]}
    states = simulator.from_positions([position])
    masks = simulator.observe(states)[1][0]
    pairs = np.argwhere(masks[0, :, None] & masks[1])[1:]  # Both waiting is discounted.
    parents, probabilities, after, _ = simulator.outcomes(states[[0] * len(pairs)], pairs)
    values = solution.state_values(simulator.observe(after)[0][:, 0])
    exact = solution.action_values(position)[*pairs.T]
    assert np.bincount(parents, probabilities * values) == pytest.approx(exact, abs=1e-4)


def test_sampled_chance_has_the_listed_probabilities_and_equal_states_are_listed_once(rng):
    simulator = dicegym.make_simulator("snowman", num_players=3, throw_off=0.2)
    players = [player(WHOLE, ["arrow"]), player(WHOLE[:2]), player([], ["snowball"])]
    states, actions = simulator.from_positions([{"players": players}]), [[PUSH_2, 3, FLICK_1]]
    _, probabilities, after, _ = simulator.outcomes(states, actions)
    rows = {seen.tobytes(): row for row, seen in enumerate(simulator.observe(after)[0])}
    assert len(rows) == len(after) and probabilities.sum() == pytest.approx(1)
    sampled, _ = simulator.step(states[[0] * 50_000], actions * 50_000, rng=rng)
    counts = np.bincount(
        [rows[seen.tobytes()] for seen in simulator.observe(sampled)[0]], None, len(rows)
    )
    expected = 50_000 * probabilities
    assert ((counts - expected) ** 2 / expected).sum() < 1.4 * len(rows)


def test_a_removed_die_is_not_rolled_in_the_list_of_outcomes():
    simulator = dicegym.make_simulator("qwixx", num_players=1)
    position = {"sheets": [sheet(red=[2, 3, 4, 5, 6, 12])], "dice": DICE, "phase": "color"}
    _, probabilities, *_ = simulator.outcomes(simulator.from_positions([position]), [[PASS]])
    assert len(probabilities) == 21 * 6**3 and probabilities.sum() == pytest.approx(1)


def test_an_afterstate_that_ends_the_turn_waits_for_its_roll(rng):
    simulator = dicegym.make_simulator("qwixx")
    position = {"sheets": [sheet(), sheet()], "dice": DICE, "phase": "color", "active": 1}
    parents, actions, after = simulator.afterstates(
        simulator.from_positions([position] * 2), [0, 1]
    )
    assert parents.tolist() == [0] + [1] * 9 and actions[1] == cross("red", 4)
    assert not simulator.observe(after)[0][..., simulator.observation_layout["dice"]].any()
    waiting = simulator.position(after, 1)
    assert "dice" not in waiting
    with pytest.raises(dicegym.InputError, match=r"states\[0\] stands before a roll"):
        simulator.step(simulator.from_positions([waiting]), [[PASS, PASS]], rng=rng)
    assert simulator.position(simulator.roll(after, chance=[DICE] * 10), 1) == waiting | {
        "dice": DICE
    }
    rolled = simulator.roll(after, rng=rng)
    assert len({tuple(simulator.position(rolled, row)["dice"]) for row in range(10)}) == 10
    assert simulator.position(simulator.roll(rolled, rng=rng), 3) == simulator.position(rolled, 3)


def test_states_are_values_that_do_not_know_the_dice_to_come(rng):
    simulator, position = dicegym.make_simulator("qwixx"), {"sheets": [{}, {}], "dice": DICE}
    envs = [MODULES["qwixx"].env(), gymnasium.make("dicegym/Qwixx-v0")]
    for seed, env in enumerate(envs):
        env.reset(seed=seed, options={"position": position})
    states = simulator.concatenate([simulator.from_env(env) for env in envs])
    assert states[0]._records.tobytes() == states[-1]._records.tobytes()
    before = simulator.observe(states)[0]
    simulator.step(states, [[cross("red", 7), PASS]] * 2, rng=rng)
    envs[1].step(PASS)
    assert np.array_equal(simulator.observe(states)[0], before)
    assert [len(states[rows]) for rows in (slice(1, None), [True, False], [], [1, 1, 0])] == [
        1,
        1,
        0,
        3,
    ]


def test_no_states_at_all_can_be_stepped_too(rng):
    simulator = dicegym.make_simulator("qwixx")
    none, actions = simulator.concatenate([]), np.zeros((0, 2), int)
    assert simulator.observe(simulator.step(none, actions, rng=rng)[0])[0].shape == (0, 2, 58)
    assert len(simulator.outcomes(none, actions)[2]) == len(simulator.afterstates(none, 0)[2]) == 0


def test_mistakes_are_refused_with_their_row(rng):
    qwixx, snowman = (dicegym.make_simulator(game) for game in ("qwixx", "snowman"))
    states, passes = (
        qwixx.from_positions([{"sheets": [{}, {}], "dice": DICE}] * 2),
        [[PASS] * 2] * 2,
    )
    seen, start = qwixx.observe(states)[0][:, 0], snowman.initial(1, rng=rng)
    closed = seen[:, :34].copy()
    closed[1, 22], closed[1, 28] = 1, 0  # Red is closed, but nobody has locked it.
    four = dicegym.make_simulator("snowman", num_players=4)
    late = qwixx.step(states, passes, rng=rng)[0][[0] * 400]
    for call, words in [
        (lambda: qwixx.step(states, [[PASS, PASS], [PASS, 0]], rng=rng), r"seat 1 of states\[1\]"),
        (lambda: qwixx.step(states, [[PASS, PASS], [45, 0]], rng=rng), r"actions\[1, 0\]"),
        (lambda: qwixx.step(states, passes), "either rng"),
        (lambda: qwixx.step(states, passes, rng=0), "NumPy Generator"),
        (lambda: qwixx.step(states, passes, chance=[DICE, [1, 7] * 3]), r"chance\[1, 1\]"),
        (lambda: qwixx.step(states, passes, chance=[DICE, [2.5] * 6]), r"chance\[1, 0\]"),
        (lambda: qwixx.step(states, passes, chance=DICE), "shape"),
        (lambda: snowman.step(start, [[31, 31]], chance=np.ones((1, 2, 7))), r"\[0, 0, 5\]"),
        (lambda: snowman.step(start, [[31, 31]], chance=np.full((1, 2, 7), np.nan)), "a face"),
        (lambda: snowman.observe(states), "the game qwixx"),
        (lambda: dicegym.make_simulator("qwixx", sheet="mixx-a").observe(states), "other rules"),
        (lambda: qwixx.from_observations(seen * [[1], [0.9]]), r"observations\[1\]"),
        (lambda: qwixx.from_observations(seen * [[1], [np.nan]]), r"observations\[1\]"),
        (lambda: qwixx.from_observations(closed), r"observations\[1\] .* cannot reach"),
        (lambda: qwixx.from_observations(seen[0]), "shape"),
        (lambda: qwixx.position(qwixx.from_observations(seen), 0), "crossed cells"),
        (lambda: qwixx.from_positions([{"sheets": [{}, {}]}, {"sheets": [{}]}]), r"positions\[1\]"),
        (lambda: qwixx.from_env(gymnasium.make("CartPole-v1")), "one of dicegym's"),
        (lambda: snowman.afterstates(start, 0), "no afterstates"),
        (lambda: states[[2]], "2 states"),
        (lambda: states[[True]], "2 booleans"),
        (lambda: qwixx.outcomes(late, [[PASS] * 2] * 400), r"2 GiB, which states\[\d+\]"),
        (lambda: four.outcomes(four.initial(1, rng=rng), [[REROLL_ALL] * 4]), "2 GiB"),
        (lambda: dicegym.make_simulator("qwixx", illegal="warn"), "no effect"),
    ]:
        with pytest.raises(dicegym.InputError, match=words):
            call()


@pytest.mark.parametrize(("game", "keywords"), [SETTINGS[1], SETTINGS[-2], ("snowman", QUICK)])
def test_states_are_equal_exactly_if_their_positions_are(game, keywords, rng):
    simulator = dicegym.make_simulator(game, **keywords)
    states = played(simulator, rng, 20, 6)
    states = states[~states.terminated]
    positions = [simulator.position(states, row) for row in range(len(states))]
    rebuilt = dicegym.make_simulator(game, **keywords).from_positions(positions)
    assert rebuilt == states == pickle.loads(pickle.dumps(states))
    assert hash(rebuilt) == hash(states)
    table = dict(zip(states, positions, strict=True))
    assert len(table) == len(set(map(repr, positions))) > 50
    assert [table[state] for state in rebuilt] == positions
    assert states != states[::-1] and states != states[1:] and states[0] != positions[0]


def test_the_state_of_an_env_equals_the_simulators_but_not_under_other_rules():
    env, position = MODULES["qwixx"].parallel_env(), {"sheets": [{}, {}], "dice": DICE}
    env.reset(seed=7, options={"position": position})
    simulator, other = (dicegym.make_simulator("qwixx", penalty_points=n) for n in (5, 6))
    assert simulator.from_env(env) == simulator.from_positions([position])
    assert simulator.from_env(env) != other.from_positions([position])
