import numpy as np
import pytest

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.envs.qwixx.sheets import Sheet
from dicegym.solvers.cache import cached
from naive_qwixx import naive_value
from tabletop import PASS, SHORT, cross, sheet


@pytest.fixture(scope="module")
def classic():
    return dicegym.load_agent("optimal", "qwixx", num_players=1)


def test_the_classic_values_are_the_published_ones(classic):
    assert classic.solution.value == pytest.approx(115.4831, abs=5e-5)
    taken = [classic.solution.position_value({"sheets": [sheet(n)]}) + 5 * n for n in (1, 2, 3)]
    assert taken == pytest.approx([111.0246, 104.6204, 94.8799], abs=1e-4)


@pytest.mark.slow
def test_optimal_averages_the_solved_value(classic):
    grade = dicegym.grade("qwixx", classic, games=40_000)
    assert grade.mean_score_ci[0] < grade.optimum < grade.mean_score_ci[1]


def test_optimal_plays_the_action_with_the_best_afterstate(classic):
    env = qwixx_v0.parallel_env(num_players=1)
    for seed in range(5):
        observations, _ = env.reset(seed=seed)
        for _ in range(20):
            afterstates = dicegym.afterstates(env.position())
            values = {a: classic.solution.position_value(p) for a, p in afterstates.items()}
            action = classic.act(observations["player_0"], observations["player_0"]["action_mask"])
            assert values[action] == pytest.approx(max(values.values()))
            observations = env.step({"player_0": action})[0]


@pytest.mark.parametrize("agent", ["random", "heuristic"])
def test_regret_is_the_optimum_less_the_mean_score_with_less_noise(classic, agent):
    grade = dicegym.grade("qwixx", agent, games=20_000)
    assert (
        grade.mean_score_ci[0] - 0.1 < grade.optimum - grade.regret < grade.mean_score_ci[1] + 0.1
    )
    assert sum(grade.by_kind.values()) == pytest.approx(grade.regret)
    if agent == "heuristic":
        assert np.ptp(grade.regret_ci) < np.ptp(grade.mean_score_ci) / 2
    values = classic.solution.action_values(grade.blunders[0].position)
    names = dicegym.make_batch("qwixx", 1).action_from_name
    lost = values[names(grade.blunders[0].best)] - values[names(grade.blunders[0].played)]
    assert lost == pytest.approx(grade.blunders[0].cost)


def test_an_actions_value_is_its_afterstates(classic):
    position = {"sheets": [sheet(1, red=[2, 4], blue=[11])], "dice": [3, 4, 2, 6, 5, 1]}
    for phase in ("white", "color"):
        values = classic.solution.action_values(position | {"phase": phase})
        after = dicegym.afterstates(position | {"phase": phase})
        assert np.flatnonzero(~np.isnan(values)).tolist() == list(after)
        for action, result in after.items():
            assert classic.solution.position_value(result) == pytest.approx(values[action])
    assert after[PASS]["sheets"][0]["penalties"] == 2
    assert after[cross("red", 5)]["sheets"][0]["rows"][0] == [2, 4, 5]


def test_optimal_sits_with_other_players(classic):
    result = dicegym.match("qwixx", ["optimal", "random", "random"], 300, illegal="raise")
    assert result.agents[0].win_rate > 2 / 3


@pytest.mark.parametrize(
    "rules",
    [
        {"penalties_to_end": 2, "marks_to_lock": 2, "penalty_points": 1},
        {
            "sheet": "mixx-a",
            "penalties_to_end": 1,
            "marks_to_lock": 1,
            "row_points": range(0, 39, 3),
        },
    ],
)
@pytest.mark.slow
def test_a_late_game_of_a_variant_has_the_value_of_a_naive_recursion(rules):
    solution = dicegym.solve("qwixx", **rules)
    columns = [[6, 7], [8], [2, 8], [9]]
    grid = Sheet(solution.rules["sheet"])
    rows = [[grid[r][column].number for column in crossed] for r, crossed in enumerate(columns)]
    value = solution.position_value({"sheets": [{"rows": rows}]})
    assert value == pytest.approx(naive_value(solution.rules, columns), abs=1e-4)


@pytest.mark.slow
def test_solutions_are_cached_announced_and_rebuilt_when_damaged(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("DICEGYM_CACHE", str(tmp_path))
    monkeypatch.setattr("dicegym.common.waiting.QUIET_SECONDS", 0)
    value = dicegym.solve("qwixx", **SHORT).value
    assert caplog.text.count("is solving qwixx, which") == 1
    caplog.clear()
    assert dicegym.solve("qwixx", **SHORT).value == value
    assert caplog.records == []
    (table,) = tmp_path.iterdir()
    damaged = bytearray(table.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    table.write_bytes(damaged)
    assert dicegym.solve("qwixx", **SHORT).value == value
    assert "stored solution is damaged" in caplog.text
    assert table.read_bytes() != damaged


def test_an_unwritable_cache_only_warns(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DICEGYM_CACHE", str(tmp_path / "file" / "cache"))
    game = dicegym.make_batch("qwixx", 1)._engine.game
    with pytest.warns(UserWarning, match="DICEGYM_CACHE"):
        assert cached(game, lambda: {"values": np.ones(1)}, dict)["values"] == 1


@pytest.mark.parametrize(
    ("game", "rules"),
    [
        ("qwixx", {"penalties_to_end": 50}),
        ("snowman", {"distance": 100}),
        ("snowman", {"points_to_win": 50}),
    ],
)
def test_rules_too_large_are_refused_with_the_size(game, rules):
    with pytest.raises(ValueError, match=r"too large.*\d GiB"):
        dicegym.solve(game, **rules)
