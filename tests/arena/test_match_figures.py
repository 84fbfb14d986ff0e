"""The figures of matches, tournaments and grades, each worked out again by another route."""

from collections import defaultdict

import numpy as np
import pytest
from scipy import stats

import dicegym
from dicegym.envs import qwixx_v0
from tabletop import PASS

GRADED_GAMES = 40


def students_interval(values):
    return stats.t.interval(0.95, len(values) - 1, np.mean(values), stats.sem(values))


def test_a_mean_scores_interval_is_students_over_seeds_and_not_over_games():
    result = dicegym.match("qwixx", ["heuristic", "genetic"], 12, seed=1)
    for agent, scores in zip(result.agents, result.scores.T, strict=True):
        by_seed = scores.reshape(6, 2).mean(1)
        assert agent.mean_score_ci == pytest.approx(students_interval(by_seed))


def test_a_tie_counts_towards_the_win_share_and_not_the_win_rate():
    result = dicegym.match("qwixx", ["heuristic", "genetic"], 600, seed=1)
    mine, theirs = result.scores.T
    wins, ties, agent = (mine > theirs).sum(), (mine == theirs).sum(), result.agents[0]
    assert ties > 0
    assert (agent.wins, agent.ties, agent.losses) == (wins, ties, 600 - wins - ties)
    assert (agent.win_rate, agent.win_share) == pytest.approx([wins / 600, (wins + ties / 2) / 600])


def test_a_ratings_interval_is_the_win_shares_95_percent_interval_in_elo():
    agents = ["heuristic", "genetic"]
    by_seed = dicegym.match("qwixx", agents, 1000, seed=2).win_shares[:, 0].reshape(500, 2).mean(1)
    shares = np.array([by_seed.mean(), *students_interval(by_seed)])
    rating, low, high = 200 * np.log10(shares / (1 - shares))  # Half the gap between the two.
    first, second = dicegym.tournament("qwixx", agents, 1000, seed=2).agents
    assert (first.rating, second.rating) == pytest.approx([rating, -rating], abs=0.5)
    assert first.rating_ci == pytest.approx([low, high], abs=0.06 * (high - low))


def kind_of_mistake(position, played, best):
    penalized = position["phase"] == "color" and not position["active_marked"]
    if played == PASS:
        slip = "took a penalty, but should cross" if penalized else "passed, but should cross"
    elif best == PASS:
        slip = "crossed, but should take a penalty" if penalized else "crossed, but should pass"
    else:
        slip = "crossed the wrong cell"
    return f"{position['phase']}: {slip}"


@pytest.fixture(scope="module")
def grade():
    return dicegym.grade("qwixx", "random", GRADED_GAMES, seed=1)


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    """The game, kind and cost of each mistake, from playing the graded games again in an env."""
    record = tmp_path_factory.mktemp("graded") / "games.jsonl"
    dicegym.match("qwixx", ["random"], GRADED_GAMES, seed=1, record=record)
    solution, env = dicegym.solve("qwixx"), qwixx_v0.parallel_env(num_players=1)
    found = []
    for number, game in enumerate(dicegym.read_record(record)):
        env.reset(seed=game.seed, options={"slot": game.slot})
        for played in game.actions[:, 0]:
            values = solution.action_values(position := env.position())
            best = np.nanargmax(values)
            if (cost := values[best] - values[played]) > 0:
                found.append((number, kind_of_mistake(position, played, best), cost))
            env.step({"player_0": played})
    return found


def test_each_mistake_is_charged_to_its_own_kind(grade, mistakes):
    by_kind = defaultdict(float)
    for _, kind, cost in mistakes:
        by_kind[kind] += cost / GRADED_GAMES
    assert len(by_kind) == 8
    assert grade.by_kind == pytest.approx(dict(by_kind))


def test_the_blunders_are_the_five_costliest_mistakes_with_the_worst_first(grade, mistakes):
    costs = sorted((cost for _, _, cost in mistakes), reverse=True)
    assert [blunder.cost for blunder in grade.blunders] == pytest.approx(costs[:5])


def test_regret_is_the_mean_cost_of_a_games_mistakes(grade, mistakes):
    games, _, costs = zip(*mistakes, strict=True)
    by_game = np.bincount(games, costs, GRADED_GAMES)
    assert grade.regret == pytest.approx(by_game.mean())
    assert grade.regret_ci == pytest.approx(students_interval(by_game))
