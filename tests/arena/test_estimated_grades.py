"""Grades by the values of `expert`, and all that shows them."""

import csv
import json

import numpy as np
import pytest

import dicegym
from tabletop import cli_json, qwixx_at


@pytest.mark.parametrize("players", [2, 3])
def test_an_even_share_less_the_grade_foretells_a_long_match(players):
    grade = dicegym.grade("qwixx", "heuristic", 600, num_players=players)
    rivals = ["expert"] * (players - 1)
    match = dicegym.match("qwixx", ["heuristic", *rivals], 3000, seed=1).agents[0]
    assert 1 / players - grade.share_lost == pytest.approx(match.win_share, abs=0.025)
    assert np.ptp(grade.share_lost_ci) < np.ptp(grade.win_share_ci) / 3
    assert sum(grade.by_kind.values()) == pytest.approx(grade.share_lost)
    assert grade.estimated_by == "expert"


def test_expert_gives_nothing_away_by_its_own_values():
    assert dicegym.grade("qwixx", "expert", 30, num_players=3).share_lost < 1e-4


def test_a_blunders_position_shows_its_cost_again(tmp_path):
    blunders = dicegym.grade("qwixx", "random", 30, num_players=3).blunders
    assert [b.cost for b in blunders] == sorted((b.cost for b in blunders), reverse=True)
    worst = blunders[0]
    (file := tmp_path / "position.json").write_text(json.dumps(worst.position))
    advice = cli_json("advise", "qwixx", file, "--seat", worst.seat)
    values = {move["name"]: move["value"] for move in advice["moves"]}
    assert advice["kind"] == "estimate"
    assert values[worst.best] - values[worst.played] == pytest.approx(worst.cost, abs=1e-6)


def test_a_text_agent_is_graded_and_its_replies_are_counted():
    agent = dicegym.TextAgent(lambda prompt: "pass", "qwixx", num_players=3)
    with pytest.raises(dicegym.InputError, match="number of games"):
        dicegym.grade("qwixx", agent, num_players=3)
    grade = dicegym.grade("qwixx", agent, 6, num_players=3)
    assert grade.share_lost > 0.1 and grade.replies.decisions > 20
    assert max(grade.by_kind, key=grade.by_kind.get).endswith("but should cross")


def test_the_values_are_those_of_the_position_whoever_sits_where():
    sheets, dice = [{"rows": [[2, 3], [], [12], []]}, {}, {"penalties": 1}], [3, 4, 1, 6, 2, 5]
    expert, values = dicegym.load_agent("expert", "qwixx", num_players=3), []
    for shift in range(3):
        env = qwixx_at(sheets[-shift:] + sheets[:-shift], dice, active=shift)
        seen = env.observe(f"player_{shift}")
        values.append(
            expert.action_values(seen["observation"][None], seen["action_mask"][None] > 0)
        )
    assert np.array_equal(values[:2], values[1:], equal_nan=True)


def test_rules_that_expert_does_not_know_are_refused():
    with pytest.raises(dicegym.InputError, match=r"expert knows the default rules only.*mixx-a"):
        dicegym.grade("qwixx", "heuristic", num_players=3, sheet="mixx-a")


@pytest.mark.filterwarnings("ignore:.*(agent file|one seed|single seed)")
def test_a_run_measures_it_on_request_and_a_report_draws_its_curve(own, tmp_path):
    def train(task, seed, steps, report):
        report("random", 0)
        report("heuristic", steps)

    config = own(train) | {"evaluation": {"games": 40, "grade": True}}
    with pytest.warns(dicegym.ResultWarning, match="agent file"):
        dicegym.train.run(config, tmp_path / "run")
    with (tmp_path / "run/metrics.csv").open() as file:
        first, last = (float(row["share_lost"]) for row in csv.DictReader(file))
    assert first > 0.4 and 0.03 < last < 0.2
    assert dicegym.report([tmp_path / "run"]).rows[0]["share_lost"] == pytest.approx(last)
    assert "estimated win share lost" in (tmp_path / "run/report/measures.svg").read_text("utf-8")
    for rules, cause in (({"num_players": 1}, "regret"), ({"sheet": "mixx-a"}, "default rules")):
        with pytest.raises(dicegym.InputError, match=f"evaluation.grade.*{cause}"):
            dicegym.train.run(config | {"rules": rules}, tmp_path / "refused")
