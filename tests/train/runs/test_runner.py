import csv
import gc
import json
import signal
import weakref

import numpy as np
import pytest
from stable_baselines3.common.callbacks import ConvertCallback

import dicegym
from dicegym.train.runs import runner
from dicegym.train.runs.sb3_trainer import SB3Trainer
from harness import completed, load, presets
from tabletop import SHORT

pytestmark = pytest.mark.filterwarnings("ignore:.*resumed at step")

TINY = {
    "game": "qwixx",
    "opponents": "self",
    "steps": 2048,
    "num_envs": 32,
    "hyperparameters": {"n_steps": 8, "batch_size": 128},
    "self_play": {"refresh_every": 256, "snapshot_every": 512},
    "evaluation": {"games": 20, "times": 4},
}


def weights(folder):
    return np.concatenate(
        [w.ravel() for name, w in np.load(folder / "agent.npz").items() if name != "metadata"]
    )


def metrics(folder):
    return list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))


def test_a_runs_folder_tells_how_to_repeat_it(tmp_path):
    result = dicegym.train.run(TINY, tmp_path / "a")
    names = {path.name for path in (tmp_path / "a").iterdir()}
    assert names - {".lock"} == {
        "config.yaml",
        "run.json",
        "metrics.csv",
        "agent.npz",
        "history",
        "checkpoints",
        "tensorboard",
    }
    assert result["steps"] == 2048
    assert 0 < result["env_seconds"] < result["seconds"]
    assert [int(row["steps"]) for row in metrics(tmp_path / "a")] == [0, 512, 1024, 1536, 2048]
    dicegym.train.run(tmp_path / "a" / "config.yaml", tmp_path / "b")
    dicegym.train.run({**TINY, "seed": 1}, tmp_path / "c")
    assert np.array_equal(weights(tmp_path / "a"), weights(tmp_path / "b"))
    assert not np.array_equal(weights(tmp_path / "a"), weights(tmp_path / "c"))


def test_solitaire_is_learned_and_logs_its_regret(tmp_path):
    settings = ["steps=60000", "num_envs=128", "evaluation.times=2", "evaluation.games=500"]
    settings += ["hyperparameters.batch_size=256"]
    settings += [f"rules.{key}={value}" for key, value in SHORT.items()]
    dicegym.train.run(load("qwixx-solo", settings), tmp_path)
    first, *_, last = metrics(tmp_path)
    assert float(last["regret"]) < float(first["regret"]) - 20
    graded = dicegym.grade("qwixx", tmp_path, 500, **SHORT)
    assert graded.regret == pytest.approx(float(last["regret"]), abs=2)


def test_runs_in_one_process_do_not_pile_up_in_memory(tmp_path):
    models = weakref.WeakSet()

    def note_the_model(variables, _):
        models.add(variables["self"])
        return True

    gc.disable()  # It comes by itself too seldom, but could by chance.
    try:
        for name in "ab":
            dicegym.train.run(TINY, tmp_path / name, callback=ConvertCallback(note_the_model))
        assert len(models) <= 1
    finally:
        gc.enable()


def test_both_engines_train_the_same_weights(tmp_path):
    for engine in ("auto", "pettingzoo"):
        dicegym.train.run({**TINY, "engine": engine}, tmp_path / engine)
    assert np.array_equal(weights(tmp_path / "auto"), weights(tmp_path / "pettingzoo"))


def test_wrappers_apply_in_training_and_evaluation(tmp_path):
    wrapped = {"rules": {"mask_in": "info"}, "wrappers": ["wrappers_for_tests:Doubled"]}
    dicegym.train.run(TINY | wrapped, tmp_path)
    assert json.loads(str(np.load(tmp_path / "agent.npz")["metadata"]))["observation_size"] == 116
    with pytest.raises(ValueError, match="wrappers"):
        dicegym.match("qwixx", [tmp_path, "random"], 2)


@pytest.mark.slow
def test_tic_tac_toe_is_learned(tmp_path):
    result = dicegym.train.run(load("tictactoe", ["steps=16000", "evaluation.times=1"]), tmp_path)
    assert result["evaluation"]["win_rate"] > 0.65  # Random play wins 44%.


def test_ctrl_c_saves_and_resume_carries_on_with_optimiser_schedule_and_pool(tmp_path, monkeypatch):
    on_rollout, resumed = SB3Trainer._on_rollout_start, {}

    def interrupt(training):
        on_rollout(training)
        if training.model.num_timesteps == 1280:
            signal.raise_signal(signal.SIGINT)

    def look(training):
        optimizer = training.model.policy.optimizer
        updates = next(iter(optimizer.state.values()))["step"].item()
        resumed[training.model.num_timesteps] = (
            updates,
            optimizer.param_groups[0]["lr"],
            len(training._self_play.pool),
        )
        on_rollout(training)

    monkeypatch.setattr(SB3Trainer, "_on_rollout_start", interrupt)
    with pytest.raises(KeyboardInterrupt):
        dicegym.train.run(TINY, tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["status"] == "interrupted"
    monkeypatch.setattr(SB3Trainer, "_on_rollout_start", look)
    assert dicegym.train.run(TINY, tmp_path, resume=True)["status"] == "finished"
    (steps, (updates, _, pool)), (_, (_, rate, _)) = list(resumed.items())[:2]
    assert (steps, updates, pool) == (1280, 5 * 2 * 2, 3)
    assert rate == pytest.approx(3e-3 * (1 - 0.99 * 1536 / 2048))
    assert [int(row["steps"]) for row in metrics(tmp_path)][:4] == [0, 512, 1024, 1280]


def test_a_used_folder_is_left_alone(tmp_path):
    dicegym.train.run(TINY, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(ValueError, match="not empty"):
        dicegym.train.run(TINY, tmp_path)
    with pytest.raises(ValueError, match="seed: 0, not 1"):
        dicegym.train.run({**TINY, "seed": 1}, tmp_path, resume=True)
    assert dicegym.train.run(TINY, tmp_path, resume=True)["status"] == "finished"
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_folder_that_a_run_is_working_in_is_refused(tmp_path):
    def try_to_join(*_):
        with pytest.raises(ValueError, match="another process is working in"):
            dicegym.train.run(TINY, tmp_path, resume=True)
        tries.append(1)

    tries = []
    assert runner.run_config(completed(load(TINY)), tmp_path, watch=try_to_join)["resumes"] == 0
    assert tries


def test_a_folder_with_other_things_in_it_is_not_touched(tmp_path):
    (tmp_path / "thesis.partial").touch()
    for resume in (False, True):
        with pytest.raises(ValueError, match=r"not empty|no run"):
            dicegym.train.run(TINY, tmp_path, resume=resume)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.partial"]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"stpes": 5}, "stpes.*did you mean 'steps'.*Allowed"),
        ({"steps": 0}, "steps must be"),
        ({"game": "quixx"}, "qwixx"),
        ({"rules": {"distance": 3}}, "distance"),
        ({"algorithm": "sac"}, "maskable-ppo"),
        ({"hyperparameters": {"lr": 1}}, "lr.*learning_rate"),
        ({"hyperparameters": {"gamma": 2}}, "gamma must be less than or equal to 1"),
        ({"opponents": "nobody", "self_play": {}}, "nobody"),
        ({"opponents": {"self": -1}}, "weights"),
        ({"evaluation": {"opponent": "nobody"}}, "nobody"),
        ({"network": {"architecture": "snowman-dice"}}, "use mlp"),
        ({"wrappers": ["nowhere:wrap"]}, "cannot import"),
        ({"device": "abacus"}, "abacus"),
        ({"hyperparameters": {"n_timesteps": 5}}, "RL Zoo's key: here, give `steps`"),
        ({"hyperparameters": {"normalize": True}}, "RL Zoo's key: here, leave it out"),
        ({"policy_kwargs": {"activation_fn": "nn.ReLU"}}, "activation_fn must .* torch.nn:ReLU"),
    ],
)
def test_a_wrong_config_is_named_and_writes_nothing(tmp_path, change, why):
    with pytest.raises(ValueError, match=why):
        dicegym.train.run(TINY | change, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("preset", presets())
def test_every_preset_describes_an_env(preset):
    assert completed(preset).evaluation.opponent
