"""`grade(..., explain=True)`: where a Snowman agent is exploitable."""

import runpy

import numpy as np
import pytest

import dicegym
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import make_game
from dicegym.envs.stepping.engine import Engine
from dicegym.solvers.snowman.ledger import Ledger
from dicegym.solvers.snowman.mistakes import TRAP, Decisions
from tabletop import BUILD, BUILD_WILD, PUSH_1, PUSH_2, PUSH_3, SMALL, WAIT, cli_json

PREDICTABLE = "played a good move too predictably"
pytestmark = pytest.mark.slow


class Changed:
    """The equilibrium, with `change(probabilities, masks)` applied to its policy."""

    def __init__(self, change):
        self._equilibrium = dicegym.load_agent("equilibrium", "snowman", **SMALL)
        self._change, self._rng = change, np.random.default_rng(0)

    def probabilities(self, observations, masks):
        return self._change(self._equilibrium.probabilities(observations, masks), masks)

    def act(self, observations, masks):
        below = self.probabilities(observations, masks).cumsum(1)
        return (below > self._rng.random((len(masks), 1)) * below[:, -1:]).argmax(1)


def never_mixes(probs, masks):
    return np.eye(42)[probs.argmax(1)]


def pushes_too_fast(probs, masks):
    probs[:, PUSH_3] += probs[:, PUSH_1] + probs[:, PUSH_2]
    probs[:, [PUSH_1, PUSH_2]] = 0
    return probs


def hesitates_to_build(probs, masks):
    probs[:, WAIT] += probs[:, [BUILD, BUILD_WILD]].sum(1) / 2
    probs[:, [BUILD, BUILD_WILD]] /= 2
    return probs


def stalls(probs, masks):
    return np.eye(42)[masks.argmax(1)]


def explained(agent, **options):
    """Explain the agent's grade, and check that the parts add up within their sampling error."""
    grade = dicegym.grade("snowman", agent, explain=True, **(SMALL | options))
    low, high = grade.explained_ci
    total = sum(grade.by_kind.values())
    assert total == pytest.approx((low + high) / 2, abs=1e-6) or high >= 1  # It is clipped at 1.
    assert high - low < 0.03
    assert total == pytest.approx(grade.exploitability, abs=high - low + 1e-4)
    return grade


@pytest.fixture(scope="module")
def heuristic():
    return explained("heuristic")


def test_the_parts_add_up_over_several_rounds():
    assert explained("heuristic", distance=1, points_to_win=2).exploitability > 0.1


def test_the_parts_add_up_where_games_reach_the_time_limit(monkeypatch):
    short = EnvConfig.of(make_game("snowman", **SMALL, max_cycles=6))

    def engine_with_a_short_limit(config, *arguments, **keywords):
        return Engine(short, *arguments, **keywords)

    monkeypatch.setattr("dicegym.solvers.snowman.explanation.Engine", engine_with_a_short_limit)
    assert explained("heuristic").by_kind["lost after the time limit"] > 0.03


def test_good_moves_that_are_never_mixed_are_predictable_and_not_bad():
    grade = explained(Changed(never_mixes))
    bad = [cost for kind, cost in grade.by_kind.items() if kind != PREDICTABLE]
    assert grade.by_kind[PREDICTABLE] > 0.005
    assert max(bad) < 1e-4
    for blunder in grade.blunders:
        assert blunder.kind == PREDICTABLE
        assert 0 < blunder.equilibrium_probability < blunder.probability == 1


@pytest.mark.parametrize(
    ("change", "kind", "played"),
    [
        (pushes_too_fast, "pushed at the wrong speed", "push 3"),
        (hesitates_to_build, "did not build", "wait"),
    ],
)
def test_a_bad_move_is_charged_to_its_kind(change, kind, played):
    grade = explained(Changed(change))
    assert grade.by_kind[kind] > 0.8 * grade.exploitability > 0.05
    worst = max(grade.blunders, key=lambda blunder: blunder.situation_cost)
    assert (worst.kind, worst.played, worst.equilibrium_probability) == (kind, played, 0)


def test_an_agent_that_stalls_is_explained_too():
    grade = explained(Changed(stalls))
    assert grade.exploitability > 0.999
    assert {blunder.played for blunder in grade.blunders} == {"wait"}


def test_the_equilibrium_makes_no_mistake():
    assert max(map(abs, explained("equilibrium").by_kind.values())) < 1e-3


def test_a_blunder_costs_what_the_solution_says_of_its_position(heuristic):
    solution = dicegym.solve("snowman", **SMALL)
    names = list(solution.states.game.action_names)
    costs = [blunder.cost for blunder in heuristic.blunders]
    assert len(costs) == 5
    assert costs == sorted(costs, reverse=True)
    for blunder in heuristic.blunders:
        values = solution.action_values(blunder.position)[:, names.index(blunder.reply)]
        costs = solution.position_value(blunder.position) - values
        assert costs[names.index(blunder.played)] == pytest.approx(blunder.cost, abs=1e-5)
        assert costs[names.index(blunder.best)] < blunder.cost
        assert 0 < blunder.situation_cost <= heuristic.by_kind[blunder.kind] + 1e-6


def test_the_seed_decides_the_games_and_not_the_figure(heuristic):
    other = explained("heuristic", seed=1, games=12_000)
    assert (heuristic.games, other.games) == (10_000, 12_000)
    assert other.exploitability == heuristic.exploitability
    assert other.by_kind != heuristic.by_kind


def test_the_command_gives_the_same_explanation(heuristic, monkeypatch, capsys):
    command = "grade", "snowman", "heuristic", "--rule=distance=2", "--rule=points_to_win=1"
    assert cli_json(*command, "--explain") == heuristic.to_dict()
    monkeypatch.setattr("sys.argv", ["dicegym", *command, "--explain"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module("dicegym", run_name="__main__")
    printed = capsys.readouterr().out
    assert all(kind in printed for kind in heuristic.by_kind)
    assert printed.count("In positions like this") == 5


def test_a_mistake_that_the_response_hands_back_is_not_counted():
    ledger, game = Ledger(1), np.array([0])
    # Kind 0 is handed back in part. Kind 1 is not, as the response has moved on before it gives up.
    for spell, kind, cost in [(0, 0, 0.4), (0, 0, -0.3), (1, 1, 0.2), (2, 1, -0.1), (2, 2, 0.5)]:
        costs = np.array([[cost]])
        decisions = Decisions(costs[0], costs.clip(0), costs, np.array([[kind]]), costs)
        ledger.add(game, np.array([spell]), decisions)
    totals, shares = ledger.close()
    np.testing.assert_allclose(totals[[0, 1, 2, TRAP]], [0.1, 0.2, 0.5, -0.1])
    np.testing.assert_allclose(np.concatenate(shares), [0.25, 1, 1, 1, 1])
