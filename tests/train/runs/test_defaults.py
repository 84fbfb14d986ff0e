"""A config with nothing else in it learns, and says all that it ran with."""

import csv

import numpy as np
import pytest
import yaml

import dicegym
from tabletop import cli_json

TINY = {"steps": 96, "num_envs": 2, "evaluation": {"games": 2, "times": 3, "regret": False}}


def config_that_ran(folder, **config):
    dicegym.train.run(TINY | config, folder)
    return yaml.safe_load((folder / "config.yaml").read_text())


@pytest.mark.parametrize(
    ("config", "shaping", "opponents"),
    [
        ({"game": "snowman", "algorithm": "ippo"}, 1, "self"),
        ({"game": "snowman", "algorithm": "maskable-dqn"}, 1, "heuristic"),
        ({"game": "qwixx"}, 1, "heuristic"),
        ({"game": "qwixx", "algorithm": "maskable-a2c"}, 1, "self"),
        ({"game": "qwixx", "algorithm": "maskable-a2c", "format": 1}, 0, "heuristic"),
        ({"game": "qwixx", "rules": {"reward": "margin"}}, 0, "heuristic"),
        ({"game": "qwixx", "shaping": 0}, 0, "heuristic"),
    ],
)
def test_a_runs_config_spells_out_what_helps_a_beginner(tmp_path, config, shaping, opponents):
    ran = config_that_ran(tmp_path, **config)
    assert (ran["format"], ran["shaping"], ran["opponents"]) == (3, shaping, opponents)
    assert {"gamma", "max_grad_norm"} <= ran["hyperparameters"].keys()


def test_dqn_takes_sb3s_gradient_steps_for_as_many_as_were_collected(tmp_path):
    config = {"algorithm": "maskable-dqn", "hyperparameters": {"gradient_steps": -1}}
    assert (
        config_that_ran(tmp_path, game="qwixx", **config)["hyperparameters"]["gradient_steps"] == -1
    )
    first, *_, last = (np.load(file)["out.weight"] for file in sorted(tmp_path.glob("history/*")))
    assert not np.array_equal(first, last)


@pytest.mark.parametrize("algorithm", ["maskable-ppo", "ippo"])
def test_a_trained_agent_does_not_change_until_its_critic_has_been_fitted(tmp_path, algorithm):
    config = {"algorithm": algorithm, "init_from": "ppo", "rules": {"num_players": 1}}
    config |= {"hyperparameters": {"n_steps": 4}}
    assert config_that_ran(tmp_path, game="qwixx", **config)["critic_warmup"] == 32
    start, warm, *_, last = (dict(np.load(file)) for file in sorted(tmp_path.glob("history/*")))
    names = start.keys() - {"metadata"}
    assert all(np.array_equal(start[name], warm[name]) for name in names)
    assert not all(np.array_equal(start[name], last[name]) for name in names)


def test_a_run_takes_no_more_threads_than_omp_allows(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    small = ["--set", "steps=8", "--set", "num_envs=2", "--set", "evaluation.games=2"]
    assert (
        cli_json("train", "qwixx", *small, "--jobs", 1, "--out", tmp_path)["config"]["threads"] == 1
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "least"),
    [({"game": "qwixx"}, 0.35), ({"game": "snowman", "algorithm": "ippo"}, 0.45)],
)
def test_a_config_with_nothing_else_in_it_learns(tmp_path, config, least):
    assert dicegym.train.run(config, tmp_path)["evaluation"]["win_share"] > least


@pytest.mark.slow
def test_going_on_from_a_trained_agent_does_not_wreck_it(tmp_path):
    config = {"game": "qwixx", "rules": {"num_players": 1}, "init_from": "ppo", "steps": 200_000}
    dicegym.train.run(config | {"evaluation": {"regret": False, "games": 4000}}, tmp_path)
    rows = csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines())
    scores = [float(row["mean_score"]) for row in rows]
    assert min(scores) > scores[0] - 2
