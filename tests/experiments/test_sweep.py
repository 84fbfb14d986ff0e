"""Sweeps, picked tasks and the layering of a model's own parts."""

import numpy as np
import pytest
import torch

from dicegym import InputError
from harness import load_suite, suite_and_warnings

RATE = "hyperparameters.learning_rate"
DUEL = {"duel": {"game": "qwixx"}}


def read(algorithms, tasks=DUEL, **rest):
    """Each run's config by its algorithm's folder, and the warnings."""
    algorithms = {name: {"algorithm": "maskable-ppo"} | part for name, part in algorithms.items()}
    runs, warnings = suite_and_warnings(
        {"seeds": 1, "tasks": tasks, "algorithms": algorithms, **rest}
    )
    return {folder.parent.name: config for folder, config in runs.items()}, warnings


def test_a_sweep_in_a_file_makes_a_labelled_arm_of_each_value(tmp_path):
    (tmp_path / "suite.yaml").write_text("""
    seeds: 1
    tasks: {duel: {game: qwixx}}
    algorithms: {maskable-dqn: {Sweep: {hyperparameters.learning_rate: [1e-3, 3e-3]}}}
    """)
    runs = load_suite(tmp_path / "suite.yaml")
    for (folder, config), rate in zip(runs.items(), [0.001, 0.003], strict=True):
        name = f"maskable-dqn (learning_rate={rate})"
        assert folder.parts == ("duel", name, "seed-0")
        assert (config.algorithm, config.hyperparameters) == (
            "maskable-dqn",
            {"learning_rate": rate},
        )
        sweep = {"algorithm": "maskable-dqn", "values": {RATE: rate}}
        assert config.labels.model_dump() == {"task": "duel", "algorithm": name, "sweep": sweep}


def test_several_keys_make_their_product():
    sweep = {RATE: np.array([0.1, 0.2]), "network.widths": [[8], (8, 4)]}
    arms, warnings = read({"a": {"sweep": sweep}})
    assert (len(arms), warnings) == (4, [])
    last = arms["a (learning_rate=0.2 widths=8-4)"]
    assert (last.hyperparameters, last.network.widths) == ({"learning_rate": 0.2}, [8, 4])


def test_any_values_get_safe_and_distinct_folders():
    values = ["../x", "..\\x", "X", "x", "y" * 300, "y" * 301, None, "null", {"a/": [1]}]
    arms, _ = read({"a": {"sweep": {"policy_kwargs.Own": values}}})
    assert [arm.policy_kwargs["Own"] for arm in arms.values()] == values
    assert len({name.lower() for name in arms}) == len(values)
    assert all(len(name) <= 80 and not set(name) & set('/\\:*?"<>|') for name in arms)


def test_a_swept_class_is_labelled_by_its_name():
    arms, _ = read({"a": {"sweep": {"policy_kwargs.activation_fn": [torch.nn.Tanh]}}})
    values = arms["a (activation_fn=Tanh)"].labels.sweep.values
    assert values == {"policy_kwargs.activation_fn": "torch.nn.modules.activation:Tanh"}


@pytest.mark.parametrize(
    ("sweep", "why"),
    [
        ({RATE: 0.1}, "learning_rate must be a list"),
        ({RATE: []}, "one value or more"),
        ({}, "names no key"),
        ({"steps": [1000, 1e3]}, "the value 1000 twice"),
        ({"seed": [1, 2]}, "unknown key to sweep: 'seed'"),
        ({"hyperparameter.gamma": [1]}, "did you mean 'hyperparameters'"),
        ({"opponents.self": [1, 2]}, "replaced whole"),
        ({"network": [{}], "network.widths": [[8]]}, "given twice"),
        ({"steps": range(1, 1001), "num_envs": range(1, 1001)}, "1,000,000 arms"),
        ({"steps": [0]}, r"a \(steps=0\) on duel: steps must be"),
        ({RATE: [object()]}, "learning_rate: a value must be one that a config file can hold"),
    ],
)
def test_a_wrong_sweep_is_refused(sweep, why):
    with pytest.raises(InputError, match=why):
        read({"a": {"sweep": sweep}})


def test_an_arm_cannot_take_another_algorithms_folder():
    with pytest.raises(InputError, match=r"a \(steps=5\) is given twice"):
        read({"a": {"sweep": {"steps": [5]}}, "A (steps=5)": {}})


def test_a_task_that_cancels_a_sweep_is_refused():
    with pytest.raises(InputError, match=r"a.sweep is overridden by steps: 9 in tasks"):
        read({"a": {"sweep": {"steps": [1000, 4000]}}}, {"duel": {"game": "qwixx", "steps": 9}})


def test_a_sweep_that_cancels_a_setting_is_refused():
    with pytest.raises(InputError, match=r"9 in algorithms.a.per_game.qwixx is overridden by"):
        read({"a": {"per_game": {"qwixx": {"steps": 9}}, "sweep": {"steps": [5]}}})


def test_picked_tasks_are_those_of_their_suite():
    picked = ["standard-v0/qwixx-solitaire", "Standard-v0/Qwixx-4p"]
    mine = load_suite({"tasks": picked, "algorithms": {"ippo": {}}})
    standard = load_suite("standard-v0")
    assert {folder.parts[0] for folder in mine} == {"qwixx-solitaire", "qwixx-4p"}
    for folder, config in mine.items():
        published = standard[folder.parent.with_name("ppo") / folder.name]
        for key in ("game", "rules", "opponents", "steps", "shaping", "evaluation", "seed"):
            assert getattr(config, key) == getattr(published, key)


def test_a_picked_task_that_is_changed_is_warned_of():
    _, (warning,) = read({"a": {"rules": {"features": "raw"}}}, ["standard-v0/qwixx-4p"])
    assert "another rules.features than standard-v0 has on qwixx-4p" in warning


@pytest.mark.parametrize(
    ("tasks", "why"),
    [
        (["standard-v0/qwixx-5p"], "did you mean 'qwixx-4p'"),
        (["standart-v0/qwixx-4p"], "did you mean 'standard-v0'"),
        (["standard-v0", "standard-v0/qwixx-4p"], "qwixx-4p is given twice"),
        ([{"game": "qwixx"}], "SUITE/TASK"),
        ([], "tasks"),
    ],
)
def test_a_wrong_list_of_tasks_is_refused(tasks, why):
    with pytest.raises(InputError, match=why):
        read({"a": {}}, tasks)


def test_a_models_own_parts_pass_through_the_layers_with_their_letter_case():
    common = {
        "policy_kwargs": {"features_extractor_kwargs": {"T": 1}},
        "callbacks": ["mine:Callback"],
        "evaluation": {"extra": {"Weak": {"opponent": "random"}}},
    }
    own = {
        "policy": "MlpPolicy",
        "policy_kwargs": {"features_extractor_kwargs": {"K": 2}},
        "callbacks": None,
        "init_from": "ppo",
        "evaluation": {"extra": {"Strong": {"opponent": "genetic"}}},
    }
    arms, warnings = read({"a": own}, ["standard-v0/qwixx-4p"], common=common)
    config = arms["a"]
    assert config.policy_kwargs == {"features_extractor_kwargs": {"T": 1, "K": 2}}
    assert (config.policy, config.init_from) == ("MlpPolicy", "ppo")
    assert [call.name for call in config.callbacks] == ["mine:Callback"]
    assert list(config.evaluation.extra) == ["Weak", "Strong"]
    assert "another init_from than standard-v0" in warnings[0]
