"""Files that are reused, edited or replaced between runs give no figure under a false name."""

import shutil

import gymnasium
import pytest
import torch

import dicegym
from dicegym import InputError, to_sb3
from dicegym.envs import qwixx_v0
from dicegym.train import run
from tabletop import cli_json

pytestmark = pytest.mark.filterwarnings("ignore:.*writes no agent file")

TINY = {"game": "qwixx", "steps": 512, "num_envs": 16, "evaluation": {"games": 20, "times": 1}}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    run(TINY | {"algorithm": "ippo", "labels": {"task": "classic", "algorithm": "ippo"}}, folder)
    return folder


def test_labels_pass_only_to_more_seeds(finished, tmp_path):
    def labels(name, *options):
        return cli_json("train", str(finished), "--out", str(tmp_path / name), *options)["labels"]

    assert labels("seed", "--seed", "1") == {"task": "classic", "algorithm": "ippo"}
    other = labels("other", "--set", "algorithm=mmd", "--rule", "penalty_points=9")
    assert other == {"task": "qwixx 2p penalty_points=9", "algorithm": "mmd"}
    given = run(TINY | {"algorithm": "mmd", "labels": {"algorithm": "ippo"}}, tmp_path / "given")
    assert (given["algorithm"], given["labels"]["algorithm"]) == ("mmd", "ippo")


def test_a_replaced_opponent_is_another_measure(finished, tmp_path):
    rival = tmp_path / "rival.npz"
    config = TINY | {"evaluation": TINY["evaluation"] | {"opponent": str(rival)}}
    shutil.copy(finished / "agent.npz", rival)
    run(config, tmp_path / "first")
    shutil.copy(tmp_path / "first" / "agent.npz", rival)
    run(config | {"algorithm": "ippo"}, tmp_path / "second")
    with pytest.raises(InputError, match="was another agent for seed 0"):
        dicegym.report([tmp_path / "first", tmp_path / "second"], tmp_path / "report")
    with pytest.raises(InputError, match="changed after the run"):
        run(config | {"steps": 1024}, tmp_path / "first", resume=True)


def test_seeds_of_edited_code_are_not_pooled(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    config = TINY | {"algorithm": "edited_between_seeds:train"}
    for seed, agent in enumerate(["random", "heuristic"]):
        code = f"def train(task, seed, steps, report):\n    report({agent!r}, steps)\n"
        (tmp_path / "edited_between_seeds.py").write_text(code)
        run(config | {"seed": seed}, tmp_path / "runs" / agent)
    with pytest.raises(InputError, match="changed between seeds 0 and 1"):
        dicegym.report(tmp_path / "runs")
    with pytest.raises(InputError, match="changed after the run"):
        run(config, tmp_path / "runs" / "random", resume=True)


def test_a_run_is_evaluated_as_it_ran(finished, tmp_path):
    file = shutil.copytree(finished, tmp_path / "run") / "config.yaml"
    before = cli_json("evaluate", str(file.parent))["runs"]
    text = file.read_text()
    assert "penalty_points: 5" in text
    file.write_text(text.replace("penalty_points: 5", "penalty_points: 0"))
    assert cli_json("evaluate", str(file.parent))["runs"] == before


def test_a_finished_run_keeps_its_agent(finished):
    with pytest.raises(InputError, match="agent of a finished run"):
        dicegym.save_agent(torch.nn.Linear(58, 45), finished / "agent.npz", "qwixx")


@pytest.mark.parametrize("sheet", ["classic", "mixx-b"])
def test_a_rule_that_no_game_plays_is_refused(sheet, tmp_path):
    variations = [{"sheet": "classic"}, {"variant": "mixx-a"}]
    with pytest.raises(InputError, match="each of rule_variations replaces its sheet"):
        run(TINY | {"rules": {"sheet": sheet}, "rule_variations": variations}, tmp_path)


def test_opponents_cannot_be_set_as_an_attribute():
    envs = gymnasium.make("dicegym/Qwixx-v0"), gymnasium.make_vec("dicegym/Qwixx-v0", 2)
    for env in (*(each.unwrapped for each in envs), to_sb3(qwixx_v0.parallel_env, 2)):
        with pytest.raises(InputError, match="opponents cannot be set"):
            env.opponents = "random"
