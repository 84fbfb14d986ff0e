"""A config's start states apply to training, and never to an evaluation."""

import json

import numpy as np
import pytest
import yaml

import dicegym

pytestmark = pytest.mark.filterwarnings("ignore:.*writes no agent file")

LATE = {"sheets": [{"rows": [[2, 3, 4], [], [], []], "penalties": 3}, {"penalties": 1}]}
TINY = {"game": "qwixx", "steps": 64, "num_envs": 4, "evaluation": {"games": 20, "times": 1}}


def starts_of(own, folder, **settings):
    """The first position of an env, those of a batch, and the run's evaluation."""
    seen = {}

    def train(task, seed, steps, report):
        (env := task.make_env()).reset(seed=0)
        batch = task.make_batch(64)
        seen.update(env=env.position(), batch=[batch.position(i) for i in range(64)])
        seen["venv"] = task.make_venv(4).reset()
        report("heuristic", steps)

    return seen, dicegym.train.run(own(train) | settings, folder)["evaluation"]


def test_a_functions_envs_start_there_and_its_evaluation_does_not(own, tmp_path):
    (file := tmp_path / "late.json").write_text(json.dumps(LATE))
    plain, real = starts_of(own, tmp_path / "plain")
    late, evaluation = starts_of(own, tmp_path / "late", start_states=[file])
    assert {each["sheets"][0]["penalties"] for each in [late["env"], *late["batch"]]} == {3}
    assert not np.array_equal(plain["venv"], late["venv"])
    assert evaluation == real
    assert yaml.safe_load((tmp_path / "late/config.yaml").read_text())["start_states"] == [LATE]


def test_a_record_gives_states_from_all_through_its_games(own, tmp_path):
    dicegym.match("qwixx", ["heuristic", "genetic"], 4, record=tmp_path / "games.jsonl")
    seen, _ = starts_of(own, tmp_path / "run", start_states=tmp_path / "games.jsonl")
    crosses = [sum(map(len, each["sheets"][0]["rows"])) for each in seen["batch"]]
    assert min(crosses) < 4 and max(crosses) > 12


def test_a_run_with_start_states_resumes_from_its_own_config(tmp_path):
    dicegym.train.run(TINY | {"start_states": [LATE]}, tmp_path)
    assert dicegym.train.run(tmp_path / "config.yaml", tmp_path, resume=True)["resumes"] == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"start_states": []}, "start_states is empty"),
        ({"start_states": "missing.jsonl"}, "start_states: cannot read missing.jsonl"),
        ({"start_states": [LATE, {"sheets": [{}]}]}, r"start_states\[1\]"),
        ({"start_states": "games.jsonl", "rules": {"sheet": "mixx-a"}}, "other rules"),
        ({"start_states": 3.5}, "a list of positions"),
        ({"start_states": "scattered"}, "works only in snowman"),
    ],
)
def test_start_states_that_do_not_fit_are_refused_at_once(tmp_path, monkeypatch, settings, cause):
    monkeypatch.chdir(tmp_path)
    dicegym.match("qwixx", ["heuristic", "random"], 2, record="games.jsonl")
    with pytest.raises(dicegym.InputError, match=cause):
        dicegym.train.run(TINY | settings, "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {"rules": {"distance": 2, "points_to_win": 1}},
        {"rules": {"num_players": 4}},
        {"rule_variations": [{"distance": 1}, {"distance": 9, "points_to_win": 5}]},
    ],
)
def test_scattered_states_are_valid_positions_and_include_the_opening(own, tmp_path, settings):
    seen = []

    def train(task, seed, steps, report):
        batch = task.make_batch(400)
        seen.extend(batch.position(i) for i in range(400))
        report("heuristic", steps)

    config = own(train) | {"game": "snowman", "start_states": " Scattered"} | settings
    dicegym.train.run(config, tmp_path / "run")
    assert yaml.safe_load((tmp_path / "run/config.yaml").read_text())["start_states"] == "scattered"
    variations = settings.get("rule_variations") or [settings["rules"]]
    for first, rules in enumerate(variations):
        simulator, own_positions = (
            dicegym.make_simulator("snowman", **rules),
            seen[first :: len(variations)],
        )
        simulator.from_positions(own_positions)  # This refuses an invalid position.
        players = [player for position in own_positions for player in position["players"]]
        assert {len(player["stack"]) for player in players} == {0, 1, 2, 3}
        assert {player["progress"] for player in players} == {*range(rules.get("distance", 6))}
        assert {player["points"] for player in players} == {*range(rules.get("points_to_win", 3))}
    openings = sum(position["players"][0]["loose"] == ["spent"] * 5 for position in seen)
    assert 70 < openings < 130
