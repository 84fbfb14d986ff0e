"""The steps of a user's own algorithm are counted, on all of its task's envs."""

import copy
import json

import numpy as np
import pytest

import dicegym

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(no agent file|last report was|counts from step 0 again)",
    "ignore:.*the same on every seed",
)
TICTACTOE = "pettingzoo.classic.tictactoe.tictactoe:env"


def on_a_batch(task):
    step = (batch := task.make_batch(8)).reset()
    decisions = 0
    for _ in range(30):
        decisions += (step.masks.sum(2) > 1).sum()
        step = batch.step(step.masks.argmax(2))
    return decisions


def on_copies_of_an_env(task):
    decisions = 0
    for env in map(copy.deepcopy, [task.make_env()] * 3):
        seen, _ = env.reset(seed=task.dice_seed)
        while env.agents:
            masks = {agent: each["action_mask"] for agent, each in seen.items()}
            decisions += sum(mask.sum() > 1 for mask in masks.values())
            seen = env.step({agent: mask.argmax() for agent, mask in masks.items()})[0]
    return decisions


def on_turns(task):
    env, moves = task.make_env(), 0
    for _ in range(5):
        env.reset()
        for _ in env.agent_iter():
            seen, _, over, *_ = env.last()
            env.step(None if over else seen["action_mask"].argmax())
            moves += not over
    return moves


def on_a_venv(venv):
    venv.set_opponents("random")
    venv.reset()
    for _ in range(30):
        venv.step(venv.action_masks().argmax(1))
    return 30 * venv.num_envs


PLAYS = [
    ("qwixx", on_a_batch),
    ("qwixx", on_copies_of_an_env),
    ("qwixx", lambda task: on_a_venv(task.make_venv(4))),
    ("qwixx", lambda task: on_a_venv(dicegym.to_sb3(task.make_env, 4))),
    (TICTACTOE, on_turns),
    (TICTACTOE, lambda task: on_a_venv(dicegym.to_sb3(task.make_env, 4))),
]


@pytest.mark.parametrize(("game", "play"), PLAYS)
def test_a_function_that_reports_fewer_steps_than_it_took_fails(own, tmp_path, game, play):
    def train(task, seed, steps, report):
        report("random", 0)
        decisions = play(task)
        assert task.steps_taken() == decisions
        report("random", decisions)
        play(task)
        report("random", decisions)

    with pytest.raises(dicegym.InputError, match=r"reported \d+ steps, but has taken"):
        dicegym.train.run(own(train) | {"game": game, "opponents": "self"}, tmp_path)
    summary = json.loads((tmp_path / "run.json").read_text())
    assert (summary["status"], summary["steps"] > 0) == ("failed", True)


def test_the_moves_of_a_tasks_opponents_are_no_steps(own, tmp_path):
    def train(task, seed, steps, report):
        counts.append(on_a_batch(task) / 2)
        report("random", task.steps_taken())

    counts = []
    assert dicegym.train.run(own(train), tmp_path)["steps"] == pytest.approx(counts[0], rel=0.1)


def test_a_resumed_function_keeps_its_history_until_it_has_a_new_one(own, tmp_path):
    def train(task, seed, steps, report):
        histories.append(sorted(path.stem[-1] for path in tmp_path.glob("history/*")))
        for step in (0, 3) if len(histories) == 1 else (0, 5):
            report(dicegym.load_agent("ppo", "qwixx"), np.int64(step))
        if len(histories) == 1:
            raise KeyboardInterrupt

    histories = []
    with pytest.raises(KeyboardInterrupt):
        dicegym.train.run(own(train), tmp_path)
    dicegym.train.run(own(train), tmp_path, resume=True)
    assert histories == [[], ["0", "3"]]
    assert sorted(path.stem[-1] for path in tmp_path.glob("history/*")) == ["0", "5"]
