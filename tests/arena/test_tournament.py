"""Larger tables, cycles, and the history of a run."""

import itertools
import json
import shutil
import sys

import numpy as np
import pytest

import dicegym
from dicegym.arena.matches.ratings import CrossTable, cycles
from dicegym.cli.main import main
from tabletop import ROOT

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*the same on every seed", "ignore:.*the games repeat", "ignore:.*lost every game"
)


def drawn(chances, seats, seeds, random):
    """A cross table, in which `chances(lineup)` decides each game."""
    won = np.zeros((4, 4, seeds))
    for lineup in itertools.combinations(range(4), seats):
        wins = random.multinomial(seats, chances(list(lineup)), seeds)
        for (side, i), (_, j) in itertools.permutations(enumerate(lineup), 2):
            won[i, j] += wins[:, side]
    return CrossTable(won, np.full(seeds, seats), np.ones((4, 4)), seats)


def test_ratings_at_tables_of_three_find_the_strengths_that_decided_the_games():
    elo, random, covered = np.array([200, 50, -50, -200]), np.random.default_rng(0), []
    strengths = 10 ** (elo / 400)
    for seed in range(8):
        cross = drawn(lambda who: strengths[who] / strengths[who].sum(), 3, 200, random)
        low, high = cross.intervals(seed)[0]
        assert np.abs(cross.ratings() - elo).max() < 45
        assert (high - low).max() < 80
        covered += [*((low < elo) & (elo < high))]
    assert np.mean(covered) > 0.85


def test_even_agents_rarely_beat_each_other_however_many_pairs_there_are():
    random = np.random.default_rng(0)
    alarms = [drawn(lambda _: [0.5, 0.5], 2, 100, random).beats().any() for _ in range(400)]
    assert 0.01 < np.mean(alarms) < 0.07


def test_a_cycle_is_found():
    def chances(pair):
        first = {(0, 1): 0.3, (1, 2): 0.3, (0, 2): 0.7}.get(tuple(pair), 0.5)
        return [first, 1 - first]

    assert cycles(drawn(chances, 2, 200, np.random.default_rng(0)).beats()) == [(0, 2, 1)]


def test_one_table_of_three_is_its_match():
    agents = {"a": "heuristic", "b": "genetic", "c": "ppo"}
    result = dicegym.tournament("qwixx", agents, 100, num_players=3)
    a, b, _ = (agent.win_share for agent in dicegym.match("qwixx", agents, 100).agents)
    assert (result.games, result.num_players, result.regressions) == (102, 3, None)
    assert [agent.name for agent in result.agents] == [*agents]
    assert result.win_shares[0][1] == pytest.approx(a / (a + b))
    gap = result.agents[0].rating - result.agents[1].rating
    assert gap == pytest.approx(400 * np.log10(a / b), abs=5)


def test_two_agents_that_never_win_have_no_share_against_each_other():
    result = dicegym.tournament("qwixx", ["heuristic", "random", "random"], 9, num_players=3)
    assert result.win_shares[1][2] is None
    assert "lost every game" in result.warnings[0]
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize(("count", "cause"), [(2, "cannot fill"), (20, "1,140 line-ups")])
def test_too_few_agents_and_too_many_tables_are_refused(count, cause):
    with pytest.raises(dicegym.InputError, match=cause):
        dicegym.tournament("qwixx", ["random"] * count, 3, num_players=3)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Of a run that was at its best at the start."""
    run = tmp_path_factory.mktemp("run")
    config = {"game": "qwixx", "steps": 128, "num_envs": 4, "evaluation": {"games": 2, "times": 1}}
    dicegym.train.run(config, run)
    shutil.rmtree(run / "history")
    (run / "history").mkdir()
    shutil.copy(ROOT / "agents/qwixx/weights/ppo-2.npz", run / "history/step-000000000064.npz")
    shutil.copy(run / "agent.npz", run / "history/step-000000000128.npz")
    return run / "history"


def test_a_history_is_rated_in_order_and_a_loss_to_an_earlier_self_is_named(history):
    result = dicegym.tournament("qwixx", history, 40)
    assert [agent.name for agent in result.agents] == ["step-64", "step-128"]
    assert (result.regressions, result.cycles) == ([["step-128", "step-64"]], [])
    among_others = dicegym.tournament("qwixx", {"bot": "heuristic", "mine": history}, 40)
    assert among_others.regressions == [["mine/step-128", "mine/step-64"]]


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["dicegym", *map(str, words)])
        with pytest.raises(SystemExit):
            main()
        return "".join(capsys.readouterr())

    return run


def test_the_command_rates_a_history(command, history):
    said = command("tournament", "qwixx", history, "--games", 40)
    assert "step-128 loses to the earlier step-64" in said
    assert "no significant cycle" in said


def test_the_commands_take_any_game_and_wrappers(command, history):
    game = "pettingzoo.classic.tictactoe.tictactoe:env"
    line = "match", game, "random", "random", "--games", 4
    assert "4 games" in command(*line, "--rule", "screen_height=100")
    assert "colour" in command(*line, "--rule", "colour=red")
    line = "tournament", "qwixx", history, "--games", 2, "--json", "--wrapper"
    assert "plain observations" in command(*line, f"{history}=wrappers_for_tests:Reversed")
    assert "'size'" in command(*line, "wrappers_for_tests:Reversed(size=4)")
    assert "literals" in command(*line, "wrappers_for_tests:Reversed(4)")
    assert "unknown agent" in command(*line, "ppo=wrappers_for_tests:Reversed")
    assert "Passing" in command(
        "grade", "snowman", "ppo", "--wrapper", "wrappers_for_tests:Passing"
    )
