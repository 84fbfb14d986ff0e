"""A suite's runs are what its file says, or it is refused."""

import pytest

from harness import suite_and_warnings

DUEL = "tasks: {duel: {game: qwixx}}\n"


@pytest.fixture
def read(tmp_path):
    def configs_and_warnings(text):
        (tmp_path / "suite.yaml").write_text("seeds: 1\n" + text)
        runs, warnings = suite_and_warnings(tmp_path / "suite.yaml")
        return list(runs.values()), warnings

    return configs_and_warnings


@pytest.mark.parametrize("name", ["quick", "standard-v0", "standard-v1", "equilibrium-v0"])
def test_the_built_in_suites_give_no_warning(name):
    assert suite_and_warnings(name)[1] == []


def test_a_built_in_algorithms_name_trains_that_algorithm(read):
    configs, warnings = read(DUEL + "algorithms: {maskable-dqn: {}, Maskable-A2C: , ppo: {}}")
    assert [c.algorithm for c in configs] == ["maskable-dqn", "maskable-a2c", "ppo"]
    assert warnings == []


@pytest.mark.parametrize("common", ["ppo", "mine:train"])
def test_a_built_in_name_is_not_overridden_by_common(read, common):
    algorithms = "algorithms: {maskable-dqn: {}, other: {}}"
    configs, _ = read(DUEL + f"common: {{algorithm: '{common}'}}\n" + algorithms)
    assert [config.algorithm for config in configs] == ["maskable-dqn", common]


@pytest.mark.parametrize("name", ["dqn", "mine"])
def test_any_other_name_needs_an_algorithm(read, name):
    with pytest.raises(ValueError, match="needs the key `algorithm`"):
        read(DUEL + f"algorithms: {{{name}: {{}}}}")


def test_a_label_is_free_and_two_algorithms_may_be_equal(read):
    labels = "{ppo: {algorithm: maskable-ppo}, A2C (fast): {algorithm: mmd}, mmd: {}}"
    configs, warnings = read(DUEL + f"algorithms: {labels}")
    assert ([c.algorithm for c in configs], warnings) == (["maskable-ppo", "mmd", "mmd"], [])


def test_a_suite_of_format_1_keeps_its_defaults(read):
    (config,), _ = read(DUEL + "format: 1\nalgorithms: {mine: {}}")
    assert (config.algorithm, config.shaping) == ("maskable-ppo", 0)
    assert config.hyperparameters["ent_coef"] == 0


def test_a_task_that_cancels_an_algorithms_setting_is_refused(read):
    said = (
        "rules.reward: win in algorithms.ippo is overridden by rules.reward: margin in tasks.duel"
    )
    with pytest.raises(ValueError, match=said):
        read("""
tasks: {duel: {game: qwixx, rules: {reward: margin}}}
algorithms: {ippo: {rules: {reward: win}}}""")


def test_defaults_give_way_to_special_cases_without_a_word(read):
    _, warnings = read("""
common: {steps: 1000, num_envs: 1e2}
tasks: {duel: {game: qwixx, num_envs: 100}, race: {game: snowman, steps: 2000, num_envs: 100}}
algorithms:
  a: {algorithm: maskable-a2c, threads: 2, per_game: {snowman: {threads: 3}}, per_task: }
  my-ppo: {algorithm: maskable-ppo}""")
    assert warnings == []


def test_a_pilot_shortens_published_tasks_and_changes_nothing_else(read):
    suite = "tasks: standard-v1\nalgorithms: {ppo: {}}\n"
    (full, _), (pilot, warnings) = read(suite), read(suite + "common: {steps: 1024}")
    assert {config.steps for config in full} == {2_000_000} and not warnings
    assert [c.model_dump() for c in pilot] == [c.model_dump() | {"steps": 1024} for c in full]


def test_the_game_of_a_published_task_cannot_be_changed(read):
    with pytest.raises(ValueError, match=r"overridden by rules\.num_players: 1 in tasks"):
        read("tasks: standard-v1\ncommon: {rules: {num_players: 2}}\nalgorithms: {ppo: {}}")


@pytest.mark.parametrize(
    ("part", "key"),
    [("rules: {features: raw}", "rules.features"), ("evaluation: {games: 9}", "evaluation.games")],
)
def test_an_algorithm_that_changes_a_published_task_is_warned_of(read, part, key):
    _, (warning,) = read(f"tasks: standard-v0\nalgorithms: {{ippo: {{{part}}}}}")
    assert f"ippo runs with another {key} than standard-v0" in warning


def test_a_change_to_a_published_task_is_warned_of_once_and_not_in_a_pilot(read):
    suite = "tasks: standard-v1\nalgorithms: {ippo: {}, mmd: {}}\ncommon:\n  evaluation: {games: 9}"
    (warning,) = read(suite)[1]
    assert "ippo, mmd run with another evaluation.games" in warning
    assert read(suite + "\n  steps: 1024")[1] == []


def test_a_default_that_is_spelt_out_changes_no_published_task(read):
    assert read("tasks: standard-v0\nalgorithms: {ippo: {rules: {features: full}}}")[1] == []


def test_an_empty_rules_line_leaves_solitaire_as_it_is(read):
    (config,), warnings = read("""
common: {rules: {num_players: 1}, evaluation: {games: 7}}
tasks:
  solitaire:
    game: qwixx
    rules:
algorithms: {ippo: {per_game: {qwixx: {evaluation: }}}}""")
    assert (config.rules, config.evaluation.games, warnings) == ({"num_players": 1}, 7, [])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("common: {seed: 7}\nalgorithms: {ippo: {}}", "seed: 7 in common has no effect"),
        (
            "algorithms: {ippo: {labels: {task: x}}}",
            "labels.task: x in algorithms.ippo has no effect",
        ),
        ("algorithms: {ippo: {per_game: {snowman: {steps: 5}}}}", "snowman has no effect"),
        ("common: {steps: 5}\nalgorithms: {ippo: {steps: 6}}", "5 in common is overridden"),
        (
            "common: {opponents: self}\nalgorithms: {ippo: {opponents: }, mmd: {}}",
            "by opponents: null",
        ),
    ],
)
def test_a_setting_that_gets_lost_is_refused(read, text, said):
    with pytest.raises(ValueError, match=said):
        read(DUEL + text)


def test_per_game_holds_for_a_game_under_its_envs_name(read):
    text = "tasks: {duel: {game: Qwixx_v0}}\nalgorithms: {ippo: {per_game: {qwixx: {steps: 5}}}}"
    assert read(text)[0][0].steps == 5
