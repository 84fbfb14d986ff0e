"""`dicegym.benchmark` and `dicegym.tune`, as a script or a notebook calls them."""

import functools
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dicegym
from harness import completed, load
from tabletop import cli_json

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*merely the first", "ignore:.*writes no agent file"
)

TINY = {"steps": 64, "num_envs": 8, "evaluation": {"games": 4, "times": 1}}
SCRIPT = f"""
import asyncio, pickle, sys
import dicegym
from pettingzoo.utils import BaseParallelWrapper
from stable_baselines3.common.callbacks import BaseCallback

with open("starts", "a") as file:
    file.write("started ")
sys.path.append("helpers")
OPPONENT = "random"

class Note:
    pass

def learn(task, seed, steps, report):
    import helper
    pickle.dumps(Note())
    report(OPPONENT, steps, answer=helper.ANSWER)

class Wrapper(BaseParallelWrapper):
    pass

class Callback(BaseCallback):
    def _on_step(self):
        open("called", "w").close()
        return True

sb3 = dict(algorithm="maskable-ppo", wrappers=[Wrapper], callbacks=[Callback])
algorithms = dict(own=dict(algorithm=learn), sb3=sb3)
suite = dict(seeds=1, common={TINY}, tasks=dict(duel=dict(game="qwixx")), algorithms=algorithms)
"""
CELL = """
async def cell():
    return await asyncio.to_thread(dicegym.benchmark, suite, "out")
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def suite_of(**algorithms):
    tasks = {"duel": {"game": "qwixx"}}
    return {"seeds": 1, "common": TINY, "tasks": tasks, "algorithms": algorithms}


def module(monkeypatch, name, code):
    Path(f"{name}.py").write_text(code)
    monkeypatch.syspath_prepend(Path.cwd())


@pytest.mark.parametrize("as_a_notebook", [False, True])
@pytest.mark.slow
def test_the_callers_own_code_trains_and_its_script_runs_once(as_a_notebook):
    Path("helpers").mkdir()
    Path("helpers/helper.py").write_text("ANSWER = 42")
    call = "asyncio.run(cell())" if as_a_notebook else "dicegym.benchmark(suite, 'out', jobs=2)"
    code = f"""{SCRIPT}{CELL}
result = {call}
assert (result.finished, result.failed) == (2, dict()), result
assert {call}.ran == 0
assert sys.modules["__main__"].__dict__ is globals()
"""
    Path("script.py").write_text(code)
    command = ["-c", code] if as_a_notebook else ["script.py"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert Path("starts").read_text() == "started " and Path("called").exists()
    assert list(pd.read_csv("out/duel/own/seed-0/metrics.csv")["answer"]) == [42]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize(
    ("call", "send"),
    [("dicegym.benchmark(suite, 'out', jobs=1)", "kill"), ("await in_a_thread()", "killpg")],
)
@pytest.mark.slow
def test_ctrl_c_in_a_notebook_raises_once_the_runs_have_saved(call, send):
    suite = suite_of(a={"algorithm": "maskable-ppo"})
    suite |= {"seeds": 2, "common": TINY | {"steps": 10**9}}
    code = f"""
import asyncio, json, signal, dicegym
suite = {suite}
signal.signal(signal.SIGINT, lambda *_: None)
def in_a_thread():
    return asyncio.to_thread(dicegym.benchmark, suite, "out", jobs=1)
async def cell():
    try:
        {call}
    except KeyboardInterrupt:
        print(json.load(open("out/duel/a/seed-0/run.json"))["status"])
asyncio.run(cell())
"""
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + 200
            while not Path("out/duel/a/seed-0/run.json").exists():
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            getattr(os, send)(process.pid, signal.SIGINT)
            assert process.communicate(timeout=100)[0].strip() == b"interrupted"
        finally:
            process.kill()
    assert not Path("out/duel/a/seed-1").exists() and not list(Path().rglob("error.txt"))


def test_the_rows_make_a_data_frame_of_every_run(monkeypatch):
    code = """
def train(task, seed, steps, report):
    report(task.hyperparameters["agent"], steps)
    assert task.hyperparameters["agent"] == "random", "too late"
"""
    module(monkeypatch, "for_rows", code)
    from for_rows import train

    own = {"algorithm": train, "sweep": {"hyperparameters.agent": ["random", "heuristic"]}}
    own["evaluation"] = {"extra": {"Weak": {"opponent": "random"}}}
    result = dicegym.benchmark(suite_of(mine=own))
    assert result.out == Path("runs/benchmark")
    frame = pd.DataFrame(result.rows)
    assert list(frame["status"]) == ["finished", "failed"]
    assert list(frame["hyperparameters.agent"]) == ["random", "heuristic"]
    good, bad = result.rows
    stored = json.loads(Path(good["folder"], "run.json").read_text())
    assert stored["config"]["labels"]["sweep"]["values"] == {"hyperparameters.agent": "random"}
    assert (good["task"], good["algorithm"], good["steps"]) == ("duel", "mine (agent=random)", 64)
    assert good["mean_score_high"] == stored["evaluation"]["mean_score_ci"][1]
    assert good["Weak/win_share"] == stored["evaluation"]["extra"]["Weak"]["win_share"]
    assert (bad["win_share"], bad["error"]) == (None, "AssertionError: too late")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:mine is not ranked")
def test_a_picked_task_ranks_beside_the_published_runs(monkeypatch):
    module(monkeypatch, "idle", "def train(task, seed, steps, report): report('random', steps)")
    tasks, algorithms = ["standard-v0/qwixx-4p"], {"mine": {"algorithm": "idle:train"}}
    result = dicegym.benchmark({"seeds": 1, "tasks": tasks, "algorithms": algorithms})
    report = cli_json("report", result.out, "standard-v0")
    assert not [warning for warning in report["warnings"] if "differ" in warning]
    rivals = {row[1] for row in report["table"] if row[0] == "qwixx-4p"}
    assert rivals == {"mine", "maskable-ppo", "maskable-a2c", "maskable-dqn", "ppo"}


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.slow
def test_jobs_is_how_many_runs_train_at_once(monkeypatch, jobs):
    code = """
import os, pathlib, time
def train(task, seed, steps, report):
    jobs = int(os.environ["JOBS"])  # The caller's environment, as it is now.
    (mark := pathlib.Path(f"{seed}.busy")).touch()
    deadline = time.monotonic() + (60 if jobs > 1 else 1)
    while len(list(pathlib.Path().glob("*.busy"))) < 3 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(list(pathlib.Path().glob("*.busy"))) == jobs
    report("random", steps)
    if jobs == 1:
        mark.unlink()
"""
    module(monkeypatch, "crowd", code)
    monkeypatch.setenv("JOBS", str(jobs))
    suite = suite_of(a={"algorithm": "crowd:train"}) | {"seeds": 3}
    Path("mine.yaml").write_text(json.dumps(suite))
    printed = cli_json("benchmark", "mine.yaml", "--jobs", jobs)
    out = str(Path("runs/mine"))
    assert list(printed) == ["out", "finished", "ran", "failed", "warnings"]
    assert (printed["out"], printed["finished"], printed["failed"]) == (out, 3, {})


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"jobs": 2, "ray": True}, "jobs cannot be given with ray"),
        ({"jobs": 0}, "jobs must be an integer of 1 or more"),
        ({"out": 3}, "out must be"),
        ({"suite": ["quick"]}, "a name, a file or a mapping"),
    ],
)
def test_a_wrong_argument_is_refused(arguments, why):
    with pytest.raises(dicegym.InputError, match=why):
        dicegym.benchmark(**{"suite": suite_of(a={})} | arguments)


@pytest.mark.parametrize(
    ("part", "why"),
    [
        ({"algorithm": "nowhere:train"}, "a on duel: .*cannot import nowhere:train"),
        ({"policy": "nowhere:Policy"}, "a on duel: policy: cannot import nowhere:Policy"),
        ({"policy_kwargs": {"depth": 3}}, "policy_kwargs.*depth"),
        ({"callbacks": ["builtins:dict"]}, r"callbacks\[0\].*an SB3 callback"),
        ({"init_from": "ppo", "network": {"widths": [3]}}, "init_from: ppo has widths"),
        ({"evaluation": {"extra": {"x": {"opponent": "nobody"}}}}, "evaluation.extra.x.*nobody"),
        ({"sweep": {"hyperparameters.gamma": [1, 2]}}, r"gamma=2\) on duel: hyperparameters.gamma"),
        ({"rules": {"penalty_points": 9}}, "ippo and a on duel differ in rules.penalty_points"),
        ({"algorithm": lambda *_: None}, "algorithms: a: algorithm: .* has no import path"),
        ({"algorithm": functools.wraps(load)(lambda: 0)}, "not the object that is given"),
        ({"hyperparameters": {"lock": threading.Lock()}}, "hyperparameters.lock holds a lock"),
    ],
)
def test_a_wrong_part_is_refused_before_any_run_starts(part, why):
    with pytest.raises(dicegym.InputError, match=why):
        dicegym.benchmark(suite_of(ippo={}, a={"algorithm": "maskable-ppo"} | part), "out")
    assert not Path("out").exists()


def test_a_swept_key_that_has_no_effect_is_refused_with_its_arm():
    part = {"algorithm": "sb3_contrib:MaskablePPO", "hyperparameters": {"n_steps": 8}}
    with pytest.raises(dicegym.InputError, match=r"a \(pool_size=3\) on duel: self_play can have"):
        dicegym.benchmark(suite_of(a=part | {"sweep": {"self_play.pool_size": [3]}}), "out")


def test_a_wrong_model_in_a_file_is_refused_too():
    Path("mine.yaml").write_text(
        json.dumps(suite_of(ippo={}, a={"algorithm": "ppo", "policy": "Nonsense"}))
    )
    with pytest.raises(dicegym.InputError, match=r"a on duel: policy: .*Nonsense"):
        dicegym.benchmark("mine.yaml")


@pytest.mark.slow
def test_the_callers_random_numbers_do_not_repeat():
    drawn = []
    for _ in range(2):
        dicegym.benchmark(suite_of(ippo={}), "out" + str(len(drawn)))
        dicegym.tune({"game": "qwixx", **TINY}, trials=1, search={"num_envs": [8]})
        drawn.append({random.random(), np.random.random(), torch.rand(1).item()})  # noqa: NPY002
    assert not drawn[0] & drawn[1]


def test_a_scripts_function_that_cannot_be_sent_is_refused(monkeypatch):
    names = {"__name__": "__main__", "lock": threading.Lock()}
    exec("def learn(*_): return lock", names)
    monkeypatch.setattr(sys.modules["__main__"], "learn", names["learn"], raising=False)
    with pytest.raises(dicegym.InputError, match=r"__main__:learn cannot be sent.*lock"):
        dicegym.benchmark(suite_of(a={"algorithm": names["learn"]}))


def test_tune_takes_a_mapping_and_keeps_a_models_own_parts(monkeypatch):
    code = """
from stable_baselines3.common.callbacks import BaseCallback
seen = []
class Spy(BaseCallback):
    def _on_training_start(self):
        seen.append((self.model.policy.net_arch, self.model.gamma))
    def _on_step(self):
        return True
"""
    module(monkeypatch, "spying", code)
    from spying import Spy, seen

    config = {"game": "qwixx", **TINY, "policy": "MlpPolicy", "policy_kwargs": {"net_arch": [5]}}
    config["evaluation"] = TINY["evaluation"] | {"extra": {"Weak": {"opponent": "random"}}}
    config["init_from"] = Path(dicegym.train.run(config, "first")["out"])
    search = {"hyperparameters.gamma": {"low": 0.5, "high": 0.9}}
    result = dicegym.tune(config | {"callbacks": [Spy]}, trials=2, search=search)
    frame = pd.DataFrame(result.rows)
    assert list(frame) == ["trial", "status", "value", "hyperparameters.gamma", "error"]
    assert seen == [([5], gamma) for gamma in frame["hyperparameters.gamma"]]
    assert (result.out, frame["value"].max()) == (Path("runs/tune"), result.best_value)
    expected = load(config | {"callbacks": [Spy]}).with_settings(result.best_settings)
    assert completed(result.config) == completed(expected)
