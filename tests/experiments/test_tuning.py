"""`tune`, with the training replaced by a function of the trial's config."""

import json
import sys

import numpy as np
import pytest
import torch

import dicegym
from dicegym.common.yaml import parse_yaml
from dicegym.experiments.tuning import trial
from dicegym.experiments.tuning.search_space import search_space
from dicegym.experiments.tuning.study import Study
from dicegym.train.results.record import EvaluationResult
from harness import load
from tabletop import cli_json

pytestmark = pytest.mark.filterwarnings("ignore:.*has failed", "ignore:.*merely the first")

SMALL = {"game": "qwixx", "steps": 3000, "num_envs": 4, "evaluation": {"games": 4, "times": 3}}
GAMMA = {"hyperparameters.gamma": {"low": 0.1, "high": 0.9}}


@pytest.fixture(autouse=True)
def tried(monkeypatch, tmp_path):
    """A trial scores its gamma, and no two are evaluated at the same step."""
    configs = []

    def run_config(config, folder, watch):
        configs.append(config)
        figures = {"opponent": "random", "win_share": config.hyperparameters.get("gamma", 0.5)}
        if config.hyperparameters.get("learning_rate", 0) > 1:
            raise ValueError("it diverged")
        for steps in (1000, 2000):
            watch(steps + len(configs), EvaluationResult(**figures))
        return {"evaluation": figures}

    monkeypatch.setattr(trial, "run_config", run_config)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small.yaml").write_text(json.dumps(SMALL))
    return configs


def tune(*options):
    return cli_json("tune", "small.yaml", "--out", "study", *options)


def values(configs, key):
    return {config.hyperparameters[key] for config in configs}


@pytest.mark.parametrize("ends", ["{low: 0.0, high: 1.0}", "{Low: 0, High: 1}"])
def test_a_range_from_0_to_1_has_the_numbers_between(tried, ends):
    tune("--search", f"hyperparameters.gae_lambda={ends}", "--trials", 4)
    assert len(values(tried, "gae_lambda") - {0, 1}) == 4


@pytest.mark.parametrize(
    ("algorithm", "ends", "kind"),
    [
        ("maskable-ppo", "{low: 2.0, high: 8.0}", int),
        ("builtins:print", "{low: 2, high: 1e3}", int),
        ("builtins:print", "{low: 2.0, high: 8.0}", float),
    ],
)
def test_a_range_has_its_keys_type_or_else_that_of_its_spelling(algorithm, ends, kind):
    config, key = load(SMALL | {"algorithm": algorithm}), "hyperparameters.n_steps"
    assert type(search_space(config, {key: parse_yaml(ends)}, (), None)[key]["high"]) is kind


def test_a_study_of_whole_numbers_never_passes_for_one_of_fractions(tmp_path):
    (tmp_path / "own.yaml").write_text(json.dumps(SMALL | {"algorithm": "builtins:print"}))

    def search(low, high):
        search = {"hyperparameters.depth": {"low": low, "high": high}}
        return dicegym.tune("own.yaml", "study", trials=1, search=search)

    assert search(2, 8).trials == search(2, 8).trials == 1
    with pytest.raises(dicegym.InputError, match="only whole numbers"):
        search(2.0, 8.0)


@pytest.mark.parametrize("setting", ["hyperparameters.gamma=0.5", "Hyperparameters={gamma: 0.5}"])
def test_a_key_that_is_set_is_held_fixed(tried, setting):
    result = tune("--set", setting, "--trials", 3)
    assert values(tried, "gamma") == {0.5} and len(values(tried, "learning_rate")) == 3
    assert load(result["config"]).hyperparameters["gamma"] == 0.5
    assert "merely the first" in result["warnings"][-1]


def test_a_key_that_the_study_searches_cannot_be_held_fixed_later(tried, capsys):
    tune("--trials", 1)
    with pytest.raises(AssertionError, match="exit code is 2"):
        tune("--trials", 2, "--set", "hyperparameters.gamma=0.5")
    assert "cannot hold hyperparameters.gamma fixed" in capsys.readouterr().err
    assert tune("--trials", 2)["trials"] == len(tried) == 2


class Same(dicegym.train.IPPO):
    pass


def test_a_subclass_gets_the_default_search_of_its_base():
    results = [dicegym.tune(SMALL | {"algorithm": each}, trials=2) for each in ("ippo", Same)]
    assert results[0].rows == results[1].rows


def test_settings_that_diverge_on_some_seeds_are_not_the_best(monkeypatch):
    def run_config(config, folder, watch):
        gamma = config.hyperparameters["gamma"]
        if gamma == 0.9 and config.seed % 2:
            raise ValueError("it diverged")
        return {"evaluation": {"opponent": "random", "win_share": gamma}}

    monkeypatch.setattr(trial, "run_config", run_config)
    result = dicegym.tune(SMALL, trials=10, search={"hyperparameters.gamma": [0.5, 0.9]})
    assert {row["value"] for row in result.rows} == {0.5, 0.9, None}
    assert (result.best_value, load(result.config).hyperparameters["gamma"]) == (0.5, 0.5)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (["--search", "hyperparameters.ent_coef={low: 0, high: 1, log: true}"], "above 0"),
        (["--search", "hyperparameters.ent_coef={low: 1, high: 2, log: maybe}"], "true or false"),
        (["--search", "steps=[1]", "--search", "Steps=[2]"], "given twice"),
        (["--search", "network=[{}]", "--search", "network.activation=[tanh]"], "given twice"),
        (["--search", "steps=[1]", "--set", "steps=2"], "both --set and --search"),
        (["--search", "seed=[1, 2]"], "cannot be searched"),
        (["--search", "evaluation.dice=[1, 2]"], "cannot be searched"),
    ],
)
def test_a_search_that_cannot_work_is_refused_at_the_start(tmp_path, capsys, options, why):
    with pytest.raises(AssertionError, match="exit code is 2"):
        tune(*options)
    assert why in capsys.readouterr().err
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize(
    ("search", "said"),
    [
        ("self_play.pool_size=[1, 2]", "has no effect"),
        ("evaluation.opponent=[random, genetic]", "changes how trials are scored"),
    ],
)
def test_a_key_whose_best_value_means_nothing_is_refused(search, said, capsys):
    with pytest.raises(AssertionError, match="exit code is 2"):
        tune("--search", search, "--trials", 1)
    assert said in capsys.readouterr().err


def test_trials_are_pruned_though_their_rollouts_end_at_other_steps(tmp_path):
    assert dicegym.tune(load(SMALL), tmp_path / "study", trials=10, search=GAMMA).pruned > 0


def test_a_diverging_trial_fails_alone_and_keeps_its_traceback(tmp_path):
    options = "--search", "hyperparameters.learning_rate=[0.01, 100]", "--trials", 6
    result = tune(*options)
    assert result["best_settings"] == {"hyperparameters.learning_rate": 0.01}
    assert result["trials"] == 6 and set(result["failed"].values()) == {"ValueError: it diverged"}
    for number in result["failed"]:
        assert "in run_config" in (tmp_path / f"study/trial-{number}-error.txt").read_text()
    assert tune(*options)["failed"] == result["failed"]


def test_a_study_in_which_every_trial_failed_says_so_and_can_be_tried_again(tmp_path, tried):
    for _ in range(2):
        with pytest.raises(ValueError, match="every trial has failed"):
            space = {"hyperparameters.learning_rate": [100]}
            dicegym.tune(load(SMALL), tmp_path / "study", trials=2, search=space)
    assert len(tried) == 4


@pytest.mark.usefixtures("needs_symlinks")
def test_a_study_carries_on_after_a_kill_that_left_a_trial_and_optunas_lock(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(trial, "run_config", lambda *_, **__: sys.exit(143))
        dicegym.tune(load(SMALL), tmp_path / "study", trials=2, search=GAMMA)
    (tmp_path / "study/study.log.lock").symlink_to("study/study.log")
    result = tune("--search", "hyperparameters.gamma={low: 0.1, high: 0.9}", "--trials", 2)
    assert (result["trials"], result["failed"]) == (2, {})
    space = search_space(load(SMALL), GAMMA, (), None)
    states = [t.state.name for t in Study(tmp_path / "study", load(SMALL), space).optuna.trials]
    assert states == ["FAIL", "COMPLETE", "COMPLETE"]


def test_only_a_complete_trials_row_has_a_value():
    search = GAMMA | {"hyperparameters.learning_rate": [0.01, 0.02, 0.03, 100]}
    rows = dicegym.tune(SMALL, trials=14, search=search).rows
    assert [row["trial"] for row in rows] == list(range(14))
    assert {row["status"] for row in rows} == {"complete", "pruned", "failed"}
    for row in rows:
        assert row["value"] == (
            row["hyperparameters.gamma"] if row["status"] == "complete" else None
        )
        assert row["error"] == ("ValueError: it diverged" if row["status"] == "failed" else None)


def test_a_search_of_arrays_and_classes_can_be_continued(tried):
    search = {"steps": np.array([3000, 4000]), "policy_kwargs.activation_fn": [torch.nn.Tanh]}
    for trials in (1, 2):
        assert dicegym.tune(SMALL, "study", trials=trials, search=search).trials == trials
    assert tried[-1].policy_kwargs == {"activation_fn": "torch.nn.modules.activation:Tanh"}


def test_a_study_goes_on_with_changed_code_only_if_that_is_accepted(tmp_path, monkeypatch):
    def search(trials, **options):
        config = SMALL | {"algorithm": "studied:train"}
        return dicegym.tune(config, "study", trials=trials, search=GAMMA, **options)

    monkeypatch.syspath_prepend(tmp_path)
    (module := tmp_path / "studied.py").write_text("def train(*_): return 1")
    search(2)
    module.write_text("def train(*_): return 2")
    with pytest.raises(dicegym.InputError, match=r"studied:train changed .* --accept-changes"):
        search(3)
    with pytest.warns(dicegym.ResultWarning, match="numbers below 2 came before a change"):
        assert search(3, accept_changes=True).trials == 3
        assert search(4).trials == 4
    assert not (tmp_path / "study/code.json").exists()


def test_two_mappings_do_not_share_a_study():
    first, second = (dicegym.tune(SMALL, trials=1, search=GAMMA).out.name for _ in range(2))
    assert (first, second) == ("tune", "tune-2")


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"trials": 0}, "trials must be"),
        ({"search": {}}, "search is empty"),
        ({"search": ["steps"]}, "search must be a mapping"),
        ({"search": {"hyperparameters.gamma": (0.1, 0.9)}}, "a list, or have low and high"),
        ({"search": {"evaluation.extra.a.opponent": ["random"]}}, "cannot be searched"),
        ({"config": SMALL | {"callbacks": ["nowhere:Callback"]}}, r"callbacks\[0\]: cannot import"),
    ],
)
def test_a_wrong_argument_is_refused_before_a_study_is_begun(tmp_path, arguments, why):
    with pytest.raises(ValueError, match=why):
        dicegym.tune(**{"config": SMALL} | arguments)
    assert not (tmp_path / "runs").exists()
