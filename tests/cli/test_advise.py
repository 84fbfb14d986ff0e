import json

import numpy as np
import pytest

import dicegym
from tabletop import DATA, PASS, SHORT, SMALL, cross, player, qwixx_at, sheet

DICE = [3, 4, 1, 6, 2, 5]
SOLO = {"sheets": [sheet(red=[2, 3], green=[12])], "dice": DICE}


@pytest.fixture
def advise(command, tmp_path):
    def run(game, position, options="", **rules):
        (tmp_path / "position.json").write_text(json.dumps(position))
        options += "".join(f" --rule {key}={value}" for key, value in rules.items())
        code, out, err = command(f"advise {game} position.json {options}")
        return err if code else json.loads(out) if "--json" in options else out

    return run


def column(advice, key):
    return [move[key] for move in advice["moves"]]


def test_solitaire_lists_every_legal_move_by_its_exact_value(advise):
    values = dicegym.solve("qwixx", **SHORT).action_values(SOLO)
    advice = advise("qwixx", SOLO, "--json", **SHORT)
    assert (advice["kind"], advice["agent"]) == ("exact", "optimal")
    assert column(advice, "action") == np.argsort(-values)[:5].tolist()
    assert column(advice, "value") == values[column(advice, "action")].tolist()
    assert column(advice, "probability") == [1, 0, 0, 0, 0]
    text = advise("qwixx", SOLO, **SHORT)
    assert f"{values[cross('red', 7)]:.4f}" in text.partition("red 7, skips 3")[2].splitlines()[0]
    assert "Exact values: the mean final score" in text


def test_the_leader_of_a_stand_off_is_told_to_break_it_and_the_other_to_wait(advise):
    leader = player(["bottom"], ["middle", "head", "snowball", "arrow"])
    position = {"players": [leader, player(["wild", "middle"], ["snowball"] * 3)]}
    first, second = advise("snowman", position, "--json", **SMALL)["moves"][:2]
    assert (first["name"], first["probability"], second["name"]) == ("build", 1, "wait")
    assert [first["value"], second["value"]] == pytest.approx([0.3242] * 2, abs=1e-4)
    advice = advise("snowman", position, "--json --seat 1", **SMALL)
    assert (advice["kind"], advice["moves"][0]["name"]) == ("exact", "wait")
    assert advice["moves"][0]["value"] == pytest.approx(-0.3242, abs=1e-4)
    assert (np.diff(column(advice, "value")) < 1e-4).all()


def test_two_players_get_estimates_that_are_certain_where_the_game_ends(advise):
    sheets = [sheet(blue=[12]), sheet(3, red=[2, 3, 4, 5, 6])]
    position = {"sheets": sheets, "dice": DICE, "active": 1, "phase": "color"}
    advice = advise("qwixx", position, "--json")
    assert (advice["kind"], advice["seat"]) == ("estimate", 1)
    # A fourth penalty ends the game at -5 to 1. The further cross of a row is listed too.
    assert advice["moves"][-1]["description"] == "pass, takes a penalty"
    assert advice["moves"][-1]["value"] == pytest.approx(0, abs=1e-6)
    assert {"yellow 9", "yellow 10"} <= set(column(advice, "name"))
    waiting = advise("qwixx", position, "--json --seat 0")
    assert column(waiting, "action") == [PASS]
    assert column(waiting, "value") == pytest.approx([1 - column(advice, "value")[0]])
    assert "Estimates, not exact: the win share" in advise("qwixx", position)


def test_the_estimates_of_the_white_phase_add_up_to_one_and_lead_to_experts_move(advise):
    position = json.loads((DATA / "format-1" / "qwixx-position.json").read_text())
    env, expert = qwixx_at(position["sheets"], DICE), dicegym.load_agent("expert", "qwixx")
    best = []
    for seat in range(2):
        advice = advise("qwixx", env.position(), f"--json --seat {seat}")
        seen = env.observe(f"player_{seat}")
        assert sorted(column(advice, "action")) == np.flatnonzero(seen["action_mask"]).tolist()
        assert column(advice, "action")[0] == expert.act(seen, seen["action_mask"])
        best.append(column(advice, "value")[0])
    assert sum(best) == pytest.approx(1)
    assert best[0] > 0.8


@pytest.mark.parametrize(
    ("position", "why"),
    [
        ({"sheets": [{}] * 3, "dice": [6] * 6, "rules": {"locks_to_end": 3}}, "num_players=1 only"),
        ({"sheets": [{}] * 2, "dice": [6] * 6, "rules": {"sheet": "mixx-a"}}, "default rules"),
    ],
)
def test_where_nothing_gives_values_the_heuristic_moves_first_and_it_says_so(advise, position, why):
    advice = advise("qwixx", position, "--json")
    assert (advice["kind"], advice["agent"]) == ("none", "heuristic")
    assert set(column(advice, "value")) == {None}
    assert column(advice, "probability") == [1, 0, 0]
    assert why in advise("qwixx", position).partition("No values")[2]


@pytest.mark.parametrize(
    ("game", "position", "options", "why"),
    [
        ("qwixx", {"sheets": [{}]}, "", "position.json: advice needs a position with its dice"),
        ("qwixx", {"sheets": [{}], "dice": DICE}, "--rule variant=shuffled", "with its sheet"),
        ("qwixx", {"sheets": [sheet(4)], "dice": DICE}, "", "finished game"),
        ("qwixx", SOLO, "--seat 1", "seat must be an integer from 0 to 0"),
        ("qwixx", SOLO, "--rule num_players=2", "a list of 2"),
        ("qwixx", {**SOLO, "rules": {"sheet": "mixx-a"}}, "--rule sheet=mixx-b", "has the rules"),
        ("snowman", {**SOLO, "game": "qwixx"}, "", "the position's game"),
        ("snowman", [1, 2], "", "position.json: a position must be a mapping"),
    ],
)
def test_a_position_that_cannot_be_advised_on_is_refused(advise, game, position, options, why):
    assert why in advise(game, position, options)
