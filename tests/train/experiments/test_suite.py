"""A suite's runs are what its file says, or a warning names the difference."""

import pytest

from dicegym.common.notices import collecting
from dicegym.train.experiments.suite import load_suite, suites

pytestmark = pytest.mark.filterwarnings("ignore::dicegym.common.notices.ResultWarning")
DUEL = "tasks: {duel: {game: qwixx}}\n"


@pytest.fixture
def read(tmp_path):
    def configs_and_warnings(text):
        (tmp_path / "suite.yaml").write_text("seeds: 1\n" + text)
        with collecting() as warnings:
            return list(load_suite(tmp_path / "suite.yaml").values()), warnings

    return configs_and_warnings


@pytest.mark.parametrize("name", suites())
def test_the_built_in_suites_give_no_warning(name):
    with collecting() as warnings:
        load_suite(name)
    assert warnings == []


def test_a_built_in_algorithms_name_trains_that_algorithm(read):
    configs, warnings = read(DUEL + "algorithms: {maskable-dqn: {}, Maskable-A2C: , mine: {}}")
    assert [c.algorithm for c in configs] == ["maskable-dqn", "maskable-a2c", "maskable-ppo"]
    assert warnings == []


def test_a_built_in_algorithm_under_anothers_name_is_refused(read):
    with pytest.raises(ValueError, match="train ppo under the name maskable-dqn"):
        read(DUEL + "common: {algorithm: ppo}\nalgorithms: {maskable-dqn: {}}")


@pytest.mark.parametrize("name", ["ppo", "dqn", "A2C (fast)"])
def test_a_name_that_suggests_another_algorithm_is_warned_of(read, name):
    (config,), (warning,) = read(DUEL + f"algorithms:\n  {name}: {{}}")
    assert config.algorithm == "maskable-ppo"
    assert f"algorithms.{name} trains maskable-ppo" in warning


def test_a_task_that_cancels_an_algorithms_setting_is_named_with_it(read):
    _, warnings = read("""
tasks: {duel: {game: qwixx, rules: {reward: margin}, opponents: random}}
algorithms: {a: {rules: {reward: win}}, b: {opponents: {self: 1}}}""")
    assert warnings == [
        "rules.reward: win in algorithms.a is overridden by rules.reward: margin in tasks.duel",
        "opponents: {'self': 1} in algorithms.b is overridden by opponents: random in tasks.duel",
        "algorithms.a and algorithms.b have the same config on duel",
    ]


def test_defaults_give_way_to_special_cases_without_a_word(read):
    _, warnings = read("""
common: {steps: 1000, num_envs: 1e2}
tasks: {duel: {game: qwixx, num_envs: 100}, race: {game: snowman, steps: 2000, num_envs: 100}}
algorithms:
  a: {algorithm: maskable-a2c, threads: 2, per_game: {snowman: {threads: 3}}, per_task: }
  ppo: {algorithm: maskable-ppo}""")
    assert warnings == []


def test_borrowed_tasks_say_that_they_keep_their_budget(read):
    configs, (warning,) = read("tasks: standard-v0\ncommon: {steps: 1024}\nalgorithms: {a: {}}")
    assert {config.steps for config in configs} == {1_000_000}
    assert "steps: 1024 in common is overridden by steps: 1000000 in tasks.qwixx-sol" in warning


@pytest.mark.parametrize(
    ("part", "key"),
    [("rules: {features: raw}", "rules.features"), ("evaluation: {dice: 1}", "evaluation.dice")],
)
def test_an_algorithm_that_changes_a_published_task_is_warned_of(read, part, key):
    _, (warning,) = read(f"tasks: standard-v0\nalgorithms: {{a: {{{part}}}}}")
    assert f"a runs with another {key} than standard-v0" in warning


def test_a_default_that_is_spelt_out_changes_no_published_task(read):
    assert read("tasks: standard-v0\nalgorithms: {a: {rules: {features: full}}}")[1] == []


def test_an_empty_rules_line_leaves_solitaire_as_it_is(read):
    (config,), warnings = read("""
common: {rules: {num_players: 1}, evaluation: {games: 7}}
tasks:
  solitaire:
    game: qwixx
    rules:
algorithms: {a: {per_game: {qwixx: {evaluation: }}}}""")
    assert (config.rules, config.evaluation.games, warnings) == ({"num_players": 1}, 7, [])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("common: {seed: 7}\nalgorithms: {a: {}}", "seed: 7 in common has no effect"),
        ("algorithms: {a: {labels: {task: x}}}", "labels.task: x in algorithms.a has no effect"),
        ("algorithms: {a: {per_game: {snowman: {steps: 5}}}}", "snowman has no effect"),
        ("common: {steps: 5}\nalgorithms: {a: {steps: 6}}", "5 in common is overridden"),
        ("common: {opponents: self}\nalgorithms: {a: {opponents: }, b: {}}", "by opponents: null"),
    ],
)
def test_a_setting_that_gets_lost_is_named(read, text, said):
    (warning,) = read(DUEL + text)[1]
    assert said in warning


def test_per_game_holds_for_a_game_under_its_envs_name(read):
    text = "tasks: {duel: {game: Qwixx_v0}}\nalgorithms: {a: {per_game: {qwixx: {steps: 5}}}}"
    assert read(text)[0][0].steps == 5
