"""Each config key, changed in turn, changes what a run does. A new key needs an entry here."""

import csv
import functools
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from pydantic import BaseModel
from stable_baselines3.common.callbacks import BaseCallback

import dicegym
from dicegym.envs.backends.pettingzoo_backend import PettingZooBackend
from dicegym.train.config.config import Config
from dicegym.train.config.hyperparameters import Hyperparameters
from dicegym.train.runs.runner import run_config
from harness import completed, load
from tabletop import SHORT

pytestmark = pytest.mark.filterwarnings("ignore:.*a callback ended")

PPO = {
    "game": "qwixx",
    "opponents": "self",
    "steps": 256,
    "num_envs": 8,
    "network": {"architecture": "mlp", "widths": [8]},
    "hyperparameters": {"n_steps": 4, "batch_size": 16, "learning_rate": 0.03},
    "self_play": {"refresh_every": 32, "snapshot_every": 64, "past_share": 0.5},
    "evaluation": {"games": 8, "times": 2},
}
BASES = {
    "ppo": PPO,
    "ippo": PPO | {"algorithm": "ippo", "network": {"widths": [4, 4]}},
    "mmd": PPO | {"algorithm": "mmd", "network": {"widths": [4, 4]}},
    "ema-magnet": PPO | {"algorithm": "ema-magnet", "network": {"widths": [4, 4]}},
    "any network": PPO | {"network": {}},
    "dqn": PPO
    | {"algorithm": "maskable-dqn"}
    | {"hyperparameters": {"learning_starts": 16, "batch_size": 8, "target_update_interval": 32}},
    "solitaire": {k: v for k, v in PPO.items() if k not in ("opponents", "self_play")}
    | {"rules": {"num_players": 1, **SHORT}},
    "graded": PPO
    | {"game": "snowman", "rules": {"distance": 1, "points_to_win": 1, "max_cycles": 20}}
    | {"evaluation": {"games": 8, "times": 1, "exploitability": "every"}},
}
CHANGES = {
    "game": "snowman",
    "rules": {"marks_to_lock": 0},
    "rule_variations": [{}, {"marks_to_lock": 0}],
    "start_states": [{"sheets": [{"penalties": 3}, {}]}],
    "wrappers": ["wrappers_for_tests:Reversed"],
    "engine": "pettingzoo",
    "opponents": "random",
    "evaluation.grade": True,
    "self_play.refresh_every": 64,
    "self_play.snapshot_every": 128,
    "self_play.pool_size": 1,
    "self_play.past_share": 1,
    "algorithm": "ppo",
    "inherit_defaults": False,
    "policy": "MlpPolicy",
    "policy_kwargs": {"ortho_init": False},
    "callbacks": [f"{__name__}:Stop"],
    "init_from": ("any network", "ppo"),
    "learning_rate_schedule": "constant",
    "reward_scale": 3,
    "shaping": 0,
    "critic_warmup": 128,
    "network.architecture": "qwixx-rows",
    "network.widths": [9],
    "network.activation": "tanh",
    "num_envs": 4,
    "steps": 128,
    "seed": 1,
    "evaluation.opponent": "random",
    "evaluation.games": 12,
    "evaluation.times": 1,
    "evaluation.regret": ("solitaire", False),
    "evaluation.tolerance": ("graded", 0.1),
    "evaluation.dice": 1,
    "evaluation.rule_variations": [{"marks_to_lock": 0, "penalty_points": 1}],
    "evaluation.extra": {"easy": {"opponent": "random"}},
    "labels.sweep": {"algorithm": "mine", "values": {"steps": 256}},
    "labels.task": "mine",
    "labels.algorithm": "mine",
    "matmul_precision": "medium",
    "threads": 2,
    "hyperparameters.learning_rate": 0.02,
    "hyperparameters.n_steps": 8,
    "hyperparameters.batch_size": 8,
    "hyperparameters.n_epochs": 1,
    "hyperparameters.gamma": 0.5,
    "hyperparameters.gae_lambda": 0.5,
    "hyperparameters.clip_range": 0.01,
    "hyperparameters.clip_range_vf": 0.001,
    "hyperparameters.normalize_advantage": False,
    "hyperparameters.ent_coef": 0.5,
    "hyperparameters.final_ent_share": ("ippo", 0.9),
    "hyperparameters.kl_coef": ("mmd", 5),
    "hyperparameters.magnet_rate": ("ema-magnet", 0.9),
    "hyperparameters.barrier_coef": ("ema-magnet", 5),
    "hyperparameters.vf_coef": 5,
    "hyperparameters.max_grad_norm": 0.001,
    "hyperparameters.target_kl": 1e-9,
    "hyperparameters.buffer_size": ("dqn", 16),
    "hyperparameters.learning_starts": ("dqn", 64),
    "hyperparameters.train_freq": ("dqn", 2),
    "hyperparameters.gradient_steps": ("dqn", 1),
    "hyperparameters.target_update_interval": ("dqn", 128),
    "hyperparameters.tau": ("dqn", 0.1),
    "hyperparameters.exploration_fraction": ("dqn", 1),
    "hyperparameters.exploration_initial_eps": ("dqn", 0),
    "hyperparameters.exploration_final_eps": ("dqn", 1),
}
# These have no other value that runs here in a moment, and show that they are read by a refusal.
REFUSED = {"format": 4, "device": "abacus", "evaluation.exploitability": True}


class Stop(BaseCallback):
    def _on_step(self):
        return False


def keys_of(model, prefix=""):
    for name, field in model.model_fields.items():
        section = Hyperparameters if name == "hyperparameters" else field.annotation
        if isinstance(section, type) and issubclass(section, BaseModel):
            yield from keys_of(section, f"{name}.")
        else:
            yield prefix + name


@functools.cache
def conduct(base, *settings):
    """What a run did, with nothing in it that merely repeats its config."""
    seen = []

    def watch(*_):
        seen.append((torch.get_num_threads(), torch.get_float32_matmul_precision()))

    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        step = PettingZooBackend.step
        patch.setattr(PettingZooBackend, "step", lambda *a: seen.append("one by one") or step(*a))
        result = run_config(completed(load(BASES[base], settings)), name, watch=watch)
        rows = list(csv.DictReader(Path(name, "metrics.csv").read_text().splitlines()))
        agent = dict(np.load(Path(name, "agent.npz")))
    weights = [array.tobytes() for key, array in agent.items() if key != "metadata"]
    figures = [{key: cell for key, cell in row.items() if "seconds" not in key} for row in rows]
    labels = result["config"]["labels"] | result["labels"]
    return weights, figures, set(seen), labels if "labels" in str(settings) else None


def test_every_key_is_tried():
    assert {*keys_of(Config)} == {*CHANGES, *REFUSED}


@pytest.mark.parametrize("base", ["ppo", "ippo", "dqn", "solitaire"])
def test_a_run_that_changes_nothing_does_the_same(base):
    assert conduct(base, "format=3") == conduct(base)


@pytest.mark.filterwarnings("ignore:.*illegal", "ignore:.*has no effect")
@pytest.mark.parametrize("key", CHANGES)
def test_a_changed_key_changes_the_run(key):
    base, value = CHANGES[key] if isinstance(CHANGES[key], tuple) else ("ppo", CHANGES[key])
    changed = conduct(base, f"{key}={json.dumps(value)}")
    if key.startswith("labels."):
        assert changed[-1][key.removeprefix("labels.")] == value
    else:
        assert changed != conduct(base)


OF_ANY_ALGORITHM = ("evaluation", "labels", "matmul_precision", "threads", "algorithm")


@pytest.mark.filterwarnings("ignore:.*has no effect")
@pytest.mark.parametrize(
    "key",
    [k for k, v in CHANGES.items() if not (k.startswith(OF_ANY_ALGORITHM) or type(v) is tuple)],
)
def test_a_changed_key_changes_a_run_of_ippo_too(key):
    value = (CHANGES | {"network.architecture": "mlp"})[key]
    value = 256 if key == "self_play.snapshot_every" else value
    assert conduct("ippo", f"{key}={json.dumps(value)}") != conduct("ippo")


@pytest.mark.parametrize("key", REFUSED)
def test_a_key_that_cannot_be_followed_is_refused_by_name(key):
    with pytest.raises(dicegym.InputError, match=key):
        conduct("ppo", f"{key}={json.dumps(REFUSED[key])}")
