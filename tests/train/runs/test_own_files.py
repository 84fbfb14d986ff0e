"""A run never loses what a function has saved or reported, also across a resume."""

import csv
import json

import numpy as np
import pytest

import dicegym

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*writes no agent file", "ignore:.*counts from step 0 again"
)


def shipped(name="ppo"):
    return dicegym.load_agent(name, "qwixx")


def rows_of(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def steps_in(folder):
    return [int(path.stem[5:]) for path in sorted(folder.glob("history/*"))]


def test_a_functions_own_agent_file_stays_if_no_file_can_hold_the_reported_agent(own, tmp_path):
    def train(task, seed, steps, report):
        report(shipped(), 0)
        shipped("ippo").save(task.out / "agent.npz")
        saved.append((task.out / "agent.npz").read_bytes())
        report("heuristic", steps)

    saved = []
    dicegym.train.run(own(train), tmp_path)
    assert (tmp_path / "agent.npz").read_bytes() == saved[0]


def test_the_runs_earlier_agent_does_not_pass_for_one_that_no_file_can_hold(own, tmp_path):
    def train(task, seed, steps, report):
        report(shipped(), 0)
        report("heuristic", steps)

    dicegym.train.run(own(train), tmp_path)
    assert ((tmp_path / "agent.npz").exists(), steps_in(tmp_path)) == (False, [0])


@pytest.mark.parametrize(
    "name", ["agent.npz", "agent.onnx", "metrics.csv", "history/step-000000000005.npz"]
)
def test_a_functions_file_that_is_in_the_way_moves_to_a_backup(own, tmp_path, name):
    def train(task, seed, steps, report):
        report(shipped(), 0)
        (task.out / name).write_text("mine")
        report(shipped("ippo"), steps)

    dicegym.train.run(own(train), tmp_path)
    assert (tmp_path / "backup-1" / name).read_text() == "mine"
    assert [row["seeds"] for row in dicegym.report(tmp_path).rows] == [1]


def stopped_and_resumed(own, folder, second_try):
    def train(task, seed, steps, report):
        tries.append(seed)
        for step in (0, 300, 700) if len(tries) == 1 else second_try:
            report(shipped(), np.int64(step), loss=len(tries))
        if len(tries) == 1:
            raise KeyboardInterrupt

    tries, config = [], own(train) | {"steps": 1000}
    with pytest.raises(KeyboardInterrupt):
        dicegym.train.run(config, folder)
    before = rows_of(folder / "metrics.csv")
    assert dicegym.train.run(config, folder, resume=True)["resumes"] == 1
    return before, rows_of(folder / "metrics.csv")


def test_a_function_with_checkpoints_of_its_own_keeps_its_curve_and_agents(own, tmp_path):
    before, after = stopped_and_resumed(own, tmp_path, (800, 1000))
    assert after[:3] == before
    assert [int(row["steps"]) for row in after] == steps_in(tmp_path) == [0, 300, 700, 800, 1000]
    seconds = [float(row["seconds"]) for row in after]
    assert seconds == sorted(seconds)
    assert not [*tmp_path.glob("backup-*")]


def test_what_a_resumed_function_reports_again_is_replaced_and_backed_up(own, tmp_path):
    before, after = stopped_and_resumed(own, tmp_path, (300, 1000))
    assert [(row["steps"], row["loss"]) for row in after] == [
        ("0", "1.0"),
        ("300", "2.0"),
        ("1000", "2.0"),
    ]
    assert steps_in(tmp_path) == [0, 300, 1000]
    (old_curve,) = tmp_path.glob("backup-*/metrics.csv")
    assert (rows_of(old_curve), steps_in(tmp_path / "backup-1")) == (before, [300, 700])


def test_a_function_that_raises_leaves_a_failed_run(own, tmp_path):
    def train(task, seed, steps, report):
        report("heuristic", 0)
        raise FloatingPointError

    with pytest.raises(FloatingPointError):
        dicegym.train.run(own(train), tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["status"] == "failed"


def test_a_copy_of_a_checkpoint_is_neither_deleted_nor_resumed_from(tmp_path):
    config = {"game": "qwixx", "steps": 64, "num_envs": 2, "evaluation": {"games": 2, "times": 1}}
    dicegym.train.run(config, tmp_path)
    (copy := tmp_path / "checkpoints" / "step-0-best.zip").write_text("mine")
    with pytest.warns(dicegym.ResultWarning, match="resumed at step 64|trained further"):
        dicegym.train.run(config | {"steps": 256}, tmp_path, resume=True)
    assert (copy.read_text(), [*tmp_path.glob("backup-*")]) == ("mine", [])


def test_fine_tuning_takes_the_agent_file_of_a_run_whose_last_checkpoint_is_damaged(tmp_path):
    config = {"game": "qwixx", "steps": 64, "num_envs": 2, "evaluation": {"games": 2, "times": 1}}
    dicegym.train.run(config, tmp_path / "first")
    max(tmp_path.glob("first/checkpoints/*")).write_text("damaged")
    dicegym.train.run(config | {"init_from": tmp_path / "first"}, tmp_path / "second")
    last, start = (
        np.load(tmp_path / "first/agent.npz"),
        np.load(min(tmp_path.glob("second/history/*"))),
    )
    assert all(np.array_equal(last[key], start[key]) for key in last if key != "metadata")


def test_a_function_may_report_step_0_before_it_loads_its_checkpoint(own, tmp_path):
    def train(task, seed, steps, report):
        report(shipped(), 0)
        start, venv = int(saved.read_text()) if saved.exists() else 0, task.make_venv(10)
        venv.reset()
        while start + task.steps_taken() < steps:
            venv.step(venv.action_masks().argmax(1))
            report(shipped(), done := start + task.steps_taken())
            saved.write_text(str(done))
            if done in (20, steps):
                raise KeyboardInterrupt

    saved, config = tmp_path / "mine.txt", own(train) | {"steps": 40}
    for resume in (False, True):
        with pytest.raises(KeyboardInterrupt):
            dicegym.train.run(config, tmp_path, resume=resume)
    result = dicegym.train.run(config, tmp_path, resume=True)  # Nothing is left to report.
    assert (result["status"], result["warnings"]) == ("finished", [])
    assert (steps_in(tmp_path), [*tmp_path.glob("backup-*")]) == ([0, 10, 20, 30, 40], [])
