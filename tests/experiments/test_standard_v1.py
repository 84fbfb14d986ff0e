import json
from pathlib import Path

import numpy as np
import pytest

import dicegym
from dicegym.train.runs.task import Task
from harness import completed, load_suite, read_runs

RUNS = load_suite("standard-v1").values()
TASKS = {config.labels.task: config for config in RUNS}


@pytest.mark.filterwarnings("ignore:opponents have no effect")
@pytest.mark.parametrize("name", TASKS)
def test_a_games_rewards_add_up_to_what_the_task_is_scored_by(name):
    task = Task(completed(TASKS[name]))
    venv, players = task.make_venv(16, "heuristic", seed=0), task.env.num_players
    task.shape_rewards(venv, gamma=1.0)
    agent = dicegym.load_agent("heuristic", task.config.game, **task.env.rules)
    observations, returns, earned, scored = venv.reset(), np.zeros(16), [], []
    while len(earned) < 40:
        actions = agent.act(observations, venv.action_masks())
        observations, rewards, dones, infos = venv.step(actions)
        returns += rewards
        for slot in np.flatnonzero(dones):
            earned.append(returns[slot])
            scored.append(infos[slot]["win_share" if players > 1 else "score"])
        returns[dones] = 0
    expected = (players * np.array(scored) - 1) / (players - 1) if players > 1 else scored
    assert len(set(scored)) > 1
    # Shaping takes off the potential at the first decision, by which a rival may have built.
    assert earned == pytest.approx(expected, abs=0.11 if task.config.shaping else 1e-4)


def test_no_held_out_sheet_is_trained_on():
    config = TASKS["qwixx-held-out"]
    listed = [*config.rule_variations, *config.evaluation.rule_variations]
    seeds = [*range(100, 108), *range(200, 204)]
    assert [tuple(each["sheet"]) for each in listed] == [(*dicegym.random_sheet(s),) for s in seeds]
    assert len({tuple(each["sheet"]) for each in listed}) == 12


def test_all_algorithms_have_the_same_network_and_games_in_play():
    assert len({(config.network.model_dump_json(), config.num_envs) for config in RUNS}) == 1


def test_every_algorithm_has_tuned_settings_on_every_task():
    for config in RUNS:
        assert {"gamma", "learning_rate"} <= config.hyperparameters.keys(), config.labels


def test_the_published_runs_are_the_whole_suite_at_its_full_budget():
    runs, warnings = read_runs([Path("standard-v1")])
    wanted = sorted((c.labels.task, c.labels.algorithm, c.seed) for c in RUNS)
    assert sorted((run.task, run.algorithm, run.seed) for run in runs) == wanted
    assert {run.seed for run in runs} == set(range(10))
    assert not warnings
    for run in runs:
        assert 2_000_000 <= run.steps[-1] < 2_020_000
        assert run.games and run.seconds and run.score is not None
        assert bool(run.curves) == (run.task == "snowman-self-play")


def test_the_published_runs_of_the_two_suites_do_not_mix(tmp_path):
    with pytest.raises(ValueError, match=r"standard-v0.*standard-v1"):
        dicegym.report(["standard-v0", "standard-v1"], tmp_path)


def test_published_times_are_not_shown_beside_ones_own(tmp_path):
    run = read_runs([Path("standard-v1")])[0][0].as_json()
    own = {"format": 1, "runs": [run | {"algorithm": "mine", "published": None}]}
    (tmp_path / "runs.json").write_text(json.dumps(own))
    both = read_runs([Path("standard-v1"), tmp_path / "runs.json"])[0]
    assert run["seconds"] and [each.algorithm for each in both if each.seconds] == ["mine"]
