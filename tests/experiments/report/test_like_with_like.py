"""Which runs a report pools as seeds, and which algorithms it ranks."""

import json
from pathlib import Path

import pytest
import yaml

from dicegym import InputError
from harness import completed, load_suite, read_runs
from tabletop import ROOT, cli_json

STANDARD = Path("standard-v0")
PUBLISHED = {"maskable-a2c", "maskable-dqn", "maskable-ppo", "ppo"}
STORED = json.loads((ROOT / "tests/data/format-1/standard-v0-configs.json").read_text())
FOUR = {"num_players": 4, "reward": "margin"}


@pytest.fixture
def write_standard_runs(write_run):
    """A run of `mine` on each task of standard-v0, with changes to its config of qwixx-4p."""

    def write(changes, exploitability=0.1):
        for run in read_runs([STANDARD])[0]:
            if (run.algorithm, run.seed) != ("ppo", 0):
                continue
            config = STORED[f"{run.task}/ppo"] | (changes if run.task == "qwixx-4p" else {})
            final = {"opponent": config["evaluation"]["opponent"], "optimum": run.optimum}
            final["exploitability"] = exploitability if run.finals else None
            metrics = f"steps,seconds,win_share,regret\n{config['steps']},9,0.5,10"
            write_run(run.task, "mine", 0, 0, config, metrics=metrics, evaluation=final)

    return write


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"steps": 2000}, r"steps \(1000 and 2000\)"),
        ({"hyperparameters": {"learning_rate": 0.2}}, r"learning_rate \(0.1 and 0.2\)"),
        ({"hyperparameters": {"learning_rate": 0.1, "gamma": 1}}, r"gamma \(none and 1\)"),
        ({"rules": {"features": "raw"}}, r"rules.features \(full and raw\)"),
        ({"rules": {"reward": "margin"}}, r"rules.reward \(win and margin\)"),
        ({"rules": {"sheet": "mixx-a"}}, r"rules.sheet \(classic and mixx-a\)"),
        ({"rule_variations": [{}, {"sheet": "mixx-a"}]}, r"rule_variations \(None and 2 listed"),
        ({"opponents": "self"}, r"opponents \(heuristic and self\)"),
        ({"wrappers": [{"name": "own:wrap"}]}, "wrappers"),
        ({"evaluation": {"dice": 1}}, "evaluation.dice"),
    ],
)
def test_runs_that_differ_in_more_than_the_seed_are_not_pooled(write_run, reported, change, named):
    config = {"hyperparameters": {"learning_rate": 0.1}}
    write_run("duel", "a", 0, 0.1, config)
    write_run("duel", "a", 1, 0.2, config | change)
    with pytest.raises(InputError, match=f"seeds 0 and 1 of a on duel differ in .*{named}"):
        reported()


def test_the_machine_a_default_rule_and_a_key_that_was_not_stored_make_no_difference(
    write_run, reported
):
    write_run("duel", "a", 0, 0.1, {"device": "cpu", "threads": 1, "engine": "auto"})
    other = {"device": "cuda", "threads": 4, "engine": "pettingzoo", "num_envs": 16}
    write_run("duel", "a", 1, 0.2, other | {"rules": {"sheet": "classic", "reward": "win"}})
    result = reported()
    assert (result["scores"], result["warnings"]) == ({"a": [[0.1], [0.2]]}, [])


def test_a_released_run_is_known_by_its_config_file(write_run, reported):
    write_run("duel", "a", 0, 0.1)
    released = write_run("duel", "a", 1, 0.2, config=None)
    config = {"format": 1, "game": "qwixx", "steps": 1000, "opponents": "self"}
    (released / "config.yaml").write_text(yaml.dump(config))
    with pytest.raises(InputError, match="opponents"):
        reported()


def test_another_programs_config_is_not_taken_for_ours(write_run, reported):
    for seed in (0, 1):
        folder = write_run("duel", "a", seed, 0.1, config=None)
        (folder / "config.yaml").write_text(f"run_name: number {seed}")
    (warning,) = reported()["warnings"]
    assert "Runs of a have no config" in warning


def test_outside_runs_are_pooled_only_if_they_end_near_the_same_step(write_run, reported):
    write_run("duel", "a", 0, 0.1, config=None, steps=1000)
    write_run("duel", "a", 1, 0.1, config=None, steps=1024)
    assert reported()["runs"] == 2
    write_run("duel", "a", 2, 0.1, config=None, steps=2000)
    with pytest.raises(InputError, match=r"steps \(1000 and 2000\)"):
        reported()


def test_a_reports_runs_keep_their_configs(write_run, reported, tmp_path):
    write_run("duel", "a", 0, 0.1).rename(tmp_path / "first")
    reported(runs=tmp_path / "first")
    write_run("duel", "a", 1, 0.1, {"opponents": "self"})
    with pytest.raises(InputError, match="opponents"):
        reported(tmp_path / "report" / "runs.json")


def test_an_algorithm_with_another_budget_is_shown_and_not_ranked(write_run, reported):
    write_run("duel", "a", 0, 0.9, {"steps": 2000})
    write_run("duel", "b", 0, 0.2)
    write_run("duel", "c", 0, 0.3)
    result = reported()
    assert [row[1] for row in result["table"][1:]] == ["a", "b", "c"]
    assert list(result["scores"]) == ["b", "c"]
    assert "a is not ranked: on duel, it and b differ in steps" in result["warnings"][0]


def test_of_two_budgets_with_equally_many_algorithms_neither_is_ranked(write_run, reported):
    write_run("duel", "a", 0, 0.9, steps=2000)
    write_run("duel", "b", 0, 0.2)
    result = reported()
    assert (result["overall"], len(result["warnings"])) == ([], 2)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"rules": {"num_players": 4}}, r"rules.num_players \(2 and 4\)"),
        ({"rules": {"sheet": "mixx-a"}}, "rules.sheet"),
        ({"game": "snowman"}, "game"),
    ],
)
def test_one_label_is_one_task(write_run, reported, change, named):
    write_run("duel", "a", 0, 0.2)
    write_run("duel", "b", 0, 0.9, change)
    write_run("duel", "c", 0, 0.3)
    with pytest.raises(InputError, match=f"one label is one task.* a and of b differ in {named}"):
        reported()


def test_one_label_has_one_optimum(write_run, reported):
    for name, optimum in {"a": 80, "b": 115}.items():
        metrics = "steps,seconds,regret\n1000,1,5"
        write_run("solo", name, 0, 0, None, metrics=metrics, evaluation={"optimum": optimum})
    with pytest.raises(InputError, match=r"one label is one task.*optimum \(80.0 and 115.0\)"):
        reported()


def test_a_run_that_chose_its_own_opponents_is_not_ranked_against_the_others(
    write_run, reported, tmp_path
):
    write_run("duel", "all-seats", 0, 0.9, own_opponents=True)
    write_run("duel", "all-seats too", 0, 0.8, own_opponents=True)
    assert list(reported()["scores"]) == ["all-seats", "all-seats too"]
    write_run("duel", "usual", 0, 0.3)
    for source in ("runs", "report/runs.json"):
        result = reported(runs=tmp_path / source)
        assert list(result["scores"]) == ["usual"]
        assert result["warnings"][0].endswith("since all-seats chose its own.")
        assert [row["against"] for row in result["differences"]] == ["all-seats too"]


def test_a_large_rollout_does_not_excuse_stopping_early(write_run, reported):
    config = {"steps": 1000, "num_envs": 50, "hyperparameters": {"n_steps": 20}}
    for name, steps in {"a": 1000, "b": 2000, "short": 500}.items():
        write_run("duel", name, 0, 0.3, config, steps=steps)
    assert list(reported()["scores"]) == ["a", "b"]


def test_seeds_from_before_an_accepted_change_are_pooled_and_named(write_run, reported, tmp_path):
    for seed in (0, 1):
        write_run("duel", "a", seed, 0.1, digests={"own:f": "1"}, accepted_digests={"own:f": "2"})
    write_run("duel", "a", 2, 0.1, digests={"own:f": "2"})
    for source in ("runs", "report/runs.json"):
        result = reported(runs=tmp_path / source)
        assert result["rows"][0]["seeds"] == 3
        assert result["warnings"] == ["Seeds 0 and 1 of a on duel came before a change to own:f."]


@pytest.mark.parametrize(
    ("second", "refusal", "warning"),
    [
        (
            ("a", 1),
            "own:f changed between seeds 0 and 1",
            "One version of own:f ran in seed 0 of a",
        ),
        (("b", 0), "own:f was another agent for seed 0 of a", "The opponent own:f had other code"),
    ],
)
@pytest.mark.filterwarnings("ignore:One version of", "ignore:The opponent")
def test_a_change_of_code_is_refused_until_it_is_accepted(
    write_run, reported, tmp_path, second, refusal, warning
):
    config = {"evaluation": {"opponent": "own:f"}}
    write_run("duel", "a", 0, 0.1, config, digests={"own:f": "1"})
    write_run("duel", *second, 0.2, config, digests={"own:f": "2"})
    with pytest.raises(InputError, match=f"{refusal}.*--accept-changes"):
        reported()
    result = cli_json("report", tmp_path / "runs", "--accept-changes")
    assert result["runs"] == 2
    assert warning in result["warnings"][0]


def test_ones_own_algorithms_may_train_on_other_rewards_and_opponents(write_run, reported):
    write_run("duel", "a", 0, 0.2, {"rules": {"reward": "margin"}, "opponents": "self"})
    write_run("duel", "b", 0, 0.3)
    result = reported()
    assert (list(result["scores"]), result["warnings"]) == (["a", "b"], [])


def test_runs_whose_real_steps_differ_by_more_than_a_rollout_are_not_ranked(write_run, reported):
    rollout = {"steps": 1000, "num_envs": 10, "hyperparameters": {"n_steps": 20}}
    write_run("duel", "a", 0, 0.2, rollout)
    for name, steps in {"b": 1240, "long": 4096, "short": 500}.items():
        write_run("duel", name, 0, 0.3, rollout, steps=steps)
    result = reported()
    long, short = result["warnings"]
    assert list(result["scores"]) == ["a", "b"]
    assert "long is not ranked" in long and "they took (500 and 1,000)" in short


def test_a_two_player_task_cannot_pass_for_the_published_one_of_four(write_run, reported):
    write_run("qwixx-4p", "mine", 0, 0.5, steps=1_000_000)
    with pytest.raises(InputError, match=r"one label is one task.*rules.num_players \(2 and 4\)"):
        reported(STANDARD)


def test_a_task_of_another_version_of_the_suite_is_not_ranked(write_run, reported):
    config = completed(load_suite("standard-v1")[Path("qwixx-4p/maskable-ppo/seed-0")]).stated()
    write_run("qwixx-4p", "new", 0, 0.5, config, config["steps"])
    result = reported(STANDARD)
    assert {*result["scores"]} == PUBLISHED
    assert "new is not ranked: on qwixx-4p, it and standard-v0 differ in" in result["warnings"][0]


def test_a_pilot_is_ranked_on_its_own_and_never_against_the_published_runs(write_run, reported):
    for name, share in {"ppo": 0.8, "mine": 0.9}.items():
        write_run("qwixx-4p", name, 0, share, STORED["qwixx-4p/ppo"] | {"steps": 1000})
    alone = reported()
    assert (list(alone["scores"]), alone["warnings"]) == (["mine", "ppo"], [])
    published = reported(runs=STANDARD)["scores"]
    published["standard-v0/ppo"] = published.pop("ppo")
    assert reported(STANDARD)["scores"] == published


def test_published_runs_that_were_passed_on_count_once(write_run, reported, tmp_path):
    write_run("qwixx-4p", "ppo", 0, 0.5, STORED["qwixx-4p/ppo"], steps=1_000_000)
    first = reported(STANDARD)
    assert reported(STANDARD, runs=tmp_path / "report/runs.json")["table"] == first["table"]


def test_runs_of_the_standard_tasks_are_ranked_with_the_published_ones(
    write_standard_runs, reported
):
    write_standard_runs({})
    result = reported(STANDARD)
    assert ({*result["scores"]}, result["warnings"]) == (PUBLISHED | {"mine"}, [])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"steps": 1024}, "steps"),
        ({"rules": FOUR | {"features": "raw"}}, "rules.features"),
        ({"opponents": "self"}, "opponents"),
        ({"shaping": 1}, "shaping"),
        ({"wrappers": ["own:wrap"]}, "wrappers"),
        ({"evaluation": {"opponent": "heuristic", "games": 30}}, "evaluation.games"),
        ({"evaluation": {"opponent": "heuristic", "games": 3000, "dice": 7}}, "evaluation.dice"),
    ],
)
def test_a_changed_standard_task_is_never_ranked_with_the_published_runs(
    write_standard_runs, reported, change, named
):
    write_standard_runs(change)
    result = reported(STANDARD)
    assert {*result["scores"]} == PUBLISHED
    assert f"on qwixx-4p, it and standard-v0 differ in {named}" in result["warnings"][0]


def test_a_run_without_an_exploitability_leaves_the_published_scores_alone(
    write_standard_runs, reported
):
    write_standard_runs({}, exploitability=None)
    assert reported(STANDARD)["scores"] == reported(runs=STANDARD)["scores"]


def test_the_published_runs_have_the_settings_that_they_ran_with(write_run, reported):
    """Runs with the stored configs are ranked with them, and never pooled with them."""
    for run in read_runs([STANDARD])[0]:
        if run.seed == 0:
            config = STORED[f"{run.task}/{run.algorithm}"]
            final = {"opponent": config["evaluation"]["opponent"], "optimum": run.optimum}
            final["opponent"] = None if run.optimum else final["opponent"]
            metrics = f"steps,seconds,win_share,regret\n{run.steps[-1]:.0f},9,0.5,10"
            write_run(
                run.task,
                run.algorithm,
                9,
                0,
                config,
                metrics=metrics,
                evaluation=final | run.finals,
            )
    result = reported(STANDARD)
    assert {*result["scores"]} == PUBLISHED | {f"standard-v0/{name}" for name in PUBLISHED}
    assert {row["seeds"] for row in result["rows"]} == {1, 5}


def test_a_task_has_one_measure_for_all(write_run, reported):
    write_run("duel", "a", 0, 0.6)
    write_run("duel", "b", 0, 0.3, evaluation={"opponent": "heuristic", "exploitability": 0.2})
    result = reported()
    assert result["scores"] == {"a": [[0.6]], "b": [[0.3]]}
    assert "as a has no exploitability" in result["warnings"][0]


def test_every_task_weighs_the_same_however_many_seeds_it_has(write_run, reported, tmp_path):
    plan = [("a", "x", 10, 0.9), ("a", "y", 2, 0.1), ("b", "x", 2, 0.95), ("b", "y", 2, 0.15)]
    for algorithm, task, seeds, share in plan:
        for seed in range(seeds):
            write_run(task, algorithm, seed, share)
    assert "scores.json has only the first 2" in reported()["warnings"][0]
    ranking = (tmp_path / "report" / "overall.csv").read_text("utf-8").splitlines()
    assert ranking[1:] == ["b,0.55,,", "a,0.5,,"]


def test_a_function_of_variations_is_another_task_in_another_number_of_games(write_run, reported):
    for algorithm, games in {"one": 8, "two": 8, "more": 64}.items():
        write_run("duel", algorithm, 0, 0.5, {"rule_variations": "own:sheets", "num_envs": games})
    with pytest.raises(InputError, match="own:sheets in 64 games and own:sheets in 8 games"):
        reported()


def test_a_wrapper_that_changes_the_game_unranks_only_its_own_algorithm(write_run, reported):
    write_run("t changed by Late", "wrapped", 0, 0.9)
    assert list(reported()["scores"]) == ["wrapped"]
    write_run("t", "a", 0, 0.2)
    write_run("t", "b", 0, 0.4)
    result = reported()
    assert (result["tasks"], list(result["scores"])) == (["t"], ["a", "b"])
    assert result["warnings"] == [
        "Tasks left out of the ranking, as wrappers change their game: t changed by Late.",
        "wrapped is not ranked overall, as it has no run of t.",
    ]
