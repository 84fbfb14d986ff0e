"""Solitaire in the variants. Whole solutions take minutes, so these solve late positions only."""

from functools import partial

import numpy as np
import pytest

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.envs.core.game import make_game
from dicegym.solvers import cache
from dicegym.solvers.qwixx import backward_induction
from dicegym.solvers.qwixx.sheets import symmetries_of
from dicegym.solvers.solve import check_solvable
from naive_qwixx import naive_value
from plain_rules import cells_of

LEVEL = 35
"""Of the 44 columns, those that a late position has used up."""
SOLVED = [name for name in make_game("qwixx").variants if name != "shuffled"]


@pytest.fixture
def solve_from(monkeypatch):
    """Lets the solver skip the sheets that cannot follow the given positions."""
    solve = backward_induction.solve

    def narrow(positions, **rules):
        game = make_game("qwixx", **rules)
        used = np.min([[max(row) + 1 for row in columns_of(p, game.rules)] for p in positions], 0)
        used = [used.min()] * 4 if len(symmetries_of(game)) > 1 else used
        monkeypatch.setattr(backward_induction, "solve", partial(solve, used=used))

    monkeypatch.setattr(cache, "cached", lambda game, solve, unpack: unpack(solve()))
    return narrow


def columns_of(position, rules):
    numbers = [[number for _, number in row] for row in cells_of({}, rules)]
    rows = position["sheets"][0]["rows"]
    return [
        [order.index(number) for number in row] for order, row in zip(numbers, rows, strict=True)
    ]


def late_positions(count, **rules):
    """Positions before the roll, from games of a player who mostly skips few cells."""
    batch = dicegym.make_batch("qwixx", 400, num_players=1, autoreset=False, **rules)
    step, rng, found = batch.reset(seed=0), np.random.default_rng(0), {}
    layout = batch.observation_layout
    while len(found) < count and not step.terminated.all():
        seen = step.observations[:, 0]
        used = (seen[:, layout["used"]] * 11).round()
        late = (used.sum(1) >= LEVEL) & (used.min(1) >= 7)
        late &= seen[:, layout["color_phase"].start] == 0
        for i in np.flatnonzero(late & ~step.terminated):
            found.setdefault(i, {"sheets": batch.position(i)["sheets"]})
        skips = np.arange(44) % 11 - used.repeat(11, axis=1)
        costs = np.column_stack([skips + rng.random(skips.shape), rng.uniform(1, 8, len(seen))])
        step = batch.step(np.where(step.masks[:, 0], costs, np.inf).argmin(1)[:, None])
    assert len(found) >= count
    return list(found.values())[:count]


def assert_naive(solution, position):
    (sheet,), rules = position["sheets"], solution.rules
    columns, track = columns_of(position, rules), sheet.get("track", 0)
    expected = naive_value(rules, columns, sheet.get("penalties", 0), track)
    assert solution.position_value(position) == pytest.approx(expected, abs=1e-4), position


@pytest.mark.parametrize("variant", SOLVED)
@pytest.mark.slow
def test_late_positions_have_the_value_of_a_naive_recursion(variant, solve_from):
    solve_from(positions := late_positions(2, variant=variant), variant=variant)
    solution = dicegym.solve("qwixx", variant=variant)
    for position in positions:
        assert_naive(solution, position)


@pytest.mark.parametrize(
    ("rules", "rows"),
    [
        # Yellow 11 would give blue two crosses, and green 5 would undo the penalties.
        ({}, [[2, 11], [3, 9, 10], [12, 11, 9, 7, 6], [3]]),
        # Red is closed with two crosses, which the others may outgrow: it scores double.
        ({"marks_to_lock": 1}, [[8, 12], [2, 4, 9], [12, 8, 6], [10, 9, 5]]),
        # Blue 7 gives a cross in each row, which locks red and ends the game inside the chain.
        ({"marks_to_lock": 2, "locks_to_end": 1}, [[6, 11], [7, 11], [8, 3], [8]]),
    ],
)
@pytest.mark.slow
def test_the_pairs_of_bonus_b_are_valued_as_by_a_naive_recursion(rules, rows, solve_from):
    solve_from([position := {"sheets": [{"rows": rows, "penalties": 1}]}], variant="bonus-b")
    assert_naive(dicegym.solve("qwixx", variant="bonus-b", penalties_to_end=2, **rules), position)


@pytest.mark.slow
def test_more_penalties_than_the_solver_takes_at_once(solve_from):
    solve_from([position := {"sheets": [{"rows": [[2, 3, 4, 5, 10], [9], [4], [4]]}]}])
    assert_naive(dicegym.solve("qwixx", penalties_to_end=6, penalty_points=1), position)


@pytest.mark.parametrize("variant", ["connected", "bonus-a", "bonus-b"])
@pytest.mark.slow
def test_optimal_plays_the_action_with_the_best_afterstate(variant, solve_from):
    rules = {"num_players": 1, "variant": variant, "observe_rules": True}
    solve_from(positions := late_positions(1, variant=variant), variant=variant)
    optimal, env = dicegym.load_agent("optimal", "qwixx", **rules), qwixx_v0.parallel_env(**rules)
    for seed, position in enumerate(positions):
        seen = env.reset(seed=seed, options={"position": position})[0]["player_0"]
        while env.agents:
            after = dicegym.afterstates(env.position())
            values = {action: optimal.solution.position_value(p) for action, p in after.items()}
            action = optimal.act(seen, seen["action_mask"])
            assert values[action] == pytest.approx(max(values.values()))
            seen = env.step({"player_0": action})[0]["player_0"]


def test_each_variant_has_its_own_cache_entry_which_observe_rules_shares(tmp_path, monkeypatch):
    def entry(number, **rules):
        game = make_game("qwixx", num_players=1, **rules)
        return cache.cached(game, lambda: {"values": np.array(number)}, dict)["values"]

    monkeypatch.setenv("DICEGYM_CACHE", str(tmp_path))
    for number, variant in enumerate(["classic", *SOLVED]):
        assert entry(number, variant=variant) == number
        assert entry(-1, variant=variant, observe_rules=True) == number


@pytest.mark.parametrize(
    "rules", [{"variant": "shuffled"}, {"variant": "bonus-b", "penalties_to_end": 8}]
)
def test_a_variant_that_is_too_large_is_refused_with_the_size(rules):
    with pytest.raises(dicegym.InputError, match=r"too large.*\d GiB"):
        check_solvable(make_game("qwixx", num_players=1, **rules))
    with pytest.raises(dicegym.InputError, match="too large"):
        dicegym.grade("qwixx", "heuristic", **rules)


def test_optimal_refuses_connected_with_others_whose_steps_are_not_solved():
    with pytest.raises(dicegym.InputError, match="other steps"):
        dicegym.load_agent("optimal", "qwixx", variant="connected", num_players=2)
