"""`state_values` and `q_values`, held to the values of single positions."""

import numpy as np
import pytest

import dicegym
from dicegym.envs.core.game import make_game
from dicegym.solvers import batched, cache
from dicegym.solvers.qwixx import table
from dicegym.solvers.snowman.states import PlayerStates
from tabletop import (
    BUILD,
    PASS,
    SHORT,
    SMALL,
    WAIT,
    WHOLE,
    cross,
    player,
    qwixx_at,
    random_actions,
    sheet,
    snowman_at,
)

FORMS = [
    {"features": features, "observe_rules": shown}
    for shown in (False, True)
    for features in ("raw", "full")
]
STAND_OFF = [
    player(["bottom"], ["middle", "head", "snowball", "arrow"]),
    player(["wild", "middle"], ["snowball"] * 3),
]
"""The first player leads, and the second waits for a stack that is high enough to hit."""


@pytest.fixture(scope="module")
def qwixx():
    return dicegym.solve("qwixx", **SHORT)


@pytest.fixture(scope="module")
def snowman():
    return dicegym.solve("snowman", **SMALL)


def played(game, games, **keywords):
    """From games of `heuristic` with slips: the positions, their observations and masks."""
    batch = dicegym.make_batch(game, games, autoreset=False, **keywords)
    agent, rng = dicegym.load_agent("heuristic", game, **batch.rules), np.random.default_rng(0)
    step, rows, live = batch.reset(seed=0), [], np.arange(games)
    while len(live):
        rows += [(batch.position(i), step.observations[i], step.masks[i]) for i in live]
        live = live[~step.terminated[live]]
        chosen = agent.act(np.concatenate(step.observations), np.concatenate(step.masks))
        slips = rng.random(step.masks.shape[:2]) < 0.1
        actions = np.where(slips, random_actions(rng, step.masks), chosen.reshape(games, -1))
        step = batch.step(actions)
    positions, observations, masks = zip(*rows, strict=True)
    return positions, np.array(observations), np.array(masks)


def seen_in(env, seat=0):
    seen = env.observe(f"player_{seat}")
    return seen["observation"][None], seen["action_mask"][None]


def with_made_up_values(monkeypatch, **rules):
    """Solving a variant takes minutes, and looking its values up works on any numbers."""

    def made_up(game, solve, unpack):
        shape = table.pack(game, table.empty_table(game)).shape
        return unpack({"values": np.resize(np.arange(9973, dtype="f4") / 99, shape)})

    monkeypatch.setattr(cache, "cached", made_up)
    return dicegym.solve("qwixx", **rules)


def assert_as_single_positions(solution, games, rules):
    positions = played("qwixx", games, num_players=1, **rules)[0]
    values = [solution.position_value(position) for position in positions]
    in_play = np.array([position["phase"] != "over" for position in positions])
    q_values = [solution.action_values(p) for p in positions if p["phase"] != "over"]
    for form in FORMS:
        _, observations, masks = played("qwixx", games, num_players=1, **rules, **form)
        assert solution.state_values(observations[:, 0]).tolist() == values
        found = solution.q_values(observations[:, 0], masks[:, 0])
        np.testing.assert_array_equal(found[in_play], q_values)
        assert np.array_equal(np.isnan(found), ~masks[:, 0])
        assert np.nanmax(found, 1).tolist() == values


def test_qwixx_has_the_values_of_its_positions_from_the_first_roll_to_the_end(qwixx, monkeypatch):
    monkeypatch.setattr(batched, "_ROWS_AT_A_TIME", 50)
    assert_as_single_positions(qwixx, 8, SHORT)


@pytest.mark.parametrize("variant", ["mixx-a", "connected", "bonus-a", "bonus-b"])
@pytest.mark.slow
def test_so_have_its_variants(variant, monkeypatch):
    rules = {"variant": variant, "penalties_to_end": 1, "marks_to_lock": 2}
    solution = with_made_up_values(monkeypatch, **rules)
    assert_as_single_positions(solution, 3, rules)

    if variant != "mixx-a":
        env = qwixx_at([sheet()], [1] * 6, features="raw", **rules)
        observations, _ = seen_in(env)
        layout = env.observation_layout
        field = {"connected": "steps", "bonus-a": "track", "bonus-b": "pairs"}[variant]
        observations[0, layout[field].start] = {"steps": 1 / 11, "track": 1 / 12, "pairs": 1}[field]
        observations[0, layout["scores"]] = 0.01 * (field == "steps")
        with pytest.raises(dicegym.InputError, match="cannot reach"):
            solution.state_values(observations)


def swapped(position):
    return {"players": position["players"][::-1]}


def assert_as_against_equilibrium(solution, positions, observations, masks):
    equilibrium = dicegym.load_agent("equilibrium", "snowman", **solution.rules)
    for seat in range(2):
        values = solution.state_values(observations[:, seat])
        q_values = solution.q_values(observations[:, seat], masks[:, seat])
        replies = equilibrium.probabilities(observations[:, 1 - seat], masks[:, 1 - seat])
        assert np.array_equal(np.isnan(q_values), ~masks[:, seat])
        for i, position in enumerate(positions):
            own = swapped(position) if seat else position
            assert values[i] == solution.position_value(own)
            matrix = solution.action_values(own)[:, masks[i, 1 - seat]]
            expected = matrix @ replies[i, masks[i, 1 - seat]]
            np.testing.assert_allclose(q_values[i], expected, atol=1e-6)


def test_snowman_has_the_values_of_its_positions_from_each_seat(snowman):
    positions, observations, masks = played("snowman", 30, **SMALL)
    in_play = np.array([max(p["points"] for p in each["players"]) == 0 for each in positions])
    equilibrium = dicegym.load_agent("equilibrium", "snowman", **SMALL)
    mixes = equilibrium.probabilities(observations[:, 1], masks[:, 1]).max(1) < 1
    both_flick = masks[:, :, 37].all(1)
    kinds = mixes, both_flick, masks[:, 0, 40], masks[:, 0].sum(1) > 32
    rows = [np.flatnonzero(kind & in_play)[0] for kind in kinds]
    chosen = [positions[row] for row in rows]
    assert_as_against_equilibrium(snowman, chosen, observations[rows], masks[rows])

    # The rows of a batch share sums, which must not change any of them.
    together = snowman.q_values(observations[:, 0], masks[:, 0])
    alone = [snowman.q_values(observations[[row], 0], masks[[row], 0])[0] for row in rows]
    np.testing.assert_array_equal(together[rows], alone)
    values = [snowman.state_values(observations[:, seat]) for seat in range(2)]
    for row in np.flatnonzero(~in_play):
        assert values[0][row] == snowman.position_value(positions[row])
    assert set(values[0][~in_play]) >= {-1, 1}
    np.testing.assert_allclose(values[1], -values[0], atol=1e-4)
    np.testing.assert_allclose(np.nanmax(together, 1), values[0], atol=1e-4)


def test_snowman_is_looked_up_at_its_score_for_the_leader_and_the_trailer(monkeypatch):
    rules = {"distance": 1, "points_to_win": 2}
    states, rng = PlayerStates(make_game("snowman", **rules)), np.random.default_rng(0)
    size = states.count + 2
    arrays = {f"values-{s}": rng.random((size, size), "f4") for s in ("0-0", "1-0", "1-1")}
    # At each score the strategy takes another of a state's options.
    options = rng.integers(states.moves.counts[:, 0], size=(2, 2, states.count))
    choices = states.moves.options["action"][np.arange(states.count), options]
    arrays["choices"] = np.repeat(choices[..., None], states.count, axis=3)
    arrays |= {"mixed": np.zeros(0, int), "residual": np.array(0.0)}
    arrays |= {"actions": np.zeros((0, 4), "u1"), "odds": np.zeros((0, 4), "f4")}
    monkeypatch.setattr(cache, "cached", lambda game, solve, unpack: arrays)

    hands = (WHOLE, ["arrow", "snowball"]), (["wild", "middle", "head"], ["snowball"])
    envs = [
        snowman_at(player(*hands[0], points=mine), player(*hands[1], points=theirs), **rules)
        for mine, theirs in [(1, 0), (0, 1), (1, 1)]
    ]
    seen = [[seen_in(env, seat) for seat in range(2)] for env in envs]
    observations, masks = (np.array([[s[k][0] for s in each] for each in seen]) for k in range(2))
    solution, positions = dicegym.solve("snowman", **rules), [env.position() for env in envs]
    assert_as_against_equilibrium(solution, positions, observations, masks.astype(bool))


@pytest.mark.parametrize("form", FORMS)
def test_in_a_stand_off_waiting_is_worth_as_much_as_breaking_it(snowman, form):
    seen = seen_in(snowman_at(*STAND_OFF, **SMALL, **form))
    (value,), (q_values,) = snowman.state_values(seen[0]), snowman.q_values(*seen)
    assert value == snowman.position_value({"players": STAND_OFF}) > 0
    assert q_values[WAIT] == value
    assert q_values[BUILD] == pytest.approx(value, abs=1e-5)


def test_a_narrower_mask_hides_values_and_a_wider_one_is_refused(qwixx):
    observations, masks = seen_in(qwixx_at([sheet()], [1, 2, 3, 4, 5, 6], **SHORT))
    expected = qwixx.q_values(observations, masks)
    masks[0, PASS], expected[0, PASS] = 0, np.nan
    np.testing.assert_array_equal(qwixx.q_values(observations.tolist(), masks.tolist()), expected)
    masks[0, cross("red", 7)] = 1
    with pytest.raises(dicegym.InputError, match=r"masks\[0\] allows action 5 \(red 7\)"):
        qwixx.q_values(observations, masks)


def test_an_empty_batch_has_no_values(qwixx, snowman):
    assert qwixx.state_values(np.zeros((0, 47))).shape == (0,)
    assert snowman.q_values(np.zeros((0, 75)), np.zeros((0, 42))).shape == (0, 42)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda seen, masks: (seen[0], masks[0]), r"shape \(n, features\)"),
        (lambda seen, masks: (seen[None], masks[None]), r"shape \(n, features\)"),
        (lambda seen, masks: (seen[:, 1:], masks), "47 or 23 features"),
        (lambda seen, masks: ({"observation": seen}, masks), "array of numbers, not dict"),
        (lambda seen, masks: (seen, masks[:, 1:]), r"shape \(1, 45\)"),
        (lambda seen, masks: (seen, masks - 1), "booleans"),
        (lambda seen, masks: (seen * 0, masks), r"\(active\) is 0"),
        (lambda seen, masks: (seen * np.nan, masks), "is nan"),
        (lambda seen, masks: (2 * seen - 1, masks), "wrapper"),
    ],
)
def test_what_is_no_batch_of_observations_is_refused(qwixx, change, why):
    with pytest.raises(dicegym.InputError, match=why):
        qwixx.q_values(*change(*seen_in(qwixx_at([sheet()], [1, 2, 3, 4, 5, 6], **SHORT))))


@pytest.mark.parametrize(
    ("game", "other", "why"),
    [
        ("qwixx", {"num_players": 2}, "not 58"),
        ("qwixx", {"variant": "bonus-a"}, "not 68"),
        ("qwixx", {"sheet": "mixx-b"}, r"\((legal|skips)\)"),
        ("qwixx", {"row_points": range(13), "features": "raw"}, r"\(scores\)"),
        ("qwixx", {"penalties_to_end": 4, "features": "raw"}, r"\(penalties\)"),
        ("qwixx", {"locks_to_end": 2, "observe_rules": True}, r"\(locks_to_end\)"),
        ("snowman", {"num_players": 3}, "not 95"),
        ("snowman", {"distance": 3}, r"\(progress\)"),
        ("snowman", {"fumble": 0.021, "observe_rules": True}, r"\(rules\)"),
    ],
)
def test_observations_of_other_rules_are_refused(request, game, other, why):
    solution = request.getfixturevalue(game)
    observations = played(game, 4, **solution.rules | other)[1]
    with pytest.raises(dicegym.InputError, match=why):
        solution.state_values(observations[:, 0])


@pytest.mark.parametrize(
    "fields",
    [
        {"used": 3 / 11},
        {"closed": 1},
        {"used": 1, "crosses": 5 / 12, "scores": 0.15},
        {"used": 1, "crosses": 4 / 12, "scores": 0.1, "closed": 1},
        {"color_phase": 1, "active_marked": 1},
        {"used": 1 / 11, "crosses": 1 / 12, "scores": 0.01, "active_marked": 1},
    ],
)
def test_a_sheet_that_no_game_can_reach_is_refused_by_its_row(qwixx, fields, monkeypatch):
    env = qwixx_at([sheet()], [1] * 6, features="raw", **SHORT)
    observations, layout = seen_in(env)[0].repeat(4, axis=0), env.observation_layout
    for name, value in fields.items():
        observations[3, layout[name].start] = value
    observations[3, layout["dice"].start + 2] *= "closed" not in fields
    monkeypatch.setattr(batched, "_ROWS_AT_A_TIME", 2)
    with pytest.raises(dicegym.InputError, match=r"observations\[3\] .* cannot reach"):
        qwixx.state_values(observations)
