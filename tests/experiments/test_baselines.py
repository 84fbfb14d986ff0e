"""Pilots on published tasks, against published algorithms with their tuned settings."""

import json
from pathlib import Path

import numpy as np
import pytest

import dicegym
from harness import completed, load_suite

PUBLISHED = load_suite("standard-v1")


class Same(dicegym.train.IPPO):
    pass


def idle(task, seed, steps, report):
    report("random", steps)


def settings(config, *but):
    return completed(config).model_dump(exclude={"labels", *but})


def one_config(part, task="qwixx-4p", **rest):
    suite = {"seeds": 1, "tasks": [f"standard-v1/{task}"], "algorithms": {"a": part}}
    (config,) = load_suite(suite | rest).values()
    return config


@pytest.mark.parametrize("suite", ["standard-v0", "standard-v1", "equilibrium-v0"])
def test_each_published_algorithm_comes_with_its_settings_for_each_task(suite):
    published = load_suite(suite)
    algorithms = {f.parent.name: {"algorithm": f"{suite}/{f.parent.name}"} for f in published}
    runs = load_suite({"seeds": 1, "tasks": suite, "algorithms": algorithms})
    assert len(runs) == len({folder.parent for folder in published})
    for folder, config in runs.items():
        assert settings(config) == settings(published[folder]), folder


@pytest.mark.parametrize("rest", [{}, {"format": 2}])
def test_a_subclass_gets_exactly_the_baselines_settings(rest):
    mine = one_config({"algorithm": Same, "settings_from": "standard-v1/ippo"}, **rest)
    baseline = PUBLISHED[Path("qwixx-4p/ippo/seed-0")]
    assert mine.algorithm.endswith(":Same")
    assert settings(mine, "algorithm") == settings(baseline, "algorithm")


def test_the_users_own_settings_lie_on_top():
    part = {"algorithm": "Standard-v1/IPPO", "hyperparameters": {"ent_coef": 0.5}}
    config = one_config(part, common={"steps": 1000, "network": {"widths": [8]}})
    tuned = PUBLISHED[Path("qwixx-4p/ippo/seed-0")]
    assert config.hyperparameters == tuned.hyperparameters | {"ent_coef": 0.5}
    assert (config.steps, config.network.architecture, config.network.widths) == (1000, "mlp", [8])


def test_a_task_of_ones_own_takes_the_settings_of_a_task_that_is_named():
    own = {"tasks": {"duel": {"game": "qwixx"}}}
    with pytest.raises(
        dicegym.InputError, match=r"no task duel.* standard-v1/qwixx-solitaire/ippo"
    ):
        one_config({"algorithm": "standard-v1/ippo"}, **own)
    config = one_config({"algorithm": "standard-v1/snowman-3p/ippo"}, **own)
    assert config.hyperparameters == PUBLISHED[Path("snowman-3p/ippo/seed-0")].hyperparameters
    assert (config.game, config.rules) == ("qwixx", {})


@pytest.mark.parametrize(
    ("part", "why"),
    [
        ({"algorithm": "standard-v1/ipo"}, "did you mean 'ippo'"),
        ({"algorithm": "standart-v1/ippo"}, "did you mean 'standard-v1'"),
        ({"algorithm": "standard-v1/qwixx-5p/ippo"}, "did you mean 'qwixx-4p'"),
        ({"algorithm": Same, "settings_from": "ippo"}, "settings_from: .*SUITE/ALGORITHM"),
        ({"algorithm": "standard-v1/mmd", "settings_from": "standard-v1/ippo"}, "of its own"),
    ],
)
def test_a_wrong_reference_is_refused(part, why):
    with pytest.raises(dicegym.InputError, match=why):
        one_config(part)


@pytest.mark.filterwarnings("ignore:.*writes no agent file")
def test_an_empty_subclass_trains_the_baselines_weights_in_a_pilot(tmp_path, runs_in_this_process):
    common = {"steps": 256, "num_envs": 8, "network": {"widths": [4]}, "evaluation": {"games": 4}}
    algorithms = {"baseline": {"algorithm": "standard-v1/ippo"}}
    algorithms["mine"] = {"algorithm": Same, "settings_from": "standard-v1/ippo"}
    suite = {"seeds": 1, "tasks": ["standard-v1/qwixx-4p"], "common": common}
    assert dicegym.benchmark(suite | {"algorithms": algorithms}, tmp_path).finished == 2
    folders = [tmp_path / "qwixx-4p" / name / "seed-0" for name in algorithms]
    baseline, mine = (np.load(folder / "agent.npz") for folder in folders)
    assert {np.array_equal(baseline[k], mine[k]) for k in mine if k != "metadata"} == {True}
    assert json.loads((folders[1] / "run.json").read_text())["steps"] < 1000


@pytest.mark.filterwarnings("ignore:.*writes no agent file")
def test_a_function_takes_the_published_settings_that_it_can_use(tmp_path, runs_in_this_process):
    algorithms = {"mine": {"algorithm": idle, "settings_from": "standard-v1/qwixx-4p/ippo"}}
    tasks = {"duel": {"game": "qwixx", "steps": 64, "evaluation": {"games": 4}}}
    dicegym.benchmark({"seeds": 1, "tasks": tasks, "algorithms": algorithms}, tmp_path)
    config = json.loads((tmp_path / "duel/mine/seed-0/run.json").read_text())["config"]
    assert config["hyperparameters"]["learning_rate"] == 0.00746
