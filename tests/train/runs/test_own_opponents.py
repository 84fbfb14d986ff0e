"""A function's record says whether it trained against the task's opponents."""

import pytest

import dicegym


def step_venv(venv):
    venv.reset()
    venv.step(venv.action_masks().argmax(1))


def on_a_batch(task):
    batch = task.make_batch(4)
    step = batch.reset()
    for _ in range(3):
        step = batch.step(step.masks.argmax(2))


def on_its_venv(task):
    task.make_env()  # Only to look at the spaces.
    step_venv(task.make_venv(2))


def on_all_seats(task):
    step_venv(task.make_venv(2, learners="all"))


def against_replaced_opponents(task):
    venv = task.make_venv(2)
    venv.set_opponents("random")
    step_venv(venv)


def by_self_play(task):
    task.self_play(venv := task.make_venv(2), dicegym.load_agent("ppo", "qwixx"), 0)
    step_venv(venv)


def against(opponents):
    return lambda task: step_venv(dicegym.to_sb3(task.make_env, 2, opponents))


@pytest.mark.parametrize(
    ("opponents", "play", "chose"),
    [
        ("heuristic", on_a_batch, True),
        ("self", on_a_batch, False),
        ({"self": 3, "heuristic": 1}, on_a_batch, True),
        ("heuristic", on_its_venv, False),
        ("self", on_all_seats, False),
        ("heuristic", against_replaced_opponents, True),
        ("self", against_replaced_opponents, True),
        ("random", against_replaced_opponents, False),
        ({"self": 1, "genetic": 1}, by_self_play, False),
        ("heuristic", against("random"), True),
        ("heuristic", against(None), False),
        ("self", against("heuristic"), True),
    ],
)
@pytest.mark.filterwarnings("ignore:.*writes no agent file")
def test_a_record_says_if_a_function_chose_its_opponents(own, tmp_path, opponents, play, chose):
    def train(task, seed, steps, report):
        play(task)
        report("random", steps)

    config = own(train) | {"opponents": opponents, "steps": 50}
    assert dicegym.train.run(config, tmp_path)["own_opponents"] is chose


@pytest.mark.filterwarnings("ignore:.*writes no agent file", "ignore:.*without shaping")
def test_such_a_function_is_not_ranked_against_one_that_met_the_tasks_opponents(own, tmp_path):
    for name, play in (("fair", on_its_venv), ("also", on_its_venv), ("alone", on_a_batch)):
        config = own(lambda task, seed, steps, report, f=play: (f(task), report("random", steps)))
        dicegym.train.run(config | {"steps": 50, "labels": {"algorithm": name}}, tmp_path / name)
    with pytest.warns(dicegym.ResultWarning, match="alone is not ranked"):
        assert {row["algorithm"] for row in dicegym.report(tmp_path).overall} == {"fair", "also"}


class ChangesOpponents(dicegym.train.IPPO):
    def after_update(self):
        self.env.set_opponents("genetic")


@pytest.mark.parametrize("algorithm", ["ippo", ChangesOpponents])
def test_a_subclass_that_changes_its_opponents_is_recorded_likewise(tmp_path, algorithm):
    config = {"game": "qwixx", "algorithm": algorithm, "steps": 200, "num_envs": 4}
    config |= {"opponents": {"self": 1, "random": 1}, "evaluation": {"games": 2, "times": 1}}
    assert dicegym.train.run(config, tmp_path)["own_opponents"] is (algorithm != "ippo")
