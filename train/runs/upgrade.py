"""Bringing stored files to today's formats as they are read. No other module knows older ones."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dicegym.agents.sources import AGENT_FILE
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays
from dicegym.common.schema import keyed
from dicegym.common.text import normalize
from dicegym.common.yaml import read_yaml
from dicegym.envs.core.registry import GAMES

CONFIG_FORMAT = 2
"""That of suites too."""
_ON_POLICY = {"normalize_advantage": True, "ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5}
_CLIPPED = {**_ON_POLICY, "clip_range": 0.2, "clip_range_vf": None, "target_kl": None}
_PPO = {
    **_CLIPPED,
    "learning_rate": 2e-3,
    "n_steps": 32,
    "gae_lambda": 0.8,
    "batch_size": 1024,
    "n_epochs": 2,
}
_IPPO = {
    **_CLIPPED,
    "learning_rate": 1e-2,
    "n_steps": 32,
    "gae_lambda": 0.6,
    "batch_size": 2048,
    "n_epochs": 1,
    "ent_coef": 0.04,
    "final_ent_share": 0.3,
}
_HYPERPARAMETERS_OF_FORMAT_1: dict[str, dict[str, Any]] = {
    "ippo": _IPPO,
    "mmd": {**_IPPO, "ent_coef": 0.03, "final_ent_share": 0.05, "kl_coef": 0.05},
    "maskable-ppo": _PPO,
    "ppo": _PPO,
    "maskable-a2c": {**_ON_POLICY, "learning_rate": 5e-3, "n_steps": 4, "gae_lambda": 0.8},
    "maskable-dqn": {
        "learning_rate": 1e-3,
        "buffer_size": 200_000,
        "learning_starts": 10_000,
        "batch_size": 512,
        "tau": 1.0,
        "train_freq": 1,
        "gradient_steps": 2,
        "target_update_interval": 10_000,
        "exploration_fraction": 0.3,
        "exploration_initial_eps": 1.0,
        "exploration_final_eps": 0.05,
        "max_grad_norm": 10.0,
    },
}


def upgrade_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Spell out the defaults that a config of format 1 had. Its keys must be in lower case."""
    if normalize(config.get("format")) != 1:
        return dict(config)
    upgraded = {"shaping": 0, "critic_warmup": 0, **config, "format": CONFIG_FORMAT}
    algorithm = str(config.get("algorithm", "maskable-ppo")).lower()
    if algorithm in ("maskable-a2c", "maskable-dqn") and not config.get("opponents"):
        for spec in GAMES.values():
            if str(config.get("game")).lower() in (spec.id, spec.env_name):
                upgraded["opponents"] = spec.default_opponent
    defaults = _HYPERPARAMETERS_OF_FORMAT_1.get(algorithm)
    if defaults and isinstance(given := keyed(config.get("hyperparameters")), dict):
        left_open = {name: value for name, value in defaults.items() if name not in given}
        upgraded["hyperparameters"] = given | left_open
    self_play = keyed(config.get("self_play"))
    with contextlib.suppress(KeyError, TypeError):  # Validation names what is wrong with them.
        # The pool grows only at a refresh, so a shorter period had the effect of an equal one.
        periods = normalize([self_play["snapshot_every"], self_play["refresh_every"]])
        upgraded["self_play"] = self_play | {"snapshot_every": max(periods)}
    return upgraded


def suite_defaults(suite_format: int) -> dict[str, Any]:
    """Return what lies under a suite's configs. In format 1, they need not name an algorithm."""
    return {"format": suite_format} | ({"algorithm": "maskable-ppo"} if suite_format == 1 else {})


def task_defaults(suite_format: int) -> dict[str, Any]:
    """Return what a suite's task must state to be the same task in a suite of today's format."""
    return {"shaping": 0} if suite_format == 1 else {}


def upgrade_record(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Give a `run.json` its config. Early runs have it in their agent file and config.yaml only.

    The agent file comes first, since config.yaml may have been edited. Another program's run may
    have a config of its own in either place, which does not count.
    """
    config = record.get("config")
    with contextlib.suppress(InputError, OSError):
        if not _is_ours(config):
            metadata = read_arrays(folder / AGENT_FILE, MAX_AGENT_BYTES, metadata_only=True)[0]
            config = metadata.get("training", {}).get("config")
    with contextlib.suppress(InputError, OSError):
        if not _is_ours(config):
            config = read_yaml(folder / "config.yaml")
    return record | {"config": config if _is_ours(config) else None}


def _is_ours(config: Any) -> bool:
    return isinstance(config, dict) and "game" in config and "format" in config


def upgrade_study(study: dict[str, Any]) -> dict[str, Any]:
    """Studies with a config of format 1 ranked by win share, even with `exploitability: true`."""
    with contextlib.suppress(KeyError, TypeError):
        config = study["config"]
        if config["format"] == 1 and config["evaluation"]["exploitability"] is True:
            evaluation = config["evaluation"] | {"exploitability": False}
            return study | {"config": config | {"evaluation": evaluation}}
    return study


def format_of_results(folder: Path) -> int:
    """Return the config format of the run, benchmark or study in a folder, or else today's.

    A config or a suite that states no format goes on with this one, and so with the defaults that
    the stored results had.
    """
    runs = [path.parent for path in folder.glob("*/*/seed-*/run.json")]
    runs += [folder] if (folder / "run.json").exists() else []
    for file in [folder / "study.json", *(run / "config.yaml" for run in runs)]:
        with contextlib.suppress(InputError, OSError, AttributeError):  # Its reader names a fault.
            stored = read_yaml(file)
            if stored.get("config", stored).get("format") == "1":
                return 1
    return CONFIG_FORMAT
